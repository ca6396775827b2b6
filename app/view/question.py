"""What is asked of a comparison, and its answer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, TypeAlias

from quantscope.cancel import Cancel
from quantscope.compare.comparison import Comparison
from quantscope.compare.feeding import Sample
from quantscope.compare.given import Labels
from quantscope.compare.inspection import Inspection
from quantscope.compare.measuring import ImageScore
from quantscope.compare.result import Result
from quantscope.compare.tasks import Task, TaskChoice, choose_task
from quantscope.images import ImageSource
from quantscope.view.digest import Overview

if TYPE_CHECKING:
    from quantscope.diagnose import Finding

# Gets the name of a phase, the steps done in it and their expected number.
Phases: TypeAlias = Callable[[str, int, int], None]


@dataclass(frozen=True, eq=False)
class Question:
    """What to measure. Unlike settings, it may hold objects that have no file."""

    images: Sequence[ImageSource]
    labels: Labels | None = None
    class_names: Sequence[str] = ()
    task: TaskChoice = None
    limit: int | None = None

    def task_in(self, comparison: Comparison, inspection: Inspection) -> Task | None:
        metadata = comparison.reference.model.metadata
        return choose_task(inspection, self.class_names, metadata, self.task)

    def answer(
        self,
        comparison: Comparison,
        progress: Callable[[ImageScore, int], None] | None = None,
        cancel: Cancel | None = None,
        *,
        workers: int | None = None,
        scheduler: str | None = None,
    ) -> "Measured":
        scores = []

        def keep(score: ImageScore, total: int) -> None:
            scores.append(score)
            if progress:
                progress(score, total)

        result = comparison.measure(
            self.images,
            labels=self.labels,
            class_names=self.class_names,
            task=self.task,
            limit=self.limit,
            workers=workers,
            scheduler=scheduler,
            progress=keep,
            cancel=cancel,
        )
        return Measured(comparison, self, result, scores)

    def diagnose(
        self,
        comparison: Comparison,
        known: "Measured | None",
        progress: Phases | None,
        cancel: Cancel,
    ) -> "list[Finding]":
        """`known` is the answer for this comparison, if that is known."""
        from quantscope.diagnose import diagnose

        return diagnose(
            comparison,
            self.images,
            task=self.task,
            class_names=self.class_names,
            result=known.result if known else None,
            scores=known.scores if known else (),
            progress=progress,
            cancel=cancel,
        )


@dataclass(frozen=True, eq=False)
class Measured:
    comparison: Comparison
    question: Question
    result: Result
    scores: list[ImageScore]

    @property
    def samples(self) -> list[Sample]:
        return [score.sample for score in self.scores]

    @cached_property
    def overview(self) -> Overview:
        result = self.result
        return Overview.of(
            result.tensors, result.weights, result.shares, result.dump, result.images
        )
