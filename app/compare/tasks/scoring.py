"""A task's figures over a set of images."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from quantscope.compare.inspection import Inspection
from quantscope.compare.tasks.choosing import TaskChoice, choose_task
from quantscope.compare.tasks.classes import Accuracy, ClassAnswers
from quantscope.compare.tasks.task import Figures, Kind, Task, Unreadable
from quantscope.errors import InputError


@dataclass(frozen=True)
class TaskResult:
    """`description` says how the outputs were read."""

    kind: Kind
    description: str
    figures: Figures


class Scoring:
    """Chooses the task on the first image, then keeps only counts. `labels` go by sample index."""

    def __init__(
        self,
        labels: Mapping[int, int],
        class_names: Sequence[str],
        metadata: Mapping[str, str],
        choice: TaskChoice,
    ) -> None:
        self._labels, self._class_names, self._metadata = labels, class_names, metadata
        self._choice = choice
        self._chosen = False
        self._task: Task | None = None
        self._figures: Figures | None = None
        self._unread, self._why_unread = 0, ""

    def choose(self, inspection: Inspection) -> None:
        """Settle the task on this image, unless that is done."""
        if not self._chosen:
            self._task, self._chosen = self._choose(inspection), True
            self._figures = self._task.new_figures() if self._task else None

    def fresh(self, labels: Mapping[int, int]) -> "Scoring":
        """The same task, with nothing counted."""
        twin = Scoring(labels, self._class_names, self._metadata, self._choice)
        twin._task, twin._chosen = self._task, self._chosen
        twin._figures = self._task.new_figures() if self._task else None
        return twin

    def counts(self) -> dict[str, Any]:
        figures = vars(self._figures) if self._figures else {}
        return {"figures": dict(figures), "unread": self._unread, "why": self._why_unread}

    def merge(self, counts: Mapping[str, Any]) -> None:
        """Add what another `Scoring` of the same task has counted."""
        self._unread += counts["unread"]
        self._why_unread = self._why_unread or counts["why"]
        for name, theirs in counts["figures"].items():
            mine = getattr(self._figures, name)
            if isinstance(mine, tuple):
                merged: Any = tuple(theirs) if counts["figures"]["images"] else mine
            elif name.startswith("worst_"):
                merged = float(np.maximum(mine, theirs))
            else:
                merged = mine + type(mine)(theirs)
            setattr(self._figures, name, merged)

    def add(self, inspection: Inspection) -> str:
        """Count one image, and return a few words on it."""
        self.choose(inspection)
        if self._task is None or self._figures is None:
            return ""
        sample = inspection.sample
        try:
            answers = self._task.read(inspection)
        except Unreadable as error:
            self._unread += 1
            self._why_unread = self._why_unread or f"{sample.name}: {error}"
            return "answers not read"
        except InputError as error:
            raise InputError(f"{sample.name}: {error}") from error
        self._figures.add(answers)  # type: ignore[arg-type]
        if (label := self._labels.get(sample.index)) is not None:
            assert isinstance(self._figures, Accuracy) and isinstance(answers, ClassAnswers)
            self._figures.add_label(answers, label, sample.name)
        return answers.remark

    @property
    def result(self) -> TaskResult | None:
        """None if any image went unread: those differ most, so the rest would flatter."""
        if self._task is None or self._figures is None or self._unread:
            return None
        return TaskResult(self._task.kind, self._task.description, self._figures)

    @property
    def notes(self) -> list[str]:
        if self._unread:
            return [
                f"There are no task figures, because the answers to {self._unread:,} of the "
                f"images cannot be read. {self._why_unread}"
            ]
        doubts = self._figures.doubts if isinstance(self._figures, Accuracy) else []
        return [*self._task.notes, *doubts] if self._task else []

    @property
    def no_task(self) -> str:
        """Empty if there is a task, or if none was wanted and nothing is lost by that."""
        unused = ", so --classes is unused" * bool(self._class_names)
        if self._task:
            return ""
        if isinstance(self._choice, str) and self._choice.lower() == "none":
            return unused and f"none{unused}"
        return f"none recognised{unused} · --task or --decoder says how to read the outputs"

    def _choose(self, inspection: Inspection) -> Task | None:
        given = inspection, self._class_names, self._metadata
        if not self._labels:
            return choose_task(*given, self._choice)
        if self._choice in (None, "auto"):
            try:
                return choose_task(*given, "classes")
            except InputError as cause:
                raise InputError(
                    "Labels need a classifier, but no output is one vector. Leave them out."
                ) from cause
        task = choose_task(*given, self._choice)
        if task is None or task.kind != "classes":
            raise InputError("Labels need the task 'classes'. Choose it, or leave them out.")
        return task
