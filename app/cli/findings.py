"""A diagnosis in the terminal."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rich.padding import Padding

from quantscope.cli.terminal import console, plain

if TYPE_CHECKING:
    from quantscope.diagnose import Finding

_MOST_EDITS_SHOWN = 3


def print_findings(findings: Sequence["Finding"]) -> None:
    for place, finding in enumerate(findings, 1):
        state = "confirmed" if finding.confirmed else "suspected"
        style = (
            "bold" if not finding.is_fault else "bold red" if finding.confirmed else "bold yellow"
        )
        console.print()
        console.print(plain(f"{place}. {finding.kind}" + f", {state}" * finding.is_fault, style))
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
                console.print(
                    Padding(plain(label, "dim") + plain(text), (0, 0, 0, 3), expand=False)
                )
