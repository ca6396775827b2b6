"""The integer grid on which a dequantized tensor still lies."""

from dataclasses import dataclass

import numpy as np

_SAMPLE = 2**18
_FEWEST_LEVELS = 6


@dataclass(frozen=True)
class Grid:
    """Values are whole multiples of `step`, from `lowest` to `highest` steps.

    A zero point cannot be had from values: any that keeps these multiples in range gives them.
    """

    step: float
    lowest: int
    highest: int

    @property
    def bits(self) -> int:
        return (max(self.highest, 0) - min(self.lowest, 0)).bit_length()


def find_grid(values: np.ndarray, resolution: float = 2e-7) -> Grid | None:
    """`resolution` is the values' relative precision. None for floats that are on no grid."""
    flat = values.reshape(-1)
    with np.errstate(invalid="ignore"):
        sample = flat[:: max(1, flat.size // _SAMPLE) | 1].astype(np.float64)
    levels = np.unique(sample[np.isfinite(sample)])
    if not _FEWEST_LEVELS <= len(levels) <= 2**16:
        return None
    gaps = np.diff(np.union1d(levels, 0.0))
    # Few values leave few neighbours, so the least gap may be several steps.
    for parts in range(1, 9):
        step = _refined(levels, gaps, gaps.min() / parts)
        if step and _holds(levels, step, resolution):
            finite = flat[np.isfinite(flat)]
            ends = (round(float(end) / step) for end in (finite.min(), finite.max()))
            return Grid(step, *ends)
    return None


def _refined(levels: np.ndarray, gaps: np.ndarray, step: float) -> float | None:
    """Ever wider gaps pin the step down, so that rounding never miscounts the far levels."""
    if np.abs(levels).max() > step * 2**17:
        return None
    for reach in (1.5, 16.5, 256.5, np.inf):
        near = gaps[gaps < reach * step]
        if near.size and (counted := np.rint(near / step).sum()):
            step = near.sum() / counted
    multiples = np.rint(levels / step)
    return float(levels @ multiples / (multiples @ multiples))


def _holds(levels: np.ndarray, step: float, resolution: float) -> bool:
    off = np.abs(levels / step - np.rint(levels / step))
    worst = max(off.max(), 1e-7)
    # Chance puts a level within `worst` of the grid with probability 2·worst. The step is free.
    unlikely = (len(levels) - 2) * np.log(2 * worst) < np.log(1e-9)
    # A narrow float type's own spacing is no grid.
    coarse = step > 2.5 * resolution * np.abs(levels).max()
    return bool(worst < 0.2 and unlikely and coarse)
