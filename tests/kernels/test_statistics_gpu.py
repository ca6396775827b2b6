"""The GPU's sums are the CPU's."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

from quantscope.errors import KernelError
from quantscope.kernels.quantize import quantize
from quantscope.kernels.statistics import Statistics
from quantscope.kernels.sums import Sum
from quantscope.tensors import Quantization, Tensor
from tests.kernels.shim import activity

ORDERED = [Sum.SIGNAL, Sum.ENERGY, Sum.NOISE, Sum.ABS_ERROR, Sum.STEP_NOISE]
EXACT = [column for column in Sum if column not in (*ORDERED, Sum.ERROR)]
# Wide and narrow loads, rows shorter and longer than a block's stride, and several chunks.
SHAPES = [
    ((2, 3, 20, 36), "NCHW"),
    ((3, 2, 7, 7), "NCHW"),
    ((2, 2, 33, 37), "NCHW"),
    ((2, 9, 5, 3), "NHWC"),
    ((1, 10), "NC"),
    ((70_004,), ""),
    ((35, 2, 1_001), "NC*"),
    ((), ""),
]


def moved(gpu, tensor):
    return replace(tensor, data=gpu.asarray(tensor.data))


def make_pair(rng, shape, layout, quantization):
    values = rng.normal(0, 2, shape).astype(np.float32)
    noisy = np.asarray(values + rng.normal(0, 0.1, shape), np.float32)
    found = quantize(noisy, quantization) if quantization else noisy
    return Tensor(values, layout), Tensor(found, layout, quantization)


def assert_same_sums(found, expected):
    np.testing.assert_array_equal(found.sums[:, EXACT], expected.sums[:, EXACT])
    # Up to 10⁵ float64 terms are added in another order; the signed errors also cancel.
    np.testing.assert_allclose(found.sums[:, ORDERED], expected.sums[:, ORDERED], 1e-11)
    drift = abs(found.sums[:, Sum.ERROR] - expected.sums[:, Sum.ERROR])
    assert (drift <= 1e-11 * expected.sums[:, Sum.ABS_ERROR]).all()
    np.testing.assert_array_equal(found.seen, expected.seen)


def check_pair(gpu, reference, candidate):
    on_host, on_gpu = (Statistics.for_pair(reference, candidate) for _ in range(2))
    expected = on_host.add(reference, candidate)
    found = on_gpu.add(moved(gpu, reference), moved(gpu, candidate))
    assert list(found) == pytest.approx([expected.signal, expected.noise, expected.broken], 1e-11)
    assert_same_sums(on_gpu, on_host)
    return on_gpu


@pytest.mark.parametrize(
    "quantization",
    [
        None,
        Quantization.of(0.03, -5, "int8"),
        Quantization.of(0.5, 3, "uint4"),
        Quantization.of(1e-4, 30_000, "uint16"),
        Quantization.of(1e-8, 0, "int32"),
    ],
    ids=lambda quantization: quantization and quantization.dtype,
)
def test_sums_equal_the_cpus(gpu, rng, quantization):
    for shape, layout in SHAPES:
        check_pair(gpu, *make_pair(rng, shape, layout, quantization))


@pytest.mark.parametrize(("axis", "shape", "block"), [(1, 3, 0), (2, 8, 0), (2, (2, 3, 2, 4), 5)])
def test_scales_that_vary(gpu, rng, axis, shape, block):
    scales, zero_points = rng.uniform(0.01, 0.05, shape), rng.integers(-9, 9, shape)
    quantization = Quantization.of(scales, zero_points, "int8", axis, block)
    check_pair(gpu, *make_pair(rng, (2, 3, 8, 4), "NCHW", quantization))


def test_special_values_are_counted_alike(gpu):
    values = np.array([np.nan, np.inf, -np.inf, 0, -1.5, 1e-42, 3e38, -3e38], np.float32)
    reference, candidate = (np.stack([grid, grid]) for grid in np.meshgrid(values, values))
    reference[1] = np.nan  # a channel with no finite pair
    statistics = check_pair(gpu, Tensor(reference, "CHW"), Tensor(candidate, "CHW"))
    assert statistics.sums[:, Sum.COUNT].tolist() == [25, 0]


def test_sums_stay_on_the_gpu_until_read(shim, rng):
    pairs = [make_pair(rng, (1, 3, 4, 4), "NCHW", Quantization.of(0.03)) for _ in range(4)]
    on_host, mixed = Statistics(3, 8), Statistics(3, 8)
    for reference, candidate in pairs:
        on_host.add(reference, candidate)
    mixed.add(*pairs[0])
    for reference, candidate in pairs[1:]:
        mixed.add(reference, moved(shim, candidate))
    assert activity["waits"] == 0
    assert_same_sums(pickle.loads(pickle.dumps(mixed)), on_host)
    assert_same_sums(mixed, on_host)
    assert activity["bytes_down"] == mixed.sums.nbytes + mixed.seen.nbytes


def test_nothing_is_lost_across_streams_or_when_channels_pool(gpu, rng):
    on_host, on_gpu = Statistics(3), Statistics(3)
    for channels in (3, 3, 5):
        reference, candidate = make_pair(rng, (channels, 4, 4), "CHW", None)
        on_host.add(reference, candidate)
        with gpu.cuda.Stream(non_blocking=True):
            on_gpu.add(reference, moved(gpu, candidate))
    assert_same_sums(on_gpu, on_host)


def test_unequal_sizes_are_refused(gpu):
    with pytest.raises(KernelError, match="one shape"):
        Statistics(1).add(Tensor(gpu.zeros(8, "float32")), Tensor(gpu.zeros(4, "float32")))
