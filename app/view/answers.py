"""One image's answers, ready to draw: a sentence, and rows, rectangles or pictures."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from quantscope.compare.tasks import (
    Answers,
    BoxAnswers,
    ClassAnswers,
    MaskAnswers,
    PictureAnswers,
    SequenceAnswers,
)
from quantscope.compare.tasks.detection import Detection, Status
from quantscope.compare.tasks.names import name_of, short_name
from quantscope.compare.tasks.sides import Rectangle
from quantscope.view import text
from quantscope.view.verdict import figures_sentence

Colour = tuple[int, int, int]

# Okabe and Ito's palette, which stays distinct under each kind of colour blindness.
_ORANGE, _SKY, _GREEN, _YELLOW = (230, 159, 0), (86, 180, 233), (0, 158, 115), (240, 228, 66)
_BLUE, _VERMILION, _PURPLE = (0, 114, 178), (213, 94, 0), (204, 121, 167)
_GREY = (128, 128, 128)
_CLASS_COLOURS = np.array([_SKY, _ORANGE, _GREEN, _PURPLE, _BLUE, _VERMILION, _GREY], np.uint8)
_MASK_ALPHA, _STRIPE_ALPHA, _MOST_LEGEND_ENTRIES = 140, 170, 12
# Eight levels of 255: about where a flat area starts to look different.
_VISIBLE_ERROR = 8 / 255


class BoxStyle(NamedTuple):
    """`line` is solid, dash, dot or dashdot."""

    colour: Colour
    line: str


BOX_STYLES: dict[Status, BoxStyle] = {
    "matched": BoxStyle(_SKY, "solid"),
    "borderline": BoxStyle(_YELLOW, "dot"),
    "missing": BoxStyle(_ORANGE, "dash"),
    "extra": BoxStyle(_PURPLE, "dashdot"),
}


class ClassRow(NamedTuple):
    name: str
    reference: float
    candidate: float


class DrawnBox(NamedTuple):
    """The label names any status but "matched", so that colour is never the only sign."""

    rectangle: Rectangle
    label: str
    status: Status
    style: BoxStyle


class LegendEntry(NamedTuple):
    label: str
    colour: Colour


@dataclass(frozen=True, eq=False)
class Overlays:
    """C-contiguous uint8 RGBA [H, W, 4], each to be stretched over `extent` of the photograph.

    `changes` is clear but for the changed pixels, which are striped yellow and black.
    """

    reference: np.ndarray
    candidate: np.ndarray
    changes: np.ndarray
    extent: Rectangle
    legend: list[LegendEntry]


@dataclass(frozen=True, eq=False)
class AnswerView:
    """Only the parts that suit the task are filled. All text is plain, never markup.

    `class_indices` says which classes the rows are; `candidate_scores` has every class's.
    """

    sentence: str
    classes: list[ClassRow] = field(default_factory=list)
    reference_boxes: list[DrawnBox] = field(default_factory=list)
    candidate_boxes: list[DrawnBox] = field(default_factory=list)
    overlays: Overlays | None = None
    class_indices: list[int] = field(default_factory=list)
    candidate_scores: np.ndarray | None = None


def answer_view(answers: Answers, top: int = 5) -> AnswerView:
    """`top` is the most rows of classes to give."""
    if isinstance(answers, ClassAnswers):
        indices = _classes_to_show(answers, top)
        return AnswerView(
            _class_sentence(answers),
            classes=[_class_row(answers, index) for index in indices],
            class_indices=indices,
            candidate_scores=answers.candidate,
        )
    if isinstance(answers, BoxAnswers):
        return AnswerView(
            figures_sentence(answers.counts),
            reference_boxes=[_drawn(box, answers) for box in answers.reference],
            candidate_boxes=[_drawn(box, answers) for box in answers.candidate],
        )
    if isinstance(answers, SequenceAnswers):
        expected, found = answers.texts
        if answers.counts.agreeing:
            return AnswerView(f"Both read “{expected}”.")
        return AnswerView(f"The reference reads “{expected}”; the candidate “{found}”.")
    if isinstance(answers, MaskAnswers):
        return AnswerView(figures_sentence(answers.counts), overlays=_mask_overlays(answers))
    return AnswerView(_picture_sentence(answers), overlays=_picture_overlays(answers))


def _class_sentence(answers: ClassAnswers) -> str:
    def says(top: int, probabilities: np.ndarray) -> str:
        if top < 0:
            return "gives NaN"
        return f"says {short_name(answers.names, top)} ({text.percent(probabilities[top])})"

    top = answers.reference_top
    if answers.agrees:
        before, after = (text.percent(p[top]) for p in (answers.reference, answers.candidate))
        name = short_name(answers.names, top)
        return f"Both say {name}: the reference with {before}, the candidate with {after}."
    return (
        f"The reference {says(top, answers.reference)}; "
        f"the candidate {says(answers.candidate_top, answers.candidate)}."
    )


def _classes_to_show(answers: ClassAnswers, top: int) -> list[int]:
    """Each side's top class and the likeliest of the rest, in the reference's order."""
    expected, found = answers.reference, answers.candidate
    likeliest = np.argsort(-np.fmax(expected, found), kind="stable")[:top].tolist()
    tops = [index for index in (answers.reference_top, answers.candidate_top) if index >= 0]
    chosen = list(dict.fromkeys([*tops, *likeliest]))[:top]
    return sorted(chosen, key=lambda index: -np.nan_to_num(expected[index]))


def _class_row(answers: ClassAnswers, index: int) -> ClassRow:
    scores = float(answers.reference[index]), float(answers.candidate[index])
    return ClassRow(short_name(answers.names, index), *scores)


def _drawn(box: Detection, answers: BoxAnswers) -> DrawnBox:
    height, width = answers.photograph_size
    rectangle = Rectangle(*np.clip(box.box, 0, [width, height] * 2).tolist())
    label = f"{short_name(answers.names, max(box.class_index, 0))} {box.score:.2f}"
    label += f" · {box.status}" * (box.status != "matched")
    return DrawnBox(rectangle, label, box.status, BOX_STYLES[box.status])


def _mask_overlays(answers: MaskAnswers) -> Overlays:
    """Class 0, usually the background, stays clear. Past the six largest, classes are grey."""
    union = answers.counts.union
    shown = [index for index, _ in union.most_common() if index]
    # The last row serves class −1.
    palette = np.zeros((max(shown, default=0) + 2, 4), np.uint8)
    palette[shown, :3] = _CLASS_COLOURS[np.arange(len(shown)).clip(0, len(_CLASS_COLOURS) - 1)]
    palette[shown, 3] = _MASK_ALPHA
    palette[-1] = 255
    legend = []
    for index in shown[:_MOST_LEGEND_ENTRIES]:
        name = "object" if answers.binary else name_of(answers.names, index)
        iou = answers.counts.shared[index] / union[index]
        legend.append(LegendEntry(f"{name} · IoU {iou:.2f}", tuple(palette[index, :3].tolist())))
    legend += [LegendEntry("NaN", (255, 255, 255))] * answers.counts.images_not_finite
    return Overlays(
        _outlined(answers.reference, palette),
        _outlined(answers.candidate, palette),
        _striped(answers.changed),
        answers.extent,
        [*legend, LegendEntry("changed (striped)", _YELLOW)],
    )


def _outlined(classes: np.ndarray, palette: np.ndarray) -> np.ndarray:
    picture = np.ascontiguousarray(palette[classes])
    edges = np.zeros(classes.shape, bool)
    edges[1:] = classes[1:] != classes[:-1]
    edges[:, 1:] |= classes[:, 1:] != classes[:, :-1]
    picture[edges] = 255
    return picture


def _striped(changed: np.ndarray) -> np.ndarray:
    height, width = changed.shape
    stripe = max(1, round(max(height, width) / 200))
    dark = np.add.outer(np.arange(height), np.arange(width)) // stripe % 3 == 2
    picture = np.zeros((height, width, 4), np.uint8)
    picture[changed] = (*_YELLOW, _STRIPE_ALPHA)
    picture[changed & dark] = (0, 0, 0, _STRIPE_ALPHA)
    return picture


def _picture_sentence(answers: PictureAnswers) -> str:
    if math.isnan(answers.psnr_db):
        return "The picture holds NaN or infinity."
    if answers.psnr_db == math.inf:
        return "The picture equals the reference's."
    largest = 255 * float(np.abs(answers.error).max())
    return (
        f"The picture has a PSNR of {answers.psnr_db:.1f} dB. "
        f"Its largest error is {text.number(largest)} levels of 255."
    )


def _picture_overlays(answers: PictureAnswers) -> Overlays:
    changed = ~(np.abs(answers.error) <= _VISIBLE_ERROR).all(2)
    label = f"off by more than {_VISIBLE_ERROR * 255:.0f} levels of 255 (striped)"
    return Overlays(
        _opaque(answers.reference, answers.levels),
        _opaque(answers.candidate, answers.levels),
        _striped(changed),
        answers.extent,
        [LegendEntry(label, _YELLOW)],
    )


def _opaque(values: np.ndarray, levels: tuple[float, float]) -> np.ndarray:
    black, white = levels
    picture = np.full((*values.shape[:2], 4), 255, np.uint8)
    picture[..., :3] = (
        np.nan_to_num((values.clip(black, white) - black) / (white - black)) * 255 + 0.5
    )
    return picture
