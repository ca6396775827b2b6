"""A comparison that has been measured, and a bench that starts from those figures."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from quantscope.cancel import Cancel
from quantscope.compare.comparison import Comparison
from quantscope.compare.feeding import Sample
from quantscope.compare.given import Labels
from quantscope.compare.measuring import ImageScore
from quantscope.compare.result import Result
from quantscope.compare.settings import Settings
from quantscope.compare.tasks import TaskChoice, choose_task
from quantscope.images import ImageSource
from quantscope.view import digest, work
from quantscope.view.bench import Bench
from quantscope.view.history import History
from quantscope.view.jobs import Job, Jobs
from quantscope.view.snapshot import Opened, Snapshot


@dataclass(frozen=True, eq=False)
class Question:
    """What to measure. Unlike settings, it may hold objects that have no file."""

    images: Sequence[ImageSource]
    labels: Labels | None = None
    class_names: Sequence[str] = ()
    task: TaskChoice = None
    limit: int | None = None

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


@dataclass(frozen=True, eq=False)
class Measured:
    comparison: Comparison
    question: Question
    result: Result
    scores: list[ImageScore]

    @property
    def samples(self) -> list[Sample]:
        return [score.sample for score in self.scores]

    @property
    def worst_sample(self) -> Sample:
        return digest.worst_images(self.scores)[0].sample


class MeasuredBench(Bench):
    """Opens on the worst image. Only an edit makes it measure the images again."""

    def __init__(self, jobs: Jobs, measured: Measured) -> None:
        self._measured = measured
        comparison, question = measured.comparison, measured.question
        names, inspection = list(question.class_names), comparison.inspect(measured.worst_sample)
        task = choose_task(inspection, names, comparison.reference.model.metadata, question.task)
        opened = Opened(Settings(), comparison.edited(()), measured.samples, names, task)
        first = Snapshot.of(comparison, inspection, task)
        super().__init__(jobs, opened, first, History(comparison.edits))
        self._take_measured(measured)

    def measure(self) -> None:
        if self.snapshot.edits != self._measured.comparison.edits:
            measure = partial(self._measure_edited, self.snapshot.comparison)
            self.jobs.start("measure", work.MEASURING, measure)
        else:
            self._take_measured(self._measured)

    def _measure_edited(self, comparison: Comparison, job: Job) -> None:
        def on_image(score: ImageScore, total: int) -> None:
            job.report(work.MEASURING, score.sample.index + 1, total)
            job.give_way()

        measured = self._measured.question.answer(comparison, on_image, job.cancel)
        job.post(self._take_measured, measured)

    def _take_measured(self, measured: Measured) -> None:
        self.result = measured.result
        if not measured.comparison.edits:
            self.unedited_result = measured.result
        self.scores = {score.sample.index: score for score in measured.scores}
        self.scores_changed.emit()
        self.figures_changed.emit()
