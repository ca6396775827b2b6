"""Recognising a detector's outputs by their shapes and values."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from quantscope.compare.tasks.boxes import Boxes, from_centres
from quantscope.compare.tasks.classes import are_probabilities, softmax
from quantscope.compare.tasks.detection import THRESHOLD, Nms, are_normalised
from quantscope.compare.tasks.sides import Side

Arrays: TypeAlias = Mapping[str, np.ndarray]

_FEWEST_ANCHORS, _FEWEST_QUERIES, _MOST_QUERIES = 32, 10, 1000
# Under a softmax, a query below this may well say that it sees no object.
_SOFTMAX_THRESHOLD = 0.5
_TENSORFLOW_NAMES = ("detection_boxes", "tflite_detection_postprocess")
# The columns of boxes, score and class in the tables that models with NMS inside give.
_ULTRALYTICS_ROW, _YOLOV7_ROW, _SSD_ROW = (0, 4, 5), (1, 6, 5), (3, 2, 1)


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


def find_head(side: Side, classes: int, task: str, objectness: bool | None) -> Head | None:
    """`classes` counts the known names, `task` is Ultralytics', `objectness` the user's word."""
    outputs = side.outputs
    if task == "obb":
        return None
    if objectness is None and (head := _queries(side) or _separate(side) or _table(outputs, task)):
        return head
    # Instance segmenters add mask prototypes, and YOLOv5 may add its undecoded grids.
    tables = [name for name in outputs if outputs[name].ndim <= 3]
    others = [outputs[name].shape for name in outputs if name not in tables]
    if len(tables) != 1:
        return None
    extra = next((min(shape[1], shape[3]) for shape in others if len(shape) == 4), 0)
    if extra and not classes and objectness is None:
        return None
    return _dense(tables[0], side, classes, task, objectness, extra)


def _dense(
    name: str, side: Side, named: int, task: str, objectness: bool | None, extra: int
) -> Head | None:
    """One row an anchor: a box, in YOLOv5 an objectness, then a score a class."""
    values = side.outputs[name]
    if values.ndim < 2 or values.size != values.shape[-1] * values.shape[-2]:
        return None
    fields_first = values.shape[-2] < values.shape[-1]
    if named and min(values.shape[-2:]) < named and max(values.shape[-2:]) - named in (4, 5):
        fields_first = not fields_first
    rows = _rows(values, fields_first)
    end = 4 + named if task in ("pose", "segment") and named else rows.shape[1] - extra
    if not 5 <= end <= rows.shape[1]:
        return None
    boxes, scores = _finite_rows(rows[:, :4]), _finite_rows(rows[:, 4:end])
    if objectness is None:
        if len(boxes) < _FEWEST_ANCHORS or not (_are_scores(scores) and _cover(boxes, side)):
            return None
        objectness = _has_objectness(scores, named, side.input_size)
    if objectness is None or (objectness and end < 6):
        return None
    first, corners = 4 + objectness, _are_corners(boxes)

    def decode(outputs: Arrays) -> Boxes:
        rows = _rows(outputs[name], fields_first)
        weight = rows[:, 4] if objectness else None
        return _best_classes(rows[:, :4], rows[:, first:end], corners, weight)

    description = f"a YOLOv{5 if objectness else 8} head"
    return Head(description, (name,), decode, "needed", end - first, are_normalised(boxes))


def _has_objectness(scores: np.ndarray, named: int, size: tuple[int, int]) -> bool | None:
    anchors, columns = scores.shape
    if columns == 1 or (named and columns - named in (0, 1)):
        return columns > max(named, 1)
    # Most anchors see background. There YOLOv8 scores no class, while YOLOv5 still guesses one
    # and leaves the denial to its objectness. YOLOv6 sets every objectness to one.
    first, rest = np.median(scores[:, 0]), np.median(scores[:, 1:].max(1))
    if scores[:, 0].min() == 1 or (first < 0.02 and rest > 0.05):
        return True
    cells = sum(-(-size[0] // stride) * -(-size[1] // stride) for stride in (8, 16, 32))
    if anchors == 3 * cells:
        return True
    return False if max(first, rest) < 0.02 else None


def _table(outputs: Arrays, task: str) -> Head | None:
    """One row a detection, after NMS."""
    name = next(iter(outputs), None)
    extended = task in ("pose", "segment")
    if name is None or outputs[name].ndim < 2 or (len(outputs) > 1 and not extended):
        return None
    values = outputs[name]
    width = values.shape[-1]
    if width == 7 and not extended:
        box, score, label = _SSD_ROW if values.ndim == 4 else _YOLOV7_ROW
    elif width == 6 or (extended and width > 6):
        box, score, label = _ULTRALYTICS_ROW
    else:
        return None

    def decode(outputs: Arrays) -> Boxes:
        rows = _rows(outputs[name], fields_first=False)
        return Boxes(rows[:, box : box + 4], rows[:, score], rows[:, label])

    if values.size != width * values.shape[-2] or not _are_detections(decode(outputs)):
        return None
    if values.shape == (1, width) and (are_probabilities(values) or values[0, score] <= 0):
        return None  # A classifier with six or seven classes.
    return Head("a table of detections", (name,), decode, "inside")


def _separate(side: Side) -> Head | None:
    """Boxes and scores as outputs of their own, perhaps with classes and a count."""
    outputs = side.outputs
    boxed = [n for n in outputs if outputs[n].ndim in (2, 3) and 4 in outputs[n].shape[-2:]]
    boxed = [n for n in boxed if "box" in n.lower()] or boxed
    # With four detections or four classes, other outputs also have an axis of four.
    boxed = [n for n in boxed if outputs[n].size > 4] or boxed
    boxed = [n for n in boxed if not _are_scores(outputs[n])] or boxed
    if len(boxed) != 1 or not 2 <= len(outputs) <= 4:
        return None
    name = boxed[0]
    fields_first = outputs[name].shape[-1] != 4
    count = outputs[name].size // 4
    rest = [n for n in outputs if n != name]
    counter = next((n for n in rest if "num" in n.lower() and outputs[n].size == 1), None)
    rest = [n for n in rest if n != counter and count in outputs[n].shape and outputs[n].ndim < 4]
    labels = [n for n in rest if outputs[n].size == count and _holds_classes(n, side)]
    scored = [n for n in rest if n not in labels and _are_scores(_finite(outputs[n]))]
    if len(scored) != 1 or len(labels) > 1:
        return None
    if outputs[scored[0]].size != count:
        return _separate_dense(name, scored[0], side, fields_first)
    order = [1, 0, 3, 2] if name.lower().startswith(_TENSORFLOW_NAMES) else [0, 1, 2, 3]
    boxes = _finite_rows(_rows(outputs[name], fields_first))
    corners = _are_corners(boxes)
    if not corners and not _cover(boxes, side):
        return None

    def decode(outputs: Arrays) -> Boxes:
        boxes, scores = _rows(outputs[name], fields_first)[:, order], outputs[scored[0]].ravel()
        classes = outputs[labels[0]].ravel() if labels else np.zeros(len(scores))
        if counter:
            scores = np.where(np.arange(len(scores)) < outputs[counter].item(), scores, 0)
        return Boxes(boxes if corners else from_centres(boxes), scores, classes)

    used = (name, *scored, *labels, *filter(None, [counter]))
    # More rows than any export keeps after NMS are still anchors.
    return Head("boxes and scores", used, decode, "inside" if count <= 300 else "needed")


def _separate_dense(name: str, scored: str, side: Side, fields_first: bool) -> Head | None:
    outputs = side.outputs
    rows = _rows(outputs[name], fields_first)
    classes_first = outputs[scored].shape[-2] != len(rows)
    scores = _finite_rows(_rows(outputs[scored], classes_first))
    if not len(scores) or not _cover(_finite_rows(rows), side):
        return None
    background = _background(scores) if are_probabilities(scores, 1) else None
    return _scored_boxes(name, scored, side, (fields_first, classes_first), background, None)


def _queries(side: Side) -> Head | None:
    """DETR and its kin: boxes as fractions of the input, and logits that await their activation."""
    shapes = {n: t.shape for n, t in side.outputs.tensors.items() if len(t.shape) == 3}
    tables = {n: _finite_rows(side.outputs[n][0]) for n, shape in shapes.items() if shape[0] == 1}
    tables = {n: rows for n, rows in tables.items() if len(rows) >= _FEWEST_QUERIES and rows.size}
    boxed = [n for n, rows in tables.items() if rows.shape[1] == 4 and _are_scores(rows)]
    if len(boxed) != 1 or not _cover(tables[boxed[0]], side):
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
    boxes = _rows(side.outputs[name], transposed[0])
    columns = _rows(side.outputs[scored], transposed[1]).shape[1]
    first, end = int(background == 0), columns - bool(background)
    corners = _are_corners(_finite_rows(boxes))

    def decode(outputs: Arrays) -> Boxes:
        scores = _rows(outputs[scored], transposed[1])
        scores = activation(scores) if activation else scores
        best = _best_classes(_rows(outputs[name], transposed[0]), scores[:, first:end], corners)
        return replace(best, classes=best.classes + first)

    head = Head("boxes and a score a class", (name, scored), decode, "needed", end)
    head = replace(head, normalised=are_normalised(_finite_rows(boxes)))
    if background == 0 or len(boxes) > _MOST_QUERIES or not (activation or background):
        return head
    if background:
        description = "a DETR head whose last class is no object"
        return replace(head, description=description, nms="needless", threshold=_SOFTMAX_THRESHOLD)
    return replace(head, description="a DETR head with a sigmoid for each class", nms="needless")


def _sigmoid(logits: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-logits))


def _best_classes(
    boxes: np.ndarray, scores: np.ndarray, corners: bool, weight: np.ndarray | None = None
) -> Boxes:
    best = scores.max(1) if weight is None else scores.max(1) * weight
    # Nearly all anchors score next to nothing, and finding their classes would take longest.
    rows = np.flatnonzero(best > 0.01)
    boxes = boxes[rows]
    return Boxes(boxes if corners else from_centres(boxes), best[rows], scores[rows].argmax(1))


def _holds_classes(name: str, side: Side) -> bool:
    tensor, values = side.outputs.tensors[name], _finite(side.outputs[name])
    if tensor.data.dtype.kind in "iu" and not tensor.quantization:
        return True
    named = any(word in name.lower() for word in ("class", "label")) and "score" not in name.lower()
    return _are_whole(values) and (named or values.max(initial=0) > 1)


def _are_detections(boxes: Boxes) -> bool:
    found = boxes[np.flatnonzero(boxes.scores > 0)]
    return (
        _are_scores(found.scores)
        and _are_whole(boxes.classes)
        and _are_corners(_finite_rows(found.corners))
    )


def _cover(boxes: np.ndarray, side: Side) -> bool:
    """Whether these are decoded boxes, spread over the input, and not offsets from anchors."""
    if not len(boxes):
        return False
    corners = boxes if _are_corners(boxes) else from_centres(boxes)
    size = 1 if are_normalised(boxes) else np.array(side.input_size[::-1])
    low, high = np.percentile((corners[:, :2] + corners[:, 2:]) / 2 / size, [2, 98], axis=0)
    return _are_corners(corners) and bool(((low > -0.1) & (high > 0.6) & (high < 1.1)).all())


def _are_corners(boxes: np.ndarray) -> bool:
    # A head that regresses distances to the sides turns a few of its worst boxes inside out.
    return bool((boxes[:, 2:] < boxes[:, :2]).any(1).sum() <= 0.02 * len(boxes))


def _are_scores(values: np.ndarray) -> bool:
    return bool(values.min(initial=0) >= -1e-3 and values.max(initial=0) <= 1 + 1e-3)


def _are_whole(values: np.ndarray) -> bool:
    return bool((values == values.round()).all())


def _rows(values: np.ndarray, fields_first: bool) -> np.ndarray:
    table = values.reshape(values.shape[-2:])
    return table.T if fields_first else table


def _finite(values: np.ndarray) -> np.ndarray:
    return values[np.isfinite(values)]


def _finite_rows(rows: np.ndarray) -> np.ndarray:
    return rows[np.isfinite(rows).all(1)]
