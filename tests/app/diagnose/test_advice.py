"""What a diagnosis tells someone who made a common mistake, or whom the figures would mislead."""

import numpy as np
import pytest

from quantscope import Comparison, Edit
from quantscope.diagnose import diagnose
from quantscope.repair.fix import fix
from tests.app.diagnose.networks import scenes
from tests.graphs import Net, classifier, requantized
from tests.real_data import DATA, needs_data

IMAGES = scenes(4, (16, 16), 0)
# The input's quantizer as min-max calibration leaves it.
CALIBRATED = {
    "unit": Edit("image", "uint8", 1 / 255, 0),
    "winml": Edit("image", "uint8", 1.0, 0),
    "timm": Edit("image", "uint8", 4.758 / 255, 114),
    "torchvision": Edit("image", "int8", 2.64 / 127, 0),
}


def with_input(edit, recipe, images=IMAGES):
    return diagnose(Comparison(classifier(), recipe=recipe).edited([edit]), images)


@pytest.mark.parametrize(
    ("right", "given"),
    [("timm", "winml"), ("unit", "inception"), ("winml", "unit"), ("torchvision", "unit")],
)
def test_a_wrong_recipe_comes_first_with_the_presets_that_fit(right, given):
    first, *rest = with_input(CALIBRATED[right], given)
    assert (first.kind, first.tensor, first.confirmed) == ("preprocessing", "image", False)
    assert right in first.remedy and given not in first.remedy
    assert "unknown" not in [finding.kind for finding in rest]


def test_dark_images_do_not_make_the_recipe_wrong():
    findings = with_input(CALIBRATED["unit"], "unit", [image // 4 for image in IMAGES])
    assert "preprocessing" not in [finding.kind for finding in findings]


def test_one_bad_range_that_no_preset_explains_is_clipping():
    assert with_input(Edit("image", "uint8", 0.3 / 255, 0), "unit")[0].kind == "clipping"


@needs_data
def test_a_wrong_recipe_for_a_tflite_model():
    models = (DATA / "tflite" / f"vww_96_{kind}.tflite" for kind in ("float", "int8"))
    [finding] = diagnose(Comparison(*models, recipe="timm"), IMAGES[:2])
    assert finding.kind == "preprocessing" and "unit" in finding.remedy


def gated(reader, scale=None):
    """Values from about -30 to 4, of which the candidate keeps those from -128 steps up."""
    net = Net(0, 17)
    x = net.node("Mul", net.input(), np.float32(17))
    x = net.node("Sub", x, np.float32(13), name="wide")
    x = requantized(net, x, scale) if scale else x
    if reader.startswith("x·"):
        return net.model(net.node("Mul", x, net.node(reader[2:], x)))
    return net.model(net.node(reader, x))


@pytest.mark.parametrize("reader", ["HardSwish", "HardSigmoid", "x·HardSigmoid", "Abs"])
def test_what_the_reader_maps_to_a_constant_is_no_error(reader):
    result = Comparison(gated(reader), gated(reader, 1 / 30), recipe="inception").measure(IMAGES)
    is_harmless = reader != "Abs"
    assert (result.outputs[0].sqnr_db > 30) == is_harmless
    assert (result["wide"].sqnr_db > 30) == is_harmless
    assert (result["wide"].metrics.clipped_share == 0) == is_harmless


@pytest.mark.parametrize(("reader", "suspected"), [("x·Sigmoid", False), ("Abs", True)])
def test_clipping_where_the_reader_is_nearly_constant_is_not_suspected(
    reader, suspected, monkeypatch
):
    monkeypatch.setattr(Comparison, "obstacle", lambda *_: "No experiment can run.")
    monkeypatch.setattr("quantscope.diagnose.verdict._TOLERABLE", {"integer": 0})
    monkeypatch.setattr("quantscope.diagnose.case._NEGLIGIBLE", {"integer": 0})
    findings = diagnose(Comparison(gated(reader), gated(reader, 0.08), recipe="inception"), IMAGES)
    assert ("clipping" in [finding.kind for finding in findings]) == suspected


def test_a_cause_away_from_the_steepest_fall_says_so():
    net = Net(0, 17)
    raised = net.node("Add", net.input(), np.float32(100), name="raised")
    lowered = net.node("Sub", raised, np.float32(100), name="lowered")
    comparison = Comparison(net.model(net.node("Tanh", lowered)), recipe="inception")
    [finding] = diagnose(comparison.edited([Edit("raised", "int8", 101 / 127)]), IMAGES)
    assert (finding.tensor, finding.confirmed) == ("raised", True)
    assert "steeply at 'lowered'" in finding.experiment and "sensitive" in finding.message


def test_two_onnx_models_are_not_told_to_dump_tensors():
    net = Net(0, 17)
    sizes = np.geomspace(0.01, 10, 8, dtype=np.float32).reshape(8, 1, 1, 1)
    weight = net.constant(np.random.default_rng(0).normal(size=(8, 3, 1, 1)).astype("f4") * sizes)
    inner = net.node("Relu", net.node("Conv", net.input(), weight))
    model = net.model(net.conv(inner, 8, 8, group=8))
    floats = fix(model, IMAGES, recipe="unit", target="tensorrt").quantized.floats
    last = diagnose(Comparison(model, floats, recipe="unit"), IMAGES)[-1]
    assert last.kind == "unknown" and "--balanced" in last.remedy and "Dump" not in last.remedy
