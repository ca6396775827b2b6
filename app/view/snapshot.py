"""What workers hand to a workspace. Nothing in it changes once it is handed over."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from quantscope.compare.comparison import Comparison
from quantscope.compare.edits import Edit
from quantscope.compare.feeding import Sample
from quantscope.compare.inspection import Inspection
from quantscope.compare.pairs import Observed, Pair
from quantscope.compare.result import DumpReport
from quantscope.compare.rows import Row, rows_of
from quantscope.compare.settings import Settings
from quantscope.compare.tasks import Task
from quantscope.compare.tasks.sides import sides_of
from quantscope.errors import InputError
from quantscope.images import thumbnail
from quantscope.view.answers import AnswerView, answer_view
from quantscope.view.arrangement import Grids, grids_of
from quantscope.view.digest import Overview
from quantscope.view.neighbours import Network
from quantscope.view.question import Question

_PHOTOGRAPH_SIDE = 1000


@dataclass(frozen=True, eq=False)
class Opened:
    """`comparison` is the one without edits."""

    settings: Settings
    comparison: Comparison
    samples: list[Sample]
    question: Question
    task: Task | None

    @cached_property
    def runs(self) -> list[str]:
        """The name of each sample's run, if a side is a dump."""
        report = self.comparison.dump_report(self.samples)
        return [match.run for match in report.matches] if report else []

    @property
    def files(self) -> list[Path]:
        """Everything that was read, and so must not be written over."""
        images = [image for image in self.question.images if isinstance(image, Path)]
        return [*self.comparison.files, *self.settings.side_files(), *images]


class Photograph(NamedTuple):
    """A reduced uint8 RGB copy, with the height and width of the original."""

    pixels: np.ndarray
    size: tuple[int, int]


@dataclass(frozen=True, eq=False)
class Outcome:
    """The outputs for one image, which are ready before the tensors inside are."""

    outputs: list[Row]
    answers: AnswerView | None
    photograph: Photograph | None = None

    @classmethod
    def of(cls, inspection: Inspection, task: Task | None) -> "Outcome":
        rows = worked_out(rows_of(inspection.outputs))
        if task is None:
            return cls(rows, None)
        try:
            answers = answer_view(task.read(inspection))
        except InputError as error:
            return cls(rows, AnswerView(str(error)))
        is_pictured = task.kind not in ("classes", "sequence")
        return cls(rows, answers, _photograph(inspection) if is_pictured else None)

    @classmethod
    def of_outputs(cls, outputs: list[Observed], like: Inspection, task: Task | None) -> "Outcome":
        return cls.of(replace(like, tensors=outputs), task)


@dataclass(frozen=True, eq=False)
class Snapshot:
    """One image through both sides, with its figures."""

    comparison: Comparison
    inspection: Inspection
    outcome: Outcome
    stages: list[Row]
    tensors: list[Row]
    weights: list[Row]
    network: Network
    dump: DumpReport | None
    overview: Overview

    @classmethod
    def of(cls, comparison: Comparison, inspection: Inspection, task: Task | None) -> "Snapshot":
        tensors, weights = map(worked_out, (rows_of(inspection.tensors), comparison.weight_rows))
        shares, dump = comparison.shares([inspection]), comparison.dump_report([inspection.sample])
        return cls(
            comparison,
            inspection,
            Outcome.of(inspection, task),
            worked_out(rows_of(inspection.stages)),
            tensors,
            weights,
            Network(tensors),
            dump,
            Overview.of(tensors, weights, shares, dump, 1),
        )

    @property
    def edits(self) -> tuple[Edit, ...]:
        return tuple(self.comparison.edits)

    @property
    def strip(self) -> list[Observed]:
        """The stages, and then the input if the model quantizes it for itself."""
        stages = self.inspection.stages
        if not stages or stages[-1].candidate.quantization:
            return stages
        inputs = [
            o
            for o in self.inspection.tensors
            if o.pair.kind == "input" and o.candidate.quantization
        ]
        return [*stages, *inputs[:1]]

    @cached_property
    def grids(self) -> Grids:
        return grids_of(self.inspection.tensors)

    def observe(self, pair: Pair) -> Observed | None:
        if pair.kind == "weight":
            return self.comparison.weights.observe(pair)
        return self._observed.get(pair)

    def row(self, pair: Pair) -> Row | None:
        return self._rows.get(pair)

    @property
    def pairs(self) -> list[Pair]:
        """All that can be shown. Those whose sides differ in shape have no row."""
        return [*self._observed, *(row.pair for row in self.weights)]

    @cached_property
    def _observed(self) -> dict[Pair, Observed]:
        return {each.pair: each for each in (*self.inspection.stages, *self.inspection.tensors)}

    @cached_property
    def _rows(self) -> dict[Pair, Row]:
        return {row.pair: row for row in (*self.stages, *self.tensors, *self.weights)}


def _photograph(inspection: Inspection) -> Photograph:
    size = sides_of(inspection)[0].photograph_size
    if not inspection.stages:
        return Photograph(np.full((1, 1, 3), 128, np.uint8), size)
    return Photograph(thumbnail(inspection.stages[0].reference.data, _PHOTOGRAPH_SIDE), size)


def find_row(rows: Iterable[Row], pair: Pair) -> Row | None:
    return next((row for row in rows if row.pair == pair), None)


def worked_out(rows: Sequence[Row]) -> list[Row]:
    """Rows derive their figures when first asked. Ask here, and not on the interface thread."""
    for row in rows:
        _ = row.metrics, row.worst_channel
    return list(rows)
