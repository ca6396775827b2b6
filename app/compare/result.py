"""What a comparison found over a set of images."""

from dataclasses import dataclass

from quantscope.compare.pairs import Unpaired
from quantscope.compare.rows import Row
from quantscope.compare.tasks import Accuracy
from quantscope.compare.tasks.scoring import TaskResult
from quantscope.runtimes.onnx_source import RunInfo


@dataclass(frozen=True)
class Skipped:
    image: str
    reason: str


@dataclass(frozen=True, eq=False)
class Result:
    """Rows are in running order. `complete` is False where the run was stopped early."""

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
