"""Values beyond 65,504, which fp16 turns into infinity."""

from collections.abc import Iterator

import numpy as np

from quantscope.compare.rows import Row
from quantscope.diagnose.case import Case, values_of
from quantscope.diagnose.finding import Finding
from quantscope.diagnose.halves import LARGEST, half_rows, joined, stretches
from quantscope.diagnose.scales import peak
from quantscope.diagnose.suspect import Suspect
from quantscope.diagnose.wording import counted, named, number

# A tensor that came through this well was not held in fp16 after all.
_INTACT_DB = 50


def suspects(case: Case) -> Iterator[Suspect]:
    peaks = {row: _peak(case, row) for row in half_rows(case)}
    rows = [row for row in peaks if peaks[row] > LARGEST and not row.sqnr_db > _INTACT_DB]
    found = stretches(case, rows, lambda constant: _finite_peak(constant) > LARGEST)
    if not found:
        return
    # Each overflow ruins what follows it, so they are cured together or not at all.
    lead = next((stretch for stretch in found if stretch.rows[0] in rows), found[0])
    whole = joined([lead, *(stretch for stretch in found if stretch is not lead)])
    first, name = lead.rows[0], lead.names[0]
    subject = f"'{name}' reaches {number(peaks.get(first, 0))}"
    if first not in rows:
        largest = max(map(_finite_peak, lead.constants.values()))
        subject = f"'{name}' is made with a constant of {number(largest)}"
    count = first.metrics.candidate_inf + first.metrics.candidate_nan
    change, edits = whole.cure(case)
    finding = Finding(
        "fp16-overflow",
        name,
        False,
        f"{subject}, but fp16 ends at {number(LARGEST)}"
        + (f": {count:,} of its values are no longer finite." if count else ".")
        + f" The same happens in {counted(len(found) - 1, 'other place')}." * (len(found) > 1),
        remedy=f"Keep the nodes that make and read {named(whole.names)} in float32, as "
        "`quantscope fix --target fp16` does, or scale the values down before them.",
        edits=edits,
        channel=int(np.argmax(first.channels.candidate_inf)),
    )
    yield Suspect(finding, f"Keeping {named(whole.names)} in float32", (change,))


def _peak(case: Case, row: Row) -> float:
    """The sums leave out the very elements that overflowed."""
    broken = case.observed(row.pair) if np.isnan(row.sqnr_db) else []
    return max([np.nan_to_num(peak(row)), *(_finite_peak(values_of(o.reference)) for o in broken)])


def _finite_peak(constant: np.ndarray) -> float:
    """A limit that stands for "none", such as a Clip's 3.4e38, may as well be infinite."""
    magnitudes = np.abs(constant)
    return float(magnitudes.max(initial=0, where=magnitudes < 1e38))
