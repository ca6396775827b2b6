"""Heads with boxes in one output and a score for each class in another, as SSD and DETR have."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from quantscope.compare.tasks.boxes import Boxes
from quantscope.compare.tasks.classes import are_probabilities, softmax
from quantscope.compare.tasks.detection import are_normalised
from quantscope.compare.tasks.head import (
    Arrays,
    Head,
    are_corners,
    are_scores,
    best_classes,
    cover,
    finite_rows,
    rows_of,
)
from quantscope.compare.tasks.sides import Side

_FEWEST_QUERIES, _MOST_QUERIES = 10, 1000
# Under a softmax, a query below this may well say that it sees no object.
_SOFTMAX_THRESHOLD = 0.5


def separate_dense(name: str, scored: str, side: Side, fields_first: bool) -> Head | None:
    outputs = side.outputs
    rows = rows_of(outputs[name], fields_first)
    classes_first = outputs[scored].shape[-2] != len(rows)
    scores = finite_rows(rows_of(outputs[scored], classes_first))
    if not len(scores) or not cover(finite_rows(rows), side):
        return None
    background = _background(scores) if are_probabilities(scores, 1) else None
    return _scored_boxes(name, scored, side, (fields_first, classes_first), background, None)


def queries(side: Side) -> Head | None:
    """DETR and its kin: boxes as fractions of the input, and logits that await their activation."""
    shapes = {n: t.shape for n, t in side.outputs.tensors.items() if len(t.shape) == 3}
    tables = {n: finite_rows(side.outputs[n][0]) for n, shape in shapes.items() if shape[0] == 1}
    tables = {n: rows for n, rows in tables.items() if len(rows) >= _FEWEST_QUERIES and rows.size}
    boxed = [n for n, rows in tables.items() if rows.shape[1] == 4 and are_scores(rows)]
    if len(boxed) != 1 or not cover(tables[boxed[0]], side):
        return None
    scored = [n for n in tables if shapes[n][1] == shapes[boxed[0]][1]]
    scored = [n for n in scored if np.mean(tables[n] < 0) > 0.25]
    scored = [n for n in scored if "logit" in n.lower()] or scored
    if len(scored) != 1:
        return None
    logits = tables[scored[0]]
    # Most queries find nothing. A softmax says so with a class, and sigmoids by all being low.
    if np.median(logits.max(1)) < 0:
        return _scored_boxes(boxed[0], scored[0], side, (False, False), None, _sigmoid)
    if logits.shape[1] < 2 or (background := _background(softmax(logits))) is None:
        return None
    return _scored_boxes(boxed[0], scored[0], side, (False, False), background, softmax)


def _background(probabilities: np.ndarray) -> int | None:
    """The class of most rows, if it is the first, as in SSD, or the last, as in DETR."""
    ends = (0, probabilities.shape[1] - 1)
    return next((end for end in ends if np.mean(probabilities[:, end] > 0.5) > 1 / 3), None)


def _scored_boxes(
    name: str,
    scored: str,
    side: Side,
    transposed: tuple[bool, bool],
    background: int | None,
    activation: Callable[[np.ndarray], np.ndarray] | None,
) -> Head:
    """A box and a score a class in each row. `transposed` tells of each output in turn."""
    boxes = rows_of(side.outputs[name], transposed[0])
    columns = rows_of(side.outputs[scored], transposed[1]).shape[1]
    first, end = int(background == 0), columns - bool(background)
    corners = are_corners(finite_rows(boxes))

    def decode(outputs: Arrays) -> Boxes:
        scores = rows_of(outputs[scored], transposed[1])
        scores = activation(scores) if activation else scores
        best = best_classes(rows_of(outputs[name], transposed[0]), scores[:, first:end], corners)
        return replace(best, classes=best.classes + first)

    head = Head("boxes and a score a class", (name, scored), decode, "needed", end)
    head = replace(head, normalised=are_normalised(finite_rows(boxes)))
    if background == 0 or len(boxes) > _MOST_QUERIES or not (activation or background):
        return head
    if background:
        description = "a DETR head whose last class is no object"
        return replace(head, description=description, nms="needless", threshold=_SOFTMAX_THRESHOLD)
    return replace(head, description="a DETR head with a sigmoid for each class", nms="needless")


def _sigmoid(logits: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-logits))
