"""Long work in a terminal: a progress bar that leaves no trace, and Ctrl-C."""

import math
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Protocol

from rich import progress

from quantscope.cancel import Cancel
from quantscope.cli.terminal import errors

_INSISTING_SECONDS = 0.5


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
    bar = progress.Progress(*columns, console=errors, transient=True, refresh_per_second=5)
    task = bar.add_task(title, total=None)
    with bar if errors.is_terminal else nullcontext():

        def advance(total: int, done: int | None = None) -> None:
            bar.update(task, total=total, advance=1, completed=done)

        yield advance


@contextmanager
def stopped_by_interrupt() -> Iterator[Cancel]:
    """Ctrl-C asks the work to stop, so that what is done can be reported. A second one insists."""
    cancel, asked_at = Cancel(), math.inf

    def request(*_: object) -> None:
        nonlocal asked_at
        # A wrapper such as `timeout` passes one key press on as two signals.
        if time.monotonic() - asked_at > _INSISTING_SECONDS:
            raise KeyboardInterrupt
        asked_at = min(asked_at, time.monotonic())
        cancel.request()

    before = signal.signal(signal.SIGINT, request)
    try:
        yield cancel
    finally:
        signal.signal(signal.SIGINT, before)
