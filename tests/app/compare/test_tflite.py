import numpy as np
import pytest

pytest.importorskip("ai_edge_litert")

from ai_edge_litert.interpreter import Interpreter

from quantscope import Comparison, Edit, QuantscopeError, real_values
from quantscope.diagnose.identify import identify
from quantscope.runtimes import tflite_source
from tests import graphs
from tests.damage import results_of_damage
from tests.real_data import DATA, needs_data
from tests.tflite_models import SCALES, as_onnx, as_tflite

PICTURES = graphs.pictures(3, (8, 8))


@pytest.fixture
def files(tmp_path):
    return as_tflite(tmp_path / "float.tflite"), as_tflite(tmp_path / "int8.tflite", int8=True)


def names(rows):
    return {row.pair.reference: row.pair.candidate for row in rows}


def untouched(path, array):
    interpreter = Interpreter(str(path))
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], array)
    interpreter.invoke()
    return interpreter.get_tensor(interpreter.get_output_details()[0]["index"])


def test_every_tensor_comes_with_its_quantization(files):
    result = Comparison(*files, recipe="unit").measure(PICTURES)
    scales = {row.pair.candidate: float(row.quantization.scale) for row in result.tensors}
    assert scales == pytest.approx(SCALES)
    assert result["a"].quantization.zero_point == -128 and result["a"].statistics.channels == 8
    assert all(20 < row.sqnr_db < 60 for row in result.tensors[1:])
    assert len(result.weights) == 6 and all(row.sqnr_db > 40 for row in result.weights)
    assert not result.unpaired


def test_float_ends_and_half_weights_pair_too(files, tmp_path):
    wrapped = as_tflite(tmp_path / "wrapped.tflite", int8=True, float_ends=True)
    plain, result = (
        Comparison(files[0], each, recipe="unit").measure(PICTURES) for each in (files[1], wrapped)
    )
    assert names(result.tensors) == names(plain.tensors) and not result.unpaired
    assert result.outputs[0].sqnr_db == plain.outputs[0].sqnr_db
    half = as_tflite(tmp_path / "half.tflite", half=True)
    result = Comparison(files[0], half, recipe="unit").measure(PICTURES)
    assert len(result.tensors) == 6 and 60 < result["stem/w"].sqnr_db < 90


def test_outputs_are_those_of_an_untouched_interpreter(files):
    comparison = Comparison(*files, recipe="unit")
    codes = (PICTURES[0][None].astype(int) - 128).astype(np.int8)
    output = comparison.inspect(PICTURES[0]).outputs[0]
    np.testing.assert_array_equal(output.candidate.data, untouched(files[1], codes))
    assert comparison.candidate.info.fidelity == "identical"


def test_a_run_that_looking_changes_is_reported_and_its_outputs_replaced(files, monkeypatch):
    held = tflite_source._held
    comparison = Comparison(*files, recipe="unit")
    tapped = comparison.candidate._tapped
    monkeypatch.setattr(
        tflite_source, "_held", lambda run, i: held(run, i) // 2 if run is tapped else held(run, i)
    )
    result = comparison.measure(PICTURES)
    assert result.candidate.fidelity == "changed" and "untouched run" in result.notes[0]
    assert result["e"].sqnr_db > 20 > result["c"].sqnr_db


def test_against_onnx_only_tensors_in_a_known_order_pair(files):
    result = Comparison(as_onnx(), files[0], recipe="unit").measure(PICTURES)
    paired = {"image": "input", "relu": "a", "depthwise": "b", "joined": "c", "logits": "e"}
    assert names(result.tensors) == paired
    assert names(result.weights)["depthwise.weight"] == "depthwise/w"
    assert "fc.weight" not in names(result.weights)
    assert all(row.sqnr_db > 100 for row in (*result.tensors, *result.weights))
    assert {"d", "flat"} <= {each.name for each in result.unpaired}


def test_an_onnx_candidate_is_not_set_against_a_fused_activation(files):
    result = Comparison(files[0], as_onnx(), recipe="unit").measure(PICTURES)
    assert all(row.sqnr_db > 100 for row in result.tensors) and len(result.tensors) == 5
    assert "in one step" in next(each.reason for each in result.unpaired if each.name == "stem")


def test_a_board_is_set_beside_its_tflite_model(files, tmp_path):
    found = Comparison(*files, recipe="unit").inspect(PICTURES[0])["e"].candidate
    np.save(tmp_path / "logits.npy", real_values(found))
    comparison = Comparison(as_onnx(), tmp_path / "logits.npy", recipe="unit", simulation=files[1])
    (share,) = comparison.measure(PICTURES[:1]).shares
    assert share.device.max_steps == 0 and share.step == pytest.approx(SCALES["e"])


def test_what_cannot_apply_says_so(files, tmp_path, monkeypatch):
    with pytest.raises(QuantscopeError, match=r"Editing needs ONNX.*int8.tflite is a TFLite"):
        Comparison(*files, recipe="unit").edited([Edit("a", "float32")])
    with pytest.raises(QuantscopeError, match="no provider or precision"):
        Comparison(*files, recipe="unit", precision="fp16")
    with pytest.raises(QuantscopeError, match="swapped"):
        Comparison(*files[::-1], recipe="unit")
    files[1].write_bytes(files[1].read_bytes()[:900])
    with pytest.raises(QuantscopeError, match=r"int8\.tflite is not a whole TFLite model"):
        Comparison(*files, recipe="unit")
    monkeypatch.setattr(tflite_source, "find_spec", lambda _: None)
    with pytest.raises(QuantscopeError, match=r"quantscope\[tflite\]"):
        Comparison(*files, recipe="unit")


def test_a_model_that_aborts_litert_is_refused(files, monkeypatch):
    monkeypatch.setitem(SCALES, "c", 1e-12)
    dead = as_tflite(files[1], int8=True)
    with pytest.raises(QuantscopeError, match=r"int8\.tflite crashes LiteRT.*scale is near zero"):
        Comparison(files[0], dead, recipe="unit").measure(PICTURES)


def test_an_enormous_shape_is_refused_before_anything_is_allocated(files):
    shape, enormous = (np.int32([4, 1, side, side, 3]).tobytes() for side in (8, 90_000))
    files[0].write_bytes(files[0].read_bytes().replace(shape, enormous))
    with pytest.raises(QuantscopeError, match=r"float\.tflite.*90000, 90000"):
        tflite_source.TfliteSource(files[0])


def test_a_damaged_model_is_outlined_or_refused_by_name(files):
    sources = results_of_damage(files[1], tflite_source.TfliteSource, 150)
    assert sources and all(source.model.outputs for source in sources)


def test_identify_takes_a_tflite_model_and_runs_it(files):
    (photograph,) = graphs.pictures(1, (8, 8))
    codes = (photograph[..., ::-1].astype(int) - 128).astype(np.int8)
    (difference,) = identify(photograph, codes.tobytes(), files[1], "unit").differences
    intended, found = (
        untouched(files[1], np.ascontiguousarray(each)[None]).astype(float)
        for each in (codes[..., ::-1], codes)
    )
    expected = 10 * np.log10(np.sum(intended**2) / np.sum((found - intended) ** 2))
    assert difference.found == "BGR" and difference.cost.output_sqnr_db == pytest.approx(expected)


@needs_data
def test_the_two_person_detectors_compare():
    models = (DATA / f"tflite/vww_96_{form}.tflite" for form in ("float", "int8"))
    result = Comparison(*models, recipe="unit").measure(DATA / "scenes")
    assert (len(result.tensors), len(result.weights), result.unpaired) == (32, 56, [])
    assert all(row.quantization for row in result.tensors)
    assert result.accuracy.agreeing == 5 and result.outputs[0].sqnr_db > 20
