"""What the causes that lie in an activation's scale have in common."""

from collections.abc import Iterable, Sequence

import numpy as np

from quantscope.compare.edits import Edit
from quantscope.compare.ranges import quantization_for
from quantscope.compare.rows import Row
from quantscope.diagnose.case import Case
from quantscope.diagnose.walking import reachable
from quantscope.graph.flow import Value
from quantscope.graph.operators import MOVING
from quantscope.graph.saturation import EVERYTHING, Range
from quantscope.tensors import Quantization

# Their results stay within their inputs' range, so quantizers give both sides one scale.
PASSING = (
    *MOVING,
    "Clip",
    "Concat",
    "Split",
    "Gather",
    "Resize",
    "Pad",
    "DepthToSpace",
    "AveragePool",
)


def peak(row: Row) -> float:
    return float(max(row.metrics.reference_max, -row.metrics.reference_min))


def passed_on(value: Value) -> list[Value]:
    """A value, and those downstream that only hand its elements on."""
    return list(reachable(value, _handed_on))


def _handed_on(value: Value) -> list[Value]:
    return [later for op in value.consumers if op.kind in PASSING for later in op.outputs]


def heirs(case: Case, row: Row) -> list[Row]:
    """A row and those that inherit its scale. Widening the first alone would change nothing."""
    if case.source is None:
        return [row]
    rows = (case.row_of(value) for value in passed_on(case.value_of(row.pair))[1:])
    step = _step(row)
    return [row, *(later for later in rows if later and 0.5 * step < _step(later) < 2 * step)]


def covering(
    rows: Sequence[Row], quantization: Quantization, dtype: str = "", within: Range = EVERYTHING
) -> Quantization:
    """The range that the reference's values take. A symmetric quantizer stays symmetric."""
    low = max(min(row.metrics.reference_min for row in rows), within[0])
    high = min(max(row.metrics.reference_max for row in rows), within[1])
    return quantization_for(low, high, dtype or quantization.dtype, is_symmetric(quantization))


def is_symmetric(quantization: Quantization) -> bool:
    return int(quantization.zero_point) == (sum(quantization.code_range) + 1) // 2


def edits_to(rows: Iterable[Row], quantization: Quantization | None) -> tuple[Edit, ...]:
    """None leaves the tensors in float32."""
    names = dict.fromkeys(row.pair.reference for row in rows)
    return tuple(Edit.of(n, quantization) if quantization else Edit(n, "float32") for n in names)


def _step(row: Row) -> float:
    return float(np.max(row.quantization.scale)) if row.quantization else 0.0
