"""The candidate's layers with their weights, for the causes that lie in those."""

from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import onnx

from quantscope.compare.edits import Edit
from quantscope.compare.layer_edits import Parameters
from quantscope.compare.rows import Row
from quantscope.graph.flow import Op
from quantscope.graph.load import load_model
from quantscope.graph.operators import WEIGHTED
from quantscope.runtimes.providers import Provider
from quantscope.runtimes.session import Session

if TYPE_CHECKING:
    from quantscope.diagnose.case import Case

_PAIR_OF_PRODUCTS = """
    <ir_version: 8, opset_import: ["" : 17]>
    probe (uint8[1, 2] x) => (int32[1, 1] y) <int8[2, 1] w = {127, 127}> {
        y = MatMulInteger(x, w)
    }
"""
# Half of what 32 bits hold, which leaves the rest for the sums of products.
_ROOM_FOR_BIAS = 2**30 / 1.01


class Layer(NamedTuple):
    """`constants` are by position among the operator's. `result` is its first readable tensor."""

    op: Op
    constants: dict[int, Row]
    result: Row

    @property
    def weight(self) -> Row | None:
        return self.constants.get(0) if self.op.kind in WEIGHTED else None

    @property
    def bias(self) -> Row | None:
        return self.constants.get(1) if self.op.kind in WEIGHTED else None

    @property
    def name(self) -> str:
        return self.result.pair.reference


def layers_of(case: "Case") -> list[Layer]:
    if case.source is None:
        return []
    flow, constants = case.matching.candidate, {}  # type: ignore[var-annotated]
    places = Parameters(flow, case.comparison.weights).places
    for row in case.result.weights:
        for op, position in places[row.pair]:
            constants.setdefault(op, {})[position] = row
    results = {op: case.row_after(op.outputs[0]) for op in flow.ops if op in constants}
    return [Layer(op, constants[op], row) for op, row in results.items() if row]


def channel_peaks(row: Row) -> np.ndarray:
    return np.maximum(row.channels.reference_max, -row.channels.reference_min)


def sound_weight(case: "Case", layer: Layer, *, seven_bits: bool = False) -> Edit:
    """A scale for each channel, wide enough for its bias, in bits that cannot saturate here."""
    weight, bias = layer.weight, layer.bias
    assert weight is not None
    scale = channel_peaks(weight) / (63 if seven_bits or saturates(case) else 127)
    source = next((f.encoding.fixed for f in layer.op.inputs[0].quantized if f.encoding), None)
    held = case.comparison.weights.observe(bias.pair) if bias else None
    if held and source and source.per_tensor and held.reference.data.size == scale.size:
        needed = np.abs(held.reference.data.ravel()) / (_ROOM_FOR_BIAS * float(source.scale))
        scale = np.maximum(scale, needed)
    # A channel that is all zero takes any scale.
    return Edit(weight.pair.reference, "int8", tuple(np.where(scale > 1e-30, scale, 1e-8)))


def saturates(case: "Case") -> bool:
    """Whether the candidate's integer kernels clamp each pair of products to 16 bits."""
    provider = case.source.provider if case.source else None
    is_exact = provider and provider.options.get("session.x64quantprecision") == "1"
    return bool(provider and provider.is_x86 and not is_exact and _processor_saturates())


@cache
def _processor_saturates() -> bool:
    session = Session(load_model(onnx.parser.parse_model(_PAIR_OF_PRODUCTS)), Provider())
    return session.run({"x": np.full((1, 2), 255, np.uint8)}, ["y"])["y"].item() != 2 * 255 * 127
