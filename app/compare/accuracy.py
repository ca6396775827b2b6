"""What the error does to a classifier's answer."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from quantscope.compare.pairs import Observed
from quantscope.errors import InputError
from quantscope.kernels.arrays import to_host
from quantscope.kernels.quantize import real_values
from quantscope.tensors import Tensor


@dataclass
class Accuracy:
    """Counts of images. Labelled ones are a part of all."""

    images: int = 0
    agreeing: int = 0
    labelled: int = 0
    reference_right: int = 0
    candidate_right: int = 0

    def add(self, scores: Observed, label: int | None, name: str) -> None:
        expected, found = _top_class(scores.reference), _top_class(scores.candidate)
        self.images += 1
        self.agreeing += expected == found
        if label is None:
            return
        if label >= scores.reference.data.size:
            raise InputError(
                f"{name} is labelled {label}, but the model has {scores.reference.data.size} "
                "classes. Count classes from 0, in the order of the model's outputs."
            )
        self.labelled += 1
        self.reference_right += expected == label
        self.candidate_right += found == label

    @property
    def agreement(self) -> float:
        return self.agreeing / self.images

    @property
    def reference_top1(self) -> float | None:
        return self.reference_right / self.labelled if self.labelled else None

    @property
    def candidate_top1(self) -> float | None:
        return self.candidate_right / self.labelled if self.labelled else None


def class_scores(outputs: Sequence[Observed]) -> Observed | None:
    """The first output that is one vector an image."""
    return next((o for o in outputs if sum(size > 1 for size in o.reference.shape) == 1), None)


def _top_class(scores: Tensor) -> int:
    """−1, which no label equals, if any score is NaN."""
    values = to_host(real_values(scores))
    return -1 if np.isnan(values).any() else int(values.argmax())
