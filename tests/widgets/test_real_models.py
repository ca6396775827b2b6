import numpy as np
import onnxruntime
import pytest
from PIL import Image

from quantscope.compare.settings import Settings
from quantscope.kernels.quantize import real_values
from tests import graphs
from tests.app.cli.test_compare import timm_input, yunet_input
from tests.real_data import DATA, needs_data

pytestmark = needs_data


def run(model, feeds):
    return onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"]).run(None, feeds)


def shown_output(user):
    return real_values(user.bench.snapshot.inspection.outputs[0].candidate)


def test_a_dragged_range_is_saved_reopened_and_exported(start, pick, tmp_path):
    reference = DATA / "models" / "mobilenetv3.onnx"
    images = sorted((DATA / "imagenet" / "validation").iterdir())[:2]
    feeds = [timm_input(image) for image in images]
    candidate = graphs.quantized(reference, tmp_path / "int8.onnx", feeds, per_channel=True)
    user = start().open(Settings(reference, candidate, tuple(images), "timm"))
    expected, unedited = (np.float64(run(model, feeds[0])[0]) for model in (reference, candidate))
    sqnr = 10 * np.log10(np.sum(expected**2) / np.sum((unedited - expected) ** 2))
    before = user.panels.output.title.text()
    assert before == f"Output  {sqnr:.1f} dB"

    user.press("Down", "B")
    worst = max(user.window.views.listing.network, key=lambda line: line.fall_db)
    assert user.focus.pair == worst.row.pair
    high = worst.row.quantization.real_range[1]
    user.drag_upper_end(high / 3)
    user.settle()
    (edit,) = user.bench.history.edits
    assert edit.quantization.real_range[1] == pytest.approx(high / 3, rel=0.1)
    after, edited = user.panels.output.title.text(), shown_output(user)
    assert after.startswith(f"{before} → ")
    assert not np.allclose(edited, unedited)

    user.press("Ctrl+Z")
    assert user.panels.output.title.text() == before
    user.press("Ctrl+Shift+Z")
    assert user.panels.output.title.text() == after

    project = pick(tmp_path / "work.quantscope")
    user.press("Ctrl+S")
    assert user.window.close() and not user.asked
    user = start()
    user.drop(project)
    assert user.panels.output.title.text() == after
    assert user.focus.pair.reference == edit.tensor
    exported = pick(tmp_path / "edited.onnx")
    user.press("Ctrl+E")
    fed = user.bench.snapshot.inspection.stages[-1].candidate.data
    np.testing.assert_array_equal(run(exported, {"input": fed})[0], edited)


def test_yunet_on_images_of_different_sizes(user, tmp_path):
    reference, files = DATA / "models" / "yunet_n_dynamic.onnx", []
    for index, size in enumerate([(320, 240), (161, 203)]):
        files.append(tmp_path / f"{index}.png")
        Image.open(DATA / "scenes" / f"{index}.jpg").resize(size).save(files[-1])
    candidate = graphs.quantized(reference, tmp_path / "int8.onnx", [yunet_input(files[0])])
    user.open(Settings(reference, candidate, tuple(files), "winml"))
    user.select("input")
    assert user.focus.scene.size == (256, 320)
    user.press("PgDown" if user.window.views.gallery.order[0] == 0 else "PgUp")
    assert (user.focus.pair.reference, user.focus.scene.size) == ("input", (224, 192))
    user.press("T")
    assert user.window.views.listing.network[0].row.shape == (1, 3, None, None)


def test_squeezenet_in_fp16_finds_the_fish(user):
    model, fish = DATA / "winml" / "SqueezeNet_fp16.onnx", DATA / "winml" / "fish.png"
    user.open(Settings(model, None, (fish,), "winml"))
    expected = np.array(fish.with_suffix(".csv").read_text().strip().strip(",").split(","), float)
    fed = user.bench.snapshot.inspection.stages[-1].candidate.data
    np.testing.assert_array_equal(fed.ravel(), expected)
    name, cells = user.panels.output.picture.sides.lines[0]
    assert name.endswith("0")
    assert [share for _, share in cells] == pytest.approx([0.738] * 2, abs=1e-3)
    assert "simulated fp16" in user.window.sources.provider.toolTip()
