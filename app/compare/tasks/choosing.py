"""Telling a model's task from its reference's outputs. In doubt there is none."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np

from quantscope.compare.inspection import Inspection
from quantscope.compare.settings import check_task
from quantscope.compare.tasks.classes import ClassAnswers, are_probabilities, compare_classes
from quantscope.compare.tasks.decoder import Decoder, decoder_task
from quantscope.compare.tasks.detection import BoxAnswers, compare_boxes
from quantscope.compare.tasks.heads import find_head
from quantscope.compare.tasks.lines import sequence_task
from quantscope.compare.tasks.maps import find_map, mask_task, picture_task
from quantscope.compare.tasks.names import names_in
from quantscope.compare.tasks.sides import Side, picture_input, sides_of
from quantscope.compare.tasks.task import Task, fitting_names
from quantscope.errors import InputError

TaskChoice: TypeAlias = str | Decoder | None

_EMBEDDING_SIZES = (128, 192, 256, 384, 512, 576, 768, 960, 1024, 1280, 1536, 2048, 4096)
_EMBEDDING_WORDS = ("embed", "feat", "pool", "hidden", "box", "landmark", "point")


def choose_task(
    inspection: Inspection,
    class_names: Sequence[str] = (),
    metadata: Mapping[str, str] | None = None,
    choice: TaskChoice = None,
) -> Task | None:
    """`choice` is one of `settings.TASKS` or a decoder. One that does not fit is an error."""
    if isinstance(choice, str):
        choice = check_task(choice)
    if choice == "none":
        return None
    metadata = metadata or {}
    names = class_names or names_in(metadata)
    side = sides_of(inspection)[0]
    with np.errstate(all="ignore"):
        if callable(choice):
            return decoder_task(choice, side, names)
        task = _built_in(inspection, side, names, metadata.get("task", ""), choice or "auto")
    if task is None and choice not in (None, "auto"):
        shapes = ", ".join(f"'{n}' {list(t.shape)}" for n, t in side.outputs.tensors.items())
        heads = "--task yolov5 or yolov8 if it is one, or " * (choice == "detection")
        raise InputError(
            f"The outputs ({shapes}) cannot be read as the task '{choice}'. "
            f"Give {heads}a function that reads them with --decoder FILE.py:FUNCTION."
        )
    return task


def _built_in(
    inspection: Inspection, side: Side, names: Sequence[str], declared: str, choice: str
) -> Task | None:
    insist = choice != "auto"
    # Steps of text can have a mask's proportions, but no mask's rows sum to one.
    if choice in ("auto", "sequence") and (text := sequence_task(side, names, insist=insist)):
        return text
    # The rows of a mask can pass for anchors, so a map is never tried as a detector's head.
    found = find_map(side, insist=insist) if choice in ("auto", "image", "masks") else None
    if found:
        task = None
        if choice != "masks":
            task = picture_task(found, side, picture_input(inspection), insist=insist)
        return task if task or choice == "image" else mask_task(found, side, names, insist=insist)
    if choice in ("auto", "detection", "yolov5", "yolov8"):
        objectness = {"yolov5": True, "yolov8": False}.get(choice)
        if task := _detection(side, names, declared, objectness):
            return task
    if choice in ("auto", "classes"):
        return _classes(inspection, side, names, insist or declared == "classify")
    return None


def _detection(
    side: Side, names: Sequence[str], declared: str, objectness: bool | None
) -> Task | None:
    head = find_head(side, len(names), declared, objectness)
    if head is None:
        return None
    # A list may also name a last class that stands for no object.
    spare = head.nms == "needless" and len(names) - 1 == head.classes
    names, notes = fitting_names(names[:-1] if spare else names, head.classes)

    def compare(sides: tuple[Side, Side]) -> BoxAnswers:
        boxes = head.decode(sides[0].outputs), head.decode(sides[1].outputs)
        return compare_boxes(
            boxes, sides, names, threshold=head.threshold, nms=head.nms, normalised=head.normalised
        )

    read = ", ".join(f"'{name}'" for name in head.outputs)
    return Task("detection", f"{read} as {head.description}", head.outputs, compare, notes)


def _classes(inspection: Inspection, side: Side, names: Sequence[str], insist: bool) -> Task | None:
    vectors = [o for o in inspection.outputs if sum(n > 1 for n in o.reference.shape) == 1]
    vectors = [o for o in vectors if o.reference.data.size]
    named = [o for o in vectors if o.reference.data.size == len(names)]
    # One vector among several outputs is more likely a detector's scores than classes.
    if not vectors or not (insist or named or len(side.outputs) == 1):
        return None
    pair = (named or vectors)[0].pair
    name, scores = pair.reference, side.outputs[pair.reference]
    logits = not (pair.op in ("Softmax", "Sigmoid") or are_probabilities(scores))
    if logits and not (insist or named) and _may_be_features(name, scores):
        return None
    names, notes = fitting_names(names, scores.size)

    def compare(sides: tuple[Side, Side]) -> ClassAnswers:
        return compare_classes(sides[0].outputs[name], sides[1].outputs[name], names, logits=logits)

    description = f"'{name}' as {'logits' if logits else 'probabilities'}"
    return Task("classes", description, [name], compare, notes)


def _may_be_features(name: str, values: np.ndarray) -> bool:
    """Embeddings, pooled features and coordinates have a largest element too, but no top class."""
    return bool(
        values.size in _EMBEDDING_SIZES
        or any(word in name.lower() for word in _EMBEDDING_WORDS)
        or (values.size > 16 and abs(np.linalg.norm(values.ravel()) - 1) < 1e-3)
    )
