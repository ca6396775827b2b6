"""How alike two operators are, for telling siblings apart and for finding the way back."""

import math
from collections import defaultdict
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from onnx import NodeProto, helper

from quantscope.graph.flow import Flow, Op, Value
from quantscope.graph.model import Model
from quantscope.graph.operators import WEIGHTED, operands_of
from quantscope.graph.weights import read_constant
from quantscope.kernels.quantize import real_values
from quantscope.tensors import Tensor

_SAMPLED_ROWS, _SAMPLED_COLUMNS = 32, 256
_SMALL_CONSTANT = 16


class _Sample(NamedTuple):
    """A weight's shape, and a corner of it with a row for each output channel."""

    shape: tuple[int, ...]
    rows: np.ndarray


class Traits:
    """What survives conversion, and so identifies an operator of one graph in another."""

    def __init__(self, flow: Flow) -> None:
        self._flow = flow
        self._samples: dict[Op, _Sample | None] = {}
        self._expressions = _shape_expressions(flow)

    def weight_shape(self, op: Op) -> tuple[int, ...] | None:
        sample = self._sample(op)
        return sample.shape if sample else None

    def weight_likeness(self, op: Op, others: "Traits", other: Op) -> float:
        """The mean |cosine| of output channels: folding a BatchNorm only rescales each of them."""
        mine, theirs = self._sample(op), others._sample(other)
        if mine is None or theirs is None or mine.shape != theirs.shape:
            return 0.0
        return float(_mean_cosine(mine.rows, theirs.rows))

    def weight_closeness(self, op: Op, others: "Traits", other: Op) -> float:
        """1 for equal weights, and less by their distance as a share of their size."""
        mine, theirs = self._sample(op), others._sample(other)
        if mine is None or theirs is None or mine.rows.shape != theirs.rows.shape:
            return -1.0
        size = max(np.linalg.norm(mine.rows), np.linalg.norm(theirs.rows))
        return float(1 - np.linalg.norm(mine.rows - theirs.rows) / size) if size else 1.0

    def layers_like(self, op: Op, others: "Traits", least: float) -> list[Op]:
        """The other graph's layers whose `weight_likeness` to this one exceeds `least`."""
        sample = self._sample(op)
        if sample is None or (op.kind, sample.shape) not in others._layers:
            return []
        layers, stack = others._layers[op.kind, sample.shape]
        return [layers[i] for i in np.flatnonzero(_mean_cosine(sample.rows, stack) > least)]

    def settings(self, op: Op) -> set[object]:
        """Attributes, and operands such as a Slice's bounds."""
        operands = enumerate(operands_of(op.node))
        constants = {(i, self._expressions.get(o.name)) for i, o in operands if o in op.constants}
        return {*_attributes(op.node), *constants}

    def originals(self) -> dict[Value, Value]:
        """For each value, the first that is computed in the same way from the same inputs."""
        originals = {value: value for value in self._flow.inputs}
        firsts: dict[object, Op] = {}
        for op in self._flow.ops:
            operands = [
                self._identity(o.name)
                if o in op.constants
                else originals[self._flow.by_name[o.name]]
                for o in operands_of(op.node)
            ]
            attributes = tuple(entry.SerializeToString() for entry in op.node.attribute)
            first = firsts.setdefault((op.node.op_type, len(op.outputs), attributes, *operands), op)
            originals.update(zip(op.outputs, first.outputs, strict=True))
        return originals

    def _identity(self, name: str) -> object:
        """Exporters write a small constant anew for each use."""
        stored = self._flow.model.producers.get(name)
        is_stored = stored is None or stored.op_type == "Constant"
        return self._expressions.get(name, name) if is_stored else name

    @cached_property
    def _layers(self) -> dict[object, tuple[list[Op], np.ndarray]]:
        """Layers by kind and shape, with their samples stacked so that one product searches all."""
        groups: dict[object, dict[Op, np.ndarray]] = defaultdict(dict)
        for op in self._flow.ops:
            if op.kind in WEIGHTED and (sample := self._sample(op)):
                groups[op.kind, sample.shape][op] = sample.rows
        return {key: (list(rows), np.stack(list(rows.values()))) for key, rows in groups.items()}

    def _sample(self, op: Op) -> _Sample | None:
        if op not in self._samples:
            weight = read_constant(self._flow.model, op, 0) if op.constants else None
            self._samples[op] = None
            if weight is not None and weight.data.size:
                corner = _first_channels(weight)[:, :_SAMPLED_COLUMNS]
                # Masks and the limits of a Clip are often infinite.
                self._samples[op] = _Sample(weight.shape, np.nan_to_num(corner).astype(np.float64))
        return self._samples[op]


def _first_channels(weight: Tensor) -> np.ndarray:
    """As rows of real values. The rest of a large weight is not worth dequantizing."""
    if weight.channel_axis != 0:
        return real_values(weight).reshape(1, -1)
    kept, quantization = slice(_SAMPLED_ROWS), weight.quantization
    if quantization and (quantization.axis == 0 or quantization.block_size):
        scale, zero_point = quantization.scale[kept], quantization.zero_point[kept]
        quantization = replace(quantization, scale=scale, zero_point=zero_point)
    rows = real_values(Tensor(weight.data[kept], "", quantization))
    return rows.reshape(len(rows), -1)


def kinds_downstream(op: Op, depth: int = 3) -> set[tuple[int, str]]:
    """The kinds of operator that follow, by distance. Clamps are left out, as they get folded."""
    found, frontier = set(), {op}
    for distance in range(depth):
        frontier = {after for before in frontier for after in _followers(before)}
        found |= {(distance, follower.kind) for follower in frontier}
    return found


def _followers(op: Op) -> list[Op]:
    direct = [consumer for value in op.outputs for consumer in value.consumers]
    return [f for c in direct for f in (c.outputs[0].consumers if c.kind == "Clip" else [c])]


def _mean_cosine(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Over the rows that neither side has all zero. `others` may be a stack of samples."""

    def dot(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return np.einsum("...c,...c->...", left, right)

    norms = np.sqrt(dot(rows, rows) * dot(others, others))
    cosines = np.abs(dot(rows, others)) / np.where(norms > 0, norms, 1)
    return cosines.sum(axis=-1) / np.maximum((norms > 0).sum(axis=-1), 1)


def _attributes(node: NodeProto) -> list[tuple[str, str]]:
    plain = (a for a in node.attribute if a.type not in (a.GRAPH, a.TENSOR))
    return [(entry.name, repr(helper.get_attribute_value(entry))) for entry in plain]


def _shape_expressions(flow: Flow) -> dict[str, int]:
    """A hash of how each small constant or shape is computed, free of names."""
    model: Model = flow.model
    hashes = {}
    constants = [n for n, t in model.initializers.items() if math.prod(t.dims) <= _SMALL_CONSTANT]
    constants += [node.output[0] for node in model.graph.node if node.op_type == "Constant"]
    for name in constants:
        value = model.constant(name)
        if value is not None and value.size <= _SMALL_CONSTANT:
            hashes[name] = hash((value.shape, value.tobytes()))
    for node in model.graph.node:
        if node.op_type != "Constant" and node.output[0] not in flow.by_name:
            inputs = tuple(hashes.get(name) for name in node.input)
            for position, name in enumerate(node.output):
                hashes[name] = hash((node.op_type, position, inputs, *_attributes(node)))
    return hashes
