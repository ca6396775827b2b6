"""Each preset beside the few lines that its users write by hand."""

import cv2
import numpy as np
import pytest
from PIL import Image

from quantscope.preprocess import (
    PRESETS,
    fit_recipe,
    load_recipe,
    missing_recipe_error,
    parse_recipe,
    run_recipe,
)
from quantscope.tensors import InputSpec
from tests.real_data import DATA, needs_data

IMAGENET = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
CLIP = [0.48145466, 0.4578275, 0.40821073], [0.26862954, 0.26130258, 0.27577711]


def pillow(image, width, height, resample=Image.Resampling.BILINEAR):
    return np.asarray(Image.fromarray(image).resize((width, height), resample))


def standardised(pixels, mean, std):
    return (pixels / 255 - mean) / std


def letterbox(image, height, top):
    margins = (top, 640 - height - top), (0, 0), (0, 0)
    return np.pad(cv2.resize(image, (640, height)), margins, constant_values=114)


# For an image of 180×321, whose odd sizes make every rounding matter.
BY_HAND = {
    "timm": lambda x: standardised(pillow(x, 456, 256, 3)[16:240, 116:340], *IMAGENET),
    "torchvision": lambda x: standardised(pillow(x, 456, 256)[16:240, 116:340], *IMAGENET),
    "clip": lambda x: standardised(pillow(x, 399, 224, 3)[:, 88:312], *CLIP),
    "inception": lambda x: pillow(x, 299, 299) / 127.5 - 1,
    "caffe": lambda x: cv2.resize(x, (224, 224))[..., ::-1] - [103.939, 116.779, 123.68],
    "yolo": lambda x: letterbox(x, 359, 140) / 255,
    "yolox": lambda x: letterbox(x, 358, 0)[..., ::-1],
    "winml": lambda x: x[..., ::-1],
    "unit": lambda x: x / 255,
}


@pytest.mark.parametrize("name", PRESETS)
def test_preset(noise, name):
    image = noise(180, 321, 3)
    values = run_recipe(load_recipe(name), image)[-1].tensor.data
    expected = BY_HAND[name](image).transpose(2, 0, 1)[None]
    assert (values.dtype, values.shape) == (np.float32, expected.shape)
    assert np.abs(values - expected).max() <= 3e-7 * np.abs(expected).max()


def test_the_error_for_no_recipe_lists_the_presets():
    message = str(missing_recipe_error("net.onnx"))
    assert "net.onnx" in message
    assert all(name in message and line in message for name, line in PRESETS.items())


@needs_data
def test_winml_gives_windows_mls_own_tensor():
    recipe = fit_recipe(load_recipe("winml"), InputSpec("x", (1, 3, 224, 224), "float16"))
    values = run_recipe(recipe, DATA / "winml" / "fish.png")[-1].tensor.data
    assert np.array_equal(values.ravel(), np.loadtxt(DATA / "winml" / "fish.csv", delimiter=","))


@needs_data
def test_a_written_recipe_equals_an_opencv_application():
    text = """step = [
        {op = "resize", library = "opencv", filter = "area"},
        {op = "reorder", channels = "BGR"},
        {op = "normalise", divisor = 255},
    ]"""
    recipe = fit_recipe(parse_recipe(text, "a"), InputSpec("x", (1, 3, 352, 352), "float32"))
    path = DATA / "scenes" / "3.jpg"
    pixels = cv2.resize(cv2.imread(str(path)), (352, 352), interpolation=cv2.INTER_AREA)
    expected = pixels.transpose(2, 0, 1)[None].astype(np.float32) / 255
    assert np.array_equal(run_recipe(recipe, path)[-1].tensor.data, expected)
