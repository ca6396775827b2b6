"""Graphs that are more than a chain of float layers."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from quantscope.compare.comparison import Comparison
from quantscope.compare.document import as_json
from quantscope.view.verdict import verdict
from tests import graphs, oracles
from tests.graphs import Net, requantized

PICTURES = graphs.pictures(2)
FEEDS = [{"image": graphs.as_unit_input(picture)} for picture in PICTURES]


def measured(reference, candidate=None, **options):
    result = Comparison(reference, candidate, recipe="unit", **options).measure(PICTURES)
    assert as_json(result, per_channel=True) and verdict(result.tensors, result.images)
    return result


def body(nodes, inputs, outputs):
    declared = [
        [
            helper.make_tensor_value_info(name, kind, None if kind == TensorProto.FLOAT else ())
            for name, kind in side.items()
        ]
        for side in (inputs, outputs)
    ]
    return helper.make_graph(nodes, "body", *declared)


def with_if():
    net = Net()
    x = net.conv(net.input(), 3, 4, "conv")
    condition = net.node("Greater", net.node("ReduceMax", x, keepdims=0), np.float32(0))
    branches = {
        key: body([helper.make_node(op, [x], [op])], {}, {op: TensorProto.FLOAT})
        for key, op in (("then_branch", "Sin"), ("else_branch", "Cos"))
    }
    return net.model(net.conv(net.node("If", condition, name="inner", **branches), 4, 4, "out"))


def with_loop():
    net = Net()
    x = net.conv(net.input(), 3, 4, "conv")
    steps = body(
        [
            helper.make_node("Identity", ["go"], ["more"]),
            helper.make_node("Add", ["sum", x], ["next"]),
        ],
        {"i": TensorProto.INT64, "go": TensorProto.BOOL, "sum": TensorProto.FLOAT},
        {"more": TensorProto.BOOL, "next": TensorProto.FLOAT},
    )
    looped = net.node("Loop", np.int64(3), np.bool_(True), x, name="inner", body=steps)
    return net.model(net.conv(looped, 4, 4, "out"))


def with_function():
    net = Net()
    x = net.node("Sin", net.conv(net.input(), 3, 4, "conv"), name="inner")
    model = net.model(net.conv(x, 4, 4, "out"))
    nodes = [helper.make_node("Sigmoid", ["x"], ["s"]), helper.make_node("Mul", ["x", "s"], ["y"])]
    function = helper.make_function("own", "Swish", ["x"], ["y"], nodes, model.opset_import)
    model.functions.append(function)
    model.opset_import.add(domain="own", version=1)
    model.graph.node[1].op_type, model.graph.node[1].domain = "Swish", "own"
    return model


@pytest.mark.parametrize("build", [with_if, with_loop, with_function])
def test_control_flow_and_functions(build, tmp_path):
    reference = build()
    source = graphs.saved(reference, tmp_path / "float.onnx")
    path = graphs.quantized(source, tmp_path / "int8.onnx", FEEDS, op_types_to_quantize=["Conv"])
    result = measured(reference, path)
    assert result["inner"].sqnr_db > 15
    sessions = oracles.session(reference), oracles.session(onnx.load(path))
    outputs = ([each.run(None, feeds)[0] for feeds in FEEDS] for each in sessions)
    assert result["out"].sqnr_db == pytest.approx(oracles.sqnr(*outputs), abs=0.01)
    for node in reference.graph.node:
        node.name = ""
    assert 50 < measured(reference, precision="fp16")["inner"].sqnr_db < 90


def test_indices_masks_sequences_and_empty_tensors():
    net = Net()
    x = net.conv(net.input(), 3, 4, "conv")
    mask = net.node("Greater", net.node("Reshape", x, np.int64([-1])), np.float32(99), name="mask")
    nothing = net.node("Compress", x, mask, name="nothing")
    pieces = net.node("SplitToSequence", x, axis=1, name="pieces")
    piece = net.node("SequenceAt", pieces, np.int64(0), name="piece")
    words = net.node("Cast", piece, to=TensorProto.STRING, name="words")
    classes, size = net.node("ArgMax", x, axis=1, name="classes"), net.node("Shape", x, name="size")
    result = measured(net.model(nothing, classes, words, size), precision="fp16")
    assert {u.name for u in result.unpaired} == {"mask", "pieces", "words", "size"}
    assert result["nothing"].shape == (0,)
    assert result["classes"].dtype == "int64"
    assert result["piece"].sqnr_db > 55


def test_a_mask_of_codes_has_no_scale():
    def build(quantize):
        net = Net()
        x, limit = net.input(), np.float32(0.5)
        if quantize:
            x, limit = net.node("QuantizeLinear", x, np.float32(1 / 255)), np.uint8(127)
        return net.model(net.node("Greater", x, limit, name="mask"))

    assert measured(build(False), build(True))["mask"].sqnr_db == np.inf


def test_codes_moved_away_from_their_scales_are_not_read_as_real_values():
    scales = np.float32([0.004, 0.008, 0.016])

    def build(quantize):
        net = Net()
        x = net.input()
        x = net.node("QuantizeLinear", x, scales, np.zeros(3, np.uint8)) if quantize else x
        x = net.node("Transpose", x, perm=[0, 2, 3, 1], name="moved")
        x = net.node("Transpose", x, perm=[0, 3, 1, 2])
        x = net.node("DequantizeLinear", x, scales, np.zeros(3, np.uint8)) if quantize else x
        return net.model(net.node("Sin", x))

    result = measured(build(False), build(True))
    assert min(row.sqnr_db for row in result.tensors) > 35
    assert [(u.name, u.reason) for u in result.unpaired] == [
        ("moved", "it holds integers of unknown scale")
    ]


def test_an_optional_first_output_left_out():
    net = Net()
    x = net.node("Reshape", net.input(), np.int64([48, 1, 16]))
    weights = [net.constant(net.normal(1, 4, size) / 8) for size in (16, 4)]
    net.nodes.append(helper.make_node("RNN", [x, *weights], ["", "state"], hidden_size=4))
    model = net.model(net.node("Sin", "state"))
    assert 45 < measured(model, precision="fp16")["state"].sqnr_db < 90


def test_channels_are_followed_through_a_transpose():
    net = Net()
    x = net.node("Transpose", net.conv(net.input(), 3, 5), perm=[0, 2, 3, 1], name="last")
    reference = net.model(net.node("Reshape", x, np.int64([1, -1, 5]), name="rows"))
    candidate = net.model(requantized(net, "rows", 0.03))
    result = measured(reference, candidate)
    sessions = oracles.session(reference), oracles.session(candidate)
    x, y = (np.stack([each.run(None, feeds)[0] for feeds in FEEDS]) for each in sessions)
    expected = [oracles.sqnr(x[..., channel], y[..., channel]) for channel in range(5)]
    assert result["rows"].channels.sqnr_db == pytest.approx(expected, abs=0.01)


def test_the_channels_of_attention_are_its_heads():
    result = Comparison(graphs.transformer(blocks=1), recipe="unit").inspect(graphs.pictures(1)[0])
    layouts = {(o.reference.shape, o.reference.layout) for o in result.tensors}
    assert layouts >= {
        ((1, 16, 4, 8), "N*C*"),
        ((1, 4, 16, 8), "NC**"),
        ((1, 4, 16, 16), "NC**"),
    }
    assert {layout for shape, layout in layouts if shape == (1, 16, 32)} == {"N*C"}


def test_indices_are_not_where_the_error_enters():
    def build(rounded):
        net = Net()
        scores = rounded(net, net.conv(net.input(), 3, 8, "scores"))
        return net.model(net.node("ArgMax", scores, axis=1, name="best"))

    result = measured(build(lambda net, x: x), build(lambda net, x: requantized(net, x, 0.05)))
    assert result["best"].sqnr_db < result["scores"].sqnr_db - 10
    sentences = [remark.sentence for remark in verdict(result.tensors, result.images)]
    assert "indices" in sentences[0] and not any("ArgMax" in each for each in sentences)
