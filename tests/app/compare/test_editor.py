"""Edited models, judged by what ONNX Runtime makes of the exported file."""

import random
from collections import Counter

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from quantscope import Comparison, Edit, real_values
from quantscope.compare.edits import EDIT_TYPES
from quantscope.errors import InputError, ModelError
from quantscope.runtimes.onnx_source import OnnxSource
from tests.edited import (
    FEEDS,
    FORMATS,
    PICTURES,
    branching,
    by_default,
    compared,
    exported,
    fitting_edit,
    weights_of,
)
from tests.graphs import Net, classifier, requantized, saved, transformer
from tests.oracles import LEVELS, every_tensor, optimised, session, sqnr

MODELS = {
    "classifier": lambda: classifier(opset=13),
    "branching": branching,
    "old": lambda: branching(opset=11),
    "transformer": lambda: transformer(blocks=1),
}


def kernels(model):
    return Counter(node.op_type for node in optimised(model).graph.node)


def as_written(model, feeds=FEEDS):
    return session(model, LEVELS.ORT_DISABLE_ALL).run(None, feeds)


def values(comparison, name):
    return real_values(comparison.inspect(PICTURES[0])[name].candidate)


@pytest.mark.parametrize(
    ("model", "form"),
    [
        *(("classifier", form) for form in ("float", *FORMATS)),
        *(("branching", form) for form in ("float", "per-channel", "qoperator")),
        *(("old", form) for form in ("qdq", "qoperator")),
        *(("transformer", form) for form in ("float", "qdq")),
    ],
)
def test_any_edits_export_to_what_was_shown(model, form, tmp_path):
    comparison = compared(MODELS[model](), tmp_path, form)
    before = comparison.inspect(PICTURES[0])
    tensors = [*before.tensors, *weights_of(comparison).values()]
    draw = random.Random(f"{model} {form}")
    for count in (1, 3, len(tensors) // 2, len(tensors)):
        edits = [
            fitting_edit(each, draw.choice(EDIT_TYPES), draw.random() < 0.5, draw.random() < 0.5)
            for each in draw.sample(tensors, count)
        ]
        edited = comparison.edited(edits)
        quick, after = edited.inspect_outputs(before), edited.inspect(like=before)
        file = exported(edited, tmp_path)
        deployed = dict(zip([v.name for v in file.graph.output], by_default(file), strict=True))
        assert [o.pair for o in quick] == [o.pair for o in after.outputs]
        assert {o.pair.reference for o in quick} == deployed.keys()
        for output in (*quick, *after.outputs):
            assert np.array_equal(real_values(output.candidate), deployed[output.pair.reference])
        shown = {o.pair.reference: o for o in after.tensors} | weights_of(edited)
        for edit in edits:
            if edit.quantization:
                assert shown[edit.tensor].candidate.quantization == edit.quantization
        if model == "classifier":
            # The others have a Softmax, whose integer kernel is only approximate.
            assert sqnr(as_written(file)[0], deployed["logits"]) > 70


@pytest.mark.parametrize("form", FORMATS)
def test_an_edit_to_the_present_values_changes_nothing(form, tmp_path):
    comparison = compared(classifier(), tmp_path, form)
    before = comparison.inspect(PICTURES[0])
    edits = [
        Edit.of(o.pair.reference, o.candidate.quantization)
        for o in (*before.tensors, *weights_of(comparison).values())
        if o.candidate.dtype.endswith("int8")
    ]
    assert len(edits) > 10
    file, original = exported(comparison.edited(edits), tmp_path), onnx.load(tmp_path / "int8.onnx")
    assert np.array_equal(by_default(file), by_default(original))
    assert kernels(file)["QLinearConv"] == kernels(original)["QLinearConv"]


@pytest.mark.parametrize("form", ["qdq", "qoperator"])
@pytest.mark.parametrize("dtype", ["int4", "uint8", "int16", "float16", "float32"])
def test_a_deleted_clip_comes_back_when_the_range_outgrows_it(form, dtype, tmp_path):
    comparison = compared(branching(), tmp_path, form)
    assert "Clip" not in {node.op_type for node in comparison.candidate.model.graph.node}
    scale, zero_point = {"int4": (0.5, 0), "uint8": (1 / 32, 128)}.get(dtype, (1 / 4096, 0))
    edited = comparison.edited([Edit("a1", dtype, scale, zero_point), Edit("pool", "float32")])
    exported(edited, tmp_path)
    found = values(edited, "a1")
    assert (found.min(), found.max()) == (0, 1)


def test_a_range_that_still_clamps_needs_no_relu_and_a_wider_one_keeps_its_kernel(tmp_path):
    comparison = compared(classifier(), tmp_path, "qoperator")
    for zero_point, relus in ((0, 0), (100, 1)):
        file = exported(
            comparison.edited([Edit("inner_relu", "uint8", 0.05, zero_point)]), tmp_path
        )
        assert (kernels(file)["Relu"], kernels(file)["QLinearConv"]) == (relus, 4)


def test_the_tensor_before_a_deleted_relu_can_be_edited(tmp_path):
    edited = compared(classifier(), tmp_path, "qdq").edited([Edit("inner", "int4", 0.5)])
    assert len(np.unique(values(edited, "inner"))) <= 8
    assert 1 < len(np.unique(values(edited, "inner_relu"))) <= 8


def test_a_bias_follows_its_input_from_the_float_values(tmp_path):
    comparison = compared(classifier(), tmp_path, "per-channel")
    edited = comparison.edited([Edit("inner_relu", "int8", 1e-4, -128)])
    weights, old = weights_of(edited), weights_of(comparison)["depthwise.bias"].candidate
    bias = weights["depthwise.bias"]
    step = np.float32(1e-4) * weights["depthwise.weight"].candidate.quantization.scale
    assert np.array_equal(bias.candidate.quantization.scale, step)
    assert np.array_equal(bias.candidate.data, np.rint(bias.reference.data / step))
    assert not np.array_equal(bias.candidate.data, np.rint(real_values(old) / step))


def test_a_bias_too_large_for_its_new_scale_stays_exact(tmp_path):
    edited = compared(classifier(), tmp_path, "qdq").edited([Edit("flat", "int8", 1e-12)])
    bias = weights_of(edited)["fc.bias"]
    assert np.array_equal(bias.candidate.data, bias.reference.data)
    file = exported(edited, tmp_path)
    assert np.array_equal(by_default(file), as_written(file))


def test_a_dead_channel_makes_room_for_its_bias_and_the_kernel_stays(tmp_path):
    model = classifier()
    stored = next(t for t in model.graph.initializer if t.name == "head.weight")
    weight = numpy_helper.to_array(stored).copy()
    weight[3] *= 1e-12
    stored.CopyFrom(numpy_helper.from_array(weight, stored.name))
    edited = compared(model, tmp_path, "per-channel").edited([Edit("joined", "int8", 0.002)])
    bias = weights_of(edited)["head.bias"]
    assert bias.candidate.dtype == "int32"
    assert np.allclose(real_values(bias.candidate), bias.reference.data, atol=1e-4)
    fused = kernels(onnx.load(tmp_path / "int8.onnx"))["QLinearConv"]
    assert kernels(exported(edited, tmp_path))["QLinearConv"] == fused


def test_an_old_integer_softmax_keeps_its_axis_when_the_opset_rises(tmp_path):
    net = Net(opset=11)
    x = net.node("Transpose", net.conv(net.input(), 3, 4, "a"), perm=[0, 2, 3, 1])
    x = net.node("Transpose", net.node("Softmax", x, axis=3), perm=[0, 3, 1, 2], name="shares")
    comparison = compared(net.model(x), tmp_path, "qoperator")
    edited = comparison.edited([Edit("image", "uint8", 1 / 255)])
    assert np.allclose(by_default(exported(edited, tmp_path))[0].sum(axis=1), 1, atol=0.05)


def test_a_corrected_bias_keeps_its_correction(tmp_path):
    compared(classifier(), tmp_path, "qdq")
    model = onnx.load(tmp_path / "int8.onnx")
    stored = next(t for t in model.graph.initializer if t.name == "fc.bias_quantized")
    stored.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(stored) + 500, stored.name))
    comparison = Comparison(tmp_path / "float.onnx", model, recipe="unit")
    before, after = (
        weights_of(each)["fc.bias"].candidate
        for each in (comparison, comparison.edited([Edit("flat", "int8", 0.001)]))
    )
    assert after.quantization != before.quantization
    assert np.allclose(
        real_values(after), real_values(before), atol=float(after.quantization.scale)
    )


def test_a_shared_scale_is_left_to_its_other_users(tmp_path):
    comparison = compared(branching(), tmp_path, "qdq")
    before = comparison.inspect(PICTURES[0])
    scales = Counter(
        n.input[1] for n in comparison.candidate.model.graph.node if "Quant" in n.op_type
    )
    assert scales["a1_scale"] > 1
    after = comparison.edited([Edit("a1", "uint8", 0.002)]).inspect(like=before)
    assert after["pool"].candidate.quantization == before["pool"].candidate.quantization
    assert after["a1"].pair == before["a1"].pair


def test_float_weights_between_edited_tensors_are_not_quantized_by_the_runtime(tmp_path):
    edits = [Edit("image", "uint8", 1 / 255), Edit("stem_relu", "uint8", 0.02)]
    edited = compared(classifier(), tmp_path, "float").edited(edits)
    assert "QLinearConv" not in kernels(exported(edited, tmp_path))
    # The pictures lie on the input's grid, so all that remains is the output's rounding.
    exact = every_tensor(classifier())(FEEDS)["stem_relu"].clip(0, 255 * 0.02)
    assert np.abs(values(edited, "stem_relu") - exact).max() <= 0.01 + 1e-5


@pytest.mark.parametrize("form", ["qdq", "qoperator"])
def test_a_weight_put_back_to_float_is_the_references_and_runs_in_float(form, tmp_path):
    comparison = compared(classifier(), tmp_path, form)
    edited = comparison.edited([Edit("head.weight", "float32")])
    weight = weights_of(edited)["head.weight"]
    assert np.array_equal(weight.candidate.data, weight.reference.data)
    fused = kernels(onnx.load(tmp_path / "int8.onnx"))["QLinearConv"]
    assert kernels(exported(edited, tmp_path))["QLinearConv"] == fused - 1


@pytest.mark.parametrize("dtype", ["int4", "int8"])
def test_a_quantized_weight_does_not_make_the_runtime_round_its_input(dtype, tmp_path):
    comparison = compared(branching(), tmp_path, "float")
    weight = weights_of(comparison)["fc.weight"]
    edit = fitting_edit(weight, dtype, per_channel=True)
    step = np.float32(edit.scale)
    assert len(step) == 12
    rounded = np.rint(weight.reference.data.T / step) * step
    expected = every_tensor(branching())(FEEDS)["rows"] @ rounded
    edited = comparison.edited([edit])
    assert sqnr(expected, values(edited, "product")) > 100
    assert "MatMulNBits" not in kernels(exported(edited, tmp_path))


def test_float16_overflows_as_it_would_on_a_device(tmp_path):
    net = Net()
    large = net.node("Mul", net.input(), np.float32(1e5), name="large")
    model = net.model(net.node("Mul", large, np.float32(1e-5), name="back"))
    edited = compared(model, tmp_path, "float").edited([Edit("large", "float16")])
    assert np.array_equal(
        np.isinf(by_default(exported(edited, tmp_path))[0]), FEEDS["image"] > 0.6552
    )


@pytest.mark.parametrize("dtype", ["int8", "int4"])
def test_forms_that_the_runtime_would_rewrite_wrongly_load(dtype, tmp_path):
    comparison = compared(branching(opset=21), tmp_path, "float")
    edits = [Edit(name, dtype, 0.25) for name in ("a1", "pool", "mean")]
    file = exported(comparison.edited(edits), tmp_path)
    assert sqnr(as_written(file)[0], by_default(file)[0]) > 100


def test_the_opset_rises_only_as_far_as_needed_and_tensors_keep_their_names(tmp_path):
    net = Net(opset=9)
    large = net.node(
        "Upsample", net.conv(net.input(), 3, 4, "a"), np.float32([1, 1, 2, 2]), name="up"
    )
    comparison = compared(net.model(net.conv(large, 4, 4, "b")), tmp_path, "float")
    for edit, opset in [
        (Edit("up", "uint8", 0.03, 128), 11),
        (Edit("b.weight", "int8", (0.01,) * 4), 13),
        (Edit("up", "int16", 0.001), 21),
    ]:
        edited = comparison.edited([edit])
        assert exported(edited, tmp_path).opset_import[0].version == opset
        after = edited.inspect(PICTURES[0])
        assert [o.pair.reference for o in after.tensors] == ["image", "a", "up", "b"]
        assert 30 < sqnr(after["b"].reference.data, after["b"].candidate.data) < 90


def integer_ends(channels_last):
    """A float model, and a version of it that takes and gives uint8."""
    net = Net()
    reference = net.model(net.conv(net.input(), 3, 4, "out"))
    net = Net()
    x = net.input(shape=(1, 16, 16, 3) if channels_last else (1, 3, 16, 16), dtype="uint8")
    x = net.node("Transpose", x, perm=[0, 3, 1, 2]) if channels_last else x
    x = net.conv(net.node("DequantizeLinear", x, np.float32(0.1), np.uint8(0)), 3, 4, "sum")
    codes = net.node("QuantizeLinear", x, np.float32(0.05), np.uint8(128), name="out")
    return reference, net.model(codes)


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("dtype", ["int8", "uint16", "float32"])
def test_the_recipe_follows_an_edit_to_an_integer_input(channels_last, dtype, tmp_path):
    comparison = Comparison(*integer_ends(channels_last), recipe="unit")
    before = comparison.inspect(PICTURES[0])
    edited = comparison.edited([Edit("image", dtype, 1 / 255, -128 * (dtype == "int8"))])
    pixels = PICTURES[0][None] if channels_last else PICTURES[0].transpose(2, 0, 1)[None]
    fed = {"int8": pixels - 128.0, "uint16": pixels, "float32": pixels / np.float32(255)}[dtype]
    (deployed,) = by_default(exported(edited, tmp_path), {"image": fed.astype(dtype, order="C")})
    (output,) = edited.inspect_outputs(before)
    assert np.array_equal(output.candidate.data, deployed)
    errors = [sqnr(o.reference.data, real_values(o.candidate)) for o in (before["out"], output)]
    assert errors[1] > errors[0] + 5


@pytest.mark.parametrize("dtype", ["int16", "float32"])
def test_an_integer_output_keeps_its_name_and_takes_the_new_type(dtype, tmp_path):
    comparison = Comparison(*integer_ends(False), recipe="unit")
    before = comparison.inspect(PICTURES[0])
    edited = comparison.edited([Edit("out", dtype, 0.001)])
    file = exported(edited, tmp_path)
    (deployed,) = by_default(file, before.run.fed.candidate)
    assert (file.graph.output[0].name, deployed.dtype) == ("out", dtype)
    for (output,) in (edited.inspect_outputs(before), edited.inspect(like=before).outputs):
        assert np.array_equal(output.candidate.data, deployed)


def test_an_edit_reaches_a_subgraph_and_replaces_a_double_pair(tmp_path):
    def built(quantize):
        net = Net()
        x = net.node("Tanh", net.input(), name="x")
        if quantize:
            x = requantized(net, requantized(net, x, 0.1), 0.03)
        result = helper.make_tensor_value_info("negated", onnx.TensorProto.FLOAT, (1, 3, 16, 16))
        branch = helper.make_graph([helper.make_node("Neg", [x], ["negated"])], "b", [], [result])
        return net.model(
            net.node("If", np.array(True), then_branch=branch, else_branch=branch, name="y")
        )

    edited = Comparison(built(False), built(True), recipe="unit").edited([Edit("x", "int8", 0.25)])
    expected = -np.rint(np.tanh(FEEDS["image"]) * 4) / 4
    assert np.array_equal(by_default(exported(edited, tmp_path))[0], expected)


def test_a_new_scale_leaves_readers_of_the_float_alone(tmp_path):
    def built(quantize):
        net = Net()
        x = net.node("Tanh", net.input(), name="x")
        rounded = requantized(net, x, 0.1) if quantize else x
        return net.model(net.node("Neg", rounded, name="y"), net.node("Abs", x, name="z"))

    edited = Comparison(built(False), built(True), recipe="unit").edited([Edit("x", "int8", 0.25)])
    rounded, exact = by_default(exported(edited, tmp_path))
    assert set(np.unique(rounded)) == {0, -0.25, -0.5, -0.75}
    assert np.allclose(exact, np.tanh(FEEDS["image"]), atol=1e-6)


def test_edits_start_from_the_original_and_the_later_wins(tmp_path):
    comparison = compared(classifier(), tmp_path, "qdq")
    before = comparison.inspect(PICTURES[0])
    edits = [Edit("joined", "int4", 1), Edit("joined", "uint16", 0.001, 9)]
    edited = comparison.edited([Edit("head", "int4", 1)]).edited(edits)
    after = edited.inspect(like=before)
    assert (after["joined"].pair.dtype, after["head"].pair.dtype) == ("uint16", "int8")
    assert (edited.edits, comparison.edits) == (tuple(edits), ())
    assert edited.edited([]) is comparison
    assert np.array_equal(values(comparison, "logits"), real_values(before["logits"].candidate))
    assert {row.pair.dtype for row in edited.measure(PICTURES).tensors} == {"int8", "uint16"}


def test_the_reference_runs_again_only_for_another_image_or_a_new_tensor(tmp_path, monkeypatch):
    comparison = compared(classifier(), tmp_path, "qdq")
    before, runs, run = comparison.inspect(PICTURES[0]), [], OnnxSource.run

    def counted(source, *arguments):
        runs.extend([source] if source.model is comparison.reference.model else [])
        return run(source, *arguments)

    monkeypatch.setattr(OnnxSource, "run", counted)
    edited = comparison.edited([Edit("joined", "int8", 0.1)])
    edited.inspect_outputs(before)
    edited.inspect(before.sample, like=before)
    assert not runs
    other = edited.inspect(PICTURES[1], like=before)
    assert runs == [comparison.reference]
    assert not np.array_equal(other["logits"].reference.data, before["logits"].reference.data)
    widened = comparison.edited([Edit("inner_relu", "float32")]).inspect(like=before)
    exact = every_tensor(classifier())(FEEDS)["inner"]
    assert sqnr(exact, widened["inner"].reference.data) > 100


def test_an_export_can_be_opened_and_edited_again(tmp_path):
    edits = [Edit("head.weight", "float16"), Edit("inner_relu", "int16", 0.001)]
    first = exported(compared(classifier(), tmp_path, "qdq").edited(edits), tmp_path)
    again = Comparison(tmp_path / "float.onnx", first, recipe="unit")
    joined = again.inspect(PICTURES[0])["joined"].candidate.quantization
    second = exported(again.edited([Edit.of("joined", joined)]), tmp_path)
    assert np.array_equal(by_default(second), by_default(first))


def test_what_cannot_be_edited_is_explained(tmp_path):

    path = saved(classifier(), tmp_path / "float.onnx")
    net = Net()
    indices = net.model(net.node("ArgMax", net.input(), name="best"))
    for models, options, edit, message in [
        ([path], {}, Edit("joind", "int8"), "'joind'.*Is it 'joined'"),
        ([path], {}, Edit("joined", "int8", (1,) * 8), "only a weight"),
        ([path], {}, Edit("stem.weight", "int8", (1, 2)), "2 scales do not fit"),
        ([indices], {}, Edit("best", "int8"), "not real values"),
        ([path], {"precision": "fp16"}, Edit("joined", "int8"), "computes in float16"),
        (integer_ends(False), {}, Edit("image", "int4"), "cannot be fed"),
    ]:
        with pytest.raises((InputError, ModelError), match=message):
            Comparison(*models, recipe="unit", **options).edited([edit])


@pytest.mark.parametrize("build", [classifier, transformer])
def test_dynamically_quantized_layers_can_be_restored(build, tmp_path):
    from onnxruntime.quantization import QuantType, quantize_dynamic

    path, made = saved(build(), tmp_path / "float.onnx"), tmp_path / "made.onnx"
    quantize_dynamic(path, made, weight_type=QuantType.QUInt8)
    comparison = Comparison(path, made, recipe="unit")
    result = comparison.measure(PICTURES[:1])
    rows = [row for row in (*result.tensors, *result.weights) if row.statistics.code_bits]
    edits = [Edit(row.pair.reference, "float32") for row in rows]
    assert comparison.edited(edits).measure(PICTURES[:1]).outputs[0].sqnr_db > 90
