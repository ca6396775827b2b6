"""A way of reading a model's outputs as answers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from quantscope.compare.inspection import Inspection
from quantscope.compare.tasks.classes import Accuracy, ClassAnswers
from quantscope.compare.tasks.detection import BoxAnswers, BoxCounts
from quantscope.compare.tasks.masks import MaskAnswers, MaskCounts
from quantscope.compare.tasks.pictures import PictureAnswers, PictureErrors
from quantscope.compare.tasks.sequences import SequenceAnswers, SequenceCounts
from quantscope.compare.tasks.sides import Side, sides_of
from quantscope.compare.tasks.sides import Unreadable as Unreadable

Kind: TypeAlias = Literal["classes", "detection", "masks", "image", "sequence"]
Answers: TypeAlias = ClassAnswers | BoxAnswers | MaskAnswers | PictureAnswers | SequenceAnswers
Figures: TypeAlias = Accuracy | BoxCounts | MaskCounts | PictureErrors | SequenceCounts

_FIGURES: dict[Kind, type[Figures]] = {
    "classes": Accuracy,
    "detection": BoxCounts,
    "masks": MaskCounts,
    "image": PictureErrors,
    "sequence": SequenceCounts,
}


@dataclass(frozen=True, eq=False)
class Task:
    """`description` says how the outputs are read, and `notes` what a reader should know."""

    kind: Kind
    description: str
    outputs: Sequence[str]
    compare: Callable[[tuple[Side, Side]], Answers]
    notes: Sequence[str] = ()

    def read(self, inspection: Inspection) -> Answers:
        """Both sides' answers for one image. Raises Unreadable if an output is absent."""
        sides = sides_of(inspection)
        for name in self.outputs:
            if name not in sides[0].outputs:
                raise Unreadable(f"Output '{name}' does not have one shape on both sides.")
        with np.errstate(all="ignore"):
            return self.compare(sides)

    def new_figures(self) -> Figures:
        return _FIGURES[self.kind]()


def fitting_names(names: Sequence[str], classes: int | None) -> tuple[Sequence[str], list[str]]:
    """The names, or none and a note: with one too few or too many, every name may be wrong."""
    if not names or classes in (None, len(names)):
        return names, []
    return (), [
        f"There are {len(names):,} class names for {classes:,} classes, so classes are shown by "
        "number. List one name for each, background included."
    ]
