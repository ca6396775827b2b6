"""Every form of quantization, from the files that ONNX Runtime's tools write to the figures."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator
from onnxruntime.quantization import QuantFormat, QuantType, quant_pre_process, quantize_dynamic

from quantscope.compare.comparison import Comparison
from quantscope.kernels.quantize import real_values
from tests import graphs, oracles
from tests.graphs import Net, requantized

PICTURES = graphs.pictures()
FEEDS = [{"image": graphs.as_unit_input(picture)} for picture in PICTURES]
LAYERS = ["image", "stem_relu", "inner_relu", "depthwise", "joined", "head", "pooled", "logits"]
WIDE = {"quant_type": QuantType.QUInt16}

STATIC = {
    "int8": {},
    "uint8": {"activation_type": QuantType.QUInt8},
    "per-channel": {"per_channel": True},
    "symmetric": {"extra_options": {"ActivationSymmetric": True}},
    "kept relu": {"extra_options": {"QDQKeepRemovableActivations": True}},
    "dedicated pairs": {"extra_options": {"DedicatedQDQPair": True}},
    "float weights": {"extra_options": {"AddQDQPairToWeight": True, "QuantizeBias": False}},
    "excluded": {"nodes_to_exclude": ["inner_node", "inner_relu_node", "joined_node"]},
    "convolutions alone": {"op_types_to_quantize": ["Conv"]},
    "16-bit": {"activation_type": QuantType.QInt16},
    "vendor domain": {"extra_options": {"UseQDQContribOps": True}},
    "mixed": {
        "activation_type": QuantType.QUInt8,
        "extra_options": {
            "TensorQuantOverrides": {
                "joined": [{"quant_type": QuantType.QUInt8, "convert": WIDE}],
                "head": [WIDE],
                "pooled": [{**WIDE, "convert": {"quant_type": QuantType.QUInt8}}],
            }
        },
    },
    "operators": {"quant_format": QuantFormat.QOperator, "activation_type": QuantType.QUInt8},
    "signed operators": {"quant_format": QuantFormat.QOperator, "per_channel": True},
}


def static(folder, model, feeds=FEEDS, **options):
    source = graphs.saved(model, folder / "float.onnx")
    # Seven-bit weights keep the figures the same on processors whose kernels saturate.
    path = graphs.quantized(source, folder / "int8.onnx", feeds, reduce_range=True, **options)
    return onnx.load(path)


def measured(reference, candidate, **options):
    return Comparison(reference, candidate, recipe="unit", **options).measure(PICTURES)


def assert_output_as_deployed(result, reference, candidate):
    sessions = oracles.session(reference), oracles.session(candidate)
    outputs = ([each.run(None, feeds)[0] for feeds in FEEDS] for each in sessions)
    assert result.outputs[0].sqnr_db == pytest.approx(oracles.sqnr(*outputs), abs=0.05)
    assert result.candidate.fidelity in ("identical", "float-rounding")


def assert_sound(result, names, least=20):
    """A tensor set against the wrong reference would score near 0 dB."""
    assert set(names) <= {row.pair.reference for row in result.tensors}
    rows = [*result.tensors, *result.weights]
    assert {r.pair.reference: r.sqnr_db for r in rows if not r.sqnr_db > least} == {}


@pytest.mark.parametrize("form", STATIC)
def test_static_quantization(form, tmp_path):
    reference = graphs.classifier()
    candidate = static(tmp_path, reference, **STATIC[form])
    result = measured(reference, candidate)
    assert_sound(result, LAYERS)
    assert_output_as_deployed(result, reference, candidate)
    assert {row.pair.reference for row in result.weights} == {
        tensor.name for tensor in reference.graph.initializer
    }
    listed = {u.name for u in result.unpaired} | {row.pair.reference for row in result.tensors}
    assert listed >= {node.output[0] for node in reference.graph.node}


def test_a_deleted_relu_pairs_with_the_relu_and_explains_the_convolution(tmp_path):
    reference = graphs.classifier()
    result = measured(reference, static(tmp_path, reference, **STATIC["operators"]))
    assert result["stem_quantized"].pair.reference == "stem_relu"
    assert "folds it into the Relu" in next(u.reason for u in result.unpaired if u.name == "stem")


def test_negatives_cut_before_a_kept_relu_are_no_error(tmp_path):
    reference = graphs.classifier()
    row = measured(reference, static(tmp_path, reference, **STATIC["kept relu"]))["stem"]
    assert row.pair.clamp == (0, np.inf)
    assert row.metrics.clipped_share == 0


def test_each_width_of_a_converted_tensor_has_a_row(tmp_path):
    reference = graphs.classifier()
    result = measured(reference, static(tmp_path, reference, **STATIC["mixed"]))
    assert [r.dtype for r in result.tensors if r.pair.reference == "pooled"] == ["uint16", "uint8"]


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("build", [graphs.classifier, graphs.transformer])
def test_dynamic_quantization(build, per_channel, tmp_path):
    reference, path = build(), tmp_path / "dynamic.onnx"
    quantize_dynamic(build(), path, weight_type=QuantType.QUInt8, per_channel=per_channel)
    result = measured(reference, path)
    assert_sound(result, LAYERS if build is graphs.classifier else ["q0", "k1", "down1", "logits"])
    assert_output_as_deployed(result, reference, onnx.load(path))
    named = {t.name for t in reference.graph.initializer if t.name.endswith(("weight", "bias"))}
    assert named <= {row.pair.reference for row in result.weights}


@pytest.mark.parametrize("form", ["int8", "operators"])
@pytest.mark.parametrize("optimise", [False, True])
def test_transformer(form, optimise, tmp_path):
    reference = source = graphs.transformer()
    if optimise:
        path = graphs.saved(reference, tmp_path / "exported.onnx")
        quant_pre_process(path, tmp_path / "fused.onnx", skip_symbolic_shape=True)
        source = onnx.load(tmp_path / "fused.onnx")
    candidate = static(tmp_path, source, **STATIC[form])
    result = measured(reference, graphs.disguised(candidate)[0])
    layers = [
        f"{name}{block}" for name in ("q", "k", "v", "project", "up", "down") for block in "01"
    ]
    assert_sound(result, [*layers, "logits"], least=15)
    assert_output_as_deployed(result, reference, candidate)


def normed_net():
    net = Net()
    x = net.input()
    for index, before in enumerate((3, 8)):
        weight = net.constant(net.normal(8, before, 3, 3) / 4, f"weight{index}")
        x = net.node("Conv", x, weight, *[net.normal(8)] * index, name=f"conv{index}")
        gain, variance = net.random.uniform(0.5, 2, (2, 8)).astype(np.float32)
        parameters = gain, net.normal(8), net.normal(8), variance
        x = net.node("BatchNormalization", x, *parameters, name=f"norm{index}")
        x = net.node("Relu", x, name="relu") if index == 0 else x
    return net.model(net.node("Tanh", x, name="out"))


@pytest.mark.parametrize("quantize", [False, True])
def test_folded_batch_norm(quantize, tmp_path):
    path = graphs.saved(normed_net(), tmp_path / "exported.onnx")
    quant_pre_process(path, tmp_path / "folded.onnx", skip_symbolic_shape=True)
    candidate = onnx.load(tmp_path / "folded.onnx")
    assert "BatchNormalization" not in {node.op_type for node in candidate.graph.node}
    candidate = static(tmp_path, candidate) if quantize else candidate
    result = measured(normed_net(), graphs.disguised(candidate)[0])
    assert_sound(result, ["relu", "norm1", "out"], least=20 if quantize else 100)
    assert len(result.weights) == 4


ACTIVATIONS = {
    "per-axis": (np.linspace(0.01, 0.03, 4), np.int8([0, 5, -9, 3]), {"axis": 1}),
    "last axis": (np.linspace(0.01, 0.03, 16), np.full(16, 120, np.uint8), {"axis": -1}),
    "blocked": (
        np.linspace(0.01, 0.03, 4 * 16 * 4).reshape(1, 4, 16, 4),
        np.ones((1, 4, 16, 4), np.int8),
        {"axis": 3, "block_size": 5},
    ),
    "int4": (0.2, np.asarray(-1, ml_dtypes.int4), {}),
    "uint4": (0.2, np.asarray(7, ml_dtypes.uint4), {}),
    "uint16": (1e-4, np.uint16(30000), {}),
    "float8": (0.01, np.asarray(0, ml_dtypes.float8_e4m3fn), {}),
}


@pytest.mark.parametrize("form", ACTIVATIONS)
def test_activations_read_as_the_standard_has_them(form):
    scale, zero_point, attributes = ACTIVATIONS[form]

    def build(quantize):
        net = Net()
        x = net.conv(net.input(), 3, 4, "conv")
        x = requantized(net, x, scale, zero_point, "real", **attributes) if quantize else x
        return net.model(net.node("Sin", x, name="out"))

    exact, rounded = ReferenceEvaluator(build(True)).run(["conv", "real"], FEEDS[0])
    comparison = Comparison(build(False), build(True), recipe="unit")
    found = real_values(comparison.inspect(PICTURES[0])["conv"].candidate)
    # The two convolutions differ in their last bit, which tips the odd tie.
    assert np.mean(found != rounded) < 0.01
    row = comparison.measure(PICTURES[0])["conv"]
    assert row.sqnr_db == pytest.approx(oracles.sqnr(exact, rounded), abs=0.01)
    assert row.dtype == zero_point.dtype.name


WEIGHTS = {
    "per-axis": (np.linspace(0.02, 0.03, 6), np.zeros(6, np.int8), {"axis": 1}),
    "blocked int4": (
        np.linspace(0.3, 0.4, 12).reshape(2, 6),
        np.zeros((2, 6), ml_dtypes.int4),
        {"axis": 0, "block_size": 8},
    ),
    "uint4": (0.3, np.asarray(8, ml_dtypes.uint4), {}),
    "float8": (np.linspace(0.01, 0.02, 6), np.zeros(6, ml_dtypes.float8_e4m3fn), {"axis": 1}),
}


@pytest.mark.parametrize("stored", [False, True])
@pytest.mark.parametrize("form", WEIGHTS)
def test_weights_read_as_the_standard_has_them(form, stored):
    scale, zero_point, attributes = WEIGHTS[form]

    def build(quantize):
        net = Net()
        weight = net.constant(net.normal(16, 6), "weight")
        if quantize:
            weight = requantized(net, weight, scale, zero_point, "real", **attributes)
        return net.model(net.node("MatMul", net.input(), weight, name="out"))

    candidate = build(True)
    exact, codes, rounded = ReferenceEvaluator(candidate).run(
        ["weight", "real_codes", "real"], FEEDS[0]
    )
    if stored:
        del candidate.graph.node[0]
        candidate.graph.initializer.append(onnx.numpy_helper.from_array(codes, "real_codes"))
    (row,) = Comparison(build(False), candidate, recipe="unit").weight_rows
    expected = [oracles.sqnr(*columns) for columns in zip(exact.T, rounded.T, strict=True)]
    assert row.channels.sqnr_db == pytest.approx(expected)


@pytest.mark.parametrize("with_zero_points", [False, True])
@pytest.mark.parametrize("bits", [4, 8])
def test_packed_matrix_weights_equal_those_that_the_runtime_uses(bits, with_zero_points):
    net = Net()
    packed = net.random.integers(0, 256, (5, 3, 2 * bits), np.uint8)
    operands = [packed, net.random.uniform(0.1, 1, 15).astype(np.float32)]
    operands += [net.random.integers(0, 256, 10 if bits == 4 else 15, np.uint8)] * with_zero_points
    sizes = {"K": 40, "N": 5, "bits": bits, "block_size": 16}
    x = net.input("x", (40, 40))
    net.node("MatMulNBits", x, *operands, name="out", domain="com.microsoft", **sizes)
    graph = onnx.helper.make_graph(net.nodes, "net", net.inputs, [], net.initializers)
    graph.output.add(name="out")
    opsets = [onnx.helper.make_opsetid(*pair) for pair in (("", 21), ("com.microsoft", 1))]
    candidate = onnx.helper.make_model(graph, ir_version=10, opset_imports=opsets)
    feeds = {"x": np.eye(40, dtype=np.float32)}
    (used,) = oracles.session(candidate).run(None, feeds)

    net = Net()
    reference = net.model(net.node("MatMul", net.input("x", (40, 40)), used, name="out"))
    (row,) = Comparison(reference, candidate, inputs=feeds).measure().weights
    assert row.dtype == f"uint{bits}"
    assert row.sqnr_db > 120


def test_external_data_gives_the_same_figures(tmp_path):
    models = graphs.classifier(), static(tmp_path, graphs.classifier())
    inline = measured(*models), measured(models[0], None, precision="fp16")
    paths = tmp_path / "a" / "model.onnx", tmp_path / "b" / "model.onnx"
    for model, path in zip(models, paths, strict=True):
        path.parent.mkdir()
        onnx.save(model, path, save_as_external_data=True, location="data", size_threshold=0)
    external = measured(*paths), measured(paths[0], None, precision="fp16")
    for found, expected in zip(external, inline, strict=True):
        assert found.candidate.fidelity == "identical"
        assert [r.sqnr_db for r in found.tensors + found.weights] == [
            r.sqnr_db for r in expected.tensors + expected.weights
        ]


def test_opset_7_with_weights_listed_as_inputs(tmp_path):
    reference = graphs.classifier(opset=7)
    reference.ir_version = 3
    reference.graph.input.extend(
        onnx.helper.make_tensor_value_info(t.name, t.data_type, t.dims)
        for t in reference.graph.initializer
    )
    assert_sound(measured(reference, None, precision="fp16"), LAYERS, least=55)
    assert_sound(measured(reference, static(tmp_path, graphs.classifier(opset=13))), LAYERS)


def test_codes_that_are_only_cast_show_as_error():
    def build(raw):
        net = graphs.Net()
        x = net.conv(net.input(), 3, 8)
        if raw:
            x = net.node("QuantizeLinear", x, np.float32(0.03), np.uint8(120))
        return net.model(net.node("Cast", x, to=1, name="out"))

    result = Comparison(build(False), build(True), recipe="unit").measure(graphs.pictures())
    assert result.outputs[0].sqnr_db < -40
