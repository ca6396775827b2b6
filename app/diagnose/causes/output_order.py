"""Outputs that are right, but under one another's names or in another order."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from quantscope.compare.pairing import match_names
from quantscope.diagnose.case import Case
from quantscope.diagnose.finding import Finding
from quantscope.diagnose.output_error import Outputs
from quantscope.diagnose.suspect import Suspect
from quantscope.diagnose.trials import Change, output_name
from quantscope.diagnose.wording import listed, percent

_FAR_BETTER = 0.2
_REMEDY = "Name and order the outputs as the reference does, and bind them by name."


def suspects(case: Case) -> Iterator[Suspect]:
    """Where outputs pair by name alone, as a dump's do, another may fit far better."""
    gets = {}
    for asked in case.error_of.slices:
        shape = case.error_of.expected[0][asked].shape
        alike = [name for name, array in case.found[0].items() if array.shape == shape]
        errors = {n: case.error_of.of(asked, [each[n] for each in case.found]) for n in alike}
        best = min(errors, key=errors.__getitem__, default=asked)
        if asked in errors and errors[best] < _FAR_BETTER * min(errors[asked], 1):
            gets[best] = asked
    if gets:
        swaps = listed([f"'{name}' holds '{held}'" for name, held in list(gets.items())[:3]])
        message = f"The outputs are under one another's names: {swaps}."
        finding = Finding("output-order", next(iter(gets)), False, message, remedy=_REMEDY)
        yield Suspect(finding, "Swapping them back", (Change(reread=partial(_swapped, gets)),))


def _swapped(moves: Mapping[str, str], found: Sequence[Outputs]) -> list[Outputs]:
    return [{**each, **{to: each[name] for name, to in moves.items()}} for each in found]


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
        removed > 0,
        f"A program that takes the outputs by {way}, as the reference has them, gets {swaps}.",
        f"Taking them by the layers that make them removed {percent(removed)} of that error.",
        removed,
        _REMEDY,
    )
