"""How well stored numbers follow the reference, and the scale and zero point that make them."""

import math
from dataclasses import dataclass

import numpy as np

from quantscope.tensors import CODE_RANGES, Quantization

MAX_DB = 200.0


@dataclass(frozen=True, eq=False)
class Fit:
    """`residual` is what no straight line through the stored numbers explains."""

    values: np.ndarray
    residual: np.ndarray
    correlation: float
    line_db: float


def finite(stored: np.ndarray, dtype: type = np.float64) -> np.ndarray:
    """Bytes read as the wrong type give NaN and huge numbers, which must not spoil the sums."""
    with np.errstate(all="ignore"):
        values: np.ndarray = stored.astype(dtype)
        if stored.dtype.kind not in "iub":
            values[~(np.abs(values) < (1e17 if dtype is np.float32 else 1e100))] = 0
    return values


def decibels(signal: float, noise: float) -> float:
    if not noise:
        return MAX_DB
    return float(np.clip(10 * math.log10(max(signal / noise, 1e-30)), -MAX_DB, MAX_DB))


def correlations(rows: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Of each row, which is overwritten, with the target."""
    centred = target - target.mean()
    centred = (centred / (np.linalg.norm(centred) or 1)).astype(rows.dtype)
    with np.errstate(all="ignore"):
        rows -= rows.mean(axis=1, keepdims=True)
        found = np.einsum("ij,j->i", rows, centred) / np.sqrt(np.einsum("ij,ij->i", rows, rows))
    return np.nan_to_num(found, nan=0, posinf=0, neginf=0)


def dot(left: np.ndarray, right: np.ndarray) -> float:
    """Not through BLAS, whose threads cost more than so short a sum."""
    return float(np.einsum("i,i", left, right))


def fit_line(stored: np.ndarray, target: np.ndarray) -> Fit:
    values = finite(stored)
    x, y = values - values.mean(), target - target.mean()
    xx, xy, yy = dot(x, x), dot(x, y), dot(y, y)
    if xy <= 0 or not xx:
        return Fit(values, y, 0.0, 0.0)
    residual = y - xy / xx * x
    line_db = min(decibels(yy, dot(residual, residual)), 140.0)
    return Fit(values, residual, min(xy / math.sqrt(xx) / math.sqrt(yy), 1.0), line_db)


def sqnr_db(values: np.ndarray, target: np.ndarray) -> float:
    error = values - target
    return decibels(dot(target, target), dot(error, error))


def evidence(fit: Fit, target: np.ndarray, close_db: float = 0.0) -> float:
    """About −ln of the chance that unrelated numbers would follow the reference so well.

    Where a few elements carry all the energy, as in a softmax, chance lines them up far more often
    than a normal law says; each then counts for its place, and for its value if that was not
    fitted (`close_db`). Ranks have no such tails.
    """
    count = len(target)
    normal = (count - 3) / 2 * fit.line_db * math.log(10) / 10
    carriers = max(_carriers(fit.values), _carriers(target))
    peaks = carriers * (math.log(count) * fit.correlation**2 + max(close_db, 0) / 8.7)
    ranked = fit_line(_ranks(fit.values[:4096]), _ranks(target[:4096]))
    tied = max(_carriers(ranked.values), _carriers(ranked.residual)) * math.log(count)
    by_rank = min((min(count, 4096) - 3) / 2 * min(ranked.line_db, 20) * math.log(10) / 10, tied)
    return max(min(normal, peaks), min(normal, by_rank))


def _carriers(values: np.ndarray) -> float:
    centred = values - values.mean()
    energy = (centred / (np.abs(centred).max() or 1)) ** 2
    return float(energy.sum() ** 2 / (dot(energy, energy) or 1))


def _ranks(values: np.ndarray) -> np.ndarray:
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - counts / 2)[inverse]


def fit_quantization(
    codes: np.ndarray, target: np.ndarray, dtype: str, scale: float | None, point: int | None
) -> tuple[Quantization, tuple[float, float] | None]:
    """The parameters that are not given, and bounds on the scale if it is one of them."""
    lowest, highest = CODE_RANGES[dtype]
    if point is None:
        point = _zero_code(codes, target)
    # A saturated code says only that its value lies beyond the range.
    inside = (codes > lowest + (dtype == "int8")) & (codes < highest)
    inside |= codes == point
    if inside.sum() >= 16 and np.ptp(codes[inside]) and np.ptp(target[inside]):
        kept = fit_line(codes[inside], target[inside])
        if kept.line_db >= fit_line(codes, target).line_db - 1 or kept.line_db > 20:
            codes, target = codes[inside], target[inside]
    if point is None:
        point = _zero_point(codes, target, scale, lowest, highest)
    if scale is not None:
        return Quantization.of(scale, point, dtype), None
    x = codes - point
    xx, xy, yy = dot(x, x), dot(x, target), dot(target, target)
    if xy <= 0:
        return Quantization.of(1.0, point, dtype), None
    # Least squares blames the reference for the error or else the device, and is biased both ways
    # when the device carries error of its own. Equal energy lies between the two.
    low, high = xy / xx, yy / xy
    middle = math.sqrt(low * high)
    rounding_only = (xx - xy * xy / yy) / np.count_nonzero(x) < 0.11
    found = _exact_scale(x, target) if rounding_only else None
    return Quantization.of(found or middle, point, dtype), (
        min(low, found or low),
        max(high, found or high),
    )


def _exact_scale(steps: np.ndarray, target: np.ndarray) -> float | None:
    """Where rounding is the only error, each element bounds the scale from both sides."""
    moved = steps != 0
    size, value = np.abs(steps[moved]), target[moved] * np.sign(steps[moved])
    low, high = (value / (size + 0.5)).max(), (value / (size - 0.5)).min()
    if not 0 < low <= high * (1 + 1e-6):
        return None
    return float(np.clip(dot(size, value) / dot(size, size), min(low, high), high))


def _zero_code(codes: np.ndarray, target: np.ndarray) -> int | None:
    """After a ReLU, the device agrees on most of the zeros however large its error is."""
    at_zero = codes[target == 0]
    if len(at_zero) < max(8, len(codes) // 100):
        return None
    values, counts = np.unique(at_zero, return_counts=True)
    return int(values[counts.argmax()]) if counts.max() > 0.4 * len(at_zero) else None


def _zero_point(
    codes: np.ndarray, target: np.ndarray, scale: float | None, lowest: int, highest: int
) -> int:
    line = fit_line(codes, target)
    step = scale or target.std() / (codes.std() or 1) or 1.0
    estimate = codes.mean() - target.mean() / step
    # A device's error has a mean of its own, and any doubt about the slope moves the intercept.
    # Within that doubt, the zero points that hardware favours are likelier than their neighbours.
    noise = line.residual.std() / step
    own = math.sqrt(max(noise**2 - 1 / 12, 0))
    slope = 0 if scale else (1 - line.correlation) * abs(target.mean()) / step
    doubt = 2 * noise / math.sqrt(len(codes)) + 0.1 * own + slope
    favoured = min((0, lowest, (lowest + highest + 1) // 2), key=lambda at: abs(at - estimate))
    return (
        favoured
        if abs(favoured - estimate) <= doubt
        else int(np.clip(round(estimate), -(2**30), 2**30))
    )
