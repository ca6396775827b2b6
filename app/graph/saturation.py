"""The values of a tensor that its readers can tell apart."""

from collections.abc import Callable, Sequence
from math import inf
from typing import TypeAlias

from onnx import NodeProto

from quantscope.graph.model import attribute

Range: TypeAlias = tuple[float, float]

EVERYTHING = (-inf, inf)
# Past these, the function is within a part in a thousand of its limit.
_NEARLY_FLAT = {"Gelu": (-4.0, inf), "Sigmoid": (-7.0, 7.0), "Tanh": (-4.0, 4.0)}
_SILU_END = 9.0


def told_apart(
    readers: Sequence[NodeProto],
    *,
    nearly: bool = False,
    clamp_of: Callable[[NodeProto], Range | None] = lambda _: None,
) -> Range:
    """Outside this range, no reader's result changes. With `nearly`, none changes noticeably.

    `clamp_of` gives the limits of a Relu or Clip, which otherwise count as telling all apart.
    """
    gates = [node for node in readers if node.op_type in ("Sigmoid", "HardSigmoid")]
    if len(readers) == 2 and len(gates) == 1:
        # x · gate(x) is how exporters write SiLU and HardSwish.
        product = next(node for node in readers if node is not gates[0])
        if product.op_type == "Mul" and gates[0].output[0] in product.input:
            is_silu = nearly and gates[0].op_type == "Sigmoid"
            return -_SILU_END if is_silu else _active(gates[0], nearly)[0], inf
    ranges = [clamp_of(node) or _active(node, nearly) for node in readers] or [EVERYTHING]
    return min(low for low, _ in ranges), max(high for _, high in ranges)


def _active(node: NodeProto, nearly: bool) -> Range:
    """The inputs over which a node's result changes."""
    if node.op_type == "HardSigmoid" and (alpha := attribute(node, "alpha", 0.2)) > 0:
        beta = attribute(node, "beta", 0.5)
        # A little more, so that the ends are reached wherever the zero point is rounded to.
        room = 1.01 if nearly else 1.0
        return -room * beta / alpha, room * (1 - beta) / alpha
    if node.op_type == "HardSwish":
        return -3.0, inf
    return _NEARLY_FLAT.get(node.op_type, EVERYTHING) if nearly else EVERYTHING
