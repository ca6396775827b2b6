"""Work off the interface thread. Results come back through one function that a front end gives."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

from psygnal import Signal

from quantscope.cancel import Cancel
from quantscope.errors import Cancelled, explanation

# Runs a function on the interface thread, soon. It is called from any thread.
Deliver: TypeAlias = Callable[[Callable[[], None]], None]

_PROGRESS_SECONDS = 0.1


@dataclass(frozen=True)
class Progress:
    """A total of 0 means that the length is unknown."""

    title: str
    done: int = 0
    total: int = 0


class Job:
    """A worker's only link to the interface. What it posts is dropped once it is superseded."""

    def __init__(self, jobs: "Jobs", lane: str, title: str) -> None:
        self.cancel = Cancel()
        self.progress = Progress(title)
        self._jobs, self._lane = jobs, lane
        self._reported = 0.0

    def post(self, receiver: Callable[..., None], *arguments: Any) -> None:
        self._jobs.deliver(partial(self._arrive, receiver, arguments))

    def report(self, title: str, done: int = 0, total: int = 0) -> None:
        if title != self.progress.title or time.monotonic() - self._reported > _PROGRESS_SECONDS:
            self._reported, self.progress = time.monotonic(), Progress(title, done, total)
            self.post(self._jobs.changed.emit)

    def give_way(self) -> None:
        """Wait while anything that the user is waiting for runs."""
        while not self._jobs.quiet.wait(0.05) and not self.cancel.requested:
            pass

    def _arrive(self, receiver: Callable[..., None], arguments: tuple[Any, ...]) -> None:
        if self._jobs.current.get(self._lane) is self:
            receiver(*arguments)


class Jobs:
    """Each lane runs one job at a time, and a new job cancels the one before it.

    Lanes whose names start with the same word share a thread, and so wait for each other.
    """

    changed = Signal()
    failed = Signal(str)

    def __init__(self, deliver: Deliver, urgent_lanes: frozenset[str] = frozenset()) -> None:
        self.deliver = deliver
        self.current: dict[str, Job] = {}
        self.quiet = threading.Event()
        self.quiet.set()
        self._urgent = urgent_lanes
        self._threads: dict[str, ThreadPoolExecutor] = {}
        self._closed = False

    @property
    def progress(self) -> Progress | None:
        """That of the job that started last. Jobs without a title run unannounced."""
        titled = [job.progress for job in self.current.values() if job.progress.title]
        return titled[-1] if titled else None

    def start(
        self,
        lane: str,
        title: str,
        work: Callable[[Job], None],
        on_error: Callable[[Exception], None] | None = None,
    ) -> None:
        if self._closed:
            return
        self.stop(lane)
        job = self.current[lane] = Job(self, lane, title)
        if (thread := lane.partition(" ")[0]) not in self._threads:
            self._threads[thread] = ThreadPoolExecutor(1, f"quantscope-{thread}")
        self._note_change()
        self._threads[thread].submit(self._run, lane, job, work, on_error or self.report_error)

    def stop(self, *lanes: str) -> None:
        for lane in lanes:
            if job := self.current.pop(lane, None):
                job.cancel.request()
        self._note_change()

    def cancel(self) -> None:
        """Ask every job to end. What they have finished so far still arrives."""
        for job in self.current.values():
            job.cancel.request()

    def close(self) -> None:
        self._closed = True
        self.stop(*self.current)
        for thread in self._threads.values():
            thread.shutdown(cancel_futures=True)

    def report_error(self, error: Exception) -> None:
        if not isinstance(error, Cancelled):
            self.failed.emit(message_of(error))

    def _run(
        self,
        lane: str,
        job: Job,
        work: Callable[[Job], None],
        on_error: Callable[[Exception], None],
    ) -> None:
        try:
            job.cancel.check()
            work(job)
        except Exception as error:
            log_if_a_fault(error)
            job.post(on_error, error)
        job.post(self.stop, lane)

    def _note_change(self) -> None:
        if self._urgent.isdisjoint(self.current):
            self.quiet.set()
        else:
            self.quiet.clear()
        self.changed.emit()


def log_if_a_fault(error: BaseException) -> None:
    # A notebook's kernel may exit in the middle of a job, and Python then refuses it threads.
    exiting = isinstance(error, RuntimeError) and "interpreter shutdown" in str(error)
    if not (exiting or isinstance(error, Cancelled) or explanation(error)):
        logging.getLogger(__name__).error("quantscope met a fault of its own", exc_info=error)


def message_of(error: BaseException) -> str:
    return explanation(error) or (
        f"quantscope met a fault of its own ({type(error).__name__}: {error}). Your edits are kept."
    )
