"""Candidates that cannot be run again: files that a device wrote, and TFLite models."""

import numpy as np
import pytest

from quantscope import Comparison
from quantscope.diagnose import diagnose
from quantscope.preprocess import Normalise, Recipe
from tests.app.diagnose.networks import scenes
from tests.app.diagnose.planting import run
from tests.graphs import Net, as_unit_input
from tests.real_data import DATA, needs_data

IMAGES = scenes(3, (16, 24), 0)


def network(*outputs):
    net = Net(0, 17)
    inner = net.node("Relu", net.conv(net.input(shape=(1, 3, 16, 24)), 3, 8), name="inner")
    net.conv(inner, 8, 5, "first"), net.conv(inner, 8, 5, "second")
    return net.model(*outputs)


def diagnosed(folder, fed=lambda x: x, written=lambda tensors: tensors, names=("first", "second")):
    for place, image in enumerate(IMAGES):
        given = np.ascontiguousarray(fed(as_unit_input(image)))
        inner = [name for name in names if name != "image"]
        tensors = dict(zip(inner, run(network(*inner), [{"image": given}])[0], strict=True))
        (folder / f"Result_{place}").mkdir()
        for name, array in written({"image": given} | tensors).items():
            if name in names:
                np.save(folder / f"Result_{place}" / f"{name}.npy", array)
    return diagnose(Comparison(network("first", "second"), folder, recipe="unit"), IMAGES)


def first_changed(change):
    return lambda tensors: tensors | {"first": change(tensors["first"]).astype(np.float32)}


def codes(x):
    return np.rint(x / 0.03).clip(-128, 127)


def sheared(x):
    return np.pad(x, [(0, 0)] * 3 + [(0, 2)]).ravel()[: x.size].reshape(x.shape)


@pytest.mark.parametrize(
    ("written", "kind", "words"),
    [
        (first_changed(lambda x: x.transpose(0, 2, 3, 1).reshape(x.shape)), "layout", "as HWC"),
        (first_changed(sheared), "layout", "rows of 24 values lie 26 apart"),
        (first_changed(lambda x: codes(x) + 7), "quantized-io", "0.03 and a zero point of 7"),
        (first_changed(lambda x: (codes(x) + 40) * 0.03), "quantized-io", "40 steps"),
        (first_changed(lambda x: codes(x) % 256 * 0.03), "quantized-io", "256 steps"),
        (lambda t: {"first": t["second"], "second": t["first"]}, "output-order", "'second' holds"),
    ],
)
def test_an_output_that_was_read_wrongly(tmp_path, written, kind, words):
    first = diagnosed(tmp_path, written=written)[0]
    assert (first.kind, first.confirmed, first.edits) == (kind, True, ())
    assert words in first.message and first.tensor in ("first", "second")


@pytest.mark.parametrize("names", [("image", "first", "second"), ("first", "second")])
@pytest.mark.parametrize(
    ("fed", "kind", "words"),
    [
        (lambda x: x[:, ::-1], "preprocessing", "BGR for RGB"),
        (lambda x: x * 255, "preprocessing", "multiplied by 255"),
        (lambda x: x.transpose(0, 2, 3, 1).reshape(x.shape), "layout", "stored as HWC"),
    ],
)
def test_a_wrong_input_is_found_whether_or_not_it_was_dumped(tmp_path, names, fed, kind, words):
    [finding] = diagnosed(tmp_path, fed, names=names)
    assert (finding.kind, finding.tensor, finding.confirmed) == (kind, "image", True)
    assert words in finding.message and finding.removed > 0.99


@pytest.mark.parametrize("is_late", [False, True])
def test_colours_that_were_swapped_before_or_after_normalising(tmp_path, is_late):
    mean, std = np.float32([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[:, :, None, None]
    recipe = Recipe(
        "imagenet", (Normalise(255, tuple(mean.ravel().tolist()), tuple(std.ravel().tolist())),)
    )
    x = as_unit_input(IMAGES[0])
    given = ((x - mean) / std)[:, ::-1] if is_late else (x[:, ::-1] - mean) / std
    np.save(tmp_path / "first.npy", run(network("first"), [{"image": given.copy()}])[0][0])
    comparison = Comparison(network("first"), tmp_path / "first.npy", recipe=recipe)
    [finding] = diagnose(comparison, IMAGES[:1])
    assert finding.confirmed and finding.removed > 0.99
    assert finding.message.endswith("BGR for RGB" + ", swapped after normalising" * is_late + ".")


def test_a_sound_dump(tmp_path):
    [finding] = diagnosed(tmp_path, written=first_changed(lambda x: codes(x) * 0.03))
    assert finding.kind == "rounding-noise"


def test_what_nothing_explains_says_what_to_capture(tmp_path):
    noise = np.random.default_rng(0).normal(0, 0.3, (1, 5, 16, 24))
    [finding] = diagnosed(tmp_path, written=first_changed(lambda x: x + noise))
    assert (finding.kind, finding.tensor, finding.confirmed) == ("unknown", "first", False)
    assert "input tensor" in finding.remedy and "preprocessing" not in finding.experiment


@needs_data
def test_a_tflite_candidate_gets_no_edits_and_no_confirmed_fault():
    pytest.importorskip("ai_edge_litert")
    models = (DATA / "tflite" / f"vww_96_{kind}.tflite" for kind in ("float", "int8"))
    findings = diagnose(Comparison(*models, recipe="unit"), DATA / "scenes")
    assert findings and not any(finding.confirmed or finding.edits for finding in findings)


def test_what_cannot_be_tried_on_a_dump_stays_a_suspicion(tmp_path):
    net = Net(0, 17)
    large = net.node("Mul", net.input(shape=(1, 3, 16, 24)), np.float32(300))
    model = net.model(net.node("Mul", large, large, name="square"))
    with np.errstate(over="ignore"):
        square = run(model, [{"image": as_unit_input(IMAGES[0])}])[0][0].astype(np.float16)
    np.save(tmp_path / "square.npy", square)
    findings = diagnose(Comparison(model, tmp_path / "square.npy", recipe="unit"), IMAGES[:1])
    assert [(f.kind, f.confirmed) for f in findings] == [
        ("fp16-overflow", False),
        ("unknown", False),
    ]
    assert "is a dump" in findings[0].experiment and findings[0].removed is None
