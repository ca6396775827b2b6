"""A way in which right values were read wrongly, and how to read them aright."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from quantscope.diagnose.finding import Kind

# An explanation must take away most of the error, not merely some.
_LEFT_OVER = 0.2


class Misreading(NamedTuple):
    """`fault` follows the tensor's name in a sentence. `undo` maps one image's array."""

    kind: Kind
    fault: str
    remedy: str
    undo: Callable[[np.ndarray], np.ndarray]


def noise(expected: np.ndarray, found: np.ndarray) -> float:
    """As a share of the signal. NaN where either has one, which fails every test below."""
    with np.errstate(all="ignore"):
        error, signal = (np.square(x, dtype=np.float64).sum() for x in (found - expected, expected))
        return float(error / signal) if error else 0.0


def explains(expected: np.ndarray, found: np.ndarray, mended: np.ndarray) -> bool:
    """Whether mending leaves little of the error, and little beside the values' own spread."""
    spread = noise(expected, np.full_like(expected, expected.mean()))
    return noise(expected, mended) < _LEFT_OVER * min(noise(expected, found), spread)


def line(expected: np.ndarray, found: np.ndarray) -> tuple[float, float]:
    """The gain and offset that best turn the expected values into the found ones."""
    x, y = expected.ravel().astype(np.float64), found.ravel().astype(np.float64)
    centred = x - x.mean()
    gain = float(centred @ y / max(centred @ centred, 1e-300))
    return gain, float(y.mean() - gain * x.mean())


def grid_step(values: np.ndarray) -> float:
    """The spacing of the values if they can have been integers of up to 16 bits, or else 0."""
    levels = np.unique(values).astype(np.float64)
    if len(levels) < 3 or not np.isfinite(levels).all():
        return 0.0
    gaps = np.diff(levels)
    # Counted gap by gap, since the error of one gap would add up over many thousands.
    counts = np.round(gaps / gaps.min())
    step = gaps.sum() / counts.sum()
    is_even = counts.sum() <= 2**16 and np.abs(gaps / step - counts).max() < 0.05
    return float(step) * is_even
