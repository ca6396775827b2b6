"""Counting values in equal bins."""

import math
import sys

import numpy as np

from quantscope.errors import KernelError
from quantscope.kernels.arrays import cupy, is_on_gpu
from quantscope.kernels.compiling import compiled
from quantscope.kernels.launch import SHARED_BYTES, ceil_div, dense, instance, launch
from quantscope.tensors import Array

_BLOCK_VALUES = 32768  # as in histogram.cu


def histogram(values: Array, low: float, high: float, bins: int) -> np.ndarray:
    """Counts (int64, on the host) of float32 values in equal bins from `low` to `high`.

    As in NumPy, the last bin includes `high` and values outside the range are left out, as are
    NaN and infinity. If `low` equals `high`, the values equal to both fall in the first bin.
    """
    low, high = float(low), float(high)
    if values.dtype != np.float32 or bins < 1 or not 0 <= high - low < math.inf:
        raise KernelError(
            f"Cannot count {values.dtype} values in {bins} bins from {low} to {high}. "
            "Pass float32 values, at least one bin and a finite, ascending range."
        )
    bins_per_unit = min(bins / (high - low), sys.float_info.max) if high > low else 0.0
    if is_on_gpu(values):
        return _count_on_gpu(dense(values), low, high, bins_per_unit, bins)
    counts = np.zeros(bins, np.int64)
    _count(values.ravel("K"), low, high, bins_per_unit, counts)
    return counts


def _count_on_gpu(
    values: Array, low: float, high: float, bins_per_unit: float, bins: int
) -> np.ndarray:
    counts = cupy().zeros(bins, np.int64)
    fits = 4 * bins <= SHARED_BYTES
    launch(
        "histogram.cu",
        instance("histogram", fits),
        ceil_div(values.size, _BLOCK_VALUES),
        values,
        np.int64(values.size),
        *map(np.float64, (low, high, bins_per_unit)),
        np.int32(bins),
        counts,
        shared=4 * bins * fits,
    )
    return counts.get()


@compiled()
def _count(
    values: np.ndarray, low: float, high: float, bins_per_unit: float, counts: np.ndarray
) -> None:
    for value in values:
        if low <= value <= high:
            counts[min(int((value - low) * bins_per_unit), counts.size - 1)] += 1
