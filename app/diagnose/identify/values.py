"""From pixels and the numbers that stand for them to the steps that turn one into the other."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from quantscope.diagnose.identify.readings import Reading
from quantscope.diagnose.identify.trials import usable
from quantscope.preprocess import Normalise, Quantize
from quantscope.preprocess.steps import per_channel
from quantscope.tensors import Quantization

_IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_CLIP = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)
_CAFFE = (103.939, 116.779, 123.68)
_UNIFORM = (
    *(Normalise(), Normalise(255.0), Normalise(127.5, 1.0), Normalise(256.0)),
    *(Normalise(1.0, mean, std) for mean in (128.0, 127.5, 127.0) for std in (1.0, 128.0, 255.0)),
    Normalise(255.0, 0.1307, 0.3081),
)
_BY_COLOUR = tuple(
    step
    for way in (1, -1)
    for step in (
        *(Normalise(255.0, mean[::way], std[::way]) for mean, std in (_IMAGENET, _CLIP)),
        Normalise(1.0, _CAFFE[::way]),
        Normalise(1.0, (104.0, 117.0, 123.0)[::way]),
        Normalise(255.0, _IMAGENET[0][::way]),
        Normalise(1.0, _IMAGENET[0][::way], _IMAGENET[1][::way]),
    )
)
_LEVELS = np.arange(256.0)
# Where pixels do not match exactly, a known normalisation may stray this far from the fit.
_NEAR_LEVELS = 0.75
# Floats that bend further from a line went through more than a normalisation.
_STRAIGHT_LEVELS = 0.3


@dataclass(frozen=True, eq=False)
class Line:
    """value = slope × pixel + offset, for each channel.

    Where the pixels match exactly, `table` has each level's value (NaN if unseen), and any line
    within `slack` of it is as good as this one.
    """

    slope: np.ndarray
    offset: np.ndarray
    table: np.ndarray | None
    slack: float
    limits: tuple[int, int] | None

    def miss(self, slope: np.ndarray, offset: np.ndarray) -> float:
        """How badly another line fits. Up to 1, it does."""
        drawn = slope[:, None] * _LEVELS + offset[:, None]
        if self.table is None:
            own = self.slope[:, None] * _LEVELS + self.offset[:, None]
            return float(np.abs((drawn - own) / self.slope[:, None]).max() / _NEAR_LEVELS)
        drawn = drawn.clip(*self.limits) if self.limits else drawn
        return float(np.nanmax(np.abs(drawn - self.table)) / self.slack)


def fit_line(pixels: np.ndarray, values: np.ndarray, reading: Reading, exact: bool) -> Line | None:
    """None unless brighter pixels give larger values."""
    table = np.full((len(pixels), 256), np.nan)
    points = []
    for row, levels, numbers in zip(table, pixels, values, strict=True):
        present = np.isfinite(numbers)
        row[levels[present]] = numbers[present]
        x, y = (_LEVELS, row) if exact else (levels, numbers)
        kept = usable(y, reading.limits)
        points.append((x[kept].astype(np.float64), y[kept].astype(np.float64)))
    slopes = [_slope(x, y, exact) if x.size and np.ptp(x) else None for x, y in points]
    known = [slope for slope in slopes if slope is not None]
    if not known or min(known) <= 0:
        return None
    # An even channel, as alpha often is, says nothing of its slope.
    slope = np.array([np.mean(known) if each is None else each for each in slopes])
    rests = [y - each * x for each, (x, y) in zip(slope, points, strict=True)]
    # Of a channel that the buffer has no room for, nothing is known: it is taken for the first.
    rests = [rest if rest.size else next(r for r in rests if r.size) for rest in rests]
    offset = np.array([(r.min() + r.max()) / 2 if exact else r.mean() for r in rests])
    allowed = 0.501 if reading.limits else _STRAIGHT_LEVELS * min(known)
    if not exact or max(np.ptp(rest) / 2 for rest in rests) > allowed:
        return Line(slope, offset, None, 0.0, reading.limits)
    if reading.limits:
        return Line(slope, offset, table, 0.5001, reading.limits)
    # Text keeps fewer digits than the type had, which shows in how straight the line is.
    rounding = np.finfo(reading.dtype).eps / 2 + 4 * np.finfo(np.float32).eps
    slack = max(float(rounding * np.nanmax(np.abs(table))), *(np.ptp(rest) for rest in rests))
    return Line(slope, offset, table, slack, None)


def value_steps(
    line: Line, dtype: Any, quantization: Quantization | None, expected: Normalise | None
) -> tuple[Normalise | None, Quantize | None]:
    """The plainest steps that give the line. With neither, the values are raw pixels."""
    count = len(line.slope)
    raw = np.ones(count), np.full(count, -128.0 if dtype == "int8" else 0.0)
    if line.limits is None:
        found = _normalise(line, np.ones(1), np.zeros(1), expected)
        return (None if found == Normalise() else found), None
    if quantization is None:
        if dtype in ("uint8", "int8") and line.miss(*raw) <= 1:
            return None, None
        if solved := _with_unknown_scale(line, dtype):
            return solved
        quantization = Quantization.of(1.0, 0, dtype)
    scale, zero_point = np.ravel(quantization.scale), np.ravel(quantization.zero_point)
    found = _normalise(line, scale.astype(np.float64), zero_point, expected)
    zero_points: Any = _setting(zero_point)
    return (None if found == Normalise() else found), Quantize(_setting(scale), zero_points, dtype)


def truncating(
    pixels: np.ndarray, codes: np.ndarray, quantization: Quantization, expected: Normalise | None
) -> Normalise | None:
    """A known normalisation that gives these codes when a cast drops the fraction."""
    scale, zero_point = quantization.scale.reshape(-1, 1), quantization.zero_point.reshape(-1, 1)
    levels, seen = pixels[:, :: len(pixels[0]) // 4096 | 1], codes[:, :: len(codes[0]) // 4096 | 1]
    for step in _known(len(pixels), expected):
        slope, offset = _line_of(step, len(pixels))
        steps = (slope[:, None] * levels + offset[:, None]) / scale
        for cut in (np.trunc(steps + zero_point), np.trunc(steps) + zero_point):
            # float32 puts a rare value on the other side of a whole number.
            if np.mean(cut.clip(*quantization.code_range) == seen) > 0.98:
                rounded = (np.rint(steps) + zero_point).clip(*quantization.code_range)
                return step if np.mean(rounded == seen) < 0.9 else None
    return None


def _slope(x: np.ndarray, y: np.ndarray, exact: bool) -> float:
    """Least squares, or for exact values the line whose worst miss is least."""
    slope = float(((x - x.mean()) * y).mean() / x.var())
    span = 2 * np.ptp(y - slope * x) / np.ptp(x)
    for _ in range(6 if exact else 0):
        options = slope + span * np.linspace(-1, 1, 21)
        slope, span = options[np.ptp(y - options[:, None] * x, axis=1).argmin()], span / 10
    return slope


def _line_of(step: Normalise, count: int) -> tuple[np.ndarray, np.ndarray]:
    mean, std = (np.array(per_channel(each, count)) for each in (step.mean, step.std))
    return 1 / (step.divisor * std), -mean / std


def _known(count: int, expected: Normalise | None) -> Iterator[Normalise]:
    if expected and all(np.size(each) in (1, count) for each in (expected.mean, expected.std)):
        yield expected
    yield from _UNIFORM
    yield from _BY_COLOUR if count == 3 else ()


def _normalise(
    line: Line, scale: np.ndarray, zero_point: np.ndarray, expected: Normalise | None
) -> Normalise:
    count = len(line.slope)

    def miss(step: Normalise) -> float:
        slope, offset = _line_of(step, count)
        return line.miss(slope / scale, offset / scale + zero_point)

    known = list(_known(count, expected))
    fitting = [step for step in known if miss(step) <= 1]
    if fitting:
        # A line that runs through rounding ties fits only if each of them falls its way.
        return min(fitting, key=miss if line.table is None else lambda step: miss(step) > 0.999)
    std = 1 / (line.slope * scale)
    mean = (zero_point - line.offset) * scale * std
    for digits in range(6):
        for divisor, decimals in ((1.0, digits), (255.0, digits + 2)):
            means, stds = (np.round(each / divisor, decimals) + 0.0 for each in (mean, std))
            if (
                stds.all()
                and miss(step := Normalise(divisor, _setting(means), _setting(stds))) <= 1
            ):
                return step
    return Normalise(1.0, _setting(mean), _setting(std))


def _with_unknown_scale(line: Line, dtype: Any) -> tuple[Normalise, Quantize] | None:
    """Codes show only the product of the two steps, but means that differ by colour are telling."""
    assert line.limits is not None
    for step in _BY_COLOUR if len(line.slope) == 3 else ():
        slope, offset = _line_of(step, 3)
        scale = float(np.mean(slope / line.slope))
        zero_point = round(float(np.mean(line.offset - offset / scale)))
        if np.ptp(line.offset - offset / scale) > 1 or np.ptp(line.offset) < 1:
            continue
        nearby = scale * (1 + np.linspace(-1e-3, 1e-3, 401))
        misses = [line.miss(slope / each, offset / each + zero_point) for each in nearby]
        if min(misses) <= 1 and line.limits[0] <= zero_point <= line.limits[1]:
            return step, Quantize(float(nearby[np.argmin(misses)]), zero_point, dtype)
    return None


def _setting(values: np.ndarray) -> Any:
    return values[0].item() if len(set(values.tolist())) == 1 else tuple(values.tolist())
