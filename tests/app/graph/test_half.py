"""fp16 on a CPU must overflow and underflow as real fp16 does."""

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from quantscope.compare.comparison import Comparison
from quantscope.compare.entry import entry_points
from tests import graphs
from tests.graphs import Net

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

X = np.float32([[300, -300, 255, 1e-4, 3e-3, 0.1234567, 0, 2]])


def squares(dtype):
    net = Net()
    x = net.input("x", X.shape, dtype)
    squared = net.node("Mul", x, x, name="squared")
    scaled = net.node("Mul", squared, np.asarray(2**-10, dtype), name="scaled")
    return net.model(net.node("Sub", scaled, squared, name="out"))


@pytest.mark.parametrize("from_file", [False, True])
def test_every_tensor_equals_true_fp16(from_file):
    names = ["squared", "scaled", "out"]
    expected = ReferenceEvaluator(squares("float16")).run(names, {"x": X.astype(np.float16)})
    assert [np.isinf(expected[1][0, 0]), np.isnan(expected[2][0, 0])] == [True, True]
    assert expected[0][0, 3] == 0
    how = {"candidate": squares("float16")} if from_file else {"precision": "fp16"}
    comparison = Comparison(squares("float32"), inputs={"x": X}, **how)
    inspection = comparison.inspect()
    for name, array in zip(names, expected, strict=True):
        np.testing.assert_array_equal(inspection[name].candidate.data, array)
    result = comparison.measure()
    assert result.candidate.precision == "simulated fp16"
    assert result["squared"].dtype == "float16"
    assert entry_points(result.tensors)[0].row is result["squared"]


def test_an_fp16_reference_is_widened():
    inspection = Comparison(squares("float16"), inputs={"x": X}).inspect()
    assert inspection["squared"].reference.data[0, 0] == 90000
    assert inspection["squared"].candidate.data[0, 0] == np.inf


@pytest.mark.parametrize("kept_as", ["initializer", "value", "value_floats"])
def test_weights_overflow_and_vanish(kept_as):
    weight = np.float32([1e5, 1e-9, 1e-6, -1e5, 1, 0.1, 3, 4])
    net = Net()
    operand = weight
    if kept_as != "initializer":
        held = onnx.numpy_helper.from_array(weight) if kept_as == "value" else weight.tolist()
        operand = net.node("Constant", **{kept_as: held})
    model = net.model(net.node("Mul", net.input("x", X.shape), operand, name="out"))
    inspection = Comparison(model, precision="fp16", inputs={"x": np.ones_like(X)}).inspect()
    np.testing.assert_array_equal(inspection["out"].candidate.data[0], weight.astype(np.float16))


def test_float32_inputs_and_outputs_around_an_fp16_body():
    from onnxruntime.transformers.float16 import convert_float_to_float16

    candidate = convert_float_to_float16(graphs.classifier(), keep_io_types=True)
    result = Comparison(graphs.classifier(), candidate, recipe="unit").measure(graphs.pictures())
    assert len(result.tensors) == len(graphs.classifier().graph.node) + 1
    assert all(55 < row.sqnr_db < 90 for row in result.tensors + result.weights)


def resizing():
    net = Net()
    x = net.node("Resize", net.conv(net.input(), 3, 4), "", np.float32([1, 1, 2, 2]))
    mask = net.node("Cast", net.node("Greater", x, np.float32(-50)), to=onnx.TensorProto.FLOAT)
    ones = net.node("ConstantOfShape", net.node("Shape", x))
    return net.model(net.node("Add", net.node("Mul", x, mask), ones, name="out"))


@pytest.mark.parametrize("build", [resizing, graphs.transformer])
def test_operators_that_must_keep_float32_operands(build):
    result = Comparison(build(), recipe="unit", precision="fp16").measure(graphs.pictures())
    assert 50 < result.outputs[0].sqnr_db < 90


def test_a_quantized_model_in_fp16(tmp_path):
    source = graphs.saved(graphs.classifier(), tmp_path / "float.onnx")
    feeds = [{"image": graphs.as_unit_input(picture)} for picture in graphs.pictures()]
    candidate = graphs.quantized(source, tmp_path / "int8.onnx", feeds)
    comparison = Comparison(source, candidate, recipe="unit", precision="fp16")
    assert comparison.measure(graphs.pictures())["logits"].sqnr_db > 25


def test_weights_past_the_size_of_one_file_are_narrowed_where_they_lie(tmp_path, monkeypatch):
    path, picture = tmp_path / "m.onnx", graphs.pictures(1)[0]
    onnx.save(graphs.classifier(), path, save_as_external_data=True, size_threshold=0)
    whole = Comparison(path, recipe="unit", precision="fp16").measure(picture)
    monkeypatch.setattr("quantscope.graph.save.MAX_INLINE_BYTES", 0)
    comparison = Comparison(path, recipe="unit", precision="fp16")
    apart = comparison.measure(picture)
    assert all(t.external_data for t in comparison.candidate.model.initializers.values())
    for name in ("logits", "stem.weight"):
        assert apart[name].sqnr_db == whole[name].sqnr_db < 90
