"""The resize equals Pillow to the bit."""

import numpy as np
import pytest

from quantscope.kernels import resize, resize_plan, resize_weights
from quantscope.kernels.resize_checks import DTYPES, LAYOUTS
from quantscope.kernels.resize_tiles import choose_tile
from tests.kernels.oracles import assert_same_bits, pillow_resize, random_image

FILTERS = ("nearest", "box", "bilinear", "hamming", "bicubic", "lanczos")

# Unchanged axes, single pixels, both orders of passes, several tiles.
EDGE_CASES = [
    ((1, 1), (1, 1)),
    ((1, 1), (5, 7)),
    ((9, 11), (1, 1)),
    ((7, 13), (7, 13)),
    ((7, 30), (7, 11)),
    ((30, 7), (11, 7)),
    ((2, 3), (3, 267)),
    ((3, 2), (267, 3)),
    ((5, 600), (3, 300)),
    ((600, 5), (300, 3)),
]
EXTREME_CASES = [((2, 20_000), (3, 2)), ((20_000, 2), (2, 3)), ((1, 2), (1, 5_000))]


def random_sizes(rng, count, largest=40):
    return [tuple(map(tuple, pair)) for pair in rng.integers(1, largest, (count, 2, 2)).tolist()]


def check_batch(gpu, rng, cases, dtype, channels, filter):
    if "int16" in dtype and resize_weights.PILLOW_VERSION < (12, 3):
        pytest.skip("this Pillow clips 16-bit overshoot wrongly")
    images = [random_image(rng, (*source, channels), dtype) for source, _ in cases]
    results = resize([gpu.asarray(image) for image in images], [size for _, size in cases], filter)
    for image, result, case in zip(images, results, cases, strict=True):
        assert_same_bits(result.get(), pillow_resize(image, case[1], filter), (filter, case))


def kernels_for(cases, filter, channels, dtype):
    runs = [resize_plan.Run(*case, 1) for case in cases]
    plan = resize_plan.plan_batch(runs, filter, channels, np.dtype(dtype).itemsize)
    return [launch.template for launch in plan.launches]


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize("dtype", DTYPES)
def test_mixed_batches_equal_pillow(gpu, rng, dtype, channels):
    for filter in FILTERS[1:]:
        check_batch(gpu, rng, EDGE_CASES + random_sizes(rng, 6), dtype, channels, filter)


TYPES_AND_CHANNELS = list(zip(DTYPES, [3, 4, 1, 2, 3, 4], strict=True))


@pytest.mark.parametrize(("dtype", "channels"), TYPES_AND_CHANNELS)
def test_nearest_equals_pillow(gpu, rng, dtype, channels):
    cases = EDGE_CASES + EXTREME_CASES + random_sizes(rng, 40, 70)
    check_batch(gpu, rng, cases, dtype, channels, "nearest")


@pytest.fixture
def tiles_for_small_images_only(monkeypatch):
    """The two-pass kernel on sizes that are quick to run. Real ones need millions of pixels."""

    def choose(first, second, *rest):
        return choose_tile(first, second, *rest) if first.inputs < 10 else None

    monkeypatch.setattr(resize_plan, "choose_tile", choose)
    monkeypatch.setattr(resize_plan, "_plan", resize_plan._plan.__wrapped__)


@pytest.mark.usefixtures("tiles_for_small_images_only")
@pytest.mark.parametrize(("dtype", "channels"), TYPES_AND_CHANNELS)
def test_separate_passes_equal_pillow(gpu, rng, dtype, channels):
    for filter in FILTERS[1:]:
        cases = EDGE_CASES + random_sizes(rng, 6)
        assert len(kernels_for(cases, filter, channels, dtype)) == 3
        check_batch(gpu, rng, cases, dtype, channels, filter)


@pytest.mark.parametrize(("dtype", "channels"), [("uint8", 3), ("float32", 4)])
def test_extreme_sizes_equal_pillow(gpu, rng, dtype, channels):
    cases = [*EXTREME_CASES, ((3_000, 30), (2, 20)), ((3_000, 2), (2_999, 1))]
    cases.append(((600, 310), (1, 4)))
    check_batch(gpu, rng, cases, dtype, channels, "bicubic")
    assert "resize_pass" in kernels_for(cases, "bicubic", channels, dtype)


@pytest.mark.parametrize("case", [((300, 420), (27, 38)), ((420, 200), (38, 27))])
def test_a_tile_staged_in_strips_equals_pillow(gpu, rng, case):
    y, x = (resize_weights.axis_weights(*axis, "lanczos", 1) for axis in zip(*case, strict=True))
    vertical = resize_weights.is_vertical_first(*case)
    assert choose_tile(*((y, x) if vertical else (x, y)), vertical, 3, 1).strips > 1
    check_batch(gpu, rng, [case], "uint8", 3, "lanczos")


@pytest.mark.parametrize(("dtype", "channels"), [("uint8", 3), ("float32", 4)])
def test_halving_over_many_tiles_equals_pillow(gpu, rng, dtype, channels):
    cases = [((136, 272), (68, 136)), ((275, 141), (137, 70))]
    for filter in ("bilinear", "bicubic"):
        check_batch(gpu, rng, cases, dtype, channels, filter)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", DTYPES)
def test_layouts_equal_pillow_on_gpu_and_host(gpu, rng, dtype, layout):
    for channels, (source, size) in enumerate(random_sizes(rng, 4), 1):
        lengths = {"N": 3, "C": channels, "H": source[0], "W": source[1]}
        image = random_image(rng, [lengths[axis] for axis in layout], dtype)
        filter = str(rng.choice(FILTERS[1:4]))
        expected = pillow_resize(image, size, filter, layout)
        assert_same_bits(resize(gpu.asarray(image), size, filter, layout=layout).get(), expected)
        assert_same_bits(resize(image, size, filter, layout=layout), expected)


@pytest.mark.parametrize(("dtype", "channels"), [("uint8", 3), ("float32", 4)])
def test_views_are_read_and_written_in_place(gpu, rng, dtype, channels):
    image = random_image(rng, (2, 21, 45, channels), dtype)
    # Starting one element into its allocation takes away every pixel's alignment.
    shifted = gpu.empty(image.size + 1, dtype)[1:].reshape(image.shape)
    shifted.set(image)
    for view in np.s_[:, 2:, 3:40], np.s_[::-1, ::-2], np.s_[:, :, ::2], np.s_[..., ::-1]:
        canvas = gpu.zeros((2, 12, 24, channels), dtype)
        resize(shifted[view], (9, 20), out=canvas[:, 1:10, 1:21])
        expected = np.zeros(canvas.shape, dtype)
        expected[:, 1:10, 1:21] = pillow_resize(image[view], (9, 20), "bicubic")
        assert_same_bits(canvas.get(), expected, view)


@pytest.mark.parametrize("size", [(12, 9), (5, 9), (12, 4), (20, 5)])
def test_special_floats_spread_as_in_pillow(gpu, rng, size):
    image = random_image(rng, (12, 9, 4), "float32")
    image[..., 0] = -0.0
    image[..., 1] *= np.float32(1e-40)
    image[[0, 5, 11], [0, 4, 8], 2] = np.nan, np.inf, -np.inf
    image[..., 3] = np.where(image[..., 3] > 0, 3.4e38, 0)
    for filter in FILTERS:
        found = resize(gpu.asarray(image), size, filter).get()
        assert_same_bits(found, pillow_resize(image, size, filter), filter)


@pytest.mark.parametrize(
    ("version", "expected"),
    [((12, 1), [False, False]), ((12, 2), [False, True]), ((13, 0), [True, True])],
)
def test_order_of_passes_follows_the_version(monkeypatch, version, expected):
    monkeypatch.setattr(resize_weights, "PILLOW_VERSION", version)
    sources = (2532, 1170), (30_000, 250)
    assert [resize_weights.is_vertical_first(size, (224, 224)) for size in sources] == expected
