"""A range that is too narrow for the values that the tensor really takes."""

from collections.abc import Iterator

import numpy as np

from quantscope.compare.rows import Row
from quantscope.diagnose.case import Case, values_of
from quantscope.diagnose.finding import Finding
from quantscope.diagnose.scales import covering, edits_to, heirs
from quantscope.diagnose.steps import acts_as_relu
from quantscope.diagnose.suspect import Suspect
from quantscope.diagnose.trials import Change
from quantscope.diagnose.wording import percent, span
from quantscope.graph.saturation import EVERYTHING, Range, told_apart
from quantscope.runtimes.source import RunnableSource

# Shares of the signal's energy that is cut off. New images overshoot any calibration a little.
_NOTICEABLE, _PLAIN = 1e-3, 5e-3
_FAR_OUT, _OVERSHOOT = 1.05, 1.3


def suspects(case: Case) -> Iterator[Suspect]:
    explained: set[Row] = set()
    for row, quantization in case.quantized_rows():
        if not row.metrics.clipped_share or row in explained or acts_as_relu(case, row):
            continue
        ends = row.metrics.reference_min, row.metrics.reference_max
        telling = _telling_range(case, row)
        lost = _energy_cut_off(case, row, telling, quantization.real_range)
        # The few logits that a sigmoid makes much of hold little of the energy.
        is_far_out = (
            covering([row], quantization, within=telling).scale >= _FAR_OUT * quantization.scale
        )
        if lost < _NOTICEABLE and not is_far_out:
            continue
        rows, name = heirs(case, row), row.pair.reference
        explained.update(rows)
        wider = covering(rows, quantization)
        edits = edits_to(rows, wider)
        finding = Finding(
            "clipping",
            name,
            False,
            f"'{name}' takes values from {span(*ends)}, but its range is "
            f"{span(*quantization.real_range)}: {percent(row.metrics.clipped_share)} of them are "
            f"cut off, with {percent(lost)} of the signal's energy.",
            remedy=f"Widen the range to {span(*wider.real_range)}, or calibrate again with "
            "min-max, on images like these and with this preprocessing.",
            edits=edits,
            channel=int(np.nanargmax(row.channels.clipped_share)),
        )
        is_plain = lost >= _PLAIN and wider.scale >= _OVERSHOOT * quantization.scale
        yield Suspect(finding, "Widening that range", (Change(edits),), lost, faint=not is_plain)


def _telling_range(case: Case, row: Row) -> Range:
    """A sigmoid or its kin is as good as constant far out, where `fix` clips on purpose."""
    reference = case.comparison.reference
    if not isinstance(reference, RunnableSource) or row.pair.kind == "output":
        return EVERYTHING
    value = reference.flow.by_name.get(row.pair.reference)
    return told_apart([op.node for op in value.consumers] if value else [], nearly=True)


def _energy_cut_off(case: Case, row: Row, telling: Range, held: Range) -> float:
    lost = signal = 0.0
    for observed in case.observed(row.pair):
        values = values_of(observed.reference).ravel().clip(*telling)
        beyond = values - values.clip(*held)
        lost, signal = lost + float(beyond @ beyond), signal + float(values @ values)
    return lost / signal if 0 < signal < np.inf else 0.0
