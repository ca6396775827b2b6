"""Pairing the weights and biases of matched layers."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TypeAlias

import numpy as np

from quantscope.compare.matching import Matching, Twins
from quantscope.compare.pairs import Observed, Pair, Unpaired
from quantscope.compare.restating import is_added
from quantscope.graph.flow import Op
from quantscope.graph.gains import gains_over
from quantscope.graph.model import Model, attribute
from quantscope.graph.operators import WEIGHTED
from quantscope.graph.weights import read_constant, stored_name
from quantscope.kernels.quantize import real_values
from quantscope.tensors import Tensor

_Place: TypeAlias = tuple[Op, int]
_WITH_PARAMETERS = ("Add", "Sub", "Mul", "Div", "PRelu", "Gather")


class Weights:
    """The pairs are known at once; their data is read on request, a pair at a time."""

    def __init__(self, matching: Matching) -> None:
        self._reference, self._candidate = matching.reference.model, matching.candidate.model
        self._readers: dict[Pair, tuple[Callable[[], Tensor | None], ...]] = {}
        self.unpaired: list[Unpaired] = []
        self._matched = matching.values
        balanced = gains_over(self._candidate, self._reference)
        for twins in matching.twins:
            kind = twins.candidate.kind
            if balanced and kind in WEIGHTED:
                reason = "it is a weight or bias that was rescaled on purpose, to balance channels"
                self._leave_out(_places(twins.candidate), reason)
            elif is_added(twins.reference):
                continue
            elif kind in (*WEIGHTED, *_WITH_PARAMETERS) or kind.endswith("Normalization"):
                self._add(twins)
        matched = {twins.candidate for twins in matching.twins}
        for op in matching.candidate.ops:
            if op.kind in WEIGHTED and op not in matched:
                self._leave_out(_places(op), "it is a weight or bias of a layer that has no pair")

    @property
    def pairs(self) -> list[Pair]:
        return list(self._readers)

    def observe(self, pair: Pair) -> Observed | None:
        """None for a constant that holds no real values, such as a list of indices."""
        expected, found = (read() for read in self._readers[pair])
        if expected is None or found is None:
            return None
        return Observed(replace(pair, dtype=found.dtype), expected, found)

    def _leave_out(self, places: list[_Place], reason: str) -> None:
        names = (_name(self._candidate, place) for place in places)
        self.unpaired += [Unpaired("candidate", name, reason, weight=True) for name in names]

    def _add(self, twins: Twins) -> None:
        mine, theirs = _places(twins.candidate), _places(twins.reference)
        if twins.candidate_bias:
            mine.append((twins.candidate_bias, 0))
        folded = [op.kind for op in twins.folded]
        read = partial(read_constant, self._reference)
        if folded == ["Add"] and len(theirs) == 1:
            theirs.append((twins.folded[0], 0))
        elif folded == ["BatchNormalization"]:
            theirs = [theirs[0], theirs[1] if len(theirs) > 1 else (twins.folded[0], 1)]
        elif folded:
            reason = f"the candidate has folded {' and '.join(folded)} into it"
            self._leave_out(mine, reason)
            return
        for position, (expected, found) in enumerate(zip(theirs, mine, strict=False)):
            names = _name(self._reference, expected), _name(self._candidate, found)
            if position == 0 and "BatchNormalization" not in folded and self._is_smoothed(twins):
                reason = "the candidate has rescaled it, and the layer's input to make up for that"
                self._leave_out([found], reason)
                continue
            reader = partial(read, *expected)
            if folded == ["BatchNormalization"]:
                reader = partial(_with_batch_norm, self._reference, twins, position)
            pair = Pair("weight", *names, twins.reference.node.op_type)
            self._readers[pair] = reader, partial(read_constant, self._candidate, *found)

    def _is_smoothed(self, twins: Twins) -> bool:
        """SmoothQuant moves a factor from a layer's input to its weights."""
        source = twins.candidate.inputs[0]
        is_product = source.producer is not None and source.producer.kind in ("Mul", "Div")
        return twins.rescaled and is_product and source not in self._matched


def _places(op: Op) -> list[_Place]:
    return [(op, position) for position in range(len(op.constants))]


def _name(model: Model, place: _Place) -> str:
    return stored_name(model, place[0].constants[place[1]].name)


def _with_batch_norm(model: Model, twins: Twins, position: int) -> Tensor | None:
    """The reference's weight or bias, with its BatchNorm folded in as the candidate's is."""
    layer, norm = twins.reference, twins.folded[0]
    tensors = [read_constant(model, *place) for place in (*_places(norm), *_places(layer))]
    if len(tensors) < 5 or any(tensor is None for tensor in tensors):
        return None
    gain, shift, mean, variance, weight, *bias = (real_values(t) for t in tensors if t is not None)
    if len(gain) != len(weight):
        return None
    gain = gain / np.sqrt(variance + attribute(norm.node, "epsilon", 1e-5))
    if position == 0:
        return Tensor(
            weight * gain.reshape(-1, *[1] * (weight.ndim - 1)), "C" + "*" * (weight.ndim - 1)
        )
    return Tensor(((bias[0] if bias else 0) - mean) * gain + shift, "*")
