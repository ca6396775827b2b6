"""Looking at a tensor must not change it."""

import platform

import numpy as np
import onnx
import pytest
from onnxruntime.quantization import QuantType

from quantscope.compare.comparison import Comparison
from quantscope.kernels.quantize import real_values
from quantscope.runtimes import onnx_source
from tests import graphs, oracles
from tests.graphs import Net, requantized

PICTURE = graphs.pictures(1)[0]
FEEDS = {"image": graphs.as_unit_input(PICTURE)}
on_x86 = pytest.mark.skipif(
    platform.machine().lower() not in ("x86_64", "amd64"), reason="only x86 makes int8 unsigned"
)


def quantized(model, folder, **options):
    source = graphs.saved(model, folder / "float.onnx")
    return onnx.load(graphs.quantized(source, folder / "int8.onnx", [FEEDS], **options))


def fused_convolutions(model):
    return sum(node.op_type == "QLinearConv" for node in oracles.optimised(model).graph.node)


def assert_untouched(reference, candidate):
    comparison = Comparison(reference, candidate, recipe="unit")
    inspection = comparison.inspect(PICTURE)
    assert comparison.candidate.info.fidelity == "identical"
    deployed = oracles.every_tensor(oracles.optimised(candidate))(FEEDS)
    integers = [o for o in inspection.tensors if o.found.quantization]
    assert len(integers) >= 3
    assert [o.pair for o in integers if not oracles.places_of(o.found.data, deployed)] == []
    return comparison.candidate._tapped


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"per_channel": True},
        {"activation_type": QuantType.QUInt8},
        {"extra_options": {"ActivationSymmetric": True}},
        {"extra_options": {"DedicatedQDQPair": True}},
        {"nodes_to_exclude": ["inner_node"]},
    ],
    ids=str,
)
def test_tapped_codes_are_those_of_an_untouched_session(options, tmp_path):
    assert_untouched(graphs.classifier(), quantized(graphs.classifier(), tmp_path, **options))


def with_second_reader(read):
    """Three convolutions, and something more that reads the first one's result."""
    net = Net()
    first = net.conv(net.input(), 3, 8, "first")
    last = net.conv(net.conv(first, 8, 8, "second"), 8, 8, "third")
    return net.model(read(net, first, last))


@on_x86
def test_an_int8_tensor_with_two_readers_stays_signed(tmp_path):
    reference = with_second_reader(lambda net, first, last: net.node("Add", first, last))
    candidate = quantized(reference, tmp_path)
    assert fused_convolutions(candidate) == 1
    shifted = assert_untouched(reference, candidate).shifted
    assert "first_QuantizeLinear_Output" not in shifted
    assert "second_QuantizeLinear_Output" in shifted


@on_x86
def test_a_folded_shape_is_no_second_reader(tmp_path):
    reference = with_second_reader(
        lambda net, first, last: net.node("Reshape", last, net.node("Shape", first))
    )
    candidate = quantized(reference, tmp_path)
    assert fused_convolutions(candidate) == 3
    assert "first_QuantizeLinear_Output" in assert_untouched(reference, candidate).shifted


@on_x86
def test_hard_swish_is_one_reader_though_it_is_inlined_as_two(tmp_path):
    net = Net()
    reference = net.model(
        net.conv(net.node("HardSwish", net.conv(net.input(), 3, 8, "first")), 8, 8)
    )
    candidate = quantized(reference, tmp_path)
    assert fused_convolutions(candidate) == 2
    assert "first_QuantizeLinear_Output" in assert_untouched(reference, candidate).shifted


@on_x86
def test_a_quantizer_that_the_transpose_optimiser_renames(tmp_path):
    net = Net()
    x = net.node("Transpose", net.conv(net.input(), 3, 8), perm=[0, 2, 3, 1])
    x = net.node("Transpose", net.node("Softmax", x, axis=3), perm=[0, 3, 1, 2])
    reference = net.model(net.conv(x, 8, 8))
    candidate = quantized(reference, tmp_path)
    comparison = Comparison(reference, candidate, recipe="unit")
    inspection = comparison.inspect(PICTURE)
    source = comparison.candidate
    assert source._tapped.shifted - onnx_source.simplified(source.model).producers.keys()
    assert source.info.fidelity == "identical"
    (expected,) = oracles.session(candidate).run(None, FEEDS)
    found = inspection.outputs[0].found
    zero_point, scale = found.quantization.zero_point, found.quantization.scale
    np.testing.assert_array_equal(
        (found.data.astype(np.float32) - int(zero_point)) * scale, expected
    )


def test_quantizers_that_the_runtime_merges_stay_signed():
    def build(rounded):
        net = Net(opset=17)
        x = net.node("Sin", net.input())
        products = (
            net.node("MatMul", rounded(net, x), rounded(net, net.normal(16, 4))) for _ in range(2)
        )
        return net.model(net.node("Add", *(rounded(net, each) for each in products)))

    candidate = build(lambda net, x: requantized(net, x, 0.05))
    result = Comparison(build(lambda net, x: x), candidate, recipe="unit").measure(PICTURE)
    assert result.candidate.fidelity == "identical"


def test_a_product_that_awaits_its_bias_costs_no_other_float_its_tap():
    def build(quantize):
        net = Net(opset=19)

        def rounded(x, zero_point):
            return requantized(net, x, 0.05, zero_point) if quantize else x

        x = rounded(net.node("Reshape", net.input(), np.int64([48, 16])), np.uint8(0))
        x = net.node("MatMul", x, rounded(net.normal(16, 4), np.int8(0)), name="product")
        x = net.node("Add", x, net.normal(4), name="sum")
        return net.model(net.node("Cos", net.node("Sin", rounded(x, np.uint8(128)), name="sine")))

    result = Comparison(build(False), build(True), recipe="unit").measure(PICTURE)
    assert result.candidate.fidelity == "identical"
    assert [u.name for u in result.unpaired] == ["product"]
    assert result["sine"].sqnr_db > 15


@on_x86
def test_the_check_notices_taps_that_undo_fusion(tmp_path, monkeypatch):
    monkeypatch.setattr(onnx_source, "shifted_by_runtime", lambda *_: set())
    reference = graphs.classifier()
    candidate = quantized(reference, tmp_path, per_channel=True)
    result = Comparison(reference, candidate, recipe="unit").measure(PICTURE)
    assert result.candidate.fidelity == "changed"
    assert "untouched run" in result.notes[0]


def test_outputs_come_from_the_untouched_run_where_taps_change_them(monkeypatch):
    def tap_and_spoil(model, *arguments, **options):
        tapped = real_tap(model, *arguments, **options)
        next(node for node in tapped.model.graph.node if node.op_type == "Sin").op_type = "Cos"
        return tapped

    real_tap = onnx_source.tap
    monkeypatch.setattr(onnx_source, "tap", tap_and_spoil)
    net = Net()
    model = net.model(requantized(net, net.node("Sin", net.input()), 0.01))
    found = Comparison(model, recipe="unit").inspect(PICTURE).outputs[0].candidate
    assert found.quantization is not None
    expected = np.sin(graphs.as_unit_input(PICTURE))
    np.testing.assert_allclose(real_values(found), expected, atol=0.0051)


def test_the_check_notices_other_values_from_the_same_kernels(monkeypatch):
    def tap_and_spoil(model, *arguments, **options):
        tapped = real_tap(model, *arguments, **options)
        next(node for node in tapped.model.graph.node if node.op_type == "Sin").op_type = "Cos"
        return tapped

    real_tap = onnx_source.tap
    monkeypatch.setattr(onnx_source, "tap", tap_and_spoil)
    net = Net()
    model = net.model(net.node("Sin", requantized(net, net.input(), 0.01)))
    assert Comparison(model, recipe="unit").measure(PICTURE).candidate.fidelity == "changed"


def test_a_float_operator_keeps_the_layout_that_it_adds_up_in(tmp_path):
    def axes(model):
        (mean,) = (n for n in oracles.optimised(model).graph.node if n.op_type == "ReduceMean")
        return list(next(entry for entry in mean.attribute if entry.name == "axes").ints)

    net = Net(opset=17)
    mean = net.node("ReduceMean", net.conv(net.input(), 3, 8), axes=[2, 3])
    reference = net.model(net.conv(mean, 8, 4, size=1))
    candidate = quantized(reference, tmp_path, activation_type=QuantType.QUInt8)
    tapped = assert_untouched(reference, candidate).model
    assert axes(onnx.ModelProto.FromString(tapped.serialized())) == axes(candidate)
