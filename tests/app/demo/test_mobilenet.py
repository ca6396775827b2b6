import logging
import shutil

import huggingface_hub
import numpy as np
import onnxruntime as ort
import pytest
from PIL import Image

from quantscope.demo import build_demo, catalogue
from quantscope.demo.hub import fetch_weights
from quantscope.errors import ImageError, ModelError
from tests.real_data import DATA, needs_data


@pytest.fixture(scope="module")
def demo(cache):
    try:
        return build_demo("mobilenetv3")
    except ModelError as error:
        if str(error).startswith("Cannot download"):
            pytest.skip("huggingface.co cannot be reached")
        raise


def logits(model, pixels):
    session = ort.InferenceSession(model, providers=["CPUExecutionProvider"])
    return session.run(None, {"input": pixels})[0]


def batch(images):
    resized = [Image.open(path).convert("RGB").resize((224, 224)) for path in images]
    pixels = (np.stack(resized) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return pixels.transpose(0, 3, 1, 2).astype(np.float32)


@needs_data
def test_the_graph_equals_an_export_from_pytorch(demo):
    pixels = batch(demo.images)
    exported = logits(DATA / "models" / "mobilenetv3.onnx", pixels)
    np.testing.assert_allclose(logits(demo.reference, pixels), exported, atol=1e-3)


def test_float_knows_the_photographs_and_int8_does_not_agree(demo):
    pixels = batch(demo.images)
    reference = logits(demo.reference, pixels).argmax(axis=1)
    names = demo.class_names.read_text().splitlines()
    answers = {path.stem: names[top] for path, top in zip(demo.images, reference, strict=True)}
    assert answers["coffee"] == "espresso"
    assert answers["camera"] == "tripod"
    assert (logits(demo.candidate, pixels).argmax(axis=1) == reference).mean() < 0.5


def test_own_photographs_calibrate_it_quietly(demo, tmp_path, caplog, capfd):
    photo, broken = tmp_path / "photo.jpg", tmp_path / "broken.jpg"
    broken.write_text("no picture")
    shutil.copy(demo.images[0], photo)
    with caplog.at_level(logging.INFO):
        first = build_demo("mobilenetv3", [broken, photo])
    assert (caplog.messages, *capfd.readouterr()) == ([], "", "")
    assert (first.images, first.reference) == ((broken, photo), demo.reference)

    shutil.copy(demo.images[1], photo)
    second = build_demo("mobilenetv3", [broken, photo])
    assert first.candidate.read_bytes() != second.candidate.read_bytes()


def test_calibration_is_capped_and_spread_over_the_images(tmp_path, monkeypatch):
    monkeypatch.setattr(catalogue, "MAX_CALIBRATION_IMAGES", 3)
    paths = [tmp_path / f"{index}.png" for index in range(9)]
    for path in paths:
        Image.new("RGB", (8, 8)).save(path)
    assert catalogue._calibration_images(paths) == paths[::3]
    paths[3].unlink()
    assert catalogue._calibration_images(paths) == [paths[0], paths[6], paths[1]]


def test_no_readable_image_is_an_error_that_names_one(tmp_path):
    (tmp_path / "notes.jpg").write_text("no picture")
    with pytest.raises(ImageError, match=r"None of the images.*notes\.jpg"):
        build_demo("mobilenetv3", [tmp_path / "notes.jpg"])


def test_a_failed_download_says_what_to_do(monkeypatch):
    def fail(repository, name):
        raise ConnectionError("Name or service not known")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", fail)
    with pytest.raises(ModelError, match=r"timm/model .*not known.*needs no network"):
        fetch_weights("timm/model")


def test_a_damaged_download_is_named(tmp_path, monkeypatch):
    path = tmp_path / "model.safetensors"
    path.write_text("<html>Please sign in</html>")
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda repository, name: str(path))
    with pytest.raises(ModelError, match=r"model\.safetensors is damaged"):
        fetch_weights("timm/model")


def test_every_shipped_photograph_is_credited():
    photographs = catalogue._shipped_photographs()
    credits = (photographs[0].parent / "CREDITS").read_text()
    assert all(path.name in credits for path in photographs)
