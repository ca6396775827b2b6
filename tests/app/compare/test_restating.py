"""Candidates whose float model was rewritten first. Exact rewrites must pair with no error."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from onnxruntime.quantization import QuantFormat, QuantType, quantize_dynamic

from quantscope.compare.comparison import Comparison
from quantscope.compare.edits import Edit
from quantscope.repair.bake import bake
from tests import graphs
from tests.graphs import Net

PICTURES = graphs.pictures(2)
FEEDS = [{"image": graphs.as_unit_input(picture)} for picture in PICTURES]


def measured(reference, candidate):
    return Comparison(reference, graphs.disguised(candidate)[0], recipe="unit").measure(PICTURES)


def inexact(result):
    rows = [*result.tensors, *result.weights]
    return {row.pair.reference: row.sqnr_db for row in rows if not row.sqnr_db > 90}


def optimised(model, level, path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, level)
    options.optimized_model_filepath, options.log_severity_level = str(path), 3
    onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    return onnx.load(path)


def smoothed(model, layers, *, made_up_for=True):
    """Each of these MatMuls gets a factor on its input, and its inverse in the weights."""
    model = onnx.ModelProto.FromString(model.SerializeToString())
    stored = {tensor.name: tensor for tensor in model.graph.initializer}
    random = np.random.default_rng(0)
    for node in [node for node in model.graph.node if node.input[1:] in layers]:
        weight = numpy_helper.to_array(stored[node.input[1]])
        factors = np.exp(random.normal(size=len(weight))).astype(np.float32)
        if made_up_for:
            divided = numpy_helper.from_array(weight / factors[:, None], node.input[1])
            stored[node.input[1]].CopyFrom(divided)
        name = f"{node.output[0]}_in"
        model.graph.initializer.append(numpy_helper.from_array(factors, f"{name}_factors"))
        model.graph.node.append(helper.make_node("Mul", [node.input[0], f"{name}_factors"], [name]))
        node.input[0] = name
    return model


LAYERS = [[f"{name}0.weight"] for name in ("q", "k", "v", "project", "up", "down")]


def test_smoothed_inputs_and_weights_pair():
    reference = graphs.transformer(blocks=1)
    result = measured(reference, smoothed(reference, LAYERS))
    assert inexact(result) == {}
    assert [each for each in result.unpaired if each.side == "candidate"] == []
    assert sum("_smoothed" in row.pair.reference for row in result.tensors) == len(LAYERS)
    assert {name for (name,) in LAYERS} <= {row.pair.reference for row in result.weights}
    assert not [row for row in result.weights if "_factors" in row.pair.reference]
    assert "6 layers" in result.notes[0]


def test_a_factor_that_nothing_makes_up_for_is_an_error():
    reference = graphs.transformer(blocks=1)
    result = measured(reference, smoothed(reference, [["up0.weight"]], made_up_for=False))
    assert result.notes == []
    assert next(iter(inexact(result))) == "up0_sum"


def test_a_smoothed_tensor_can_be_edited():
    reference = graphs.transformer(blocks=1)
    candidate = graphs.disguised(smoothed(reference, [["up0.weight"]]))[0]
    comparison = Comparison(reference, candidate, recipe="unit")
    (name,) = (p.reference for p in comparison.pairing.probes if "_smoothed" in p.reference)
    result = comparison.edited([Edit(name, "int8", 0.25)]).measure(PICTURES)
    assert next(iter(inexact(result))) == name
    assert result[name].metrics.max_abs_error == pytest.approx(0.125, abs=0.002)


def fixed_size_transformer():
    """The runtime turns a MatMul and its bias into a Gemm between Reshapes if it knows sizes."""
    net = Net()
    x = net.node("Reshape", net.input(), np.int64([1, 24, 32]))
    for _ in range(3):
        x = net.node("Add", net.node("MatMul", x, net.normal(32, 32) / 5), net.normal(32))
        x = net.node("HardSwish", x)
    return net.model(x)


@pytest.mark.parametrize("external", [False, True])
def test_an_optimised_candidate_pairs_in_full(tmp_path, external):
    reference = fixed_size_transformer()
    candidate = optimised(reference, "ORT_ENABLE_BASIC", tmp_path / "optimised.onnx")
    onnx.save(reference, tmp_path / "float.onnx", save_as_external_data=external)
    result = measured(tmp_path / "float.onnx", candidate)
    assert inexact(result) == {}
    assert len(result.tensors) == len(candidate.graph.node) + 1
    assert "optimised" in result.notes[0]


@pytest.mark.parametrize("level", ["ORT_ENABLE_EXTENDED", "ORT_ENABLE_ALL"])
def test_fused_operators_pair_with_their_last_step(tmp_path, level):
    net = Net()
    x = net.node("LeakyRelu", net.conv(net.input(), 3, 16), name="leaky")
    x = net.node("HardSigmoid", net.conv(x, 16, 16), name="gate")
    x = net.node("Div", net.node("MatMul", x, x), np.float32(4), name="scores")
    reference = net.model(net.node("Softmax", x, name="out"))
    result = measured(reference, optimised(reference, level, tmp_path / "fused.onnx"))
    assert inexact(result) == {}
    wanted = {"leaky", "gate", "scores", "out"} if "EXTENDED" in level else {"out"}
    assert wanted <= {row.pair.reference for row in result.tensors}


def test_every_part_of_a_split_keeps_its_scale(tmp_path):
    net = Net(opset=17)
    net.nodes.append(helper.make_node("Split", [net.conv(net.input(), 3, 4)], ["a", "b"], axis=1))
    turned = net.node("Transpose", net.node("Reshape", "b", np.int64([1, 2, 16, 16])))
    reference = net.model(net.node("Mul", "a", net.node("Transpose", turned)))
    source = graphs.saved(reference, tmp_path / "float.onnx")
    options = {"quant_format": QuantFormat.QOperator, "activation_type": QuantType.QUInt8}
    candidate = graphs.quantized(source, tmp_path / "q.onnx", FEEDS, reduce_range=True, **options)
    result = measured(reference, onnx.load(candidate))
    assert result["b"].quantization == result["a"].quantization
    assert min(row.sqnr_db for row in result.tensors) > 15


def test_floats_between_fused_kernels_are_read_and_change_nothing(tmp_path):
    reference = graphs.transformer(opset=18)
    quantize_dynamic(reference, tmp_path / "dynamic.onnx", weight_type=QuantType.QUInt8)
    reference = graphs.transformer(opset=18)
    result = Comparison(reference, tmp_path / "dynamic.onnx", recipe="unit").measure(PICTURES)
    assert result.candidate.fidelity == "identical"
    assert sum(row.pair.op == "Softmax" for row in result.tensors) == 2


@pytest.mark.parametrize("fold", [False, True])
def test_steps_before_a_folded_normalisation_are_not_paired_by_name(fold):
    net = Net()
    x = net.node("Transpose", net.input(shape=(1, 16, 16, 3)), perm=[0, 3, 1, 2], name="turned")
    x = net.node("Pad", x, np.int64([0, 0, 1, 1, 0, 0, 1, 1]))
    reference = net.model(net.node("Relu", net.conv(x, 3, 8, "stem")))
    result = Comparison(reference, bake(reference, "unit", fold=fold).model).measure(PICTURES)
    sqnr = {row.pair.reference: row.sqnr_db for row in result.tensors}
    assert min(sqnr.values()) > 90 and "stem" in sqnr
    assert ("turned" in sqnr) != fold
