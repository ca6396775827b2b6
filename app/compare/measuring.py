"""The sums over the images so far."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from quantscope.compare.feeding import Sample
from quantscope.compare.inspection import Inspection
from quantscope.compare.metrics import sqnr_db
from quantscope.compare.pairs import Pair, Unpaired
from quantscope.compare.partial import Partial, StoredRow
from quantscope.compare.result import Result, Skipped
from quantscope.compare.rows import Row, Tally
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

    def scoring(self, metadata: Mapping[str, str]) -> Scoring:
        return Scoring(self.labels, self.class_names, metadata, self.task)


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

    def __init__(self, scoring: Scoring) -> None:
        self.scoring = scoring
        self.images = 0
        self.stages, self.tensors = Tally(), Tally()
        self.skipped: list[Skipped] = []
        self.unpaired: dict[str, Unpaired] = {}

    @property
    def done(self) -> int:
        """How many samples are behind it. They are always the first of the set."""
        return self.images + len(self.skipped)

    def take(self, sample: Sample, inspect: Callable[[], Inspection]) -> ImageScore:
        """Add a sample, or skip it if it cannot be read or run."""
        try:
            return self.add(inspect())
        except (ImageError, ModelError) as error:
            return self.skip(sample, error)

    def partial(self) -> Partial:
        stages, tensors = ([*map(StoredRow.of, t.rows())] for t in (self.stages, self.tensors))
        unpaired = list(self.unpaired.values())
        return Partial(self.images, stages, tensors, self.skipped, unpaired, self.scoring.counts())

    def merge(self, partial: Partial, pairs: Mapping[Pair, Pair]) -> None:
        """`pairs` gives back what a stored pair lacks, such as its parents."""
        for tally, rows in ((self.stages, partial.stages), (self.tensors, partial.tensors)):
            for row in (stored.row() for stored in rows):
                tally.merge(replace(row, pair=pairs.get(row.pair, row.pair)))
        self.images += partial.images
        self.skipped += partial.skipped
        self.unpaired = {each.name: each for each in partial.unpaired} | self.unpaired
        self.scoring.merge(partial.task)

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
            self.scoring.result,
            [*about.notes, *self.scoring.notes],
            self.done == asked,
            no_task=self.scoring.no_task,
        )

    def add(self, inspection: Inspection) -> ImageScore:
        remark = self.scoring.add(inspection)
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

    def skip(self, sample: Sample, error: Exception) -> ImageScore:
        self.skipped.append(Skipped(sample.origin, str(error)))
        return ImageScore(sample, np.nan, str(error))
