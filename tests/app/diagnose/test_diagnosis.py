import json

import numpy as np
import pytest
from onnx import helper
from onnxruntime.quantization import QuantType, quantize_dynamic

from quantscope import Comparison, Edit
from quantscope.cancel import Cancel
from quantscope.demo import build_demo
from quantscope.diagnose import diagnose
from quantscope.errors import Cancelled
from tests.app.diagnose.networks import scenes
from tests.app.diagnose.planting import Draft, Subject
from tests.graphs import Net, classifier, requantized, saved
from tests.providers import cuda, pretend_nvidia, webgpu  # noqa: F401

IMAGES = scenes(4, (16, 16), 0)


def kinds(findings):
    return [(finding.kind, finding.tensor) for finding in findings]


def branches():
    net = Net(1, 17)
    x = net.input()
    return net.model(*(net.conv(net.conv(x, 3, 8, name), 8, 4) for name in ("left", "right")))


def test_the_demo_goes_from_no_detections_to_all(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    demo = build_demo("detector")
    comparison, images = Comparison(demo.reference, demo.candidate, recipe="yolo"), demo.images[:2]
    result = comparison.measure(images)
    assert result.outputs[0].sqnr_db > 40 and result.task.figures.candidate_boxes == 0
    [finding] = diagnose(comparison, images, result=result)
    assert (finding.kind, finding.tensor, finding.confirmed) == ("shared-scale", "output0", True)
    assert finding.removed > 0.95 and finding.channel in range(4, 8)
    figures = comparison.edited(finding.edits).measure(images).task.figures
    assert figures.matched == figures.reference_boxes > 0
    document = json.loads(json.dumps(finding.as_document(), allow_nan=False))
    assert tuple(Edit(**edit) for edit in document["edits"]) == finding.edits


@pytest.mark.parametrize(("clipped", "coarse", "order"), [(0.001, 0.3, 1), (0.008, 2.0, -1)])
def test_two_faults_are_ranked_by_their_effect(clipped, coarse, order):
    edits = [Edit("left", "int8", clipped), Edit("right", "int8", coarse)]
    findings = diagnose(Comparison(branches(), recipe="inception").edited(edits), IMAGES)
    assert kinds(findings) == [("clipping", "left"), ("coarse-range", "right")][::order]
    assert findings[0].removed > findings[1].removed > 0


def test_faults_that_hide_each_other_are_both_confirmed():
    edits = [Edit("stem_relu", "int8", 100.0), Edit("pooled", "int8", 100.0)]
    comparison = Comparison(classifier(), recipe="inception").edited(edits)
    findings = diagnose(comparison, IMAGES)
    assert sorted(kinds(findings)) == [("coarse-range", "pooled"), ("coarse-range", "stem_relu")]
    assert all(finding.confirmed for finding in findings)
    assert any("once the other faults were undone" in finding.experiment for finding in findings)


def test_clipping_that_the_next_layer_cannot_see_is_no_finding():
    net = Net(0, 17)
    wide = net.node("Mul", net.conv(net.input(), 3, 8), np.float32(20), name="wide")
    model = net.model(net.node("Sigmoid", wide))
    comparison = Comparison(model, recipe="inception").edited([Edit("wide", "int8", 8 / 127)])
    assert comparison.measure(IMAGES)["wide"].metrics.clipped_share > 0.3
    assert kinds(diagnose(comparison, IMAGES)) == [("rounding-noise", None)]


def test_many_small_roundings_are_one_finding_that_names_those_that_matter():
    def chain(rounded):
        net = Net(0, 17)
        x = net.conv(net.input(), 3, 8)
        for step in range(8):
            x = net.node(
                "Sin", net.node("Mul", x, np.float32(3), name=f"wide{step}"), name=f"s{step}"
            )
            x = requantized(net, x, 1 / 127) if rounded else x
        return net.model(x)

    comparison = Comparison(chain(False), chain(True), recipe="inception")
    findings = diagnose(comparison, IMAGES)
    assert {(finding.kind, finding.confirmed) for finding in findings} == {("coarse-range", True)}
    edits = [edit for finding in findings for edit in finding.edits]
    # Each step triples what came before it, so the last roundings are harmless.
    assert {"s0"} <= {edit.tensor for edit in edits} <= {"s0", "s1", "s2", "s3", "s4", "s5"}
    before, after = (c.measure(IMAGES).outputs[0] for c in (comparison, comparison.edited(edits)))
    assert after.sqnr_db > before.sqnr_db + 6


def test_a_tensor_that_is_both_clipped_and_too_coarse_is_left_in_float():
    net, sizes = Net(0, 17), np.geomspace(0.003, 3, 8).astype(np.float32)[:, None, None, None]
    x = net.node("Conv", net.input(), net.normal(8, 3, 3, 3) * sizes, name="uneven")
    model = net.model(net.node("Conv", x, net.normal(8, 1, 3, 3) / sizes, group=8))
    comparison = Comparison(model, recipe="inception")
    scale = comparison.measure(IMAGES)["uneven"].metrics.reference_max / 127 / 1.6
    first = diagnose(comparison.edited([Edit("uneven", "int8", scale)]), IMAGES)[0]
    assert (first.kind, first.edits) == ("coarse-range", (Edit("uneven", "float32"),))


def test_an_activation_exported_as_a_relu_that_the_quantizer_deletes():
    def model(activation):
        net = Net(0, 17)
        x = net.node(activation, net.conv(net.input(), 3, 8, "layer"), name="bent")
        return net.model(net.conv(x, 8, 4))

    subject = Subject(model("HardSwish"), IMAGES, scenes(16, (16, 16), 1))
    comparison = Comparison(subject.model, subject.quantize(model("Relu")), recipe="inception")
    first = diagnose(comparison, IMAGES)[0]
    assert (first.kind, first.tensor, first.confirmed) == ("operator-mismatch", "layer", True)
    assert "a Relu" in first.message and "'bent' with HardSwish" in first.message


def test_a_deleted_relu_that_a_subgraph_goes_around():
    def model(quantized):
        net = Net(0, 17)
        x = net.conv(net.input(), 3, 8)
        if quantized:
            step = np.float32(4 / 255), np.uint8(0)
            direct = net.node("DequantizeLinear", net.node("QuantizeLinear", x, *step), *step)
        else:
            direct = x = net.node("Relu", x, name="clamped")
        value = helper.make_tensor_value_info("branch", 1, None)
        branch = helper.make_graph([helper.make_node("Sin", [x], ["branch"])], "b", [], [value])
        chosen = net.node("If", np.array(True), then_branch=branch, else_branch=branch)
        return net.model(net.node("Add", direct, chosen))

    comparison = Comparison(model(False), model(True), recipe="inception")
    [finding] = diagnose(comparison, IMAGES)
    assert (finding.kind, finding.tensor) == ("operator-mismatch", "clamped")
    assert comparison.edited(finding.edits).measure(IMAGES).outputs[0].sqnr_db > 90


def test_overflows_in_several_places_are_one_finding():
    net = Net(0, 17)
    x = net.input()
    for place in range(9):
        large = net.node("Mul", x, np.float32(300))
        root = net.node("Sqrt", net.node("Mul", large, large, name=f"square{place}"))
        x = net.node("Div", root, np.float32(300))
    [finding] = diagnose(Comparison(net.model(x), recipe="unit", precision="fp16"), IMAGES)
    assert (finding.kind, finding.tensor, finding.confirmed) == ("fp16-overflow", "square0", True)
    assert "8 other places" in finding.message and finding.removed > 0.99


def test_dynamic_quantization_with_one_scale_for_unequal_channels(tmp_path):
    net, sizes = Net(0, 17), np.geomspace(0.003, 3, 8).astype(np.float32)[:, None, None, None]
    x = net.node("Conv", net.input(), net.normal(8, 3, 3, 3) * sizes, name="uneven")
    model = net.model(net.node("Div", x, sizes[..., 0]))
    path, made = saved(model, tmp_path / "float.onnx"), tmp_path / "dynamic.onnx"
    quantize_dynamic(path, made, weight_type=QuantType.QUInt8)
    comparison = Comparison(path, made, recipe="inception")
    [finding] = diagnose(comparison, IMAGES)
    assert (finding.kind, finding.tensor, finding.confirmed) == ("weight-damage", "uneven", True)
    assert comparison.edited(finding.edits).measure(IMAGES).outputs[0].sqnr_db > 35


def test_a_fault_on_one_image_among_many_is_found():
    net = Net(0, 17)
    large = net.node("Mul", net.input(), np.float32(300))
    model = net.model(net.node("Sqrt", net.node("Mul", large, large, name="square")))
    images = [np.full((16, 16, 3), 50 + n, np.uint8) for n in range(30)]
    images[13][3, 4] = 255
    comparison = Comparison(model, recipe="unit", precision="fp16")
    first = diagnose(comparison, images)[0]
    assert diagnose(comparison, images, result=comparison.measure(images))[0] == first
    assert (first.kind, first.tensor, first.confirmed) == ("fp16-overflow", "square", True)
    assert "90,000" in first.message and first.edits == ()


def test_float_weights_that_the_runtime_quantizes_unasked():
    def model(quantized):
        net = Net(0, 17)
        weight = net.normal(8, 3, 3, 3)
        weight[0] *= 300
        x = requantized(net, net.input(), 1 / 127) if quantized else net.input()
        y = net.node("Conv", x, net.constant(weight, "w"), name="y")
        y = requantized(net, y, 0.15) if quantized else y
        return net.model(net.node("Slice", y, *np.int64([[1], [8], [1]])))

    first = diagnose(Comparison(model(False), model(True), recipe="inception"), IMAGES)[0]
    assert (first.kind, first.tensor, first.confirmed) == ("weight-damage", "y", True)
    assert "float in the file" in first.message


def test_a_swap_of_colours_that_was_folded_into_the_weights():
    draft = Draft(classifier())
    draft.store(draft.array("stem.weight")[:, ::-1].copy(), "stem.weight")
    findings = diagnose(Comparison(classifier(), draft.model, recipe="inception"), IMAGES)
    assert kinds(findings) == [("preprocessing", "image")] and findings[0].confirmed


def test_another_operator_in_a_model_with_a_fixed_batch_is_one_finding():
    reference = classifier(shape=(4, 3, 16, 16))
    draft = Draft(reference)
    draft.nodes("Relu")[1].op_type = "Tanh"
    [finding] = diagnose(Comparison(reference, draft.model, recipe="inception"), IMAGES)
    assert (finding.kind, finding.tensor) == ("operator-mismatch", "inner_relu")
    assert "has Tanh where the reference has Relu" in finding.message


def test_arrays_that_lie_on_a_gpu(cuda):  # noqa: F811
    comparison = Comparison(branches(), recipe="unit", candidate_recipe="inception", provider=cuda)
    findings = diagnose(comparison.edited([Edit("left", "int8", 0.001)]), IMAGES[:2])
    assert sorted(kinds(findings)) == [("clipping", "left"), ("preprocessing", "image")]


def test_a_sigmoid_too_many():
    net = Net(0, 17)
    reference = net.model(net.node("Sigmoid", net.conv(net.input(), 3, 4), name="scores"))
    draft = Draft(reference)
    draft.insert("scores", lambda add, x: add("Sigmoid", x))
    first = diagnose(Comparison(reference, draft.model, recipe="inception"), IMAGES)[0]
    assert first.confirmed and "a sigmoid too many" in first.message


def test_progress_counts_up_and_a_cancel_stops_the_experiments():
    comparison = Comparison(branches(), recipe="inception").edited([Edit("left", "int8", 0.001)])
    cancel, calls = Cancel(), []
    diagnose(comparison, IMAGES, progress=lambda *call: calls.append(call))
    assert list(dict.fromkeys(phase for phase, _, _ in calls)) == [
        "Comparing",
        "Choosing images",
        "Experimenting",
    ]
    assert all(0 < done <= total for _, done, total in calls)
    with pytest.raises(Cancelled):
        diagnose(
            comparison,
            IMAGES,
            cancel=cancel,
            progress=lambda phase, *_: phase == "Choosing images" and cancel.request(),
        )


def test_an_unreadable_image_is_passed_over(tmp_path):
    (tmp_path / "broken.png").write_bytes(b"no picture")
    comparison = Comparison(branches(), recipe="inception").edited([Edit("left", "int8", 0.001)])
    assert kinds(diagnose(comparison, [tmp_path / "broken.png", *IMAGES])) == [("clipping", "left")]


def test_a_node_that_falls_back_to_the_cpu(webgpu):  # noqa: F811
    net = Net(0, 17)
    small = net.conv(net.input(), 3, 4, stride=8)
    model = net.model(net.node("Det", small, name="determinant"))
    findings = diagnose(Comparison(model, recipe="unit", provider=webgpu), IMAGES)
    assert kinds(findings) == [("provider-fallback", "determinant"), ("rounding-noise", None)]
    assert findings[0].confirmed and "1 Det" in findings[0].message


def test_overflow_on_a_provider_with_true_fp16(webgpu):  # noqa: F811
    net = Net(0, 17)
    large = net.node("Mul", net.input(), np.float32(300))
    model = net.model(net.node("Sqrt", net.node("Mul", large, large, name="square")))
    first = diagnose(Comparison(model, recipe="unit", provider=webgpu, precision="fp16"), IMAGES)[0]
    assert (first.kind, first.tensor, first.confirmed) == ("fp16-overflow", "square", True)


def test_an_operator_fault_on_another_provider(webgpu):  # noqa: F811
    def model(op):
        net = Net(0, 17)
        return net.model(net.conv(net.node(op, net.conv(net.input(), 3, 8), name="bent"), 8, 4))

    findings = diagnose(
        Comparison(model("Tanh"), model("Sigmoid"), recipe="unit", provider=webgpu), IMAGES
    )
    assert kinds(findings) == [("operator-mismatch", "bent")] and findings[0].confirmed


def test_fp16_weights_of_an_idle_channel_are_no_damage():
    draft = Draft(classifier())
    weight = draft.array("stem.weight")
    weight[0] *= 1e-9
    draft.store(weight, "stem.weight")
    comparison = Comparison(draft.model, recipe="winml", precision="fp16")
    assert kinds(diagnose(comparison, IMAGES)) == [("rounding-noise", None)]
