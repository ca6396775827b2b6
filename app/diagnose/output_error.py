"""One number for how wrong the outputs are, which every experiment is judged by.

It is about the noise as a share of the signal, and so adds up over small causes. Two things set
it apart from an SQNR: a slice of small values counts as much as one of large values, and a
classifier's logits count by the distribution that they give.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import TypeAlias

import numpy as np

Outputs: TypeAlias = Mapping[str, np.ndarray]

# Above any finite error, so that turning NaN into wrong numbers is progress.
_BROKEN = 100.0
_GAP = 8.0
_FEWEST_IN_SLICE = 16
# Where nothing is detected, scores are set against one detection of 0.5 an image.
_LEAST_SCORE_ENERGY = 0.25
# A sharper distribution than this would be judged by two or three of its logits.
_WIDEST_LOGITS = 2.0
# The distribution is blind to an offset, which a threshold on the logits is not.
_WEIGHT_OF_RAW_LOGITS = 0.1


class OutputError:
    """`expected` has the reference's outputs for each image, and `axes` their channels' axes.

    `logits` names a classifier's output, and `scores` those that a sigmoid or softmax made.
    """

    def __init__(
        self,
        expected: Sequence[Outputs],
        axes: Mapping[str, int | None],
        logits: str | None = None,
        scores: Collection[str] = (),
    ) -> None:
        self.expected, self._logits = expected, logits
        self.slices = {
            name: Slices([each[name] for each in expected], axis, is_activated=name in scores)
            for name, axis in axes.items()
        }

    def __call__(self, found: Sequence[Outputs]) -> float:
        errors = [self.of(name, [each[name] for each in found]) for name in self.slices]
        return float(np.mean(errors)) if errors else 0.0

    def of(self, name: str, found: Sequence[np.ndarray]) -> float:
        """The error of one output, if these arrays stood in its place."""
        pairs, lost = [], 0.0
        for outputs, array in zip(self.expected, found, strict=True):
            expected = outputs[name]
            finite = np.isfinite(expected)
            if array.shape != expected.shape:
                # As after NMS, where only the number of rows can be compared.
                lost += abs(array.size - expected.size) / max(array.size, expected.size, 1) or 1
            elif not np.isfinite(array[finite]).all():
                lost += _BROKEN
            elif array.size:
                pairs.append([np.where(finite, x, 0).astype(np.float64) for x in (expected, array)])
        error = self.slices[name].error(pairs) if pairs else 0.0
        if name == self._logits and pairs:
            error = _WEIGHT_OF_RAW_LOGITS * error + _divergence(pairs)
        return (lost + error * len(pairs)) / len(found)


class Slices:
    """An output's channels in groups of like size, largest first, such as boxes and scores."""

    def __init__(
        self, arrays: Sequence[np.ndarray], axis: int | None, *, is_activated: bool
    ) -> None:
        self.axis, self._is_activated = axis, is_activated
        if axis is not None and len({a.shape[axis] for a in arrays}) > 1:
            self.axis = None
        rows = [np.nan_to_num(self.by_channel(a), posinf=0, neginf=0) for a in arrays]
        highest = np.max([row.max(1, initial=0) for row in rows], 0)
        lowest = np.min([row.min(1, initial=0) for row in rows], 0)
        self.peaks = np.maximum(highest, -lowest)
        depth = sum(row.shape[1] for row in rows)
        # The runtime's sigmoid is an approximation that strays just outside.
        self._is_score = (lowest > -1e-5) & (highest < 1 + 1e-5)
        self.groups = self._grouped(depth)

    def by_channel(self, array: np.ndarray) -> np.ndarray:
        if self.axis is None:
            return array.reshape(1, array.size)
        channels = array.shape[self.axis]
        return np.moveaxis(array, self.axis, 0).reshape(channels, array.size // max(channels, 1))

    def error(self, pairs: Sequence[Sequence[np.ndarray]]) -> float:
        signal = sum(np.square(self.by_channel(x)).sum(1) for x, _ in pairs)
        noise = sum(np.square(self.by_channel(y - x)).sum(1) for x, y in pairs)
        errors = []
        for group in self.groups:
            is_scores = (self._is_activated or len(self.groups) > 1) and self._is_score[group].all()
            least = _LEAST_SCORE_ENERGY * len(pairs) if is_scores else 1e-30
            errors.append(np.log1p(np.sum(noise, where=group) / max(signal @ group, least)))
        return float(np.mean(errors))

    def _grouped(self, depth: int) -> list[np.ndarray]:
        left, groups = np.ones(len(self.peaks), bool), []
        ordered = np.sort(self.peaks[self.peaks > 0])[::-1]
        for place in np.flatnonzero(ordered[:-1] > _GAP * ordered[1:]):
            # Classes that never fire are scores like the rest, not a slice of their own.
            if self._is_score[left].all() or (len(ordered) - place - 1) * depth < _FEWEST_IN_SLICE:
                break
            groups.append(left & (self.peaks >= ordered[place]))
            left = left & ~groups[-1]
        return [*groups, left]


def _divergence(pairs: Sequence[Sequence[np.ndarray]]) -> float:
    """Kullback-Leibler, as a share of what a classifier that says nothing would lose."""
    lost = known = 0.0
    for expected, found in pairs:
        temperature = max(1.0, expected.std() / _WIDEST_LOGITS)
        ours, theirs = (_log_softmax(x.ravel() / temperature) for x in (expected, found))
        lost += np.exp(ours) @ (ours - theirs)
        known += np.exp(ours) @ ours + np.log(ours.size)
    return float(np.log1p(max(lost, 0) / max(known, 1e-9)))


def _log_softmax(logits: np.ndarray) -> np.ndarray:
    return logits - np.logaddexp.reduce(logits)
