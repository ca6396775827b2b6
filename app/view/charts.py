"""Charts as plain geometry, in percent of their width and height from the top left corner."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from quantscope.compare.ranges import RangeStudy
from quantscope.compare.rows import Row
from quantscope.tensors import Quantization
from quantscope.view.tables import Line

_MOST_BARS = 256
# Float rounding reaches 140 dB, which would flatten everything that matters.
_HIGHEST_DB = 90.0


class Tick(NamedTuple):
    at: float
    label: str


class Axis(NamedTuple):
    low: float
    high: float

    def place(self, value: float) -> float:
        """Infinities rest on the ends, and NaN on the low one."""
        share = (value - self.low) / (self.high - self.low)
        return 0.0 if math.isnan(share) else round(100 * min(max(float(share), 0), 1), 2)

    def value(self, percent: float) -> float:
        return self.low + (self.high - self.low) * percent / 100

    def ticks(self, most: int = 5) -> list[Tick]:
        least = (self.high - self.low) / most
        power = 10.0 ** math.floor(math.log10(least))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)
        counts = range(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        return [Tick(self.place(count * step), f"{count * step:g}") for count in counts]


class Point(NamedTuple):
    """`own` is where the layer's own SQNR lies. A `broken` tensor holds NaN or infinity."""

    line: Line
    x: float
    y: float
    own: float | None
    broken: bool


@dataclass(frozen=True)
class NetworkChart:
    points: list[Point]
    pitch: float
    ticks: list[Tick]


@dataclass(frozen=True)
class ChannelChart:
    """Bars hang from the top, so that the worst channel has the longest."""

    bars: list[float]
    ticks: list[Tick]
    channels: int


@dataclass(frozen=True)
class Histogram:
    """Bars are (left, right, top), on a logarithmic scale. `ends` is where the range lies."""

    bars: list[tuple[float, float, float]]
    ticks: list[Tick]
    ends: tuple[float, float] | None


def network_chart(lines: Sequence[Line]) -> NetworkChart:
    """SQNR in running order."""
    owns = [line.own_db for line in lines if line.own_db is not None]
    axis = _decibel_axis([*(line.row.sqnr_db for line in lines), *owns])
    pitch = 100 / max(len(lines), 1)
    points = [
        Point(
            line,
            round((place + 0.5) * pitch, 3),
            _down(axis, line.row.sqnr_db),
            None if line.own_db is None else _down(axis, line.own_db),
            math.isnan(line.row.sqnr_db),
        )
        for place, line in enumerate(lines)
    ]
    return NetworkChart(points, round(pitch, 3), axis.ticks(6))


def channel_chart(row: Row) -> ChannelChart | None:
    """Each channel's SQNR. Where channels must share a bar, it shows the worst of them."""
    sqnr = row.channels.sqnr_db
    if len(sqnr) < 2:
        return None
    # A channel that is zero in the reference has no signal to lose.
    sqnr = np.where(np.isneginf(sqnr), np.inf, sqnr)
    worst = np.minimum.reduceat(sqnr, np.arange(0, len(sqnr), math.ceil(len(sqnr) / _MOST_BARS)))
    axis = _decibel_axis(worst.tolist())
    return ChannelChart([_down(axis, each) for each in worst], axis.ticks(5), len(sqnr))


def histogram_axis(study: RangeStudy, quantization: Quantization | None) -> Axis:
    """Room for the values and the range, and some to drag into."""
    span = [float(study.edges[0]), float(study.edges[-1])]
    if quantization and quantization.per_tensor and quantization.bits <= 16:
        span += quantization.real_range
    margin = 0.08 * (max(span) - min(span))
    return Axis(min(span) - margin, max(span) + margin)


def histogram(study: RangeStudy, quantization: Quantization | None, axis: Axis) -> Histogram:
    heights = np.log1p(study.counts.astype(float))
    upright = Axis(0, 1.04 * max(heights.max(), 1))
    bars = [
        (axis.place(left), axis.place(right), _down(upright, height))
        for left, right, height in zip(study.edges[:-1], study.edges[1:], heights, strict=True)
        if height
    ]
    if not (quantization and quantization.per_tensor):
        return Histogram(bars, axis.ticks(6), None)
    low, high = quantization.real_range
    return Histogram(bars, axis.ticks(6), (axis.place(low), axis.place(high)))


def _decibel_axis(values: Sequence[float]) -> Axis:
    finite = [value for value in values if math.isfinite(value)] or [60.0]
    low, high = min(*finite, 0), min(max(*finite, 10), _HIGHEST_DB)
    margin = 0.06 * (high - low)
    return Axis(low - margin, high + margin)


def _down(axis: Axis, value: float) -> float:
    return round(100 - axis.place(value), 2)
