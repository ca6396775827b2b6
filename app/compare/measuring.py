"""Streaming a set of images into sums."""

from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from quantscope.compare.feeding import Sample
from quantscope.compare.inspection import Inspection
from quantscope.compare.metrics import sqnr_db
from quantscope.compare.pairs import Unpaired
from quantscope.compare.result import Result, Skipped
from quantscope.compare.rows import Row, Tally
from quantscope.compare.streaming import in_order
from quantscope.compare.tasks import TaskChoice as TaskChoice
from quantscope.compare.tasks.scoring import Scoring
from quantscope.errors import Cancelled, ImageError, ModelError
from quantscope.runtimes.onnx_source import RunInfo


@dataclass(frozen=True)
class ImageScore:
    """How one image fared: the SQNR of its worst output, or why it was skipped.

    The SQNR is NaN also where an output has no one shape on both sides, as after NMS.
    `remark` says in a few words what became of the answer, such as "tabby → pail".
    """

    sample: Sample
    sqnr_db: float
    problem: str = ""
    remark: str = ""


@dataclass(frozen=True)
class Questions:
    """What is asked of the outputs. `labels` are keyed by a sample's index."""

    labels: Mapping[int, int]
    class_names: Sequence[str]
    task: TaskChoice


@dataclass(frozen=True)
class About:
    """The parts of a result that do not depend on the images."""

    reference: RunInfo
    candidate: RunInfo
    recipe: str | None
    weights: list[Row]
    unpaired: list[Unpaired]
    notes: list[str]


class Measurement:
    """The sums so far."""

    def __init__(self, questions: Questions, metadata: Mapping[str, str]) -> None:
        self._scoring = Scoring(questions.labels, questions.class_names, metadata, questions.task)
        self.images = 0
        self.stages, self.tensors = Tally(), Tally()
        self.skipped: list[Skipped] = []
        self.unpaired: dict[str, Unpaired] = {}

    def stream(
        self, inspect: Callable[[Sample], Inspection], samples: Sequence[Sample]
    ) -> Generator[ImageScore, None, None]:
        # The first image runs alone: it opens the models, and shows how much memory one takes.
        remaining, size = iter(samples), 0
        for sample in remaining:
            try:
                inspection = inspect(sample)
            except ImageError as error:
                yield self._skip(sample, error)
                continue
            size = inspection.size_in_bytes
            yield self._add(inspection)
            del inspection
            break
        with closing(in_order(inspect, remaining, size)) as futures:
            for sample, future in futures:
                try:
                    score = self._add(future.result())
                except (ImageError, ModelError) as error:
                    score = self._skip(sample, error)
                del future
                yield score

    def result(self, asked: int, about: About) -> Result:
        if not self.images and len(self.skipped) < asked:
            raise Cancelled
        if not self.images:
            first = self.skipped[0].reason
            raise ImageError(
                first if asked == 1 else f"None of the {asked} images can be used. {first}"
            )
        return Result(
            about.reference,
            about.candidate,
            about.recipe,
            self.images,
            self.stages.rows(),
            self.tensors.rows(),
            about.weights,
            [*about.unpaired, *self.unpaired.values()],
            self.skipped,
            self._scoring.result,
            [*about.notes, *self._scoring.notes],
            self.images + len(self.skipped) == asked,
        )

    def _add(self, inspection: Inspection) -> ImageScore:
        remark = self._scoring.add(inspection)
        for stage in inspection.stages:
            if stage.comparable:
                self.stages.add(stage)
        outputs = []
        for observed in inspection.tensors:
            totals = self.tensors.add(observed) if observed.comparable else None
            if observed.pair.kind == "output":
                outputs.append(np.nan if totals is None else sqnr_db(*totals))
        for unpaired in inspection.unpaired:
            self.unpaired.setdefault(unpaired.name, unpaired)
        self.images += 1
        return ImageScore(inspection.sample, float(np.min(outputs or [np.nan])), remark=remark)

    def _skip(self, sample: Sample, error: Exception) -> ImageScore:
        self.skipped.append(Skipped(sample.origin, str(error)))
        return ImageScore(sample, np.nan, str(error))
