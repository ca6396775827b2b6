"""A progress bar on the error stream, which leaves no trace when it is done."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

from rich import progress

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
