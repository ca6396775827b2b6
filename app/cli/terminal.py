"""The terminal, on which users' text must stay text."""

from rich.console import Console
from rich.text import Text

console = Console(highlight=False, emoji=False)
errors = Console(stderr=True, highlight=False, emoji=False)


def plain(text: object, style: str = "") -> Text:
    """Text that is read neither as markup nor as control codes."""
    shown = (c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in str(text))
    return Text("".join(shown), style)
