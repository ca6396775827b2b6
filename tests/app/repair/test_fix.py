import json
import struct
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import platformdirs
import pytest
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from quantscope import Comparison
from quantscope.cancel import Cancel
from quantscope.demo import build_demo
from quantscope.demo.scenes import draw_scene
from quantscope.errors import Cancelled, InputError, ModelError, OutputError
from quantscope.repair.fix import fix, rounding
from quantscope.repair.fix.choosing import choose
from quantscope.repair.fix.sites import Site
from tests import graphs
from tests.graphs import Net, as_unit_input, pictures

IMAGES = pictures(30)
UNSEEN = [{"image": as_unit_input(picture)} for picture in pictures(8, seed=1)]
LAYERS = ("Conv", "Gemm", "MatMul")


def proto(model):
    return onnx.ModelProto.FromString(model.serialized())


def run(model, feeds=UNSEEN, options=None):
    model = model if isinstance(model, onnx.ModelProto) else proto(model)
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )
    return np.concatenate([o.ravel() for fed in feeds for o in session.run(None, fed)]).astype(
        float
    )


def sqnr(expected, found):
    return 10 * np.log10(np.sum(expected**2) / max(np.sum((found - expected) ** 2), 1e-30))


def unfused():
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return options


def float_inputs(model):
    """The layers that do not read 8-bit codes, after checking the form of all the others."""
    onnx.checker.check_model(model, full_check=True)
    stored = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    makers = {node.output[0]: node for node in model.graph.node}
    for node in model.graph.node:
        assert not node.domain
        if node.op_type == "QuantizeLinear":
            assert stored[node.input[1]].shape == () and stored[node.input[2]].itemsize == 1
    wide = []
    for node in (node for node in model.graph.node if node.op_type in LAYERS):
        sources = [makers.get(name) for name in node.input[:2]]
        assert node.input[1] not in stored
        if not all(source and source.op_type == "DequantizeLinear" for source in sources):
            wide.append(node.output[0])
        if sources[1].input[0] in stored:
            assert stored[sources[1].input[0]].dtype == np.int8
    return wide


def uneven(activation="Relu", opset=21):
    """Channels a thousand times apart, before a depthwise layer that needs them all."""
    net, sizes = Net(opset=opset), np.geomspace(0.03, 30, 8).astype(np.float32)
    x = net.node("Conv", net.input(), net.normal(8, 3, 3, 3) * sizes[:, None, None, None] / 3)
    x = net.node(activation, x, name="uneven")
    x = net.node("Conv", x, net.normal(8, 1, 3, 3) / sizes[:, None, None, None], group=8)
    for _ in range(3):
        x = net.node("Relu", net.conv(x, 8, 8))
    return net.model(net.conv(x, 8, 4, "out"))


@pytest.mark.parametrize(("activation", "multiplied"), [("Relu", False), ("HardSwish", True)])
def test_unequal_channels_are_balanced(activation, multiplied):
    model = uneven(activation)
    fixed = fix(model, IMAGES, recipe="unit", wide=0)
    assert not float_inputs(proto(fixed.model))
    assert ("Mul" in {node.op_type for node in fixed.model.consumers["uneven"]}) == multiplied
    assert sqnr(run(model), run(fixed.balanced)) > 90
    assert sqnr(run(model), run(fixed.model)) > 28
    assert fixed.after.sqnr_db > fixed.before.sqnr_db + 10
    assert "'uneven' gains most" in fixed.changes[0]


def shuffled():
    """Unequal channels through a Concat, a shuffle, a Split, pooling, padding, a gate and a sum."""
    net, sizes = Net(), np.geomspace(0.05, 20, 8).astype(np.float32)
    image = net.input()
    halves = [net.normal(4, 3, 1, 1) * part[:, None, None, None] for part in np.split(sizes, 2)]
    x = net.node("Concat", *(net.node("Relu", net.node("Conv", image, w)) for w in halves), axis=1)
    x = net.node(
        "Transpose", net.node("Reshape", x, np.int64([1, 2, 4, 16, 16])), perm=[0, 2, 1, 3, 4]
    )
    x = net.node("Reshape", x, np.int64([1, 8, 16, 16]))
    sizes = sizes.reshape(2, 4).T.ravel()[:, None, None, None]
    x = net.node(
        "Pad", net.node("MaxPool", x, kernel_shape=[2, 2]), np.int64([0, 0, 1, 1, 0, 0, 0, 0])
    )
    x = net.node("Add", x, net.node("Conv", image, net.normal(8, 3, 1, 1) * sizes))
    gate = net.node("Sigmoid", net.conv(net.node("ReduceMean", x, np.int64([2, 3])), 8, 8, size=1))
    x = net.node("Conv", net.node("Mul", x, gate), net.normal(8, 1, 3, 3) / sizes, group=8)
    return net.model(net.conv(x, 8, 4))


def test_gains_follow_channels_through_the_graph():
    model = shuffled()
    fixed = fix(model, IMAGES, recipe="unit", wide=0)
    assert any(
        not each.by_multiplying and each.spread > 5 for each in fixed.quantized.equalised.gained
    )
    assert sqnr(run(model), run(fixed.balanced)) > 90


def test_gains_are_recorded_for_every_tensor():
    model = shuffled()
    fixed = fix(model, IMAGES[:10], recipe="unit", wide=0)
    entries = json.loads(fixed.model.metadata["quantscope.gains"])["entries"]
    gains = {n: np.reshape(e["gains"], e["shape"]) for e in entries for n in e["tensors"]}
    original, balanced = (
        ReferenceEvaluator(each).run(None, UNSEEN[0], intermediate=True)
        for each in (model, proto(fixed.balanced))
    )
    names = {node.output[0] for node in model.graph.node} & balanced.keys()
    assert len(names & gains.keys()) > 8
    assert all(sqnr(original[n] * gains.get(n, 1), balanced[n]) > 60 for n in names)


def test_wide_is_a_limit_and_goes_to_the_harmful_tensor():
    net = Net()
    x = net.node("Relu", net.conv(net.input(), 3, 8))
    # One huge pixel that the strided layer never reads: no gain for a channel helps with that.
    spike = np.zeros((1, 1, 16, 16), np.float32)
    spike[..., 1, 1] = 300
    x = net.conv(net.node("Add", x, spike, name="spiked"), 8, 8, "victim", size=1, stride=2)
    for _ in range(8):
        x = net.conv(net.node("Relu", x), 8, 8)
    model = net.model(x)
    none, some, many = (fix(model, IMAGES, recipe="unit", wide=wide) for wide in (9.9, 10, 100))
    assert float_inputs(proto(none.model)) == none.wide_layers == []
    assert float_inputs(proto(some.model)) == some.wide_layers == ["victim"]
    assert sqnr(run(model), run(some.model)) > sqnr(run(model), run(none.model)) + 6
    assert len(many.wide_layers) < 10


def test_harmful_quantizers_are_found_among_thousands_in_a_few_hundred_trials():
    random, tried = np.random.default_rng(0), []
    sites = [Site((f"t{n}",), (f"l{n}",), False, 1, 0, 1, (0, 1), False) for n in range(5000)]
    harms = dict(zip(sites, random.uniform(0, 1e-6, len(sites)), strict=True))
    culprits = [sites[n] for n in random.choice(len(sites), 5, replace=False)]
    harms.update(dict.fromkeys(culprits, 0.01))

    def measure(stage, trials, images):
        tried.extend(trials)
        return np.array([sum(harms[site] for site in trial) for trial in trials])

    plan = choose(sites, UNSEEN, measure, 500)
    assert {each.site for each in plan.omitted} == set(culprits)
    assert len(plan.kept) == 4995 and len(tried) < 300


def positive_weights():
    net = Net()
    x = net.node("Conv", net.input(), 1 + net.normal(16, 3, 1, 1) / 20)
    x = net.node("Conv", x, 1 + net.normal(16, 16, 3, 3) / 20)
    return net.model(net.conv(x, 16, 4))


@pytest.mark.parametrize("target", ["int8", "tensorrt"])
def test_integer_kernels_do_not_saturate(target):
    fixed = fix(positive_weights(), IMAGES, recipe="unit", wide=0, target=target)
    assert not fixed.quantized.seven_bits
    assert sqnr(run(fixed.model, options=unfused()), run(fixed.model)) > 50


def test_weights_fall_back_to_seven_bits_where_kernels_saturate(monkeypatch):
    net = Net()
    probe = net.model(
        net.node("MatMulInteger", net.input("a", (1, 2), "uint8"), np.int8([[127]] * 2))
    )
    if run(probe, [{"a": np.uint8([[255, 255]])}]) == 64770:
        pytest.skip("this processor does not saturate")
    monkeypatch.setattr(rounding, "PAIR_LIMIT", 254)
    fixed = fix(positive_weights(), IMAGES, recipe="unit", wide=0)
    assert "7 bits" in fixed.changes[-1]
    assert sqnr(run(positive_weights()), run(fixed.model)) > 35


def test_tensorrt_form_is_symmetric_with_float_biases():
    model = graphs.classifier()
    written = proto(fix(model, IMAGES, recipe="unit", wide=0, target="tensorrt").model)
    assert not float_inputs(written)
    stored = {tensor.name: numpy_helper.to_array(tensor) for tensor in written.graph.initializer}
    zero_points = [stored[n.input[2]] for n in written.graph.node if "uantizeLinear" in n.op_type]
    assert all(point.dtype == np.int8 and not point.any() for point in zero_points)
    assert all(array.dtype != np.int32 for array in stored.values())
    assert sqnr(run(model), run(written)) > 30


def channels_last():
    net = Net()
    x = net.node("Transpose", net.input(shape=("n", 16, 16, 3)), perm=[0, 3, 1, 2])
    x = net.node("Conv", x, net.normal(8, 3, 3, 3), auto_pad="SAME_UPPER", dilations=[1, 1])
    x = net.node("Transpose", net.node("Clip", x, np.float32(0), np.float32(6)), perm=[0, 2, 3, 1])
    x = net.node(
        "MatMul", net.node("ReduceMean", x, np.int64([1, 2]), keepdims=0), net.normal(8, 10)
    )
    return net.model(net.node("Softmax", net.node("Mul", x, np.float32(0.2))))


def unusual():
    """Normalisation, shared and computed weights, odd Gemms, groups, a sequence and a subgraph."""
    net = Net()
    x = net.node("Conv", net.input(), net.normal(8, 3, 3, 3) / 4, pads=[2] * 4, dilations=[2, 2])
    x = net.node("BatchNormalization", x, *(1 + net.normal(4, 8) / 8))
    shared = net.constant(net.normal(8, 4, 3, 3) / 6)
    for _ in range(2):
        x = net.node("LeakyRelu", net.node("Conv", x, shared, group=2, pads=[1] * 4))
    x = net.node(
        "ConvTranspose", x, net.normal(8, 2, 2, 2) / 3, net.normal(4), strides=[2, 2], group=2
    )
    x = net.node("ConcatFromSequence", net.node("SplitToSequence", x, axis=1), axis=1)
    x = net.node(
        "Conv", net.node("Reshape", x, np.int64([1, 4, -1])), net.normal(1, 4, 5), strides=[32]
    )
    x = net.node("MatMul", net.normal(6, 1), net.node("Flatten", x))
    weight = net.node("Transpose", net.node("Cast", net.normal(5, 6).astype(np.float16), to=1))
    x = net.node("Gemm", x, weight, net.normal(1, 5), transA=1, alpha=0.5, beta=2.0)
    value = helper.make_tensor_value_info("branch", 1, None)
    branch = helper.make_graph([helper.make_node("Neg", [x], ["branch"])], "b", [], [value])
    chosen = net.node("If", np.array(True), then_branch=branch, else_branch=branch)
    return net.model(net.node("Gemm", x, net.normal(5, 1)), chosen)


def with_nms():
    net = Net()
    x = net.node("Relu", net.conv(net.input(), 3, 8, stride=4))
    boxes = net.node("Reshape", net.conv(x, 8, 4), np.int64([1, 16, 4]))
    scores = net.node("Sigmoid", net.node("Reshape", net.conv(x, 8, 1), np.int64([1, 1, 16])))
    limits = np.int64([16]), np.float32([0.1]), np.float32([0.6])
    return net.model(net.node("NonMaxSuppression", boxes, scores, *limits), scores)


@pytest.mark.parametrize("target", ["int8", "tensorrt", "fp16"])
@pytest.mark.parametrize("build", [graphs.transformer, channels_last, unusual])
def test_other_kinds_of_model(build, target):
    model = build()
    fixed = fix(model, IMAGES[:10], recipe="unit", wide=0, target=target)
    feeds = UNSEEN
    if build is channels_last:
        feeds = [{"image": fed["image"].transpose(0, 2, 3, 1)} for fed in feeds]
    onnx.checker.check_model(proto(fixed.model), full_check=True)
    assert target == "fp16" or not float_inputs(proto(fixed.model))
    assert fixed.model.outputs == [value.name for value in model.graph.output]
    assert sqnr(run(model, feeds), run(fixed.model, feeds)) > (45 if target == "fp16" else 24)


def test_a_model_that_ends_in_nms():
    fixed = fix(with_nms(), IMAGES[:10], recipe="unit", wide=0)
    assert not float_inputs(proto(fixed.model))
    assert 0 < fixed.quantized.plan.harm < 0.01


@pytest.mark.parametrize("opset", [7, 9, 11, 13, 18])
def test_older_opsets(opset):
    model = graphs.classifier(opset=opset)
    fixed = fix(model, IMAGES[:10], recipe="unit", wide=0)
    assert fixed.model.opset == max(opset, 13)
    assert not float_inputs(proto(fixed.model))
    assert sqnr(run(model), run(fixed.model)) > 30


def test_external_data_several_inputs_and_a_fixed_batch(tmp_path):
    net = Net()
    x = net.node("Relu", net.conv(net.input(shape=(2, 3, 16, 16)), 3, 8))
    x = net.conv(net.node("Mul", x, net.input("mask", (8, 1, 1))), 8, 16)
    model, mask = net.model(x), np.abs(net.normal(8, 1, 1))
    feeds = [{"image": np.concatenate([fed["image"]] * 2), "mask": mask} for fed in UNSEEN]
    expected, source = run(model, feeds), tmp_path / "model.onnx"
    onnx.save(model, source, save_as_external_data=True, location="weights", size_threshold=0)
    fixed = fix(source, IMAGES[:10], recipe="unit", inputs={"mask": mask})
    for taken in (source, tmp_path / "weights"):
        with pytest.raises(OutputError, match="one of the inputs"):
            fixed.save(taken)
    fixed.save(tmp_path / "fixed.onnx")
    (tmp_path / "weights").unlink()
    assert sqnr(expected, run(onnx.load(tmp_path / "fixed.onnx"), feeds)) > 30


def test_dead_channels_and_a_huge_bias():
    net = Net()
    weight, bias = net.normal(8, 3, 3, 3), net.normal(8)
    weight[:2], bias[:2] = [[[[0]]], [[[1e-12]]]], (0, 3)
    model = net.model(net.conv(net.node("Relu", net.node("Conv", net.input(), weight, bias)), 8, 4))
    assert sqnr(run(model), run(fix(model, IMAGES, recipe="unit", wide=0).model)) > 33


def test_held_out_images_do_not_calibrate():
    model = graphs.classifier()
    fixed = fix(model, IMAGES[:10], recipe="unit")
    assert fixed.held_out == ["image 4", "image 9"] and len(fixed.calibrated_on) == 8
    other = [*IMAGES[:4], IMAGES[20], *IMAGES[5:9], IMAGES[21]]
    assert fix(model, other, recipe="unit").model.serialized() == fixed.model.serialized()
    feeds = [{"image": as_unit_input(IMAGES[index])} for index in (4, 9)]
    assert fixed.after.sqnr_db == pytest.approx(
        sqnr(run(model, feeds), run(fixed.model, feeds)), 1e-3
    )
    alone = fix(model, IMAGES[:1], recipe="unit")
    assert not alone.held_out and "No image could be held out" in alone.notes[0]


def test_exported_ranges_rebuild_the_model(tmp_path):
    fixed = fix(uneven("HardSwish"), IMAGES, recipe="unit", wide=0)
    floats, cache, encodings = (tmp_path / name for name in ("float.onnx", "cache", "encodings"))
    fixed.save_ranges(floats, tensorrt_cache=cache, aimet_encodings=encodings)
    model, document = onnx.load(floats), json.loads(encodings.read_text())
    stored = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    for name, entries in document["param_encodings"].items():
        codes = stored[name] / np.reshape([entry["scale"] for entry in entries], (-1, 1, 1, 1))
        assert np.allclose(codes, codes.round(), atol=1e-3) and np.abs(codes).max() < 127.5

    def rounded(name, value):
        if name not in document["activation_encodings"]:
            return value
        (entry,) = document["activation_encodings"][name]
        scale = np.float32(entry["scale"])
        return np.rint(value / scale).clip(entry["offset"], entry["offset"] + 255) * scale

    values = stored | {"image": rounded("image", UNSEEN[0]["image"])}
    for node in model.graph.node:
        (made,) = ReferenceEvaluator(node).run(None, {name: values[name] for name in node.input})
        values[node.output[0]] = rounded(node.output[0], made)
    assert sqnr(run(fixed.model, UNSEEN[:1]), values["out"].ravel()) > 35
    header, *lines = cache.read_text().splitlines()
    assert header.startswith("TRT-") and len(lines) == len(document["activation_encodings"])
    for name, digits in (line.rsplit(": ", 1) for line in lines):
        (entry,) = document["activation_encodings"][name]
        (scale,) = struct.unpack(">f", bytes.fromhex(digits))
        assert 127 * scale == pytest.approx(max(-entry["min"], entry["max"]), rel=0.01)


def normalising(gain, epsilon):
    net = Net()
    x = net.node("Mul", net.node("Relu", net.conv(net.input(), 3, 2)), np.float32(gain))
    power = net.node(
        "ReduceMean", net.node("Mul", x, x, name="squares"), np.int64([1]), name="power"
    )
    root = net.node(
        "Sqrt", net.node("Add", power, np.float32(epsilon), name="guarded"), name="root"
    )
    return net.model(net.conv(net.node("Div", x, root), 2, 4))


@pytest.mark.parametrize(
    ("gain", "epsilon", "kept"),
    [
        (1, 1e-2, set()),
        (900, 1e-2, {"squares", "power", "guarded", "root"}),
        (1, 1e-12, {"guarded", "root"}),
    ],
)
def test_fp16_keeps_only_what_it_must_in_float32(gain, epsilon, kept):
    model = normalising(gain, epsilon)
    fixed = fix(model, IMAGES[:10], recipe="unit", target="fp16")
    nodes = [node for node in fixed.model.graph.node if node.op_type != "Cast"]
    assert {n.output[0] for n in nodes if fixed.model.types[n.output[0]] == 1} == kept
    # ONNX's own evaluator computes in true fp16.
    (found,) = ReferenceEvaluator(proto(fixed.model)).run(None, UNSEEN[0])
    assert sqnr(run(model, UNSEEN[:1]), found.ravel()) > 30
    assert (fixed.before.sqnr_db > 20) == (not kept)
    with pytest.raises(InputError, match="no ranges"):
        fixed.tensorrt_cache()


def test_fp16_of_a_sequence_first_model_loads_in_the_runtime(tmp_path):
    net = Net()
    x = net.node("Reshape", net.conv(net.input(), 3, 4), np.int64([64, 1, 16]))
    x = net.node("MatMul", net.node("Transpose", x, perm=[1, 0, 2]), net.normal(16, 5))
    fix(net.model(x), IMAGES[:2], recipe="unit", target="fp16").save(tmp_path / "half.onnx")
    # The failure is a crash, so this needs a process of its own.
    load = "import onnxruntime; onnxruntime.InferenceSession('half.onnx')"
    assert subprocess.run([sys.executable, "-c", load], cwd=tmp_path, check=False).returncode == 0


def test_progress_and_cancel():
    calls = []
    fix(uneven(), IMAGES[:10], recipe="unit", progress=lambda *call: calls.append(call))
    stages = list(dict.fromkeys(stage for stage, _, _ in calls))
    assert len(stages) > 5
    assert all(any(s == stage and done == total for s, done, total in calls) for stage in stages)
    for stage in stages:
        cancel = Cancel()

        def stop(current, done, total, stage=stage, cancel=cancel):
            if current == stage:
                cancel.request()

        with pytest.raises(Cancelled):
            fix(uneven(), IMAGES[:10], recipe="unit", progress=stop, cancel=cancel)


def test_unusable_models_and_settings():
    net = Net()
    with pytest.raises(ModelError, match="nothing to quantize"):
        fix(net.model(net.node("Relu", net.input())), IMAGES[:2], recipe="unit")
    with pytest.raises(ModelError, match="NaN or infinity at 'roots'"):
        roots = net.node("Sqrt", net.conv("image", 3, 4), name="roots")
        fix(net.model(net.conv(roots, 4, 4)), IMAGES[:2], recipe="unit")
    with pytest.raises(ModelError, match="quantized already"):
        fix(fix(uneven(), IMAGES[:2], recipe="unit").model, IMAGES[:2], recipe="unit")
    for setting in ({"wide": -1}, {"wide": float("nan")}, {"target": "int4"}):
        with pytest.raises(InputError):
            fix(uneven(), IMAGES[:2], recipe="unit", **setting)


def test_the_demo_detector_is_cured(tmp_path, monkeypatch):
    monkeypatch.setattr(platformdirs, "user_cache_path", lambda name: tmp_path)
    demo = build_demo("detector")
    comparison = Comparison(demo.reference, demo.candidate, recipe=demo.recipe)
    fixed = fix(comparison, demo.images, held_out=[draw_scene(seed)[0] for seed in (20, 21, 22)])
    before, after = fixed.before.task.figures, fixed.after.task.figures
    assert fixed.before.model == demo.candidate.name and before.candidate_boxes == 0
    assert after.matched == after.reference_boxes > 10 and not after.extra
