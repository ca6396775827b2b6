"""Values too small for fp16, which keeps few of their digits below 6e-5 and none below 3e-8."""

from collections.abc import Iterator
from functools import cache, partial

import numpy as np

from quantscope.compare.rows import Row
from quantscope.diagnose.case import Case, values_of
from quantscope.diagnose.finding import Finding
from quantscope.diagnose.halves import SMALLEST_NORMAL, half_rows, is_divisor, stretches
from quantscope.diagnose.layers import channel_peaks
from quantscope.diagnose.suspect import Suspect
from quantscope.diagnose.walking import reachable
from quantscope.diagnose.wording import named, number, percent
from quantscope.graph.operators import WEIGHTED

# Below this, fp16's spacing of 6e-8 is an error of more than half a percent.
_TINY = SMALLEST_NORMAL / 10


def suspects(case: Case) -> Iterator[Suspect]:
    halves = set(half_rows(case))
    seeds = [row for row in case.result.tensors if row in halves and _is_lost(case, row)]
    earlier = cache(partial(_leading_to, case))
    rows = [row for seed in seeds for row in reachable(seed, earlier) if row in halves]
    for stretch in stretches(case, rows, lambda c: 0 < np.abs(c).max(initial=0) < _TINY):
        first = next((row for row in stretch.rows if row in seeds), stretch.rows[0])
        name, (share, typical) = first.pair.reference, _tiny_values(case, first)
        message = (
            f"{percent(share)} of the values of '{name}' are too small for fp16, at about "
            f"{number(typical)}: it keeps few digits below 6e-05, and none below 3e-08."
        )
        if stretch.constants and first in stretch.readers:
            least = min(float(np.abs(constant).max()) for constant in stretch.constants.values())
            message = (
                f"'{name}' depends on a constant of {number(least)}, which fp16 turns into "
                f"{number(float(np.float16(least)))}."
            )
        change, edits = stretch.cure(case)
        finding = Finding(
            "fp16-underflow",
            name,
            False,
            message,
            remedy=f"Keep the nodes that make and read {named(stretch.names)} in float32, or "
            "raise the small values, such as an epsilon, above 6e-05.",
            edits=edits,
            channel=first.worst_channel,
        )
        yield Suspect(finding, f"Keeping {named(stretch.names)} in float32", (change,))


def _is_lost(case: Case, row: Row) -> bool:
    """Most tensors have a few tiny values. They matter where they are all, or are divided by."""
    peaks = channel_peaks(row)
    if np.mean((peaks > 0) & (peaks < _TINY)) > 0.5 * np.mean(peaks > 0) > 0:
        return True
    return (
        bool(case.source) and is_divisor(case.value_of(row.pair)) and _tiny_values(case, row)[0] > 0
    )


def _leading_to(case: Case, row: Row) -> list[Row]:
    """The steps just before it that have tiny values too, such as the squares before their mean."""
    op = case.value_of(row.pair).producer if case.source else None
    rows = map(case.row_of, op.inputs if op and op.kind not in WEIGHTED else ())
    return [earlier for earlier in rows if earlier and _tiny_values(case, earlier)[0] > 0.001]


def _tiny_values(case: Case, row: Row) -> tuple[float, float]:
    """Their share of all, and their median."""
    sizes = [np.abs(values_of(o.reference)).ravel() for o in case.observed(row.pair)]
    tiny = np.concatenate([[], *(each[(each > 0) & (each < _TINY)] for each in sizes)])
    return (tiny.size / sum(map(len, sizes)), float(np.median(tiny))) if tiny.size else (0.0, 0.0)
