"""Pairing by structure. A pair is right when its reference holds the values that it should."""

import cProfile
import pstats

import numpy as np
import onnx
import pytest
from onnxruntime.quantization import QuantFormat, QuantType

from quantscope.compare.comparison import Comparison
from quantscope.compare.entry import entry_points
from quantscope.errors import ModelError
from tests import graphs, oracles
from tests.graphs import Net

PICTURES = graphs.pictures(2, (8, 8))
FEEDS = [{"image": graphs.as_unit_input(picture)} for picture in PICTURES]


def branching(seed):
    """A random network in which many siblings look alike."""
    net = Net(seed)
    values = [net.conv(net.input(shape=(1, 3, 8, 8)), 3, 4)]

    def recent():
        return str(net.random.choice(values[-4:]))

    def half(x, start):
        return net.node("Slice", x, *np.int64([[start], [start + 2], [1]]))

    steps = [
        lambda x: net.conv(x, 4, 4),
        lambda x: net.conv(x, 4, 4, size=1),
        lambda x: net.node("Relu", net.conv(x, 4, 4)),
        lambda x: net.conv(net.node("Sigmoid", x), 4, 4),
        lambda x: net.node("Add", x, recent()),
        lambda x: net.node("Mul", x, net.node("Sigmoid", recent())),
        lambda x: net.node("Mul", x, np.float32(net.random.uniform(0.5, 2))),
        lambda x: net.node("LeakyRelu", x, alpha=net.random.uniform(0.1, 0.5)),
        lambda x: net.node("Concat", half(x, 2), half(recent(), 0), axis=1),
    ]
    for step in net.random.integers(len(steps), size=24):
        values.append(steps[step](recent()))
    read = {name for node in net.nodes for name in node.input}
    return net.model(*(name for name in values if name not in read))


def pairs_of(reference, candidate):
    probes = Comparison(reference, candidate, recipe="unit").pairing.probes
    return {pair.candidate: pair.reference for pair in probes}


@pytest.mark.parametrize("seed", range(24))
def test_names_and_order_do_not_matter(seed, tmp_path):
    reference = candidate = branching(seed)
    if seed % 3:
        form = QuantFormat.QDQ if seed % 3 == 1 else QuantFormat.QOperator
        source = graphs.saved(reference, tmp_path / "float.onnx")
        options = {"quant_format": form, "activation_type": QuantType.QUInt8}
        candidate = onnx.load(graphs.quantized(source, tmp_path / "int8.onnx", FEEDS, **options))
    hidden, old_names = graphs.disguised(candidate, seed)
    tensors = oracles.every_tensor(reference)(FEEDS[0])
    relus = {n.input[0]: n.output[0] for n in reference.graph.node if n.op_type == "Relu"}
    deleted = set(relus) if candidate is not reference else set()
    paired = set()
    for name, found in pairs_of(reference, hidden).items():
        true = old_names[name].split("_")[0]
        true = relus[true] if true in deleted else true
        assert np.array_equal(tensors[found], tensors[true]), (true, found)
        paired.add(true)
    assert len(paired) >= 0.95 * len(tensors.keys() - deleted)


def assert_exact(reference, candidate, *names):
    hidden = graphs.disguised(candidate)[0]
    result = Comparison(reference, hidden, recipe="unit").measure(PICTURES)
    assert {r.pair.reference: r.sqnr_db for r in result.tensors if not r.sqnr_db > 100} == {}
    assert set(names) <= {row.pair.reference for row in result.tensors}


SIBLINGS = {
    "small factors": lambda net, x, i: net.node("Mul", x, np.float32(0.001 * (i + 1))),
    "parallel factors": lambda net, x, i: net.node("Mul", x, np.full((3, 16, 1), i + 1, "f4")),
    "operand order": lambda net, x, i: net.node("Sub", *[x, np.float32(1)][:: 1 - 2 * i]),
    "alike until their weights": lambda net, x, i: net.conv(net.node("Tanh", x), 3, 4),
    "weights in proportion": lambda net, x, i: net.node(
        "Conv", x, np.full((4, 3, 3, 3), i + 1, "f4")
    ),
}


@pytest.mark.parametrize("case", SIBLINGS)
def test_siblings_are_told_apart(case):
    net = Net()
    x = net.input()
    ends = [net.node("Sin", SIBLINGS[case](net, x, i), name=f"end{i}") for i in (0, 1)]
    reference = net.model(*ends)
    half = len(net.nodes) // 2
    net.nodes = net.nodes[half:] + net.nodes[:half]
    for seed in range(4):
        hidden, old_names = graphs.disguised(net.model(*ends), seed)
        found = {old_names[name]: twin for name, twin in pairs_of(reference, hidden).items()}
        assert [found[end] for end in ends] == ends


def around(middle):
    net = Net()
    first = net.conv(net.input(), 3, 4, "first")
    return net.model(net.node("Sin", net.conv(middle(net, first), 4, 4, "second"), name="out"))


def test_the_walk_finds_its_way_back_after_an_expanded_operator():
    whole = around(lambda net, x: net.node("HardSwish", x))
    parts = around(lambda net, x: net.node("Mul", x, net.node("HardSigmoid", x, alpha=1 / 6)))
    assert_exact(whole, parts, "first", "second", "out")
    assert_exact(parts, whole, "first", "second", "out")


def test_a_rewritten_step_is_not_taken_for_a_folded_one():
    ones = np.ones(4, np.float32)
    normed = around(
        lambda net, x: net.node(
            "BatchNormalization", x, 4 * ones, ones, 0 * ones, ones, epsilon=0.0
        )
    )
    spelled = around(lambda net, x: net.node("Add", net.node("Mul", x, np.float32(4)), ones[0]))
    assert_exact(normed, spelled, "first", "second")
    assert_exact(spelled, normed, "first", "second")
    divided = around(lambda net, x: net.node("Div", x, np.float32(4)))
    multiplied = around(lambda net, x: net.node("Mul", x, np.float32(0.25)))
    assert_exact(divided, multiplied, "first", "second")


def test_a_step_written_another_way_pairs_at_the_next_layer():
    def build(whole):
        net = Net()
        x = net.conv(net.input(), 3, 8, "first")
        if whole:
            x = net.node("HardSwish", x)
        else:
            x = net.node("Mul", x, net.node("HardSigmoid", x, alpha=1 / 6), name="gated")
        return net.model(net.conv(x, 8, 8, "second"))

    candidate = graphs.disguised(build(whole=True))[0]
    result = Comparison(build(whole=False), candidate, recipe="unit").measure(PICTURES)
    assert result["gated"].sqnr_db > 100


def test_weights_that_smoothing_has_rescaled_are_not_called_damaged():
    def build(factors):
        net = Net()
        x, weight = net.node("Sin", net.input()), net.normal(16, 8)
        if factors is not None:
            x, weight = net.node("Div", x, factors), weight * factors[:, None]
        return net.model(net.node("MatMul", x, net.constant(weight, "weight"), name="out"))

    smoothed = build(np.linspace(2, 3, 16, dtype=np.float32))
    result = Comparison(build(None), smoothed, recipe="unit").measure(PICTURES)
    assert result["out"].sqnr_db > 100
    assert result.weights == []
    assert "rescaled" in next(u.reason for u in result.unpaired if u.name == "weight")


def test_outputs_that_hold_one_value_keep_their_own_names():
    net = Net()
    conv = net.conv(net.input(), 3, 4, "conv")
    model = net.model(conv, net.node("Identity", conv, name="copy"))
    assert pairs_of(model, model) == {"image": "image", "conv": "conv", "copy": "copy"}


def test_a_retrained_model_still_pairs():
    assert pairs_of(graphs.classifier(0), graphs.classifier(1))["logits"] == "logits"


def test_a_first_layer_of_the_same_shape_does_not_make_models_related():
    net = Net(5)
    x = net.conv(net.input(), 3, 8)
    for _ in range(4):
        x = net.conv(x, 8, 8, size=1)
    with pytest.raises(ModelError, match="shares no layer"):
        pairs_of(graphs.classifier(), net.model(x))


def chain(blocks, expanded=False):
    """Residual blocks, each scaled by a size that is read at run time."""
    net = Net()
    x = net.conv(net.input(shape=(1, 3, 8, 8)), 3, 4)
    for _ in range(blocks):
        y = net.conv(x, 4, 4)
        if expanded:
            y = net.node("Mul", y, net.node("HardSigmoid", y, alpha=1 / 6))
        else:
            y = net.node("HardSwish", y)
        y = net.conv(y, 4, 4)
        size = net.node("Cast", net.node("Size", y), to=onnx.TensorProto.FLOAT)
        x = net.node("Add", x, net.node("Div", y, size))
    return net.model(x)


def test_the_number_of_calls_grows_as_the_graph_does():
    def calls(blocks):
        models = chain(blocks), graphs.disguised(chain(blocks, expanded=True))[0]
        with cProfile.Profile() as profile:
            comparison = Comparison(*models, recipe="unit")
            assert len(comparison.weight_rows) == 4 * blocks + 2
        return pstats.Stats(profile).total_calls

    calls(1)
    assert calls(80) < 4.4 * calls(20)


def test_a_graph_deeper_than_the_interpreter_stack():
    result = Comparison(chain(300), recipe="unit").measure(PICTURES[0])
    assert len(result.tensors) == 5 * 300 + 2
    assert entry_points(result.tensors) == []


def test_a_relu_that_is_spelt_as_a_max_is_not_taken_for_a_deleted_one():
    def model(op, *operands):
        net = graphs.Net()
        x = net.node(op, net.conv(net.input(), 3, 8, "first"), *operands, name=op)
        return net.model(net.conv(x, 8, 8, "second"))

    comparison = Comparison(model("Relu"), model("Max", np.float32(0)), recipe="unit")
    pairs = {pair.reference: pair.candidate for pair in comparison.pairing.probes}
    assert pairs == {"image": "image", "first": "first", "Relu": "Max", "second": "second"}
