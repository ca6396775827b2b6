"""Outputs that are right, but under one another's names or in another order."""

from collections.abc import Iterator, Mapping

from quantscope.compare.pairing import match_names
from quantscope.diagnose.case import Case
from quantscope.diagnose.finding import Finding
from quantscope.diagnose.trials import output_name
from quantscope.diagnose.wording import listed, percent


def findings(case: Case) -> Iterator[Finding]:
    """Pairing follows the graph, so the figures are right even where a program would go wrong."""
    if case.source is None:
        return
    ours, theirs = case.comparison.reference.model.outputs, case.source.model.outputs
    pairs = (o.pair for o in case.inspections[0].outputs)
    holds = {
        output_name(case, p.candidate): p.reference for p in pairs if p.reference in case.found[0]
    }
    by_position = dict(zip(theirs, ours, strict=True)) if len(ours) == len(theirs) else {}
    by_name = match_names(theirs, ours) if set(ours) & set(theirs) else by_position
    for way, taken in (("name", by_name), ("position", by_position)):
        wrong = {
            name: r for name, r in taken.items() if holds.get(name, r) != r and r in case.found[0]
        }
        if wrong:
            way = "position" if taken is by_position else way
            yield _finding(case, way, {r: holds[name] for name, r in wrong.items()})
            return


def _finding(case: Case, way: str, gets: Mapping[str, str]) -> Finding:
    """`gets` says which of the reference's outputs a program receives for each that it asks for."""
    error = case.error_of(
        [{**each, **{a: each[b] for a, b in gets.items()}} for each in case.found]
    )
    removed = max(1 - case.error / error, 0.0) if error else 0.0
    swaps = listed([f"'{got}' for '{asked}'" for asked, got in list(gets.items())[:3]])
    return Finding(
        "output-order",
        next(iter(gets)),
        removed > 0.5,
        f"A program that takes the outputs by {way}, as the reference has them, gets {swaps}.",
        f"Taking them by the layers that make them removed {percent(removed)} of that error.",
        removed,
        "Name and order the outputs as the reference does, and bind them by name.",
    )
