import json

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from quantscope import Comparison, Edit, QuantscopeError, real_values
from quantscope.compare.document import as_document
from quantscope.compare.shares import device_entry
from tests import devices, graphs
from tests.devices import MODEL, PICTURES, SCALES, TENSORS


@pytest.fixture
def table(tmp_path):
    return devices.tensorrt_cache(tmp_path / "calibration.cache")


def test_a_table_is_a_simulated_candidate(table):
    result = Comparison(MODEL, table, recipe="unit").measure(PICTURES)
    assert "simulated" in result.candidate.label and "not run on a device" in result.notes[0]
    scales = {
        row.pair.reference: row.quantization.scale for row in result.tensors if row.quantization
    }
    assert scales == {n: s for n, s in SCALES.items() if n not in ("stem", "inner")}
    assert 25 < result["logits"].sqnr_db < 60 and result["head.weight"].quantization.axis == 0
    same = Comparison(MODEL, recipe="unit", scales=table).measure(PICTURES)
    assert same["logits"].sqnr_db == result["logits"].sqnr_db


def test_the_first_layer_is_exact_integer_arithmetic(table):
    """The oracle is the float model with its input and weight rounded by hand."""

    def rounded(array, scale):
        return np.float32(np.clip(np.rint(array / scale), -128, 127) * scale)

    weight = next(t for t in MODEL.graph.initializer if t.name == "stem.weight")
    weight = np.frombuffer(weight.raw_data, "f4").reshape(weight.dims)
    feeds = {
        "image": rounded(TENSORS[0]["image"], SCALES["image"]),
        "stem.weight": rounded(weight, np.abs(weight).max((1, 2, 3), keepdims=True) / 127),
    }
    (expected,) = ReferenceEvaluator(MODEL).run(["stem_relu"], feeds)
    found = Comparison(MODEL, table, recipe="unit").inspect(PICTURES[0])["stem_relu"].candidate
    gaps = np.abs(found.data - np.rint(expected / SCALES["stem_relu"]).clip(0, 127))
    assert gaps.max() <= 1 and gaps.mean() < 0.01


def test_a_bad_entry_shows_and_an_edit_mends_it(tmp_path):
    table = devices.tensorrt_cache(
        tmp_path / "bad.cache", SCALES | {"joined": SCALES["joined"] / 9}
    )
    comparison = Comparison(MODEL, table, recipe="unit")
    mended = comparison.edited([Edit("joined", "int8", float(SCALES["joined"]))])
    before, after = (each.measure(PICTURES)["joined"] for each in (comparison, mended))
    assert before.metrics.clipped_share > 0.2 and after.sqnr_db > before.sqnr_db + 20


def test_aimet_encodings_bring_their_weights_and_zero_points(tmp_path):
    def entry(scale, offset):
        return [{"bitwidth": 8, "scale": scale, "offset": offset, "min": scale * offset}]

    encodings = {
        "version": "0.6.1",
        "activation_encodings": {"joined": entry(0.05, -100)},
        "param_encodings": {"stem.weight": entry(0.01, -128)},
    }
    (path := tmp_path / "net.encodings").write_text(json.dumps(encodings))
    result = Comparison(MODEL, path, recipe="unit").measure(PICTURES)
    assert result["joined"].quantization.real_range == pytest.approx((-5, 7.75))
    assert result["stem.weight"].quantization.real_range == pytest.approx((-1.28, 1.27))


def test_tables_in_the_wrong_place_are_refused(table, tmp_path):
    foreign = devices.tensorrt_cache(
        tmp_path / "other.cache", dict.fromkeys(["image", *"abcdefg"], 0.1)
    )
    for sides, options, message in [
        ((MODEL, foreign), {}, "for 1 of the 11 tensors.*'a'"),
        ((table, MODEL), {}, "float model first"),
        ((MODEL, MODEL), {"scales": table}, "not change another candidate"),
        ((MODEL, MODEL), {"dump": {"dtype": "int8"}}, "Neither side is a dump"),
    ]:
        with pytest.raises(QuantscopeError, match=message):
            Comparison(*sides, recipe="unit", **options)


@pytest.mark.parametrize("slip", [0, 7])
def test_error_is_divided_between_quantization_and_the_device(table, tmp_path, slip):
    simulated = Comparison(MODEL, table, recipe="unit")
    runs = []
    for inspection in map(simulated.inspect, PICTURES):
        names = ("stem_relu", "joined", "head")
        runs.append({name: real_values(inspection[name].candidate) for name in names})
        runs[-1]["joined"] += slip * SCALES["joined"]
    board = devices.folders(tmp_path / "board", runs)
    result = Comparison(MODEL, board, recipe="unit", simulation=table).measure(PICTURES)
    before, share, _ = result.shares
    exact = np.array([each["joined"] for each in TENSORS])
    total = (np.array([run["joined"] for run in runs]) - exact) / SCALES["joined"]
    expected = [np.sqrt(np.mean(error**2)) for error in (total, total - slip)]
    found = [part.rms_steps for part in (share.total, share.quantization, share.device)]
    assert found == pytest.approx([*expected, slip], abs=1e-3) and before.device.max_steps == 0
    assert device_entry(result.shares) is (share if slip else None)
    assert as_document(result)["shares"][1]["device"]["max_steps"] == pytest.approx(slip, abs=1e-3)


def test_channels_last_is_undone_where_all_sizes_are_equal():
    def build(last):
        net = graphs.Net()
        x = net.input(shape=(1, 16, 16, 3) if last else (1, 3, 16, 16))
        x = net.node("Transpose", x, perm=[0, 3, 1, 2]) if last else x
        x = net.conv(x, 3, 16, "conv")
        x = net.node("Transpose", x, perm=[0, 2, 3, 1]) if last else x
        return net.model(net.node("Sigmoid", x, name="out"))

    for sides in ((False, True), (True, False), (True, True)):
        comparison = Comparison(*map(build, sides), recipe="unit")
        assert comparison.measure(graphs.pictures(1))["out"].sqnr_db > 100


@pytest.mark.parametrize("flip", [0, -128])
def test_bare_codes_are_read_with_the_scales_of_their_simulation(table, tmp_path, flip):
    """Solved against the float, a gain of 4% would pass for another scale, and for rounding."""
    inspection = Comparison(MODEL, table, recipe="unit").inspect(PICTURES[0])
    (board := tmp_path / "board").mkdir()
    for observed in inspection.tensors:
        name, codes = observed.pair.reference, observed.candidate.data
        if name in ("image", "stem_relu", "inner_relu", "depthwise", "joined"):
            codes = np.rint(codes * 0.96).astype(codes.dtype) if name == "joined" else codes
            (codes ^ np.int8(flip)).transpose(0, 2, 3, 1).tofile(board / f"{name}.bin")
    result = Comparison(MODEL, board, recipe="unit", simulation=table).measure(PICTURES[0])
    *before, last = result.shares
    assert [share.device.max_steps for share in before] == [0] * 4
    assert last.pair.reference == "joined" and last.fed_alike
    assert device_entry(result.shares) is last
