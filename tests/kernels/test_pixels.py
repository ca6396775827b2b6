"""The fused pixel kernel equals the same steps taken one at a time."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from quantscope.errors import KernelError
from quantscope.kernels.arrays import to_host
from quantscope.kernels.pixels import PixelSteps, Window, convert_pixels, pixel_stages
from quantscope.tensors import Quantization
from tests.kernels.oracles import assert_same_bits, random_image
from tests.kernels.shim import activity

IMAGENET = {"divisor": 255, "mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
PER_CHANNEL = Quantization.of([0.02, 0.01, 0.03], [3, 128, 250], "uint8", axis=1)
STEPS = [
    PixelSteps("RGB", fill=114, **IMAGENET),
    PixelSteps("BGRA", "RGB", fill=(1, 2, 3), dtype="float16", **IMAGENET),
    PixelSteps("BGR", "RGB", layout="NHWC", quantization=Quantization.of(0.018, -14), **IMAGENET),
    PixelSteps("RGB", "BGR", quantization=PER_CHANNEL, **IMAGENET),
    PixelSteps("RGB", "BGR", layout="NHWC", mean=[103.939, 116.779, 123.68]),
    PixelSteps("RGB", "BGRA", fill=(9, 8, 7, 6), layout="NHWC", dtype="uint8"),
    PixelSteps("L", "RGB", dtype="int8"),
    PixelSteps("L", divisor=127.5, mean=1.0),
]


def step_by_step(images, steps):
    """The five stages of an NHWC batch, in plain NumPy."""
    planes = dict(zip(steps.source, np.moveaxis(images, -1, 0), strict=True))
    planes = {"A": np.full(images.shape[:3], 255, "u1")} | planes
    reordered = np.stack([planes.get(name, planes.get("L")) for name in steps.order], -1)

    top, left, height, width = steps.window or (0, 0, *images.shape[1:3])
    windowed = np.full((len(images), height, width, len(steps.order)), steps.fill, "u1")
    for y, x in np.ndindex(height, width):
        if 0 <= top + y < images.shape[1] and 0 <= left + x < images.shape[2]:
            windowed[:, y, x] = reordered[:, top + y, left + x]

    divisor, mean, std = (np.array(v, "f4") for v in (steps.divisor, steps.mean, steps.std))
    normalised = (windowed.astype("f4") / divisor - mean) / std
    if quantization := steps.quantization:
        codes = np.rint(normalised / quantization.scale) + quantization.zero_point
        last = codes.clip(*quantization.code_range).astype(quantization.dtype)
    else:
        last = (normalised - 128 * (steps.dtype == "int8")).astype(steps.dtype)
    order = ["NHWC".index(axis) for axis in steps.layout]
    return [reordered, windowed, normalised, normalised.transpose(order), last.transpose(order)]


@pytest.mark.parametrize("steps", STEPS, ids=lambda s: f"{s.source}-{s.order}-{s.layout}-{s.dtype}")
def test_windows_anywhere_equal_the_separate_steps(place, rng, steps):
    windows = [None, Window(-3, -5, 70, 68), Window(50, 60, 3, 3), Window(-9, -9, 4, 4)]
    windows += [Window(*rng.integers(-8, 20, 2), *rng.integers(1, 40, 2)) for _ in range(8)]
    for window in windows:
        size = (24, 32) if window is None else rng.integers(1, 45, 2)
        images = random_image(rng, (2, *size, len(steps.source)), "uint8")
        windowed = replace(steps, window=window)
        found = convert_pixels(place(images), windowed)
        assert found.layout == steps.layout
        assert_same_bits(to_host(found.data), step_by_step(images, windowed)[-1], window)


def test_every_stage_can_be_had(place, rng):
    steps = replace(STEPS[3], window=Window(2, -1, 6, 12))
    images = random_image(rng, (1, 9, 10, 3), "uint8")
    stages = pixel_stages(place(images), steps)
    assert list(stages) == ["reordered", "windowed", "normalised", "transposed", "quantized"]
    for stage, expected in zip(stages.values(), step_by_step(images, steps), strict=True):
        assert_same_bits(to_host(stage.data), expected)
    assert stages["quantized"].quantization == PER_CHANNEL


@pytest.mark.parametrize(("stride", "direction"), [(96, 1), (87, 1), (96, -1)])
def test_a_strided_bgra_frame_is_read_as_pillow_reads_it(place, rng, stride, direction):
    buffer = random_image(rng, 10 * stride, "uint8")
    frame = place(buffer).reshape(10, stride)[::direction, : 21 * 4].reshape(10, 21, 4)
    found = convert_pixels(frame, PixelSteps("BGRA", "RGB", layout="HWC", dtype="uint8"))
    expected = Image.frombytes("RGB", (21, 10), buffer.tobytes(), "raw", "BGRX", stride, direction)
    assert_same_bits(to_host(found.data), np.asarray(expected))


def test_images_fill_their_places_in_a_batch(place, rng):
    images = random_image(rng, (3, 5, 7, 3), "uint8")
    batch = place(np.zeros((3, 3, 5, 7), "f4"))
    for index, image in enumerate(images):
        convert_pixels(place(image)[:, ::-1], replace(STEPS[0], layout="CHW"), out=batch[index])
    assert_same_bits(to_host(batch), step_by_step(images[:, :, ::-1], STEPS[0])[-1])


def test_a_repeated_call_is_one_launch_and_nothing_else(shim):
    pixels = shim.zeros((8, 8, 3), "uint8")
    out = convert_pixels(pixels, STEPS[0]).data
    activity.clear()
    convert_pixels(pixels, STEPS[0], out)
    assert activity == {"launches": 1}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"source": "BGRA"}, "For BGRA"),
        ({"channels": "GRB"}, "cannot be 'GRB'"),
        ({"channels": "L"}, "grey"),
        ({"dtype": "float64"}, "cannot be 'float64'"),
        ({"layout": "CHW"}, "cannot hold 2 images"),
        ({"mean": (1, 2)}, "mean has 2 values"),
        ({"std": (1, 0, 1)}, "is 0"),
        ({"fill": 256}, "0 to 255"),
        ({"divisor": 255, "dtype": "int8"}, "Give a quantization"),
        ({"window": Window(0, 0, 0, 4)}, "Cannot take"),
    ],
)
def test_bad_steps_are_named(settings, message):
    with pytest.raises(KernelError, match=message):
        convert_pixels(np.zeros((2, 4, 4, 3), "u1"), PixelSteps(**settings))


def test_a_wrong_output_is_refused():
    with pytest.raises(KernelError, match=r"shape \(1, 3, 4, 4\)"):
        convert_pixels(np.zeros((4, 4, 3), "u1"), PixelSteps(), np.zeros((1, 3, 4, 5), "f4"))
