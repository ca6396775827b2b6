"""Walking two graphs side by side to find which values and operators answer to each other.

The walk starts at the inputs and follows edges. Where the graphs part, it finds its way back by
a layer's weights, or by a name if names have proved trustworthy so far.
"""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from quantscope.compare.likeness import Traits, kinds_downstream
from quantscope.graph.flow import Flow, Op, Value
from quantscope.graph.operators import MOVING, WEIGHTED

_COMMUTATIVE = ("Add", "Mul", "Sum", "Max", "Min", "Mean")
_SAME_WEIGHTS = 0.9
# Fewer numbers a channel than this can look alike by chance.
_TELLING_ROW = 4


@dataclass
class Twins:
    """Two operators that do the same work, and the neighbours that one has folded into itself."""

    reference: Op
    candidate: Op
    folded: list[Op] = field(default_factory=list)
    candidate_bias: Op | None = None


class Matching:
    """`values` maps each candidate value to its reference; `twins` lists matched operators."""

    def __init__(self, reference: Flow, candidate: Flow, inputs: Mapping[str, str]) -> None:
        self.reference, self.candidate = reference, candidate
        self.values = {candidate.by_name[c]: reference.by_name[r] for c, r in inputs.items()}
        self.twins: list[Twins] = []
        self._traits, self._reference_traits = Traits(candidate), Traits(reference)
        self._taken: set[Op] = set()
        self._votes_for_names = 0
        self._layers: dict[object, list[Op]] | None = None
        for op in candidate.ops:
            if op not in self._taken:
                self._match(op)

    def _match(self, op: Op) -> None:
        twin = self._by_edges(op) or self._by_weights(op)
        if twin is None:
            for value in op.outputs:
                if (named := self._by_name(value)) is not None:
                    self.values[value] = self._past_clamp(named, value)
            return
        twins = Twins(twin, op)
        self.twins.append(twins)
        self._taken.add(twin)
        ends = list(zip(twin.outputs, op.outputs, strict=False))
        if op.kind in WEIGHTED and op.constants:
            ends[0] = self._past_folded(twins)
        for expected, found in ends:
            self.values[found] = self._past_clamp(expected, found)
            shared = _names(found) & (_names(expected) | _names(self.values[found]))
            self._votes_for_names += 1 if shared else -1

    def _by_edges(self, op: Op) -> Op | None:
        known = [self.values[value] for value in op.inputs if value in self.values]
        options = [other for other in known[0].consumers if self._fits(op, other)] if known else []
        if len(options) > 1:
            return max(options, key=lambda other: self._likeness(op, other))
        return options[0] if options else None

    def _fits(self, op: Op, other: Op) -> bool:
        if other in self._taken or not _same_form(op, other):
            return False
        if op.kind in WEIGHTED:
            shapes = {self._traits.weight_shape(op), self._reference_traits.weight_shape(other)}
            if len(shapes - {None}) > 1:
                return False
        if op.kind == "Transpose" and op.node.attribute != other.node.attribute:
            return False
        orders = [other.inputs, other.inputs[::-1]] if op.kind in _COMMUTATIVE else [other.inputs]
        return any(
            all(
                self.values.get(mine, theirs) is theirs
                for mine, theirs in zip(op.inputs, order, strict=True)
            )
            for order in orders
        )

    def _likeness(self, op: Op, other: Op) -> tuple[float, ...]:
        return (
            round(self._traits.weight_likeness(op, self._reference_traits, other), 2),
            len(self._traits.settings(op) & self._reference_traits.settings(other)),
            -len(kinds_downstream(op) ^ kinds_downstream(other)),
            bool(_names(op.outputs[0]) & _names(other.outputs[0])),
        )

    def _by_weights(self, op: Op) -> Op | None:
        shape = self._traits.weight_shape(op) if op.kind in WEIGHTED else None
        if shape is None or math.prod(shape[1:]) < _TELLING_ROW:
            return None
        if self._layers is None:
            self._layers = defaultdict(list)
            for layer in self.reference.ops:
                if layer.kind in WEIGHTED:
                    self._layers[layer.kind, self._reference_traits.weight_shape(layer)].append(
                        layer
                    )
        scores = {
            other: self._traits.weight_likeness(op, self._reference_traits, other)
            for other in self._layers[op.kind, shape]
            if other not in self._taken
        }
        alike = [other for other, score in scores.items() if score > _SAME_WEIGHTS]
        # Shared weights, as in a detector's heads, do not say which use of them this is.
        return alike[0] if len(alike) == 1 else None

    def _by_name(self, value: Value) -> Value | None:
        if self._votes_for_names < 0:
            return None
        # Exporters number tensors afresh each time, so a bare number identifies nothing.
        names = sorted(name for name in _names(value) if not name.isdigit())
        named = next(
            (self.reference.by_name[n] for n in names if n in self.reference.by_name), None
        )
        if named is None or named.producer is None or named.producer in self._taken:
            return None
        return named

    def _past_folded(self, twins: Twins) -> tuple[Value, Value]:
        """The ends of a layer on both sides, where one has taken in a bias or a BatchNorm."""
        expected, found = twins.reference.outputs[0], twins.candidate.outputs[0]
        has_bias = len(twins.candidate.constants) > 1
        after = _only_consumer(found)
        if (
            not has_bias
            and len(twins.reference.constants) > 1
            and after
            and _is_affine(after, "Add")
        ):
            twins.candidate_bias, has_bias = after, True
            self._taken.add(after)
            found = after.outputs[0]
        kinds = ("Mul", "Div", "Add", "Sub", "BatchNormalization") if has_bias else ("Mul", "Div")
        while (after := _only_consumer(expected)) and _is_affine(after, *kinds):
            if _has_consumer_like(found, after):
                break
            twins.folded.append(after)
            expected = after.outputs[0]
        return expected, found

    def _past_clamp(self, expected: Value, found: Value) -> Value:
        """A quantizer's range does the work of a Relu or Clip, which is then deleted."""
        while (after := _only_consumer(expected)) and after.kind == "Clip":
            if _has_consumer_like(found, after):
                break
            expected = after.outputs[0]
        return expected


def _same_form(op: Op, other: Op) -> bool:
    return op.kind == other.kind and len(op.inputs) == len(other.inputs)


def _only_consumer(value: Value) -> Op | None:
    return value.consumers[0] if len(value.consumers) == 1 and not value.outputs else None


def _is_affine(op: Op, *kinds: str) -> bool:
    return op.kind in kinds and len(op.inputs) == 1


def _has_consumer_like(value: Value, op: Op) -> bool:
    """Optimisers move elementwise operators across those that only rearrange elements."""
    return any(
        _same_form(consumer, op)
        or (
            consumer.node.op_type in MOVING
            and not any(c.kind == consumer.kind for c in op.outputs[0].consumers)
            and _has_consumer_like(consumer.outputs[0], op)
        )
        for consumer in value.consumers
    )


def _names(value: Value) -> set[str]:
    return {form.name.removesuffix("_quantized") for form in value.forms}
