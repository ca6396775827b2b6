"""How alike two operators are, for telling siblings apart and for finding the way back."""

import numpy as np
from onnx import NodeProto, helper

from quantscope.graph.flow import Flow, Op
from quantscope.graph.model import Model
from quantscope.graph.weights import read_constant
from quantscope.kernels.quantize import real_values

_SAMPLED_ROWS, _SAMPLED_COLUMNS = 32, 256
_SMALL_CONSTANT = 16


class Traits:
    """What survives conversion, and so identifies an operator of one graph in another."""

    def __init__(self, flow: Flow) -> None:
        self._model = flow.model
        self._samples: dict[Op, tuple[tuple[int, ...], np.ndarray] | None] = {}
        self._expressions = _shape_expressions(flow)

    def weight_shape(self, op: Op) -> tuple[int, ...] | None:
        sample = self._sample(op)
        return sample[0] if sample else None

    def weight_likeness(self, op: Op, others: "Traits", other: Op) -> float:
        """The mean |cosine| of output channels: folding a BatchNorm only rescales each of them."""
        mine, theirs = self._sample(op), others._sample(other)
        if mine is None or theirs is None or mine[0] != theirs[0]:
            return 0.0
        if mine[1].shape[1] == 1:
            return float(1 / (1 + np.abs(mine[1] - theirs[1]).mean()))
        with np.errstate(all="ignore"):
            norms = np.linalg.norm(mine[1], axis=1) * np.linalg.norm(theirs[1], axis=1)
            cosines = np.abs((mine[1] * theirs[1]).sum(axis=1)) / norms
        cosines = cosines[np.isfinite(cosines)]
        return float(cosines.mean()) if cosines.size else 0.0

    def settings(self, op: Op) -> set[object]:
        """Attributes, and operands such as a Slice's bounds."""
        operands = {(i, self._expressions.get(o.name)) for i, o in enumerate(op.constants)}
        return {*_attributes(op.node), *operands}

    def _sample(self, op: Op) -> tuple[tuple[int, ...], np.ndarray] | None:
        if op not in self._samples:
            weight = read_constant(self._model, op, 0) if op.constants else None
            self._samples[op] = None
            if weight is not None and weight.data.size:
                rows = real_values(weight).reshape(
                    weight.shape[0] if weight.channel_axis == 0 else 1, -1
                )
                sample = rows[:_SAMPLED_ROWS, :_SAMPLED_COLUMNS].astype(np.float64)
                self._samples[op] = weight.shape, sample
        return self._samples[op]


def kinds_downstream(op: Op, depth: int = 3) -> set[tuple[int, str]]:
    """The kinds of operator that follow, by distance. Clamps are left out, as they get folded."""
    found, frontier = set(), {op}
    for distance in range(depth):
        frontier = {after for before in frontier for after in _followers(before)}
        found |= {(distance, follower.kind) for follower in frontier}
    return found


def _followers(op: Op) -> list[Op]:
    direct = [consumer for value in op.outputs for consumer in value.consumers]
    return [f for c in direct for f in (_followers(c) if c.kind == "Clip" else [c])]


def _attributes(node: NodeProto) -> list[tuple[str, str]]:
    plain = (a for a in node.attribute if a.type not in (a.GRAPH, a.TENSOR))
    return [(entry.name, repr(helper.get_attribute_value(entry))) for entry in plain]


def _shape_expressions(flow: Flow) -> dict[str, int]:
    """A hash of how each small constant or shape is computed, free of names."""
    model: Model = flow.model
    hashes = {}
    constants = [n for n, t in model.initializers.items() if np.prod(t.dims) <= _SMALL_CONSTANT]
    constants += [node.output[0] for node in model.graph.node if node.op_type == "Constant"]
    for name in constants:
        value = model.constant(name)
        if value is not None and value.size <= _SMALL_CONSTANT:
            hashes[name] = hash(value.tobytes())
    for node in model.graph.node:
        if node.op_type != "Constant" and node.output[0] not in flow.by_name:
            inputs = tuple(hashes.get(name) for name in node.input)
            for position, name in enumerate(node.output):
                hashes[name] = hash((node.op_type, position, inputs, *_attributes(node)))
    return hashes
