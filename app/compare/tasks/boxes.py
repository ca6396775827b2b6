"""Scored boxes, their overlaps, and non-maximum suppression."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from quantscope.compare.tasks.sides import Side

SUPPRESSION_IOU = 0.45
# A ruined model can score every anchor highly. These bound the work that it then causes.
MOST_CANDIDATES, MOST_BOXES = 3000, 300


@dataclass(frozen=True, eq=False)
class Boxes:
    """`corners` is [N, 4]: left, top, right, bottom. `scores` and `classes` are [N]."""

    corners: np.ndarray
    scores: np.ndarray
    classes: np.ndarray

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, chosen: np.ndarray) -> Self:
        return type(self)(self.corners[chosen], self.scores[chosen], self.classes[chosen])

    def best(self, floor: float, most: int) -> Self:
        """The finite boxes that score at least `floor`, best first."""
        kept = self[np.flatnonzero(self.scores >= floor)]
        finite = np.isfinite(np.column_stack([kept.corners, kept.scores, kept.classes])).all(1)
        kept = kept[finite]
        kept = kept[np.argsort(-kept.scores, kind="stable")[:most]]
        return type(self)(
            kept.corners.astype(np.float64), kept.scores, kept.classes.round().astype(np.intp)
        )

    def on_photograph(self, side: Side, *, normalised: bool) -> Self:
        placement = side.placement_of((1, 1)) if normalised else side.placement
        x, y = placement.to_image(self.corners[:, 0::2], self.corners[:, 1::2])
        return replace(self, corners=np.column_stack([x[:, 0], y[:, 0], x[:, 1], y[:, 1]]))


def from_centres(boxes: np.ndarray) -> np.ndarray:
    """[N, 4] of centre x, centre y, width and height, as corners."""
    centres, halves = boxes[:, :2], boxes[:, 2:] / 2
    return np.hstack([centres - halves, centres + halves])


def overlaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The IoU [N, M] of two sets of corners. Equal boxes give 1 even if they have no area."""
    a, b = first[:, None], second[None]
    shared = _area(np.maximum(a[..., :2], b[..., :2]), np.minimum(a[..., 2:], b[..., 2:]))
    union = _area(a[..., :2], a[..., 2:]) + _area(b[..., :2], b[..., 2:]) - shared
    return np.divide(shared, union, out=(a == b).all(-1).astype(float), where=union > 0)


def suppress(boxes: Boxes) -> Boxes:
    """Greedy suppression within each class, of boxes that come best first."""
    kept: list[int] = []
    waiting = np.ones(len(boxes), bool)
    while len(kept) < MOST_BOXES and waiting.any():
        kept.append(best := int(waiting.argmax()))
        rivals = np.flatnonzero(waiting & (boxes.classes == boxes.classes[best]))
        overlap = overlaps(boxes.corners[best : best + 1], boxes.corners[rivals])[0]
        waiting[rivals[overlap > SUPPRESSION_IOU]] = False
        waiting[best] = False
    return boxes[np.array(kept, np.intp)]


def _area(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    sizes = np.maximum(end - start, 0)
    return sizes[..., 0] * sizes[..., 1]
