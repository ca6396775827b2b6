from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from quantscope.errors import ImageError
from quantscope.preprocess import (
    Cast,
    Crop,
    Decode,
    Grey,
    Normalise,
    Pad,
    Quantize,
    Recipe,
    Reorder,
    Resize,
    Transpose,
    load_recipe,
    run_recipe,
    run_recipes,
)

SIZES = st.tuples(st.integers(1, 60), st.integers(1, 60))
PILLOW = {"nearest": 0, "lanczos": 1, "bilinear": 2, "bicubic": 3, "box": 4, "hamming": 5}
OPENCV = ["nearest", "bilinear", "bicubic", "area", "lanczos", "bilinear_exact", "nearest_exact"]


def last(image, *steps):
    return run_recipe(Recipe("test", steps), image)[-1]


def result(image, *steps):
    return last(image, *steps).tensor.data


@given(SIZES, SIZES, st.sampled_from(list(PILLOW)), st.sampled_from(["drop", "keep"]))
def test_pillow_resizes_each_channel_on_its_own(noise, size, to, name, alpha):
    image = noise(*size, 4)
    resized = result(image, Decode(alpha=alpha), Resize(size=to, filter=name))
    assert resized.shape[2] == (4 if alpha == "keep" else 3)
    for channel in range(resized.shape[2]):
        plane = Image.fromarray(image[..., channel]).resize(to[::-1], PILLOW[name])
        assert np.array_equal(resized[..., channel], plane)


@given(SIZES, SIZES, st.sampled_from(OPENCV))
def test_opencv_resizes(noise, size, to, name):
    image = noise(*size, 3)
    expected = cv2.resize(image, to[::-1], interpolation=OPENCV.index(name))
    assert np.array_equal(result(image, Resize(size=to, library="opencv", filter=name)), expected)


@pytest.mark.parametrize(
    ("step", "size", "expected"),
    [
        (Resize("short_side", 256), (480, 640), (256, 341)),
        (Resize("short_side", 224, crop_fraction=0.95), (500, 333), (352, 235)),
        (Resize("short_side", (20, 60)), (100, 100), (60, 60)),
        (Resize("short_side", 80, max_long_side=133), (48, 64), (80, 106)),
        (Resize("short_side", 80, max_long_side=133), (100, 250), (53, 133)),
        (Resize("long_side", 50), (100, 33), (50, 16)),
        (Resize("long_side", 50), (1000, 2), (50, 1)),
        (Resize(size=(48, 0)), (24, 100), (48, 200)),
        (Resize("letterbox", 64), (43, 100), (28, 64)),
        (Resize("letterbox", 64, rounding="down"), (43, 100), (27, 64)),
        (Resize("letterbox", 64, enlarge=False), (10, 20), (10, 20)),
    ],
)
def test_sizes(noise, step, size, expected):
    stages = run_recipe(Recipe("test", (step,)), noise(*size))
    assert stages[1].size == stages[1].tensor.shape[:2] == expected


def test_an_odd_margin_is_rounded_as_asked(noise):
    image = noise(9, 11, 3)
    assert np.array_equal(result(image, Crop(4)), image[2:6, 4:8])
    assert np.array_equal(result(image, Crop(4, rounding="down")), image[2:6, 3:7])
    assert np.array_equal(result(image, Crop(4, "top_left")), image[:4, :4])


def test_a_crop_surrounds_a_smaller_image(noise):
    image = noise(3, 10, 3)
    expected = np.pad(image[:, 2:8], ((1, 2), (0, 0), (0, 0)), constant_values=7)
    assert np.array_equal(result(image, Crop(6, fill=7)), expected)


@given(SIZES, st.integers(1, 33), st.booleans())
def test_padding_to_a_multiple(noise, size, multiple, centred):
    image = noise(*size, 3)
    rows, columns = (-side % multiple for side in size)
    top, left = (rows // 2, columns // 2) if centred else (0, 0)
    borders = top, rows - top, left, columns - left
    expected = cv2.copyMakeBorder(image, *borders, cv2.BORDER_CONSTANT, value=(1, 2, 3))
    step = Pad(multiple=multiple, align="centre" if centred else "top_left", fill=(1, 2, 3))
    assert np.array_equal(result(image, step), expected)


def test_channel_orders(noise):
    image = noise(9, 11, 3)
    luma = np.asarray(Image.fromarray(image).convert("L"))[..., None]
    assert np.array_equal(result(image, Reorder("BGRA")), cv2.cvtColor(image, cv2.COLOR_RGB2BGRA))
    assert np.array_equal(result(image, Reorder("BGRA"), Reorder("RGB")), image)
    assert np.array_equal(result(image, Reorder("BGR"), Grey()), luma)
    assert np.array_equal(result(image, Grey(), Reorder("BGR")), luma.repeat(3, 2))
    grey = result(image, Reorder("BGR"), Grey("opencv"), Transpose("NHW"))
    assert np.array_equal(grey[0], cv2.cvtColor(image, cv2.COLOR_RGB2GRAY))


@given(
    st.sampled_from([1.0, 127.5, 255.0]),
    st.tuples(*[st.floats(-200, 200)] * 3),
    st.tuples(*[st.floats(0.01, 100)] * 3),
    st.sampled_from(["NCHW", "NHWC", "CHW", "HWC"]),
)
def test_normalising_rounds_each_operation_to_float32(noise, divisor, mean, std, layout):
    image = noise(20, 30, 3)
    expected = (image.astype("f4") / np.float32(divisor) - np.float32(mean)) / np.float32(std)
    values = result(image, Normalise(divisor, mean, std), Transpose(layout))
    assert values.dtype == np.float32 and values.flags.c_contiguous
    assert np.array_equal(values, np.einsum(f"HWC->{layout[-3:]}", expected).reshape(values.shape))
    assert values.ndim == len(layout)


def test_casting_and_quantizing():
    image = np.array([[0, 1, 3, 128, 255]], np.uint8)
    assert result(image, Cast("int8"))[0, :, 0].tolist() == [-128, -127, -125, 0, 127]
    assert result(image, Quantize(2.0, 10))[0, :, 0].tolist() == [10, 10, 12, 74, 127]
    assert result(image, Normalise(std=0.002), Cast("float16"))[0, 3:, 0].tolist() == [64e3, np.inf]
    tensor = last(image, Transpose(), Quantize((1.0, 2.0, 4.0), (0, 1, 2), "uint8")).tensor
    assert tensor.data[0, :, 0, 3].tolist() == [128, 65, 34]
    assert tensor.quantization.axis == 1


@pytest.mark.parametrize("name", ["timm", "yolo", "yolox", "caffe"])
def test_placement_follows_a_spot(name):
    image = np.zeros((300, 500), np.uint8)
    image[100:120, 280:300] = 255
    for stage in run_recipe(load_recipe(name), image):
        plane = stage.tensor.data.take(0, stage.tensor.channel_axis).reshape(stage.size)
        rows, columns = np.nonzero(plane > plane.max() - np.ptp(plane) / 2)
        x, y = stage.placement.to_stage(290, 110)
        assert (columns.mean() + 0.5, rows.mean() + 0.5) == pytest.approx((x, y), abs=0.6)
        assert stage.placement.to_image(x, y) == pytest.approx((290, 110))


def test_equal_leading_steps_share_their_stages(noise):
    start = (Resize(size=8), Normalise(255.0))
    recipes = [
        Recipe("a", (*start, Transpose(layout), Cast("float16"))) for layout in ("CHW", "HWC")
    ]
    first, second = run_recipes(recipes, noise(9, 11, 3))
    assert [a is b for a, b in zip(first, second, strict=True)] == [True] * 3 + [False] * 2


def test_stages_have_unique_names_and_say_what_was_done(noise):
    steps = (Resize("short_side", 16, filter="bicubic"), Resize(size=4), Normalise(127.5, 1.0))
    stages = run_recipe(Recipe("test", steps), noise(9, 11, 3))
    assert [stage.name for stage in stages] == ["decoded", "resized", "resized 2", "normalised"]
    assert stages[1].description == "Pillow bicubic, short side to 16"
    assert stages[3].description == "pixel / 127.5 − 1"


def test_threads_get_what_one_thread_gets(noise):
    images = [noise(40 + index, 50, 3) for index in range(16)]

    def run(image):
        return run_recipe(load_recipe("timm"), image)[-1].tensor.data

    with ThreadPoolExecutor(4) as pool:
        assert np.array_equal(list(pool.map(run, images)), list(map(run, images)))


def test_impossible_geometry_is_refused(noise):
    with pytest.raises(ImageError, match="megapixels"):
        run_recipe(load_recipe("timm"), noise(1, 20_000))
    with pytest.raises(ImageError, match="9×11 already"):
        last(noise(9, 11), Pad(10))
