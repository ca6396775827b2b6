"""A diagnosis in the terminal."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rich.padding import Padding
from rich.text import Text

from quantscope.cli.terminal import console, plain, say

if TYPE_CHECKING:
    from quantscope.diagnose import Finding

_MOST_EDITS_SHOWN = 3
_INDENT = "   "


def print_findings(findings: Sequence["Finding"]) -> None:
    for place, finding in enumerate(findings, 1):
        state = "confirmed" if finding.confirmed else "suspected"
        style = (
            "bold" if not finding.is_fault else "bold red" if finding.confirmed else "bold yellow"
        )
        say()
        say(f"{place}. {finding.kind}" + f", {state}" * finding.is_fault, style)
        edits = [edit.describe() for edit in finding.edits[:_MOST_EDITS_SHOWN]]
        if rest := len(finding.edits) - len(edits):
            edits.append(f"{rest} more")
        lines = {
            "": finding.message,
            "Experiment: ": finding.experiment,
            "Remedy: ": finding.remedy,
            "Edits: ": "; ".join(edits),
        }
        for label, text in lines.items():
            if text:
                _indented(plain(label, "dim") + plain(text))


def _indented(line: Text) -> None:
    """In a file or a pipe, a sentence stays on one line."""
    if console.is_terminal:
        console.print(Padding.indent(line, len(_INDENT)))
    else:
        console.print(Text(_INDENT) + line, soft_wrap=True)
