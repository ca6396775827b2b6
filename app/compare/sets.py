"""Measuring a set of images."""

from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from quantscope.cancel import Cancel
from quantscope.compare.feeding import Sample
from quantscope.compare.measuring import ImageScore, Measurement, Questions
from quantscope.compare.result import Result
from quantscope.errors import Cancelled

if TYPE_CHECKING:
    from quantscope.compare.comparison import Comparison


@dataclass(frozen=True)
class Spread:
    workers: int | None = None
    scheduler: str | None = None
    resume: Path | None = None


def measure_set(
    comparison: "Comparison",
    samples: Sequence[Sample],
    questions: Questions,
    spread: Spread,
    progress: Callable[[ImageScore, int], None] | None,
    cancel: Cancel,
) -> Result:
    measurement = Measurement(questions, comparison.reference.model.metadata)
    scores = measurement.stream(lambda sample: comparison.inspect(sample, cancel), samples)
    with closing(scores), suppress(Cancelled):
        for score in scores:
            if progress:
                progress(score, len(samples))
    return measurement.result(len(samples), comparison.about())
