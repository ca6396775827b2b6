"""Long work in a terminal: a progress bar that leaves no trace, and Ctrl-C."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

from rich import progress

from quantscope.cancel import Cancel
from quantscope.cli.terminal import errors


class Advance(Protocol):
    def __call__(self, total: int, done: int | None = None) -> None: ...


@contextmanager
def progress_bar(title: str) -> Iterator[Advance]:
    """Gives a function to call as each item is done, with the total and perhaps the count."""
    columns = (
        progress.TextColumn(title),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
    )
    with progress.Progress(
        *columns,
        console=errors,
        transient=True,
        disable=not errors.is_terminal,
        refresh_per_second=5,
    ) as bar:
        task = bar.add_task(title, total=None)

        def advance(total: int, done: int | None = None) -> None:
            bar.update(task, total=total, advance=1, completed=done)

        yield advance


@contextmanager
def stopped_by_interrupt() -> Iterator[Cancel]:
    """Ctrl-C ends the run between two images, so that the sums so far can be reported."""
    cancel = Cancel()
    before = signal.signal(signal.SIGINT, lambda *_: cancel.request())
    try:
        yield cancel
    finally:
        signal.signal(signal.SIGINT, before)
