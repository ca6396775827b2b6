"""One image's outputs with the reference, the unedited candidate and the edited one in a row."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from quantscope.compare.rows import Row
from quantscope.compare.tasks.sides import Rectangle
from quantscope.view import text
from quantscope.view.answers import AnswerView, DrawnBox
from quantscope.view.snapshot import Outcome

# Words, and the share of the cell that a bar fills.
Cell = tuple[str, float | None]


class Frame(NamedTuple):
    """What to draw on one copy of the photograph."""

    title: str
    boxes: Sequence[DrawnBox] = ()
    overlay: np.ndarray | None = None
    extent: Rectangle | None = None


class Sides(NamedTuple):
    """Either frames, or lines that each have a cell under each title."""

    frames: list[Frame]
    titles: list[str]
    lines: list[tuple[str, list[Cell]]]


def sides_of(outcome: Outcome, unedited: Outcome | None) -> Sides:
    named = {"Unedited": unedited, "Edited": outcome} if unedited else {"Candidate": outcome}
    views = {title: each.answers for title, each in named.items() if each.answers}
    answers = outcome.answers
    if answers and answers.classes:
        return Sides([], ["Reference", *views], _class_lines(answers, list(views.values())))
    if answers and outcome.photograph:
        return Sides(_frames(answers, views), [], [])
    figures = [{row.pair.reference: row.sqnr_db for row in each.outputs} for each in named.values()]
    lines: list[tuple[str, list[Cell]]] = [
        (name, [(text.decibels(side.get(name), " dB"), None) for side in figures])
        for name in (row.pair.reference for row in _worst_first(outcome.outputs))
    ]
    return Sides([], list(named), lines)


def headline(outcome: Outcome, unedited: Outcome | None) -> str:
    """The worst output's SQNR, before and after the edits."""
    outcomes = [each for each in (unedited, outcome) if each and each.outputs]
    return " → ".join(
        text.decibels(_worst_first(each.outputs)[0].sqnr_db, " dB") for each in outcomes
    )


def _worst_first(rows: Sequence[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: row.rank)


def _class_lines(answers: AnswerView, views: Sequence[AnswerView]) -> list[tuple[str, list[Cell]]]:
    sides = [view.candidate_scores for view in views]
    lines: list[tuple[str, list[Cell]]] = []
    for index, row in zip(answers.class_indices, answers.classes, strict=True):
        shares = [row.reference, *(math.nan if s is None else float(s[index]) for s in sides)]
        lines.append((row.name, [(text.percent(share) or "NaN", share) for share in shares]))
    return lines


def _frames(answers: AnswerView, views: dict[str, AnswerView]) -> list[Frame]:
    if (overlays := answers.overlays) is None:
        found = [Frame(title, view.candidate_boxes) for title, view in views.items()]
        return [Frame("Reference", answers.reference_boxes), *found]
    pictures = {
        "Reference": overlays.reference,
        **{title: view.overlays.candidate for title, view in views.items() if view.overlays},
        "Changed": overlays.changes,
    }
    return [Frame(title, (), picture, overlays.extent) for title, picture in pictures.items()]
