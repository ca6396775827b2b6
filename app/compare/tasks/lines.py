"""Recognising an output that scores each step along a line of text."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from quantscope.compare.tasks.classes import are_probabilities
from quantscope.compare.tasks.masks import NO_CLASS
from quantscope.compare.tasks.sequences import SequenceAnswers
from quantscope.compare.tasks.sides import Side, Unreadable
from quantscope.compare.tasks.task import Task, fitting_names

_FEWEST_STEPS, _FEWEST_CLASSES, _LEAST_BLANK_SHARE = 2, 3, 0.3


@dataclass(frozen=True)
class _Line:
    """An output of three axes: the batch's, and in either order steps and classes."""

    name: str
    batch_axis: int
    classes_first: bool

    def of(self, side: Side) -> np.ndarray:
        """[steps, classes]."""
        values = side.outputs[self.name]
        if values.ndim != 3 or not values.size:
            raise Unreadable(f"Output '{self.name}' of shape {list(values.shape)} is not one line.")
        # Any other entries of the batch are copies that fill a fixed size.
        values = values.take(0, self.batch_axis)
        return values.T if self.classes_first else values


def sequence_task(side: Side, names: Sequence[str], *, insist: bool) -> Task | None:
    lines = [
        _Line(name, tensor.shape.index(1), classes_first)
        for name, tensor in side.outputs.tensors.items()
        if len(tensor.shape) == 3 and 1 in tensor.shape[:2] and tensor.data.size
        for classes_first in (False, True)
    ]
    if not insist and len(side.outputs) != 1:
        return None
    likely = (line for line in lines if _is_text(line.of(side), side, len(names)))
    line = next(likely, lines[0] if lines and insist else None)
    if line is None:
        return None
    scores = line.of(side)
    blank = _blank(scores)
    names, notes = fitting_names(_with_blank(names, scores.shape[1], blank), scores.shape[1])

    def compare(sides: tuple[Side, Side]) -> SequenceAnswers:
        expected, found = (line.of(each) for each in sides)
        if not expected.shape[1] == found.shape[1] == scores.shape[1]:
            raise Unreadable(f"Output '{line.name}' does not keep to {scores.shape[1]} classes.")
        return SequenceAnswers(_best(expected), _best(found), blank, names)

    description = f"'{line.name}' as steps of CTC, with class {blank} as the blank"
    return Task("sequence", description, [line.name], compare, notes)


def _is_text(scores: np.ndarray, side: Side, named: int) -> bool:
    """Tokens and anchors also come in rows, but more of them than steps fit across the input."""
    (steps, classes), (height, width) = scores.shape, side.input_size
    if classes < _FEWEST_CLASSES or not _FEWEST_STEPS <= steps <= width / 2:
        return False
    if are_probabilities(scores, 1) or are_probabilities(np.exp(scores), 1):
        return True
    blank_share = np.mean(_best(scores) == _blank(scores))
    is_line = width >= 2 * height or (named and classes - named in (0, 1, 2))
    return bool(is_line and blank_share >= _LEAST_BLANK_SHARE and scores.min() < 0)


def _blank(scores: np.ndarray) -> int:
    """PyTorch and Paddle put it first, and TensorFlow last."""
    best, last = _best(scores), scores.shape[1] - 1
    return last if np.sum(best == last) > np.sum(best == 0) else 0


def _with_blank(names: Sequence[str], classes: int, blank: int) -> Sequence[str]:
    """An alphabet leaves out the blank, and Paddle's also the space that follows its letters."""
    if not names or classes - len(names) not in (1, 2):
        return names
    letters = [*names, " "][: classes - 1]
    return [*letters[:blank], "", *letters[blank:]]


def _best(scores: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(scores).any(1), NO_CLASS, scores.argmax(1))
