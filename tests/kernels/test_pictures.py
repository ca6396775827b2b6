"""Histograms and the reduced difference picture, on the host and the GPU."""

import numpy as np
import pytest

from quantscope.errors import KernelError
from quantscope.kernels.arrays import is_on_gpu, to_host
from quantscope.kernels.histogram import histogram
from quantscope.kernels.reduce import reduce_by_magnitude
from tests.kernels.oracles import assert_same_bits


@pytest.mark.parametrize("bins", [1, 64, 16_384])
@pytest.mark.parametrize("size", [0, 5, 4_096, 70_001])
def test_histogram_equals_numpys(place, rng, size, bins):
    # Powers of two make the edges exact, so that values lying on them have one right bin.
    edges = rng.integers(-80, 80, size) / 16
    values = np.where(rng.random(size) < 0.5, edges, rng.normal(0, 2, size)).astype(np.float32)
    expected, _ = np.histogram(values.astype(float), bins, (-4, 4))
    assert_same_bits(histogram(place(values), -4, 4, bins), expected.astype(np.int64))


def test_histogram_of_awkward_values_and_ranges(place):
    values = place(np.array([9, np.nan, np.inf, -np.inf, 0, 1e-44, 3e38, -3e38], np.float32))[1:]
    assert histogram(values, -3.1e38, 3.1e38, 3).tolist() == [1, 2, 1]
    assert histogram(values, 0, 0, 2).tolist() == [1, 0]
    assert histogram(values, 0, 1.5e-44, 2).tolist() == [1, 1]
    assert histogram(values, 0, 5e-324, 2).tolist() == [1, 0]


@pytest.mark.parametrize(("low", "high", "bins"), [(1, 0, 4), (0, np.nan, 4), (0, 1, 0)])
def test_histogram_refuses_a_bad_range(low, high, bins):
    with pytest.raises(KernelError, match="ascending range"):
        histogram(np.zeros(3, np.float32), low, high, bins)


@pytest.mark.parametrize("shape", [(1, 1), (13, 17), (9, 64), (3, 2_100), (2, 2_101), (0, 4)])
def test_each_block_keeps_its_largest_magnitude(place, rng, shape):
    plane = rng.normal(size=shape).astype(np.float32)
    for height, width in (1, 1), (2, 2), (4, 3), (3, 7), (2, 300), (5_000, 5_000):
        expected = np.empty((-(-shape[0] // height), -(-shape[1] // width)), np.float32)
        for y, x in np.ndindex(expected.shape):
            block = plane[y * height : (y + 1) * height, x * width : (x + 1) * width]
            expected[y, x] = max(block.flat, key=abs)
        placed = place(plane)
        found = reduce_by_magnitude(placed, height, width)
        assert is_on_gpu(found) == is_on_gpu(placed)
        assert_same_bits(to_host(found), expected, (height, width))


def test_nan_wins_over_infinity_and_infinity_over_the_rest(place):
    columns = [[np.inf, np.nan], [3e38, -np.inf], [2, -2], [0, 1e-44]]
    found = reduce_by_magnitude(place(np.array(columns, np.float32)).T, 2, 1)
    assert_same_bits(to_host(found), np.array([[np.nan, -np.inf, -2, 1e-44]], np.float32))


def test_reduce_refuses_what_is_not_a_float32_plane():
    with pytest.raises(KernelError, match="2-D float32"):
        reduce_by_magnitude(np.zeros((2, 2)), 1, 1)
