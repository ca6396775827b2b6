"""Counting values in equal bins."""

import math

import numba
import numpy as np

from quantscope.errors import KernelError
from quantscope.tensors import Array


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
    bins_per_unit = bins / (high - low) if high > low else 0.0
    counts = np.zeros(bins, np.int64)
    _count(values.ravel("K"), low, high, bins_per_unit, counts)
    return counts


@numba.njit(cache=True, nogil=True)
def _count(
    values: np.ndarray, low: float, high: float, bins_per_unit: float, counts: np.ndarray
) -> None:
    for value in values:
        if low <= value <= high:
            counts[min(int((value - low) * bins_per_unit), counts.size - 1)] += 1
