"""Quantizing on the GPU gives the CPU's bits."""

import numpy as np
import pytest

from quantscope.errors import KernelError
from quantscope.kernels.quantize import dequantize, quantize, real_values
from quantscope.tensors import CODE_RANGES, Quantization, Tensor
from tests.kernels.oracles import assert_same_bits


def check_both_ways(gpu, values, quantization):
    codes = quantize(gpu.asarray(values), quantization)
    assert_same_bits(codes.get(), quantize(values, quantization))
    assert_same_bits(dequantize(codes, quantization).get(), dequantize(codes.get(), quantization))


def test_ties_go_to_even_and_the_rest_saturates(gpu):
    values = np.array([-1.25, -0.75, 0.25, 0.75, 1.25, 70, -70, np.inf, -np.inf, np.nan], "f4")
    codes = quantize(gpu.asarray(values), Quantization.of(0.5, 1)).get()
    assert codes.tolist() == [-1, -1, 1, 3, 3, 127, -128, 127, -128, -128]


@pytest.mark.parametrize("dtype", CODE_RANGES)
def test_near_ties_match_for_every_type(gpu, rng, dtype):
    lowest, highest = CODE_RANGES[dtype]
    for scale in (0.0137, 3e-41):
        quantization = Quantization.of(scale, (lowest + highest) // 2 + 1, dtype)
        halves = rng.integers(lowest - highest, highest - lowest, 3_000) + 0.5
        ties = (halves * quantization.scale).astype(np.float32)
        specials = np.array([np.nan, np.inf, -np.inf, -0.0], np.float32)
        around = [np.nextafter(ties, np.float32(side)) for side in (-np.inf, np.inf)]
        check_both_ways(gpu, np.concatenate([specials, ties, *around, specials]), quantization)


@pytest.mark.parametrize("block_size", [0, 3])
@pytest.mark.parametrize("shape", [(3, 7, 5, 43), (2, 2, 5_000), (4_100, 2)])
def test_scales_follow_every_axis(gpu, rng, shape, block_size):
    values = rng.normal(0, 2, shape).astype(np.float32)
    for axis in range(-1, len(shape)):
        blocks = list(shape)
        blocks[axis] = -(-shape[axis] // (block_size or 1))
        count = blocks if block_size else shape[axis]
        scales, zero_points = rng.uniform(0.01, 0.1, count), rng.integers(-20, 20, count)
        check_both_ways(gpu, values, Quantization.of(scales, zero_points, "int8", axis, block_size))


def test_views_halves_scalars_and_empty_arrays(gpu, rng):
    quantization = Quantization.of(0.02, 7, "uint8")
    values = rng.normal(size=(70, 70)).astype(np.float32)
    for view in np.s_[1:], np.s_[:, ::2], np.s_[:0], np.s_[2, 3, ...]:
        found = quantize(gpu.asarray(values)[view], quantization)
        assert_same_bits(found.get(), quantize(values[view], quantization))
    halves = values.astype(np.float16)
    check_both_ways(gpu, halves, quantization)
    assert_same_bits(real_values(Tensor(gpu.asarray(halves))).get(), halves.astype(np.float32))


@pytest.mark.parametrize("axis", [0, 2])
@pytest.mark.parametrize("convert", [quantize, dequantize])
def test_scales_that_do_not_fit_are_refused(place, convert, axis):
    with pytest.raises(KernelError, match="do not fit"):
        convert(place(np.zeros((1, 2), "int8")), Quantization.of([1, 2], axis=axis))
