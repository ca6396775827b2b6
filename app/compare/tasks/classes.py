"""A classifier's answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from quantscope.compare.tasks.names import short_name
from quantscope.compare.tasks.sides import Unreadable
from quantscope.errors import InputError

# A sound model can miss a few images in a row, but hardly nine in ten of more.
_FEWEST_TO_DOUBT, _HOPELESS_TOP1 = 5, 0.1


@dataclass(frozen=True, eq=False)
class ClassAnswers:
    """A probability for each class. A top class is −1 where any score is NaN."""

    reference: np.ndarray
    candidate: np.ndarray
    reference_top: int
    candidate_top: int
    names: Sequence[str]

    @property
    def agrees(self) -> bool:
        return self.reference_top == self.candidate_top >= 0

    @property
    def remark(self) -> str:
        before, after = (
            short_name(self.names, top) for top in (self.reference_top, self.candidate_top)
        )
        return before if self.agrees else f"{before} → {after}"


def compare_classes(
    reference: np.ndarray, candidate: np.ndarray, names: Sequence[str], *, logits: bool
) -> ClassAnswers:
    scores = reference.ravel(), candidate.ravel()
    if scores[0].size != scores[1].size:
        raise Unreadable(
            f"The reference scores {reference.size} classes and the candidate {candidate.size}. "
            "Compare two forms of one model."
        )
    expected, found = map(softmax, scores) if logits else scores
    return ClassAnswers(expected, found, _top(scores[0]), _top(scores[1]), names)


def are_probabilities(scores: np.ndarray, axis: int | None = None) -> bool:
    """Whether they sum to one, with room for the rounding of fp16."""
    return bool(scores.min() >= 0 and np.abs(scores.sum(axis) - 1).max() < 0.02)


def softmax(logits: np.ndarray) -> np.ndarray:
    """Along the last axis."""
    limit = np.finfo(np.float32).max
    bounded = logits.astype(np.float64).clip(-limit, limit)
    powers = np.exp(bounded - bounded.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def _top(scores: np.ndarray) -> int:
    return -1 if np.isnan(scores).any() else int(scores.argmax())


@dataclass
class Accuracy:
    """Counts of images. Labelled ones are a part of all.

    The last two count labels that are one above, and one below, the reference's top class.
    """

    images: int = 0
    agreeing: int = 0
    labelled: int = 0
    reference_right: int = 0
    candidate_right: int = 0
    one_above: int = 0
    one_below: int = 0

    def add(self, answers: ClassAnswers) -> None:
        self.images += 1
        self.agreeing += answers.agrees

    def add_label(self, answers: ClassAnswers, label: int, image: str) -> None:
        if not 0 <= label < answers.reference.size:
            raise InputError(
                f"{image} is labelled {label}, but the model has {answers.reference.size} "
                "classes. Count classes from 0, in the order of the model's outputs."
            )
        self.labelled += 1
        self.reference_right += answers.reference_top == label
        self.candidate_right += answers.candidate_top == label
        if answers.reference_top >= 0:
            self.one_above += label == answers.reference_top + 1
            self.one_below += label == answers.reference_top - 1

    @property
    def doubts(self) -> list[str]:
        """A sentence, if the reference misses so many labels that top-1 says nothing."""
        right = f"The reference gets {self.reference_right:,} of {self.labelled:,} labels right"
        shifts = (
            (self.one_above, "lower", "They seem to count from 1: subtract 1 from each."),
            (self.one_below, "higher", "Its class 0 seems to be the background: add 1 to each."),
        )
        for fitting, way, cure in shifts:
            if fitting > max(self.labelled / 2, 1):
                return [f"{right}, and would get {fitting:,} if they were one {way}. {cure}"]
        if (
            self.labelled < _FEWEST_TO_DOUBT
            or self.reference_right > _HOPELESS_TOP1 * self.labelled
        ):
            return []
        return [
            f"{right}. Check that they count from 0 in the order of the model's outputs, and that "
            "the recipe is the one that the model was trained with."
        ]

    @property
    def agreement(self) -> float:
        return self.agreeing / self.images

    @property
    def reference_top1(self) -> float | None:
        return self.reference_right / self.labelled if self.labelled else None

    @property
    def candidate_top1(self) -> float | None:
        return self.candidate_right / self.labelled if self.labelled else None

    def record(self) -> dict[str, Any]:
        return {
            "agreement": self.agreement,
            "labelled": self.labelled,
            "reference_top1": self.reference_top1,
            "candidate_top1": self.candidate_top1,
        }
