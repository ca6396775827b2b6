"""Inputs and outputs of every size, layout and type."""

import numpy as np
import onnx
import pytest

from quantscope.compare.comparison import Comparison
from quantscope.errors import InputError
from quantscope.graph.load import load_model
from quantscope.preprocess import load_recipe
from quantscope.runtimes.inputs import fit_to_model, image_input, input_specs
from tests import graphs, oracles
from tests.graphs import Net, requantized
from tests.real_data import DATA, needs_data

PICTURES = graphs.pictures(3)
STACK = np.concatenate([graphs.as_unit_input(picture) for picture in PICTURES])


def layers(net, x):
    net.random = np.random.default_rng(0)
    return net.conv(net.node("Relu", net.conv(x, 3, 4, "first"), name="relu"), 4, 4, "second")


def plain(shape=(1, 3, 16, 16), rounded=False):
    net = Net()
    x = layers(net, net.input(shape=shape))
    return net.model(requantized(net, x, 0.05) if rounded else x)


@pytest.mark.parametrize("batches", [("n", "n"), ("n", 4), (4, 1), (-1, 2), (4, 4)])
def test_the_batch_size_changes_no_figure(batches):
    reference, candidate = ((batch, 3, 16, 16) for batch in batches)
    result = Comparison(plain(reference), plain(candidate, True), recipe="unit").measure(PICTURES)
    whole = (oracles.session(plain(STACK.shape, rounded)) for rounded in (False, True))
    expected = oracles.sqnr(*(each.run(None, {"image": STACK})[0] for each in whole))
    assert result["second"].sqnr_db == pytest.approx(expected, abs=0.01)
    assert result["second"].shape == (1, 4, 16, 16)


def test_free_sizes_follow_the_image_unless_the_candidate_fixes_them():
    pictures = [*graphs.pictures(1, (20, 30)), *graphs.pictures(1, (20, 17))]
    free = 1, 3, "h", "w"
    result = Comparison(plain(free), plain(free, True), recipe="unit").measure(pictures)
    assert result["second"].shape == (1, 4, 20, None)
    result = Comparison(plain(free), plain(rounded=True), recipe="unit").measure(pictures)
    assert result["second"].shape == (1, 4, 16, 16)


@pytest.mark.parametrize("second_input", [False, True])
@pytest.mark.parametrize("stride", [1, 2, 8, 32, 64])
def test_the_stride_of_a_skip_connection_is_found(stride, second_input):
    net = Net()
    x = net.input(shape=(1, 3, "h", "w"))
    small = net.node("MaxPool", x, kernel_shape=[stride] * 2, strides=[stride] * 2)
    x = net.node("Add", x, net.node("Resize", small, "", np.float32([1, 1, stride, stride])))
    x = net.node("Mul", x, net.input("gain", (1,))) if second_input else x
    assert image_input(net.model(x), "unit")[0].multiple == stride


@needs_data
def test_yunet_needs_multiples_of_32():
    model = load_model(DATA / "models" / "yunet_n_dynamic.onnx")
    assert fit_to_model(load_recipe("winml"), model, input_specs(model)[0])[0].multiple == 32


@pytest.mark.parametrize("order", ["NCHW", "dequantized first", "transposed first"])
@pytest.mark.parametrize("zero_point", [np.uint8(0), np.int8(-128)], ids=repr)
def test_integer_inputs_and_outputs(zero_point, order):
    # From opset 21, the runtime itself fails to load an int8 input that is transposed as a float.
    net = Net(opset=19)
    shape = (1, 3, 16, 16) if order == "NCHW" else (1, 16, 16, 3)
    x = net.input("codes", shape, zero_point.dtype)
    x = net.node("Transpose", x, perm=[0, 3, 1, 2]) if order == "transposed first" else x
    x = net.node("DequantizeLinear", x, np.float32(1 / 255), zero_point)
    x = net.node("Transpose", x, perm=[0, 3, 1, 2]) if order == "dequantized first" else x
    middle = zero_point + zero_point.dtype.type(127)
    candidate = net.model(net.node("QuantizeLinear", layers(net, x), np.float32(0.05), middle))
    result = Comparison(plain(), candidate, recipe="unit").measure(PICTURES)
    assert result["image"].sqnr_db > 100
    assert result["relu"].sqnr_db > 100
    assert result["second"].dtype == zero_point.dtype.name
    assert result["second"].metrics.max_error_steps == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize("channels_last", [False, True])
def test_a_candidate_that_takes_raw_pixels(channels_last):
    net = Net()
    x = net.input("pixels", (1, 16, 16, 3) if channels_last else (1, 3, 16, 16), "uint8")
    x = net.node("Cast", x, to=onnx.TensorProto.FLOAT)
    x = net.node("Transpose", x, perm=[0, 3, 1, 2]) if channels_last else x
    candidate = graphs.disguised(net.model(layers(net, net.node("Div", x, np.float32(255)))))[0]
    result = Comparison(plain(), candidate, recipe="unit").measure(PICTURES)
    assert [row.pair.reference for row in result.tensors] == ["first", "relu", "second"]
    assert min(row.sqnr_db for row in result.tensors) > 100


def test_a_float_candidate_with_its_channels_last():
    def build(channels_last):
        net = Net()
        x = net.input(shape=(1, 16, 16, 3) if channels_last else (1, 3, 16, 16))
        x = net.node("Transpose", x, perm=[0, 3, 1, 2]) if channels_last else x
        x = net.conv(x, 3, 8, "conv")
        x = net.node("Transpose", x, perm=[0, 2, 3, 1]) if channels_last else x
        return net.model(net.node("Sigmoid", x, name="out"))

    result = Comparison(build(False), build(True), recipe="unit").measure(PICTURES)
    assert [result[name].sqnr_db > 100 for name in ("image", "conv", "out")] == [True] * 3


def two_inputs(swapped=False):
    net = Net()
    x, gain = layers(net, net.input()), net.input("gain", (1,))
    outputs = net.node("Mul", x, gain, name="scaled"), net.node("Sin", x, name="sine")
    if swapped:
        net.inputs.reverse()
    return net.model(*outputs[:: -1 if swapped else 1])


def test_several_inputs_and_outputs_in_another_order():
    inputs = {"gain": np.float32([3])}
    comparison = Comparison(two_inputs(), two_inputs(True), recipe="unit", inputs=inputs)
    inspection = comparison.inspect(PICTURES[0])
    expected = oracles.session(two_inputs()).run(None, {"image": STACK[:1], **inputs})
    for name, array in zip(("scaled", "sine"), expected, strict=True):
        np.testing.assert_allclose(inspection[name].candidate.data, array, atol=1e-5)
    with pytest.raises(InputError, match="--input gain="):
        Comparison(two_inputs(), recipe="unit")


@pytest.mark.parametrize("dtype", ["<f4", ">f4", "<f8"])
def test_a_stack_of_tensors_stands_for_the_images(dtype, tmp_path):
    np.save(tmp_path / "x.npy", np.asfortranarray(STACK.astype(dtype)))
    models = plain(), plain(rounded=True)
    given = Comparison(*models, inputs={"image": tmp_path / "x.npy"}).measure()
    decoded = Comparison(*models, recipe="unit").measure(PICTURES)
    assert given.images == 3
    assert given["second"].sqnr_db == pytest.approx(decoded["second"].sqnr_db, abs=0.01)
