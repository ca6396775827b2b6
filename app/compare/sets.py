"""Measuring a set of images: on threads, in other processes or on a cluster, and across runs."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from quantscope.cancel import Cancel
from quantscope.compare.checkpoint import Checkpoint
from quantscope.compare.feeding import Sample
from quantscope.compare.inspection import Inspection
from quantscope.compare.measuring import ImageScore, Measurement, Questions
from quantscope.compare.pairs import Pair
from quantscope.compare.result import Result
from quantscope.compare.streaming import in_order
from quantscope.errors import Cancelled, ImageError, InputError

if TYPE_CHECKING:
    from quantscope.compare.comparison import Comparison

MAX_WORKERS = 512


@dataclass(frozen=True)
class Spread:
    """Where the work is done, and where its sums are kept meanwhile."""

    workers: int | None = None
    scheduler: str | None = None
    resume: Path | None = None

    def __post_init__(self) -> None:
        if self.workers and self.scheduler:
            raise InputError("A cluster has workers of its own. Give --workers or --scheduler.")
        if self.workers is not None and not 1 <= self.workers <= MAX_WORKERS:
            raise InputError(f"There cannot be {self.workers} workers. Give 1 to {MAX_WORKERS}.")


def measure_set(
    comparison: "Comparison",
    samples: Sequence[Sample],
    questions: Questions,
    spread: Spread,
    progress: Callable[[ImageScore, int], None] | None,
    cancel: Cancel,
) -> Result:
    run = _Run(comparison, samples, questions, spread, cancel)
    with closing(run.scores()) as scores, suppress(Cancelled):
        for score in scores:
            if progress:
                progress(score, len(samples))
    result = run.measurement.result(len(samples), comparison.about())
    notes = run.checkpoint.finish(run.measurement, complete=result.complete)
    return replace(result, notes=[*result.notes, *notes])


class _Run:
    def __init__(
        self,
        comparison: "Comparison",
        samples: Sequence[Sample],
        questions: Questions,
        spread: Spread,
        cancel: Cancel,
    ) -> None:
        self._comparison, self._samples, self._questions = comparison, samples, questions
        self._spread, self._cancel = spread, cancel
        self._pairs: dict[Pair, Pair] = {}
        self.measurement = Measurement(questions.scoring(comparison.reference.model.metadata))
        self.checkpoint = Checkpoint(spread.resume, comparison, samples, questions)

    def scores(self) -> Generator[ImageScore, None, None]:
        measurement, earlier = self.measurement, self.checkpoint.load()
        first = yield from self._first_readable(counted=earlier is None)
        if first is None:
            return
        # The first image opens the models, settles the task and shows how much memory one takes.
        sample, size = first.sample, first.size_in_bytes
        seen = (each.pair for each in (*first.stages, *first.tensors))
        self._pairs = {pair: pair for pair in (*self._comparison.pairing.probes, *seen)}
        measurement.scoring.choose(first)
        if earlier:
            measurement.merge(earlier, self._pairs)
        else:
            yield measurement.add(first)
        del first
        rest = self._samples[measurement.done :]
        elsewhere = self._spread.workers or self._spread.scheduler
        with closing(
            self._elsewhere(sample, rest) if elsewhere else self._here(rest, size)
        ) as scores:
            for score in scores:
                self.checkpoint.keep_up(measurement)
                yield score

    def _inspect(self, sample: Sample) -> Inspection:
        return self._comparison.inspect(sample, self._cancel)

    def _first_readable(self, *, counted: bool) -> Generator[ImageScore, None, Inspection | None]:
        for sample in self._samples:
            try:
                return self._inspect(sample)
            except ImageError as error:
                if counted:
                    yield self.measurement.skip(sample, error)
        return None

    def _here(self, samples: Sequence[Sample], size: int) -> Generator[ImageScore, None, None]:
        with closing(in_order(self._inspect, samples, size)) as futures:
            for sample, future in futures:
                score = self.measurement.take(sample, future.result)
                del future
                yield score

    def _elsewhere(
        self, first: Sample, samples: Sequence[Sample]
    ) -> Generator[ImageScore, None, None]:
        from quantscope.compare.pools import measure_in_chunks, pool_for

        if not samples:
            return
        pool = pool_for(
            self._comparison, self._questions, first, self._spread.workers, self._spread.scheduler
        )
        chunks = measure_in_chunks(pool, samples, self._questions.labels, self._cancel)
        with closing(pool), closing(chunks):
            for chunk, measured in chunks:
                self.measurement.merge(measured.partial, self._pairs)
                for sample, figures in zip(chunk, measured.scores, strict=True):
                    yield ImageScore(sample, *figures)
