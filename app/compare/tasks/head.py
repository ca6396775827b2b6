"""A way of decoding a detector's outputs, and what values show of boxes and scores."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from quantscope.compare.tasks.boxes import Boxes, from_centres
from quantscope.compare.tasks.detection import THRESHOLD, Nms, are_normalised
from quantscope.compare.tasks.sides import Side

Arrays: TypeAlias = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Head:
    """`classes` and `normalised` are None where the outputs do not show them."""

    description: str
    outputs: tuple[str, ...]
    decode: Callable[[Arrays], Boxes]
    nms: Nms = "needed"
    classes: int | None = None
    normalised: bool | None = None
    threshold: float = THRESHOLD


def best_classes(
    boxes: np.ndarray, scores: np.ndarray, corners: bool, weight: np.ndarray | None = None
) -> Boxes:
    best = scores.max(1) if weight is None else scores.max(1) * weight
    # Nearly all anchors score next to nothing, and finding their classes would take longest.
    rows = np.flatnonzero(best > 0.01)
    boxes = boxes[rows]
    return Boxes(boxes if corners else from_centres(boxes), best[rows], scores[rows].argmax(1))


def cover(boxes: np.ndarray, side: Side) -> bool:
    """Whether these are decoded boxes, spread over the input, and not offsets from anchors."""
    if not len(boxes):
        return False
    corners = boxes if are_corners(boxes) else from_centres(boxes)
    size = 1 if are_normalised(boxes) else np.array(side.input_size[::-1])
    low, high = np.percentile((corners[:, :2] + corners[:, 2:]) / 2 / size, [2, 98], axis=0)
    return are_corners(corners) and bool(((low > -0.1) & (high > 0.6) & (high < 1.1)).all())


def are_corners(boxes: np.ndarray) -> bool:
    # A head that regresses distances to the sides turns a few of its worst boxes inside out.
    return bool((boxes[:, 2:] < boxes[:, :2]).any(1).sum() <= 0.02 * len(boxes))


def are_scores(values: np.ndarray) -> bool:
    return bool(values.min(initial=0) >= -1e-3 and values.max(initial=0) <= 1 + 1e-3)


def are_whole(values: np.ndarray) -> bool:
    return bool((values == values.round()).all())


def rows_of(values: np.ndarray, fields_first: bool) -> np.ndarray:
    table = values.reshape(values.shape[-2:])
    return table.T if fields_first else table


def finite(values: np.ndarray) -> np.ndarray:
    return values[np.isfinite(values)]


def finite_rows(rows: np.ndarray) -> np.ndarray:
    return rows[np.isfinite(rows).all(1)]
