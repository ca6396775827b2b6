import json

import numpy as np
import pytest
from PIL import Image

from quantscope.errors import RecipeError
from quantscope.preprocess import find_recipe, fit_recipe, load_recipe, run_recipe, save_recipe
from quantscope.tensors import InputSpec

MEAN, STD = [0.4, 0.5, 0.6], [0.2, 0.25, 0.3]
TIMM = {"input_size": [3, 24, 24], "interpolation": "bicubic", "mean": MEAN, "std": STD}
VALUES = {"do_resize": True, "do_normalize": True, "image_mean": MEAN, "image_std": STD}


def write(path, document):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(document))
    return path


def result(recipe, image):
    return run_recipe(recipe, image)[-1].tensor.data[0].transpose(1, 2, 0)


def resized(image, height, width, resample):
    return np.asarray(Image.fromarray(image).resize((width, height), resample))


def assert_standardised(values, pixels):
    np.testing.assert_allclose(values, (pixels / 255 - MEAN) / STD, atol=1e-6)


@pytest.mark.parametrize(
    ("settings", "size", "window"),
    [
        ({}, (27, 43), np.s_[2:26, 10:34]),
        ({"crop_pct": 1.0, "crop_mode": "center"}, (24, 38), np.s_[:, 7:31]),
        ({"crop_pct": 0.8, "crop_mode": "squash"}, (30, 30), np.s_[3:27, 3:27]),
    ],
)
def test_timm_configs(tmp_path, noise, settings, size, window):
    image = noise(50, 80, 3)
    for document in ({"pretrained_cfg": TIMM | settings}, TIMM | settings):
        recipe = load_recipe(write(tmp_path / "config.json", document))
        assert_standardised(result(recipe, image), resized(image, *size, 3)[window])


def test_timms_border_mode_pads_with_the_mean(tmp_path, noise):
    image = noise(50, 80, 3)
    path = write(tmp_path / "config.json", TIMM | {"crop_pct": 1.0, "crop_mode": "border"})
    expected = np.full((24, 24, 3), [102, 128, 153])
    expected[4:19] = resized(image, 15, 24, 3)
    assert_standardised(result(load_recipe(path), image), expected)


@pytest.mark.parametrize(
    ("kind", "settings", "size", "resample", "window"),
    [
        (None, {"size": 24}, (24, 24), 2, ...),
        ("ViTImageProcessor", {"size": {"height": 20, "width": 30}}, (20, 30), 2, ...),
        ("ConvNextFeatureExtractor", {"size": 24}, (27, 43), 3, np.s_[1:25, 9:33]),
        ("ConvNextImageProcessor", {"size": {"shortest_edge": 384}}, (384, 384), 3, ...),
        ("CLIPFeatureExtractor", {"size": 27, "crop_size": 24}, (27, 43), 3, np.s_[1:25, 9:33]),
        ("DetrFeatureExtractor", {"size": 40, "max_size": 48}, (30, 48), 2, ...),
        ("DetrImageProcessorFast", {"size": {"shortest_edge": 40}}, (40, 64), 2, ...),
        ("MyImageProcessor", {"size": {"height": 9, "width": 8}, "resample": 1}, (9, 8), 1, ...),
    ],
)
def test_hugging_face_configs(tmp_path, noise, kind, settings, size, resample, window):
    image = noise(50, 80, 3)
    document = VALUES | settings | {"image_processor_type": kind}
    recipe = load_recipe(write(tmp_path / "preprocessor_config.json", document))
    assert_standardised(result(recipe, image), resized(image, *size, resample)[window])


def test_the_models_type_stands_in_for_a_missing_class(tmp_path, noise):
    write(tmp_path / "preprocessor_config.json", {"do_resize": False, "crop_size": 8})
    write(tmp_path / "config.json", {"model_type": "mobilevit"})
    image = noise(8, 8, 3)
    np.testing.assert_allclose(result(load_recipe(tmp_path), image), image[..., ::-1] / 255, 1e-6)


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ([1], "says nothing about preprocessing"),
        ({"pretrained_cfg": {"input_size": [3, 8, 8]}}, "mean"),
        (TIMM | {"interpolation": "random"}, "no filter 'random'"),
        (VALUES | {"size": "large"}, "size"),
        (VALUES | {"size": {"longest_edge": 8}}, "rule for the size"),
        (VALUES | {"image_processor_type": "My", "do_thumbnail": True}, "do_thumbnail"),
        (VALUES | {"image_processor_type": "My", "size": 8}, "leaves resample"),
        (VALUES | {"image_processor_type": "My", "size": 8, "resample": 2}, "short side's"),
        (VALUES | {"image_processor_type": "PerceiverImageProcessor"}, "meaning of its own"),
        (VALUES | {"image_processor_type": "Detr", "pad_size": 900}, "pads after normalising"),
    ],
)
def test_a_config_that_leaves_doubt_is_refused(tmp_path, document, message):
    with pytest.raises(RecipeError, match=message) as error:
        load_recipe(write(tmp_path / "mine.json", document))
    assert "mine.json" in str(error.value)


def test_a_wrong_name_or_a_damaged_config(tmp_path):
    with pytest.raises(RecipeError, match=r"no preset or file named 'tim'.*torchvision"):
        load_recipe("tim")
    (tmp_path / "a.json").write_text('{"size": ')
    with pytest.raises(RecipeError, match="not valid JSON"):
        load_recipe(tmp_path / "a.json")


def test_files_beside_the_model_nearest_first(tmp_path):
    model = tmp_path / "onnx" / "net.v2.onnx"
    write(tmp_path / "config.json", {"model_type": "vit"})
    assert find_recipe(model, {}) is None
    for path, document in [
        (tmp_path / "config.json", TIMM),
        (tmp_path / "preprocessor_config.json", VALUES),
        (tmp_path / "onnx" / "preprocessor_config.json", VALUES),
    ]:
        write(path, document)
        assert find_recipe(model, {}).name == str(path)
    save_recipe(load_recipe("caffe"), tmp_path / "onnx" / "net.v2.toml")
    assert find_recipe(model, {}).steps == load_recipe("caffe").steps
    assert find_recipe(tmp_path / "other" / "net.onnx", {}) is None


@pytest.mark.parametrize(
    ("pixel_format", "pixel_range", "expected"),
    [
        ("Bgr8", "NominalRange_0_255", lambda x: x[..., ::-1]),
        ("Bgra8", "Normalized_0_1", lambda x: x[..., ::-1] / 255),
        ("RGB8", "Normalized_1_1", lambda x: x / 127.5 - 1),
        ("Rgb8", "NominalRange_16_235", lambda x: 16 + x / 255 * 219),
    ],
)
def test_onnx_image_metadata(noise, pixel_format, pixel_range, expected):
    metadata = {"Image.BitmapPixelFormat": pixel_format, "image.nominalpixelrange": pixel_range}
    recipe = fit_recipe(find_recipe(None, metadata), InputSpec("x", (1, 3, 8, 8), "float32"))
    image = noise(8, 8, 3)
    np.testing.assert_allclose(result(recipe, image), expected(image), rtol=1e-6, atol=1e-6)


def test_ultralytics_metadata(noise):
    image = noise(32, 48, 3)
    metadata = {"author": "Ultralytics", "imgsz": "[32, 64]", "task": "detect"}
    boxed = np.pad(image, ((0, 0), (8, 8), (0, 0)), constant_values=114)
    np.testing.assert_allclose(result(find_recipe(None, metadata), image), boxed / 255, 1e-6)
    classifier = find_recipe(None, metadata | {"task": "classify", "imgsz": "[32, 32]"})
    np.testing.assert_allclose(result(classifier, image), image[:, 8:40] / 255, 1e-6)


def test_metadata_that_leaves_doubt_gives_no_recipe():
    assert find_recipe(None, {"Image.BitmapPixelFormat": "Bgr8"}) is None
    assert find_recipe(None, {"imgsz": "[640, 640]", "task": "detect"}) is None
    with pytest.raises(RecipeError, match="nv12"):
        find_recipe(None, {"Image.BitmapPixelFormat": "Nv12", "Image.NominalPixelRange": "x"})
