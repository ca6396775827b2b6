"""What a comparison found over a set of images."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from quantscope.compare.pairs import Unpaired
from quantscope.compare.rows import Row
from quantscope.compare.shares import Share
from quantscope.compare.tasks import Accuracy
from quantscope.compare.tasks.scoring import TaskResult
from quantscope.runtimes.onnx_source import RunInfo


@dataclass(frozen=True)
class Skipped:
    image: str
    reason: str


class Match(NamedTuple):
    image: str
    run: str


class DumpedTensor(NamedTuple):
    """`paired_by` is name, content or shape. `solved` is the reading, if it had to be found."""

    name: str
    tensor: str
    paired_by: str
    solved: str


class DumpReport(NamedTuple):
    """Which run of the dump went with which image, and how its tensors were paired and read."""

    matches: list[Match]
    tensors: list[DumpedTensor]


@dataclass(frozen=True, eq=False)
class Result:
    """Rows are in running order. `complete` is False where the run was stopped early.

    With a `simulation`, `shares` divide each tensor's error between it and the candidate.
    `no_task` says what to do where a task was looked for and none was recognised.
    """

    reference: RunInfo
    candidate: RunInfo
    recipe: str | None
    images: int
    stages: list[Row]
    tensors: list[Row]
    weights: list[Row]
    unpaired: list[Unpaired]
    skipped: list[Skipped]
    task: TaskResult | None
    notes: list[str]
    complete: bool = True
    dump: DumpReport | None = None
    simulation: RunInfo | None = None
    shares: Sequence[Share] = ()
    no_task: str = ""

    @property
    def accuracy(self) -> Accuracy | None:
        """The task's figures, for a classifier."""
        return self.task.figures if self.task and isinstance(self.task.figures, Accuracy) else None

    @property
    def outputs(self) -> list[Row]:
        return [row for row in self.tensors if row.pair.kind == "output"]

    def __getitem__(self, name: str) -> Row:
        """The row of a tensor, weight or stage, by its name in either model."""
        for row in (*self.tensors, *self.weights, *self.stages):
            if name in (row.pair.reference, row.pair.candidate):
                return row
        raise KeyError(name)
