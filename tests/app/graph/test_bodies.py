"""Tensors inside If and Loop, held against the same steps written out flat."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from quantscope.compare.comparison import Comparison
from quantscope.compare.edits import Edit
from quantscope.compare.entry import entry_points
from quantscope.diagnose import diagnose
from quantscope.errors import InputError, ModelError
from quantscope.graph.model import graphs_in
from tests import graphs, oracles
from tests.graphs import Net, requantized

DARK, BRIGHT = (
    picture // 2 + offset for picture, offset in zip(graphs.pictures(2), (0, 127), strict=True)
)
ROUNDS = 3


def subgraph(net, build, inputs=()):
    first = len(net.nodes)
    names = build()
    nodes, net.nodes = net.nodes[first:], net.nodes[:first]
    outputs = [onnx.ValueInfoProto(name=name) for name in names]
    return helper.make_graph(nodes, "body", inputs, outputs)


def loop(net, x, step):
    inputs = [
        helper.make_tensor_value_info("round", TensorProto.INT64, ()),
        helper.make_tensor_value_info("go", TensorProto.BOOL, ()),
        helper.make_tensor_value_info("state", TensorProto.FLOAT, [1, 3, None, None]),
    ]
    body = subgraph(net, lambda: [net.node("Identity", "go"), step("state")], inputs)
    return net.node("Loop", np.int64(ROUNDS), np.bool_(True), x, body=body, name="looped")


def if_bright(net, then, otherwise):
    mean = net.node("ReduceMean", "image", keepdims=0)
    branches = {
        "then_branch": subgraph(net, lambda: [then()]),
        "else_branch": subgraph(net, lambda: [otherwise()]),
    }
    return net.node("If", net.node("Greater", mean, np.float32(0.5)), **branches)


def layer(net, x, name, dtype):
    """A Conv that halves the size. With a `dtype`, it is quantized so that the runtime fuses it."""
    codes = np.random.default_rng(0).integers(-40, 40, (3, 3, 2, 2), np.int8)
    if dtype is None:
        return net.node("Conv", x, codes * np.float32(0.01), name=name, strides=[2, 2])
    zero_point = np.array(128 * (dtype == "uint8"), dtype)
    weight = net.node("DequantizeLinear", codes, np.float32(0.01), np.int8(0))
    x = net.node("Conv", requantized(net, x, 0.02, zero_point), weight, strides=[2, 2])
    return requantized(net, x, 0.02, zero_point, name)


def nested(dtype=None):
    net = Net(opset=17)
    x = net.input()

    def step(state):
        return if_bright(
            net,
            lambda: layer(net, state, "conv", dtype),
            lambda: net.node("Cos", state, name="cos"),
        )

    return net.model(net.node("Tanh", loop(net, x, step), name="out"))


def flat(dtype):
    net = Net(opset=17)
    x = net.input()
    for number in range(ROUNDS):
        x = layer(net, x, f"conv{number}", dtype)
    return oracles.session(net.model(x)).run(None, {"image": graphs.as_unit_input(BRIGHT)})


def with_local_constants(model):
    """As PyTorch exports them. The runtime then fuses int8 as well."""
    stored = {tensor.name: tensor for tensor in model.graph.initializer}
    for graph in list(graphs_in(model.graph))[1:]:
        read = dict.fromkeys(name for node in graph.node for name in node.input)
        graph.initializer.extend(stored.pop(name) for name in read if name in stored)
    kept = onnx.GraphProto(initializer=stored.values())
    del model.graph.initializer[:]
    model.graph.initializer.extend(kept.initializer)
    return model


@pytest.mark.parametrize(("dtype", "local"), [("int8", False), ("int8", True), ("uint8", False)])
def test_a_loop_shows_its_last_round(dtype, local):
    candidate = with_local_constants(nested(dtype)) if local else nested(dtype)
    result = Comparison(nested(), candidate, recipe="unit").measure([BRIGHT, DARK])
    assert result.candidate.fidelity == "identical"
    row = result["conv"]
    assert (row.shape, row.dtype, row.statistics.channels) == ((1, 3, 2, 2), dtype, 3)
    assert row.sqnr_db == pytest.approx(oracles.sqnr(flat(None), flat(dtype)), abs=0.01)
    carried, quantized = (row for row in result.tensors if row.pair.reference == "state")
    assert (carried.dtype, quantized.quantization.scale) == ("float32", np.float32(0.02))
    assert result["cos"].sqnr_db == np.inf
    assert any(each.name == "cos" and "did not run" in each.reason for each in result.unpaired)


def test_fp16_is_rounded_inside():
    inspection = Comparison(nested(), recipe="unit", precision="fp16").inspect(DARK)
    expected = graphs.as_unit_input(DARK).astype(np.float16)
    for _ in range(ROUNDS):
        expected = np.cos(expected.astype(np.float32)).astype(np.float16)
    assert inspection["cos"].reference.layout == "NCHW"
    np.testing.assert_array_equal(inspection["cos"].candidate.data, expected)


def test_inner_tensors_are_not_edited_and_a_loop_is_diagnosed_whole():
    comparison = Comparison(nested(), nested("uint8"), recipe="unit")
    with pytest.raises(InputError, match="inside an If or a Loop"):
        comparison.edited([Edit("conv", "float32")])
    edited = comparison.edited([Edit("out", "int8", 0.5)])
    assert edited.measure(BRIGHT)["conv"].sqnr_db == comparison.measure(BRIGHT)["conv"].sqnr_db
    assert {finding.tensor for finding in diagnose(comparison, [BRIGHT])} <= {None, "looped", "out"}


def test_a_loop_without_its_body_is_refused():
    model = nested()
    model.graph.node[0].attribute[0].type = onnx.AttributeProto.INT
    with pytest.raises(ModelError, match="subgraph in its Loop"):
        Comparison(model, recipe="unit")


def test_a_name_that_both_branches_have_is_left_unread():
    net = Net(opset=17)
    x = net.input()
    branches = (lambda op=op: net.node(op, x, name="same") for op in ("Sin", "Cos"))
    result = Comparison(net.model(if_bright(net, *branches)), recipe="unit").measure(DARK)
    assert [each.name for each in result.unpaired if "same name" in each.reason] == ["same"] * 2


@pytest.mark.parametrize("weighted", [True, False])
def test_sibling_branches_are_told_apart_by_what_they_hold(weighted):
    def siblings(order, prefix):
        net = Net(opset=17)
        x = net.input()
        bright = net.node("Greater", net.node("ReduceMean", x, keepdims=0), np.float32(0.5))
        ends = []
        for number in order:
            weight = np.random.default_rng(number).normal(size=(3, 3, 3, 3)).astype(np.float32)
            step = ("Conv", x, weight) if weighted else ("Mul", x, np.float32(2 + number))
            branches = {
                name: subgraph(net, lambda step=step: [net.node(*step)])
                for name in ("then_branch", "else_branch")
            }
            ends.append(net.node("If", bright, name=f"{prefix}{number}", **branches))
        return with_local_constants(net.model(net.node("Add", *ends)))

    result = Comparison(siblings((0, 1), "a"), siblings((1, 0), "b"), recipe="unit").measure(DARK)
    assert [result[name].pair.candidate for name in ("a0", "a1")] == ["b0", "b1"]


def test_fp16_keeps_apart_the_constants_that_two_branches_name_alike():
    net = Net(opset=17)
    x = net.input()

    def times(factor):
        value = onnx.numpy_helper.from_array(np.float32(factor))
        return lambda: net.node("Mul", x, net.node("Constant", name="factor", value=value))

    model = net.model(if_bright(net, times(2), times(8)))
    result = Comparison(model, recipe="unit", precision="fp16").measure([DARK, BRIGHT])
    assert result.outputs[0].sqnr_db > 60


def test_error_from_earlier_rounds_is_not_laid_on_the_first_step_of_the_last():
    def model(scale=None):
        net = Net(opset=17)

        def step(state):
            x = net.node("Sin", net.node("Neg", state, name="innocent"))
            return net.node("Neg", requantized(net, x, scale) if scale else x)

        return net.model(loop(net, net.input(), step))

    result = Comparison(model(), model(0.3), recipe="unit").measure(BRIGHT)
    first, *others = (entry.row.pair for entry in entry_points(result.tensors))
    assert (first.reference, first.op) == ("state", "Loop")
    assert "innocent" not in [pair.reference for pair in others]


def test_a_stack_as_long_as_a_fixed_batch_is_measured_whole():
    def model(scale):
        net = Net(opset=17)
        x = net.node("Unsqueeze", net.input(shape=(2, 3, 16, 16)), np.int64([0]))
        second = net.node("Sin", requantized(net, x, scale) if scale else x)
        return net.model(net.node("Concat", net.node("Cos", x), second, axis=0, name="stack"))

    feeds = {"image": graphs.as_unit_input(DARK).repeat(2, 0)}
    exact, rounded = (oracles.session(model(scale)).run(None, feeds) for scale in (None, 0.1))
    result = Comparison(model(None), model(0.1), recipe="unit").measure(DARK)
    assert result["stack"].sqnr_db == pytest.approx(oracles.sqnr(exact, rounded), abs=0.01)
