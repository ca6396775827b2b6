"""What a range would cost one tensor: its error, split into clipping and rounding."""

import math
from typing import Literal, NamedTuple, TypeAlias, get_args

import numpy as np

from quantscope.errors import InputError
from quantscope.kernels.arrays import array_module, to_host
from quantscope.kernels.histogram import histogram
from quantscope.tensors import CODE_RANGES, Array, Quantization

Method: TypeAlias = Literal["min-max", "percentile", "least-error"]

_DISPLAY_BINS = 256
_MIDDLE_POINTS, _TAIL_POINTS = 6144, 1024
_SMALLEST_SCALE = float(np.finfo(np.float32).tiny)
# Even steps suit a bell curve. Ratios find the bulk of a tensor that has far outliers.
_SHARES = np.union1d(np.linspace(0, 1, 41)[1:], np.geomspace(1e-4, 1, 33))
_NUDGES = np.linspace(0.86, 1.14, 15)


class ErrorSplit(NamedTuple):
    """`clipping` and `rounding` are energies, as shares of the signal's.

    An element is clipped if it lies more than half a step outside the range.
    """

    clipping: float
    rounding: float
    sqnr_db: float
    clipped_share: float


def quantization_for(low: float, high: float, dtype: str, symmetric: bool) -> Quantization:
    """The parameters that cover a range, once it is widened to hold zero."""
    if dtype not in CODE_RANGES:
        raise InputError(f"{dtype} has no range to choose. Give an integer type, such as int8.")
    if not (math.isfinite(low) and math.isfinite(high)):
        raise InputError(f"{low} to {high} is no range. Give two finite numbers.")
    lowest, highest = CODE_RANGES[dtype]
    low, high = float(min(low, high, 0)), float(max(low, high, 0))
    middle = (lowest + highest + 1) // 2
    step = max(-low, high) / (highest - middle) if symmetric else (high - low) / (highest - lowest)
    scale = max(step, _SMALLEST_SCALE) if step else 1.0
    return Quantization.of(scale, middle if symmetric else lowest + round(-low / scale), dtype)


class RangeStudy:
    """A summary of a tensor's values, NumPy or CuPy, that prices any range in constant time.

    `low` and `high` are the extremes. `counts` lie between `edges`. NaN and infinity are
    left out.

    The summary is some 8,000 of the sorted values, each standing for its neighbours. Unlike bins,
    these follow far outliers and values that lie on a grid, as pixels do.
    """

    def __init__(self, values: Array) -> None:
        module = array_module(values)
        ordered = module.sort(values.astype(np.float32, copy=False).ravel())
        marks = module.asarray(np.array([-np.inf, -1e-45, 0, np.finfo("f4").max], np.float32))
        start, negatives, positives, end = to_host(ordered.searchsorted(marks, "right")).tolist()
        self.size = end - start
        # Zeros are exact under any range, and can be nearly all of a tensor.
        zeros = positives - negatives
        ranks, weights = _strata(self.size - zeros)
        ranks += start
        ranks[ranks >= negatives] += zeros
        points = to_host(ordered[module.asarray(ranks)])
        place = np.count_nonzero(ranks < negatives)
        self._points = np.insert(points, place, 0) if zeros else points
        self._weights = np.insert(weights, place, zeros) if zeros else weights
        self._signal = float(np.square(self._points, dtype=np.float64) @ self._weights)
        self.low, self.high = map(float, self._points[[0, -1]] if self.size else (0, 0))
        margin = max(abs(self.low), 1.0) / 2 if self.low == self.high else 0.0
        ends = self.low - margin, self.high + margin
        self.edges = np.linspace(*ends, _DISPLAY_BINS + 1)
        self.counts = histogram(ordered, *ends, _DISPLAY_BINS)

    def error(self, quantization: Quantization) -> ErrorSplit:
        if not quantization.per_tensor:
            raise InputError("A range study takes one scale. Study each channel on its own.")
        lowest, highest = (code - int(quantization.zero_point) for code in quantization.code_range)
        with np.errstate(over="ignore"):
            steps = self._points / quantization.scale
            held = np.rint(steps).clip(lowest, highest) * quantization.scale
        first = steps.searchsorted(np.float32(lowest - 0.5), "left")
        last = steps.searchsorted(np.float32(highest + 0.5), "right")
        energy = np.square(held - self._points, dtype=np.float64) * self._weights
        clipping = float(energy[:first].sum() + energy[last:].sum()) / (self._signal or 1)
        rounding = float(energy[first:last].sum()) / (self._signal or 1)
        clipped = float(self._weights[:first].sum() + self._weights[last:].sum())
        sqnr_db = -10 * math.log10(clipping + rounding) if clipping + rounding else math.inf
        return ErrorSplit(clipping, rounding, sqnr_db, clipped / max(self.size, 1))

    def curve(
        self, dtype: str, symmetric: bool, low: float | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Ascending upper ends of ranges, and the SQNR of each.

        An asymmetric range keeps its lower end at `low`, or else at the one of least error.
        """
        best_low, best_high = self._least_error(dtype, symmetric)
        low = 0.0 if symmetric else best_low if low is None else low
        reach = max(-self.low, self.high) if symmetric or self.high <= 0 else self.high
        highs = np.union1d(1.25 * (reach or 1.0) * _SHARES, [best_high])
        return highs, np.array([self._sqnr_db(low, high, dtype, symmetric) for high in highs])

    def suggest(
        self, method: Method, dtype: str, symmetric: bool, percentile: float = 99.99
    ) -> Quantization:
        """With "percentile", that share of the elements stays inside the range."""
        if method == "min-max":
            ends = self.low, self.high
        elif method == "percentile":
            ends = self._central(percentile, symmetric)
        elif method == "least-error":
            ends = self._least_error(dtype, symmetric)
        else:
            raise InputError(f"There is no method '{method}'. Choose from {get_args(Method)}.")
        return quantization_for(*ends, dtype, symmetric)

    def _central(self, percentile: float, symmetric: bool) -> tuple[float, float]:
        if not 0 < percentile <= 100:
            raise InputError(f"{percentile} is no percentile. Give one above 0, up to 100.")
        if not self.size:
            return 0.0, 0.0
        outside = 1 - percentile / 100
        if symmetric:
            return 0.0, self._quantile(np.abs(self._points), 1 - outside)
        # The range reaches to zero anyway, so a tensor of one sign has only one tail to lose.
        tail = outside / 2 if self.low < 0 < self.high else outside
        return self._quantile(self._points, tail), self._quantile(self._points, 1 - tail)

    def _quantile(self, points: np.ndarray, share: float) -> float:
        order = np.argsort(points, kind="stable")
        place = np.cumsum(self._weights[order]).searchsorted(share * self.size)
        return float(points[order[place]])

    def _least_error(self, dtype: str, symmetric: bool) -> tuple[float, float]:
        """Both ends move together, and then each alone: far at first, and then a little."""
        low, high = min(self.low, 0.0), max(self.high, 0.0)
        low, high = (0.0, max(-low, high)) if symmetric else (low, high)

        def best(ranges: list[tuple[float, float]]) -> tuple[float, float]:
            options = dict.fromkeys(ranges)
            return max(options, key=lambda ends: self._sqnr_db(ends[0], ends[1], dtype, symmetric))

        ends = best([(low * share, high * share) for share in _SHARES[::-1]])
        if low and high:
            ends = best([ends, *((low * share, ends[1]) for share in _SHARES)])
            ends = best([ends, *((ends[0], high * share) for share in _SHARES)])
        ends = best([ends, *((ends[0] * nudge, ends[1]) for nudge in _NUDGES)])
        return best([ends, *((ends[0], ends[1] * nudge) for nudge in _NUDGES)])

    def _sqnr_db(self, low: float, high: float, dtype: str, symmetric: bool) -> float:
        return self.error(quantization_for(low, high, dtype, symmetric)).sqnr_db


def _strata(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Ranks among sorted values, and how many each stands for. The extremes stand alone."""
    if count <= _MIDDLE_POINTS + 2 * _TAIL_POINTS:
        return np.arange(count), np.ones(count)
    tail = np.geomspace(1, count / 8, _TAIL_POINTS)
    borders = np.concatenate([tail, np.linspace(0, count, _MIDDLE_POINTS), count - tail])
    borders = np.unique(np.rint(borders).astype(np.int64))
    sizes = np.diff(borders)
    # Evenly spaced values could keep step with a quantizer's grid, and all round alike.
    return borders[:-1] + np.random.default_rng(0).integers(sizes), sizes.astype(np.float64)
