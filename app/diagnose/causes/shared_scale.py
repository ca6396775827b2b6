"""One scale for values of very different sizes, as when scores are joined to boxes."""

from collections.abc import Iterator

import numpy as np

from quantscope.compare.rows import Row
from quantscope.diagnose.case import Case
from quantscope.diagnose.finding import Finding
from quantscope.diagnose.layers import channel_peaks
from quantscope.diagnose.scales import PASSING, edits_to, passed_on, peak
from quantscope.diagnose.suspect import Suspect
from quantscope.diagnose.trials import Change
from quantscope.diagnose.walking import reachable
from quantscope.diagnose.wording import number
from quantscope.graph.flow import Value

_UNLIKE = 12.0
_FEW_STEPS = 16


def suspects(case: Case) -> Iterator[Suspect]:
    explained: set[Row] = set()
    for row, quantization in case.quantized_rows():
        small = _small_part(case, row, float(quantization.scale))
        if small is None or row in explained:
            continue
        label, reach, channel = small
        rows = _sharing(case, row, reach) if case.source else [row]
        explained.update(rows)
        step, name, edits = float(quantization.scale), row.pair.reference, edits_to(rows, None)
        fate = "round to zero" if reach < step / 2 else f"get {round(reach / step) + 1} levels"
        finding = Finding(
            "shared-scale",
            name,
            False,
            f"'{name}' has one step of {number(step)} for values up to {number(peak(row))} and "
            f"for {label}, whose values stay within {number(reach)} and so {fate}.",
            remedy=f"Keep '{name}' in float, give its parts outputs of their own, or bring them "
            "to one range before they are joined.",
            edits=edits,
            channel=channel,
        )
        yield Suspect(finding, f"Leaving '{name}' in float", (Change(edits),))


def _small_part(case: Case, row: Row, step: float) -> tuple[str, float, int | None] | None:
    """A name for the crushed part, its largest magnitude, and the channel that shows it."""
    most = min(peak(row) / _UNLIKE, _FEW_STEPS * step)
    peaks = channel_peaks(row)
    crushed = np.where(peaks <= most, peaks, 0)
    channel = int(crushed.argmax()) if crushed.any() else None
    if row.pair.op == "Concat":
        parts = [case.rows[parent] for parent in row.pair.parents if parent in case.rows]
        if small := [part for part in parts if 0 < peak(part) <= most]:
            part = max(small, key=peak)
            return f"'{part.pair.reference}'", peak(part), channel
    # An output has slices whatever made it, such as one Conv that gives boxes and scores.
    slices = case.error_of.slices.get(row.pair.reference) if row.pair.kind == "output" else None
    for group in slices.groups[1:] if slices else ():
        assert slices is not None
        if (reach := float(slices.peaks[group].max())) <= most:
            return f"{group.sum()} of its {group.size} channels", reach, channel
    return None


def _sharing(case: Case, row: Row, reach: float) -> list[Row]:
    """Every tensor, before or after this one, that would still crush the small part."""
    value = case.value_of(row.pair)
    rows = map(case.row_of, dict.fromkeys([*passed_on(value), *reachable(value, _sources)]))
    coarse = [r for r in rows if r and r.quantization and r.quantization.per_tensor]
    return [
        r
        for r in coarse
        if r.quantization
        and reach <= _FEW_STEPS * r.quantization.scale
        and (r is row or peak(r) <= reach or r.pair.op in PASSING or r.pair.kind == "output")
    ]


def _sources(value: Value) -> list[Value]:
    op = value.producer
    return op.inputs if op and op.kind in PASSING else []
