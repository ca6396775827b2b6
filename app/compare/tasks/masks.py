"""A segmenter's answers: a class for each pixel."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from quantscope.compare.tasks.counts import Counts
from quantscope.compare.tasks.sides import Rectangle

NO_CLASS, MOST_CLASSES = -1, 2**16


@dataclass(frozen=True, eq=False)
class MaskAnswers:
    """Class indices [H, W], −1 where a score is NaN. Both cover `extent` of the photograph.

    A `binary` mask has an object, 1, on a background, 0, which is left out of the IoU.
    """

    reference: np.ndarray
    candidate: np.ndarray
    extent: Rectangle
    names: Sequence[str]
    binary: bool

    @cached_property
    def changed(self) -> np.ndarray:
        return (self.reference != self.candidate) | (self.candidate == NO_CLASS)

    @cached_property
    def counts(self) -> "MaskCounts":
        from quantscope.kernels.classes import class_areas

        shared, union = map(_by_class, class_areas(self.reference, self.candidate))
        pixels = self.reference.size
        changed = pixels - shared.total()
        if self.binary:
            del shared[0], union[0]
        broken = bool(min(self.reference.min(), self.candidate.min()) == NO_CLASS)
        return MaskCounts(1, int(broken), pixels, changed, shared, union)

    @property
    def remark(self) -> str:
        share = self.counts.changed_share
        if not share:
            return "same mask"
        amount = f"{share:.1%}" if share >= 0.0005 else "<0.1%"
        return "NaN, " * self.counts.images_not_finite + f"{amount} of pixels changed"


@dataclass
class MaskCounts(Counts):
    """Pixels in one image or many. `shared` and `union` are by class."""

    images: int = 0
    images_not_finite: int = 0
    pixels: int = 0
    changed_pixels: int = 0
    shared: Counter[int] = field(default_factory=Counter)
    union: Counter[int] = field(default_factory=Counter)

    @property
    def changed_share(self) -> float:
        return self.changed_pixels / self.pixels

    @property
    def class_iou(self) -> dict[int, float]:
        """For the classes that either side finds."""
        return {index: self.shared[index] / self.union[index] for index in sorted(self.union)}

    @property
    def mean_iou(self) -> float | None:
        return float(np.mean(list(self.class_iou.values()))) if self.union else None

    def record(self) -> dict[str, Any]:
        return {
            "images_not_finite": self.images_not_finite,
            "pixels": self.pixels,
            "changed_pixels": self.changed_pixels,
            "changed_share": self.changed_share,
            "mean_iou": self.mean_iou,
            "class_iou": [{"class": index, "iou": iou} for index, iou in self.class_iou.items()],
        }


def class_map(values: np.ndarray, threshold: float | None) -> np.ndarray:
    """[H, W, C] as classes: the best of several channels, or one cut at `threshold`.

    One channel with no threshold holds class indices already.
    """
    if values.shape[2] > 1:
        from quantscope.kernels.classes import best_channel

        return best_channel(values)
    plane = values[..., 0]
    if threshold is None:
        classes = np.nan_to_num(plane, nan=NO_CLASS).round().clip(NO_CLASS, MOST_CLASSES)
        return classes.astype(np.int32)
    return (plane > threshold).astype(np.int32) - np.isnan(plane)


def _by_class(areas: np.ndarray) -> Counter[int]:
    return Counter({index: int(areas[index]) for index in np.flatnonzero(areas).tolist()})
