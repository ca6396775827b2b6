"""Recognising a detector's outputs by their shapes and values."""

import numpy as np

from quantscope.compare.tasks.boxes import Boxes, from_centres
from quantscope.compare.tasks.classes import are_probabilities
from quantscope.compare.tasks.detection import are_normalised
from quantscope.compare.tasks.head import (
    Arrays,
    Head,
    are_corners,
    are_scores,
    are_whole,
    best_classes,
    cover,
    finite,
    finite_rows,
    rows_of,
)
from quantscope.compare.tasks.scored_boxes import queries, separate_dense
from quantscope.compare.tasks.sides import Side

_FEWEST_ANCHORS = 32
_TENSORFLOW_NAMES = ("detection_boxes", "tflite_detection_postprocess")
# The columns of boxes, score and class in the tables that models with NMS inside give.
_ULTRALYTICS_ROW, _YOLOV7_ROW, _SSD_ROW = (0, 4, 5), (1, 6, 5), (3, 2, 1)


def find_head(side: Side, classes: int, task: str, objectness: bool | None) -> Head | None:
    """`classes` counts the known names, `task` is Ultralytics', `objectness` the user's word."""
    outputs = side.outputs
    if task == "obb":
        return None
    if objectness is None and (head := queries(side) or _separate(side) or _table(outputs, task)):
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
    rows = rows_of(values, fields_first)
    end = 4 + named if task in ("pose", "segment") and named else rows.shape[1] - extra
    if not 5 <= end <= rows.shape[1]:
        return None
    boxes, scores = finite_rows(rows[:, :4]), finite_rows(rows[:, 4:end])
    if objectness is None:
        if len(boxes) < _FEWEST_ANCHORS or are_probabilities(rows, 1):
            return None
        if not (are_scores(scores) and cover(boxes, side)):
            return None
        objectness = _has_objectness(scores, named, side.input_size)
    if objectness is None or (objectness and end < 6):
        return None
    first, corners = 4 + objectness, are_corners(boxes)

    def decode(outputs: Arrays) -> Boxes:
        rows = rows_of(outputs[name], fields_first)
        weight = rows[:, 4] if objectness else None
        return best_classes(rows[:, :4], rows[:, first:end], corners, weight)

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
        rows = rows_of(outputs[name], fields_first=False)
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
    boxed = [n for n in boxed if not are_scores(outputs[n])] or boxed
    boxed = [
        n for n in boxed if not (outputs[n].size and are_probabilities(outputs[n], -1))
    ] or boxed
    if len(boxed) != 1 or not 2 <= len(outputs) <= 4:
        return None
    name = boxed[0]
    fields_first = outputs[name].shape[-1] != 4
    count = outputs[name].size // 4
    rest = [n for n in outputs if n != name]
    counter = next((n for n in rest if "num" in n.lower() and outputs[n].size == 1), None)
    rest = [n for n in rest if n != counter and count in outputs[n].shape and outputs[n].ndim < 4]
    labels = [n for n in rest if outputs[n].size == count and _holds_classes(n, side)]
    scored = [n for n in rest if n not in labels and are_scores(finite(outputs[n]))]
    if len(scored) != 1 or len(labels) > 1:
        return None
    if outputs[scored[0]].size != count:
        return separate_dense(name, scored[0], side, fields_first)
    order = [1, 0, 3, 2] if name.lower().startswith(_TENSORFLOW_NAMES) else [0, 1, 2, 3]
    boxes = finite_rows(rows_of(outputs[name], fields_first))
    corners = are_corners(boxes)
    if not corners and not cover(boxes, side):
        return None

    def decode(outputs: Arrays) -> Boxes:
        boxes, scores = rows_of(outputs[name], fields_first)[:, order], outputs[scored[0]].ravel()
        classes = outputs[labels[0]].ravel() if labels else np.zeros(len(scores))
        if counter:
            scores = np.where(np.arange(len(scores)) < outputs[counter].item(), scores, 0)
        return Boxes(boxes if corners else from_centres(boxes), scores, classes)

    used = (name, *scored, *labels, *filter(None, [counter]))
    # More rows than any export keeps after NMS are still anchors.
    return Head("boxes and scores", used, decode, "inside" if count <= 300 else "needed")


def _holds_classes(name: str, side: Side) -> bool:
    tensor, values = side.outputs.tensors[name], finite(side.outputs[name])
    if tensor.data.dtype.kind in "iu" and not tensor.quantization:
        return True
    named = any(word in name.lower() for word in ("class", "label")) and "score" not in name.lower()
    return are_whole(values) and (named or values.max(initial=0) > 1)


def _are_detections(boxes: Boxes) -> bool:
    found = boxes[np.flatnonzero(boxes.scores > 0)]
    return (
        are_scores(found.scores)
        and are_whole(boxes.classes)
        and are_corners(finite_rows(found.corners))
    )
