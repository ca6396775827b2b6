"""Running candidate steps with the real libraries, and holding their pixels against a buffer."""

from collections.abc import Iterable, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from quantscope.diagnose.identify.framings import Framing
from quantscope.diagnose.identify.readings import Reading
from quantscope.diagnose.identify.sources import Source
from quantscope.preprocess import Grey, Pad, Reorder, Step
from quantscope.preprocess.steps import FILTERS

Filter = tuple[str, str]

_USUAL: list[Filter] = [("pillow", "bilinear"), ("opencv", "bilinear"), ("pillow", "bicubic")]
_FILTERS = list(dict.fromkeys(_USUAL + [(lib, name) for lib in FILTERS for name in FILTERS[lib]]))
# These read a few pixels for each that they make, so a large photograph does not slow them.
_QUICK: list[Filter] = [("opencv", "bilinear"), ("opencv", "nearest"), ("pillow", "nearest")]
_QUICK_FRAMINGS, _SLOW_FRAMINGS = 24, 8
_SAMPLES = 8192
# Lanczos reaches this far into padding that is added before the resize.
_REACH = 4
# A lead that explains less of the picture is not worth the slow filters.
HOPELESS = 0.3


class Colour(NamedTuple):
    """The steps that settle the channels, before and after the framing."""

    before: tuple[Step, ...] = ()
    after: tuple[Step, ...] = ()


class Trial(NamedTuple):
    colour: Colour
    framing: Framing
    filter: Filter

    @property
    def steps(self) -> tuple[Step, ...]:
        return *self.colour.before, *self.framing.using(*self.filter), *self.colour.after


class Score(NamedTuple):
    """Less is better. A trial is exact if each of its pixel values stands for one number."""

    inexact: bool
    error_levels: float
    unexplained: float


class Trials:
    """The search for one reading and one source. `ranked` has the likeliest framings first."""

    def __init__(self, reading: Reading, source: Source, ranked: Sequence[Framing]) -> None:
        self.reading, self.source, self._ranked = reading, source, ranked[:_QUICK_FRAMINGS]
        self._colours = _colours(reading)
        self.scores: dict[Trial, Score] = {}

    @property
    def best(self) -> Trial:
        return min(self.scores, key=self.scores.__getitem__)

    def search(self, likeness: float) -> None:
        """One aspect at a time, the slow filters last."""
        first = self._ranked[0]
        self._try(self._colours, [first], _QUICK[:1])
        self._try([self.best.colour], self._ranked, _QUICK)
        if max(likeness, 1 - self.scores[self.best].unexplained) < HOPELESS:
            return
        self._try([self.best.colour], [first], _FILTERS)
        self._try(self._colours, [self.best.framing], [self.best.filter])
        self._try([self.best.colour], self._ranked[:_SLOW_FRAMINGS], [self.best.filter])
        self._try([self.best.colour], [self.best.framing], _FILTERS)
        self._try(self._colours, [self.best.framing], [self.best.filter])

    def equals(self, usual: Sequence[Framing]) -> list[Trial]:
        """The best trial and all that fit alike, the most usual first."""
        best = self.best
        alike = [framing for framing in usual if framing.placement == best.framing.placement]
        others = [
            *(best._replace(filter=each) for each in _FILTERS),
            *(best._replace(framing=each) for each in alike),
            *(best._replace(colour=each) for each in self._colours),
        ]
        top = self.scores[best]
        tied = [
            trial
            for trial in dict.fromkeys(others)
            if not self.score(trial).inexact
            or (top.inexact and self.score(trial).error_levels <= 1.01 * top.error_levels)
        ]
        return sorted(
            tied,
            key=lambda trial: (
                usual.index(trial.framing),
                self._colours.index(trial.colour),
                _FILTERS.index(trial.filter),
            ),
        )

    def score(self, trial: Trial) -> Score:
        if trial not in self.scores:
            pixels, values = self.paired(trial)
            # An odd step does not fall in line with the columns.
            step = pixels.shape[1] // _SAMPLES | 1
            score = _score(pixels[:, ::step], values[:, ::step], self.reading.limits)
            if not score.inexact and step > 1:
                score = score._replace(inexact=_score(pixels, values, self.reading.limits).inexact)
            self.scores[trial] = score
        return self.scores[trial]

    def paired(self, trial: Trial) -> tuple[np.ndarray, np.ndarray]:
        """The trial's pixels and the buffer's values, a row for each channel, less any padding."""
        top, bottom, left, right = trial.framing.box
        height, width = self.reading.size
        if isinstance(trial.framing.steps[0], Pad):
            reach = round(_REACH * max(trial.framing.placement.scale_x, 1))
            if bottom - top < height and bottom - top > 4 * reach:
                top, bottom = top + reach, bottom - reach
            if right - left < width and right - left > 4 * reach:
                left, right = left + reach, right - reach
        pixels = self.source.run(trial.steps).tensor.data[top:bottom, left:right]
        values = self.reading.planes[:, top:bottom, left:right]
        return pixels.reshape(-1, len(values)).T, values.reshape(len(values), -1)

    def _try(
        self, colours: Iterable[Colour], framings: Iterable[Framing], filters: Iterable[Filter]
    ) -> None:
        for choice in product(colours, framings, filters):
            if self.scores and not self.scores[self.best].inexact:
                return
            self.score(Trial(*choice))


def usable(values: np.ndarray, limits: tuple[int, int] | None) -> np.ndarray:
    """Values that are there and have not saturated. A channel of limits alone keeps them."""
    present = np.isfinite(values)
    if limits is None:
        return present
    inner = (values > limits[0]) & (values < limits[1])
    return inner if inner.any() and np.ptp(values[inner]) else present


def _colours(reading: Reading) -> list[Colour]:
    count = len(reading.planes)
    libraries: Any = ("pillow", "opencv")
    spread: tuple[Step, ...] = (Reorder("RGB"),) if count == 3 else ()
    greys = [Colour((Grey(library),), spread) for library in libraries]
    greys += [Colour((), (Grey(library), *spread)) for library in libraries]
    if count == 1:
        return greys
    if count == 4:
        return [Colour(), Colour((), (Reorder("BGRA"),))]
    sample = np.nan_to_num(reading.planes.reshape(3, -1)[:, ::7].astype(np.float64))
    with np.errstate(all="ignore"):
        is_grey = np.corrcoef(sample).min() > 0.9999
    return [Colour(), Colour((), (Reorder("BGR"),)), *(greys if is_grey else ())]


def _score(pixels: np.ndarray, values: np.ndarray, limits: tuple[int, int] | None) -> Score:
    inexact, errors, variances = False, [], []
    for levels, numbers in zip(pixels, values, strict=True):
        present = np.isfinite(numbers)
        table = np.zeros(256, np.float32)
        table[levels[present]] = numbers[present]
        inexact = inexact or not np.array_equal(table[levels[present]], numbers[present])
        kept = usable(numbers, limits)
        if not kept.any():
            continue
        x, y = levels[kept].astype(np.float64), numbers[kept].astype(np.float64)
        x, y = x - x.mean(), y - y.mean()
        spread, covariance = (x * x).mean(), (x * y).mean()
        explained = covariance**2 / (y * y).mean() if covariance > 0 else 0.0
        errors.append(max(spread - explained, 0))
        variances.append(spread)
    if not sum(variances):
        return Score(True, np.inf, 1.0)
    unexplained = sum(errors) / sum(variances)
    return Score(inexact or unexplained > 0.1, float(np.sqrt(np.mean(errors))), unexplained)
