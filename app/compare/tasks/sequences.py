"""A text recogniser's answers: scores for each step along a line, read as CTC does."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from quantscope.compare.tasks.counts import Counts
from quantscope.compare.tasks.masks import NO_CLASS

_LONGEST_REMARK = 24


@dataclass(frozen=True, eq=False)
class SequenceAnswers:
    """The best class of each step, −1 where a score is NaN. `names` has one for the blank too."""

    reference: np.ndarray
    candidate: np.ndarray
    blank: int
    names: Sequence[str]

    @cached_property
    def symbols(self) -> tuple[np.ndarray, np.ndarray]:
        """Each side's classes, with repeats merged and then blanks dropped."""
        merged = (
            steps[np.diff(steps, prepend=self.blank) != 0]
            for steps in (self.reference, self.candidate)
        )
        expected, found = (classes[classes != self.blank] for classes in merged)
        return expected, found

    @property
    def texts(self) -> tuple[str, str]:
        """What the reference and the candidate read. Without names, the classes' numbers."""
        expected, found = map(self._spelled, self.symbols)
        return expected, found

    @cached_property
    def counts(self) -> "SequenceCounts":
        ours, theirs = self.reference, self.candidate
        broken = bool(NO_CLASS in ours or NO_CLASS in theirs)
        kept = int(((ours == theirs) & (ours != NO_CLASS)).sum()) if len(ours) == len(theirs) else 0
        edits = edit_distance(*self.symbols)
        return SequenceCounts(
            images=1,
            images_not_finite=int(broken),
            agreeing=int(not edits and not broken),
            symbols=len(self.symbols[0]),
            edits=edits,
            steps=len(ours),
            changed_steps=len(ours) - kept,
        )

    @property
    def remark(self) -> str:
        before, after = (
            (text if len(text) <= _LONGEST_REMARK else f"{text[:_LONGEST_REMARK]}…") or "no text"
            for text in self.texts
        )
        return before if self.counts.agreeing else f"{before} → {after}"

    def _spelled(self, symbols: np.ndarray) -> str:
        if NO_CLASS in symbols:
            return "NaN"
        return (
            "".join(self.names[s] for s in symbols) if self.names else " ".join(map(str, symbols))
        )


@dataclass
class SequenceCounts(Counts):
    """In one image or many. `symbols` are the reference's, and `edits` make them the other's."""

    images: int = 0
    images_not_finite: int = 0
    agreeing: int = 0
    symbols: int = 0
    edits: int = 0
    steps: int = 0
    changed_steps: int = 0

    @property
    def agreement(self) -> float:
        return self.agreeing / self.images

    @property
    def error_rate(self) -> float | None:
        return self.edits / self.symbols if self.symbols else None

    def record(self) -> dict[str, Any]:
        counts = {name: n for name, n in vars(self).items() if name not in ("images", "agreeing")}
        return counts | {"agreement": self.agreement, "error_rate": self.error_rate}


def edit_distance(first: np.ndarray, second: np.ndarray) -> int:
    """The fewest insertions, deletions and substitutions between two sequences."""
    if np.array_equal(first, second):
        return 0
    row = places = np.arange(len(second) + 1)
    for symbol in first:
        row = np.append(row[0] + 1, np.minimum(row[1:] + 1, row[:-1] + (second != symbol)))
        # An insertion costs one more than the entry to its left.
        row = np.minimum.accumulate(row - places) + places
    return int(row[-1])
