"""The terminal, on which users' text must stay text."""

import os
from collections.abc import Collection, Iterable, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

_UNLIMITED = 10_000


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """A reader that has seen enough, like `head`, must not cost the files or the exit code."""
        self.quiet = True
        os.dup2(os.open(os.devnull, os.O_WRONLY), self.file.fileno())


console = _Console(highlight=False, emoji=False)
errors = _Console(stderr=True, highlight=False, emoji=False)


def plain(text: object, style: str = "") -> Text:
    """One line of text that is read neither as markup nor as control codes."""
    line = str(text)
    if not line.isprintable():
        line = "".join(sign if sign.isprintable() else ascii(sign)[1:-1] for sign in line)
    return Text(line, style)


def say(line: object = "", style: str = "", *, whole: bool = False) -> None:
    """One line, broken between words on a screen unless it is to be copied `whole`."""
    console.print(plain(line, style), soft_wrap=whole or not console.is_terminal)


def complain(message: object) -> None:
    """Later lines are indented, so that a name with a line break cannot pass for a verdict."""
    lines = Text("\n  ").join(map(plain, str(message).split("\n")))
    errors.print(plain("Error: ", "bold red") + lines, soft_wrap=True)


def print_table(
    headings: Sequence[str],
    rows: Iterable[Sequence[str]],
    numeric: Collection[int],
    bold: Collection[int] = (),
) -> None:
    """`numeric` are columns and `bold` rows. In a file or a pipe, no name is cut in two."""
    table = Table(box=None, pad_edge=False, header_style="dim", padding=(0, 1, 0, 0))
    for index, heading in enumerate(headings):
        if index in numeric:
            table.add_column(f" {heading}", justify="right", no_wrap=True)
        else:
            table.add_column(heading, overflow="fold")
    for index, row in enumerate(rows):
        table.add_row(*map(plain, row), style="bold" * (index in bold))
    if console.is_terminal:
        console.print(table)
        return
    for line in console.render_lines(table, console.options.update_width(_UNLIMITED), pad=False):
        say("".join(segment.text for segment in line).rstrip())
