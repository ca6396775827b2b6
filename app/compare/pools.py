"""Sharing chunks of images out, and taking each one's sums back once and in order."""

import multiprocessing
import os
import signal
import threading
import uuid
from collections import deque
from collections.abc import Generator, Iterator, Mapping, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import Any, Protocol

from quantscope.cancel import Cancel
from quantscope.compare import worker
from quantscope.compare.comparison import Comparison
from quantscope.compare.feeding import Sample
from quantscope.compare.measuring import Questions
from quantscope.compare.worker import Assignment, Measured, Parcel
from quantscope.errors import ModelError
from quantscope.runtimes.providers import core_count

# A chunk's sums cost about as much to send as one image does to run.
_LONGEST_CHUNK, _CHUNK_BYTES = 32, 8 * 2**20
_MOST_TRIES = 3


class Pool(Protocol):
    """`collect` raises TimeoutError while the work goes on, and BrokenExecutor if it is lost."""

    @property
    def size(self) -> int: ...

    def pack(self, sample: Sample) -> Parcel: ...

    def submit(self, parcels: Sequence[Parcel], labels: Mapping[int, int]) -> Any: ...

    def collect(self, future: Any) -> Measured: ...

    def close(self) -> None: ...


def pool_for(
    comparison: Comparison,
    questions: Questions,
    first: Sample,
    workers: int | None,
    scheduler: str | None,
) -> Pool:
    arguments = {
        **comparison.arguments,
        "recipe": comparison.feeder.recipe,
        "candidate_recipe": comparison.feeder.candidate_recipe,
        "threads": max(1, core_count() // workers) if workers else 1,
    }
    # Each chunk brings its own labels. One is enough to show that there are some.
    some = dict(list(questions.labels.items())[:1])
    assignment = Assignment(
        uuid.uuid4().hex,
        arguments,
        comparison.edits,
        replace(questions, labels=some),
        Parcel(first),
    )
    if scheduler is None:
        return _Processes(assignment, workers or 1)
    from quantscope.compare.cluster import Cluster

    return Cluster(assignment, scheduler)


def measure_in_chunks(
    pool: Pool, samples: Sequence[Sample], labels: Mapping[int, int], cancel: Cancel
) -> Generator[tuple[list[Sample], Measured], None, None]:
    """A chunk's sums count only when they arrive here, so one that runs twice counts once."""

    def submit(parcels: list[Parcel]) -> Any:
        indices = (parcel.sample.index for parcel in parcels)
        return pool.submit(parcels, {index: labels[index] for index in indices if index in labels})

    def next_done() -> tuple[list[Sample], Measured]:
        parcels, future = waiting.popleft()
        for _ in range(_MOST_TRIES):
            try:
                return [parcel.sample for parcel in parcels], _await(pool, future, cancel)
            except BrokenExecutor:
                future = submit(parcels)
        raise ModelError(
            f"Workers keep dying on the images from {parcels[0].sample.name} to "
            f"{parcels[-1].sample.name}. They may lack memory: use fewer, or smaller images."
        )

    waiting: deque[tuple[list[Parcel], Any]] = deque()
    for parcels in _chunks(pool, samples):
        waiting.append((parcels, submit(parcels)))
        if len(waiting) >= 2 * pool.size:
            yield next_done()
    while waiting:
        yield next_done()


def _chunks(pool: Pool, samples: Sequence[Sample]) -> Iterator[list[Parcel]]:
    """They shrink toward the end, so that all workers finish together."""
    chunk: list[Parcel] = []
    for left, sample in zip(range(len(samples), 0, -1), samples, strict=True):
        chunk.append(pool.pack(sample))
        size = sum(len(parcel.content or b"") for parcel in chunk)
        if len(chunk) >= min(_LONGEST_CHUNK, left // (2 * pool.size)) or size > _CHUNK_BYTES:
            yield chunk
            chunk = []


def _await(pool: Pool, future: Any, cancel: Cancel) -> Measured:
    while True:
        cancel.check()
        try:
            return pool.collect(future)
        except TimeoutError:
            continue


class _Processes:
    """On this machine. When one process dies the executor ends them all, and a new one starts."""

    def __init__(self, assignment: Assignment, size: int) -> None:
        self._assignment, self.size = assignment, size
        self._lifeline = multiprocessing.Pipe(duplex=False)
        self._executor = self._start()

    def pack(self, sample: Sample) -> Parcel:
        return Parcel(sample)

    def submit(self, parcels: Sequence[Parcel], labels: Mapping[int, int]) -> Any:
        task = worker.measure_chunk, self._assignment.key, parcels, labels
        try:
            return self._executor.submit(*task)
        except BrokenExecutor:
            self.close()
            self._executor = self._start()
            return self._executor.submit(*task)

    def collect(self, future: Any) -> Measured:
        return future.result(timeout=0.1)

    def close(self) -> None:
        self._executor.shutdown(kill_workers=True)

    def _start(self) -> Any:
        # Unlike the standard library's, it needs no guard in the user's script and sends lambdas.
        from loky import ProcessPoolExecutor

        given = self._assignment, self._lifeline[0]
        executor = ProcessPoolExecutor(self.size, initializer=_enlist, initargs=given)
        # The first task starts the processes, which would be open to Ctrl-C while they import.
        with _interrupts_ignored():
            executor.submit(int)
        return executor


@contextmanager
def _interrupts_ignored() -> Iterator[None]:
    """Processes that start meanwhile inherit this. Only the main thread can arrange it."""
    with ExitStack() as restoring:
        with suppress(ValueError):
            before = signal.signal(signal.SIGINT, signal.SIG_IGN)
            restoring.callback(signal.signal, signal.SIGINT, before)
        yield


def _enlist(assignment: Assignment, lifeline: Any) -> None:
    # Ctrl-C reaches the whole group of processes, and is for the one that has the sums.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, args=(lifeline,), daemon=True).start()
    worker.accept(assignment)


def _end_with_parent(lifeline: Any) -> None:
    """Nothing is ever sent, but the pipe closes even if the parent is killed."""
    with suppress(EOFError, OSError):
        lifeline.recv_bytes()
    os._exit(1)
