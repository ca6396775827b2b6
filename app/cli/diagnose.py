"""quantscope diagnose: the comparison, and the causes of what it shows."""

import inspect
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from quantscope.cli import options, run_options
from quantscope.cli.compare import _conclude, _stopped_by_interrupt, compare, run_comparison

if TYPE_CHECKING:
    from quantscope.compare.result import Result
    from quantscope.diagnose import Finding

_LIMITS = (
    "min_sqnr",
    "min_agreement",
    "max_steps",
    "no_nan",
    "no_fallback",
    "baseline",
    "tolerance",
)
_MOST_EDITS_SHOWN = 3


def diagnose(**given: Any) -> None:
    """Compare, then find the causes of the error by undoing each and measuring again."""
    from quantscope.cli.progress import progress_bar
    from quantscope.compare.limits import Limits
    from quantscope.compare.sets import Spread
    from quantscope.diagnose import diagnose as find_causes

    settings, edits, project = run_options.with_project(
        options.settings(given), trusted=given["trust_project"]
    )
    # Limits are judged last: a run that misses one is the run whose findings are wanted.
    limits = Limits(*(given[name] for name in _LIMITS))
    result = run_comparison(
        settings,
        edits=edits,
        spread=Spread(given["workers"], given["scheduler"], given["resume"]),
        also_read=[path for path in (project, given["baseline"]) if path],
        **{name: given[name] for name in ("limit", "json", "per_channel", "everything")},
    )
    with progress_bar("Diagnosing") as advance, _stopped_by_interrupt() as cancel:
        findings = find_causes(
            settings.comparison().edited(edits),
            settings.images,
            result=result,
            progress=lambda _, done, total: advance(total, done),
            cancel=cancel,
        )
    if given["json"]:
        _write(given["json"], result, findings, per_channel=given["per_channel"])
    print_findings(findings)
    _conclude(result, limits, None)


# Typer reads these, so the two commands cannot come to differ in their arguments.
diagnose.__signature__ = inspect.signature(compare)  # type: ignore[attr-defined]
diagnose.__annotations__ = compare.__annotations__


def print_findings(findings: Sequence["Finding"]) -> None:
    from rich.padding import Padding

    from quantscope.cli.terminal import console, plain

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


def _write(
    path: Path, result: "Result", findings: Sequence["Finding"], *, per_channel: bool
) -> None:
    """Over the comparison's own document, whose destination has been checked."""
    import msgspec

    from quantscope.compare.document import as_document
    from quantscope.files import replacing

    document = as_document(result, per_channel=per_channel)
    document["findings"] = [finding.as_document() for finding in findings]
    with replacing(path, []) as stream:
        stream.write(msgspec.json.format(msgspec.json.encode(document), indent=1) + b"\n")
