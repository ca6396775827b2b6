"""A model's outputs against the reference's, with nothing exposed and default settings."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from timeit import timeit
from typing import Any

import numpy as np

from quantscope.cancel import Cancel
from quantscope.compare.feeding import Fed, Sample
from quantscope.compare.inspection import Inspection
from quantscope.compare.metrics import sqnr_db
from quantscope.compare.pairs import Observed, Pair
from quantscope.compare.tasks import Accuracy, BoxCounts, TaskChoice
from quantscope.compare.tasks.scoring import Scoring, TaskResult
from quantscope.graph.half import uses_half, widened
from quantscope.graph.model import Model
from quantscope.kernels.arrays import to_host
from quantscope.kernels.quantize import real_values
from quantscope.repair.exposing import exposing
from quantscope.repair.fix.steps import Values
from quantscope.runtimes.providers import Provider
from quantscope.runtimes.session import Session
from quantscope.tensors import Tensor

_POOR_DB = 10
_TIMED_RUNS = 4


@dataclass(frozen=True)
class Score:
    """`sqnr_db` is that of the worst output, and NaN where one holds NaN or changes shape."""

    model: str
    images: int
    sqnr_db: float
    task: TaskResult | None

    @property
    def is_poor(self) -> bool:
        """Whether the outputs are so far off that no one should deploy the model."""
        figures = self.task.figures if self.task else None
        if isinstance(figures, BoxCounts) and figures.reference_boxes:
            # Boxes that only change places in a list ruin the SQNR, and do no harm.
            return _are_few(figures.matched + figures.borderline, figures.reference_boxes)
        few = isinstance(figures, Accuracy) and _are_few(figures.agreeing, figures.images)
        return few or not self.sqnr_db >= _POOR_DB

    def record(self) -> dict[str, Any]:
        task = self.task and {"kind": self.task.kind, **self.task.figures.record()}
        return vars(self) | {"task": task}


def _are_few(agreeing: int, answers: int) -> bool:
    """Under two thirds, by more than chance does to so few."""
    return agreeing < 2 / 3 * answers - answers**0.5


class Outputs:
    """Runs a model on the CPU as it is written. fp16 is simulated, as the CPU would hide it."""

    def __init__(self, model: Model, names: Sequence[str] | None = None, threads: int = 1) -> None:
        self._names = model.outputs if names is None else names
        runnable = widened(model, keep_rounding=True) if uses_half(model) else model
        self._session = Session(exposing(runnable, self._names), Provider(), threads)

    def __call__(self, feeds: Values, cancel: Cancel) -> Values:
        return self._session.run(feeds, self._names, cancel) if self._names else {}


def time_ratio(model: Outputs, reference: Outputs, feeds: Values, cancel: Cancel) -> float:
    """Of the best of a few runs each. They take turns, so that other work slows both alike."""
    runs = [partial(run, feeds, cancel) for run in (model, reference)]
    seconds = np.min([[timeit(run, number=1) for run in runs] for _ in range(_TIMED_RUNS)], axis=0)
    return float(seconds[0] / seconds[1])


def inspection_of(
    reference: Model, sample: Sample, fed: Fed, expected: Values, found: Values, batch: int
) -> Inspection:
    """Of the outputs alone. Both sides were fed `fed.reference`, in a batch of this size."""

    def tensor(array: np.ndarray) -> Tensor:
        return Tensor(array[:1] if batch > 1 and array.shape[:1] == (batch,) else array, "")

    outputs = []
    for name in reference.outputs:
        if isinstance(expected[name], np.ndarray) and expected[name].dtype.kind in "biuf":
            op = reference.producers[name].op_type if name in reference.producers else ""
            pair = Pair("output", name, name, op)
            outputs.append(Observed(pair, tensor(expected[name]), tensor(found[name])))
    stages = [Observed(stage.pair, stage.expected, stage.expected) for stage in fed.stages]
    return Inspection(sample, stages, outputs, [])


class Scorer:
    def __init__(
        self, label: str, reference: Model, class_names: Sequence[str], task: TaskChoice
    ) -> None:
        self._label, self._images = label, 0
        self._scoring = Scoring({}, class_names, reference.metadata, task)
        self._sums: dict[str, np.ndarray] = {}

    def add(self, inspection: Inspection) -> None:
        self._scoring.add(inspection)
        self._images += 1
        for output in inspection.outputs:
            powers = np.full(2, np.nan)
            if output.comparable:
                sides = output.reference, output.candidate
                expected, found = (to_host(real_values(side)).astype(float) for side in sides)
                finite = np.isfinite(expected)
                errors = found[finite] - expected[finite]
                powers = np.array([np.square(expected[finite]).sum(), np.square(errors).sum()])
            self._sums[output.pair.reference] = self._sums.get(output.pair.reference, 0) + powers

    @property
    def score(self) -> Score:
        ratios = [
            sqnr_db(signal, noise, ~np.isfinite(noise)) for signal, noise in self._sums.values()
        ]
        return Score(
            self._label, self._images, float(np.min(ratios or [np.nan])), self._scoring.result
        )
