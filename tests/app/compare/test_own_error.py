import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnxruntime.quantization import QuantType, quantize_dynamic

from quantscope import Comparison, Edit, real_values
from quantscope.cancel import Cancel
from quantscope.compare.own_error import own_errors
from quantscope.errors import Cancelled, InputError
from tests.edited import FEEDS, PICTURES, by_default, compared
from tests.graphs import Net, classifier, quantized, saved
from tests.oracles import every_tensor, sqnr

VICTIMS = ("depthwise", "joined", "head", "logits")


def errors(comparison, **options):
    """Own and accumulated SQNR, by the reference's names."""
    inspection = comparison.inspect(PICTURES[0])
    own = own_errors(comparison, inspection, **options)
    assert list(own) == [observed.pair for observed in inspection.tensors]
    return {pair.reference: value for pair, value in own.items()}, {
        o.pair.reference: sqnr(o.reference.data, real_values(o.candidate))
        for o in inspection.tensors
    }


def with_damaged_weight(model, name):
    stored = next(
        t for t in model.graph.initializer if t.name.startswith(name) and len(t.dims) == 4
    )
    stored.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(stored)[:, ::-1], stored.name))
    return model


def assert_stands_apart(comparison, culprits):
    own, accumulated = errors(comparison)
    assert own[culprits[0]] < 15
    assert min(value for name, value in own.items() if name not in culprits) > 25
    assert max(accumulated[name] for name in VICTIMS) < 25


@pytest.mark.parametrize("form", ["qdq", "per-channel", "qoperator", "float"])
@pytest.mark.parametrize(
    "edit", [Edit("inner_relu", "uint8", 0.002), Edit("inner_relu", "uint4", 3)]
)
def test_a_bad_range_stands_apart_from_its_victims(form, edit, tmp_path):
    assert_stands_apart(compared(classifier(), tmp_path, form).edited([edit]), ["inner_relu"])


@pytest.mark.parametrize("form", ["qdq", "qoperator"])
def test_a_damaged_weight_stands_apart_in_int8(form, tmp_path):
    compared(classifier(), tmp_path, form)
    damaged = with_damaged_weight(onnx.load(tmp_path / "int8.onnx"), "inner.weight")
    assert_stands_apart(Comparison(classifier(), damaged, recipe="unit"), ["inner_relu"])


def test_a_damaged_weight_stands_apart_in_dynamic_int8_and_in_fp16(tmp_path):
    damaged = saved(with_damaged_weight(classifier(), "inner.weight"), tmp_path / "damaged.onnx")
    quantize_dynamic(damaged, tmp_path / "dynamic.onnx", weight_type=QuantType.QUInt8)
    for candidate, precision in ((tmp_path / "dynamic.onnx", None), (damaged, "fp16")):
        comparison = Comparison(classifier(), candidate, recipe="unit", precision=precision)
        assert_stands_apart(comparison, ["inner"])


def test_an_fp16_overflow_counts_only_where_it_happens():
    net = Net()
    large = net.node(
        "Mul", net.node("Mul", net.input(), np.float32(400)), np.float32(400), name="large"
    )
    model = net.model(
        net.node("Sqrt", net.node("Mul", large, np.float32(0.5), name="half"), name="root")
    )
    own, accumulated = errors(Comparison(model, recipe="unit", precision="fp16"))
    assert np.isnan([own["large"], accumulated["half"], accumulated["root"]]).all()
    assert own["half"] > 60 and 60 < own["root"] < 90


def test_the_figure_is_that_of_the_deployed_kernel_run_alone(tmp_path):
    """Full-range weights saturate on some processors, and the figure must then show it."""

    def layer(net, x):
        weight = np.abs(np.random.default_rng(1).normal(1, 0.05, (8, 3, 3, 3))).astype(np.float32)
        return net.node("Conv", x, weight, name="layer")

    net = Net()
    model = net.model(net.node("Sigmoid", layer(net, net.node("Sigmoid", net.input(), name="x"))))
    path = saved(model, tmp_path / "float.onnx")
    comparison = Comparison(path, quantized(path, tmp_path / "int8.onnx", [FEEDS]), recipe="unit")

    exact = every_tensor(model)(FEEDS)
    net = Net()
    alone = saved(net.model(layer(net, net.input())), tmp_path / "alone.onnx")
    feeds = {"image": exact["x"]}
    deployed = by_default(onnx.load(quantized(alone, tmp_path / "alone8.onnx", [feeds])), feeds)
    expected = sqnr(exact["layer"], deployed[0])
    assert errors(comparison, with_input_rounding=True)[0]["layer"] == pytest.approx(
        expected, abs=0.01
    )


def test_input_rounding_shows_in_the_next_layer_only_on_request(tmp_path):
    edited = compared(classifier(), tmp_path, "float").edited([Edit("joined", "int4", 1)])
    assert errors(edited)[0]["head"] > 100
    own, accumulated = errors(edited, with_input_rounding=True)
    assert own["head"] == pytest.approx(accumulated["head"], abs=0.01)
    assert own["pooled"] > 100


def test_a_candidate_with_channels_last_and_a_fixed_batch():
    def built(shape):
        net = Net()
        x = net.node("Tanh", net.input(shape=shape), name="x")
        x = net.node("Transpose", x, perm=[0, 3, 1, 2]) if shape[-1] == 3 else x
        return net.model(net.conv(x, 3, 4, "out"))

    own, _ = errors(Comparison(built((1, 3, 16, 16)), built((2, 16, 16, 3)), recipe="unit"))
    assert own["x"] > 100 and own["out"] > 100


def test_a_foreign_inspection_is_refused_and_a_cancel_is_heard(tmp_path):
    comparison = compared(classifier(), tmp_path, "float")
    inspection, cancel = comparison.inspect(PICTURES[0]), Cancel()
    with pytest.raises(InputError, match="another comparison"):
        own_errors(comparison.edited([Edit("head", "int8")]), inspection)
    cancel.request()
    with pytest.raises(Cancelled):
        own_errors(comparison, inspection, cancel)
