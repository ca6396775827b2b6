"""A progress bar on the error stream, which leaves no trace when it is done."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress

from quantscope.cli.terminal import errors


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[int], None]]:
    """Gives a function to call, with the total, each time that an item is done."""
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
        yield lambda total: bar.update(task, advance=1, total=total)
