"""Walking two graphs side by side to find which values and operators answer to each other.

The walk starts at the inputs and follows edges. Where the graphs part, it finds its way back by
a layer's weights, or by a name if names have proved trustworthy so far.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from quantscope.compare.folding import (
    folded_steps,
    past_clamp,
    past_fused,
    same_form,
    separate_bias,
)
from quantscope.compare.likeness import Traits, kinds_downstream
from quantscope.graph.flow import Flow, Op, Value
from quantscope.graph.model import attribute
from quantscope.graph.operators import WEIGHTED

_COMMUTATIVE = ("Add", "Mul", "Sum", "Max", "Min", "Mean")
# Inputs, and steps that fit a tensor to a layer: two models may well differ in these.
_ADAPTING = ("", "Pad", "Reshape", "Transpose", "Div")
_SAME_WEIGHTS, _OTHER_WEIGHTS = 0.9, 0.5
# Fewer numbers a channel than this can look alike by chance.
_TELLING_ROW = 4


@dataclass
class Twins:
    """Two operators that do the same work, and the neighbours that one has folded into itself."""

    reference: Op
    candidate: Op
    folded: list[Op] = field(default_factory=list)
    candidate_bias: Op | None = None
    # Whether a layer's weights differ by more than rounding explains.
    rescaled: bool = False


class Matching:
    """`values` maps each candidate value to its reference; `twins` lists matched operators.

    `scaled` has the candidate's values that are a constant multiple of a reference's.
    """

    def __init__(self, reference: Flow, candidate: Flow, inputs: Mapping[str, str]) -> None:
        self.reference, self.candidate = reference, candidate
        self.values = {candidate.by_name[c]: reference.by_name[r] for c, r in inputs.items()}
        self.scaled: dict[Value, Value] = {}
        self.twins: list[Twins] = []
        self._traits, self._reference_traits = Traits(candidate), Traits(reference)
        # Nothing tells a value from its repeat, so the readers of either may be the next twin.
        self._original = self._reference_traits.originals()
        self._readers: dict[Value, list[Op]] = defaultdict(list)
        for value, original in self._original.items():
            self._readers[original] += value.consumers
        self._taken: set[Op] = set()
        self._answered: set[Value] = set()
        self._of_bodies: dict[tuple[Op, Op], list[Matching]] = {}
        self._votes_for_names = 0
        # What comes of an unlike input alone, before any layer, may keep its name but not its
        # values: a normalisation can have moved past it, into the first layer.
        self._unlike = set(candidate.inputs).difference(self.values)
        for op in candidate.ops:
            if op.kind not in WEIGHTED and op.inputs and self._unlike.issuperset(op.inputs):
                self._unlike.update(op.outputs)
            if op not in self._taken:
                self._match(op)

    @property
    def related(self) -> bool:
        """Whether the models share weights, or most layers. Strangers often share a first one."""
        flows = self.reference, self.candidate
        if any(op.kind.startswith("blocked") for op in self.candidate.ops):
            # Its weights are shuffled for one processor, so they cannot tell.
            return True
        layers = min(sum(op.kind in WEIGHTED for op in flow.ops) for flow in flows)
        matched = sum(twins.candidate.kind in WEIGHTED for twins in self.twins)
        return 2 * matched >= layers or any(each > _SAME_WEIGHTS for each in self._likenesses())

    @cached_property
    def retrained(self) -> bool:
        """Whether the layers are the same, but not one has the weights of its twin."""
        likenesses = list(self._likenesses())
        return len(likenesses) > 1 and max(likenesses) < _OTHER_WEIGHTS

    def _likenesses(self) -> Iterator[float]:
        for twins in self.twins:
            if twins.candidate.kind in WEIGHTED and self._traits.weight_shape(twins.candidate):
                theirs = self._reference_traits, twins.reference
                yield self._traits.weight_likeness(twins.candidate, *theirs)

    @cached_property
    def before_bias(self) -> set[Value]:
        """The candidate's sums to which a bias is still to be added."""
        return {twins.candidate.outputs[0] for twins in self.twins if twins.candidate_bias}

    @property
    def strays(self) -> set[Value]:
        """The candidate's values that nothing accounts for."""
        return set(self.candidate.values).difference(self.values, self.scaled, self.before_bias)

    def of_bodies(self, op: Op, twin: Op) -> list["Matching"]:
        """One for each subgraph of a candidate's operator, beside those of a reference's."""
        if (op, twin) not in self._of_bodies:
            self._of_bodies[op, twin] = [self._of_body(op, twin, name) for name in op.bodies]
        return self._of_bodies[op, twin]

    def _of_body(self, op: Op, twin: Op, name: str) -> "Matching":
        """The subgraphs' own inputs answer to each other by position."""
        ours, theirs = twin.bodies[name], op.bodies[name]
        own = (attribute(each.node, name).input for each in (op, twin))
        inputs = {mine.name: other.name for mine, other in zip(*own, strict=False)}
        read = {self.reference.by_name.get(value.name): value.name for value in ours.inputs}
        for value in theirs.inputs:
            outer = self.candidate.by_name.get(value.name)
            if outer in self.values and self.values[outer] in read:
                inputs[value.name] = read[self.values[outer]]
        return Matching(ours, theirs, inputs)

    def _match(self, op: Op) -> None:
        twin = self._by_edges(op) or self._by_weights(op)
        if twin is None:
            for value in op.outputs:
                if (named := self._by_name(value)) is not None:
                    self._pair(value, past_clamp(named, value))
                elif op.kind == "Mul" and len(op.inputs) == 1 and op.inputs[0] in self.values:
                    self.scaled[value] = self.values[op.inputs[0]]
            return
        twins = Twins(twin, op)
        self.twins.append(twins)
        self._taken.add(twin)
        ends = list(zip(twin.outputs, op.outputs, strict=False))
        if op.kind in WEIGHTED and op.constants:
            ends[0] = self._past_folded(twins)
        if op.kind in WEIGHTED:
            self._match_inputs(twins)
        for expected, found in ends:
            self._pair(found, past_clamp(past_fused(expected, op), found))
            shared = _names(found) & (_names(expected) | _names(self.values[found]))
            self._votes_for_names += 1 if shared else -1

    def _match_inputs(self, twins: Twins) -> None:
        """Twin layers read the same values, however these were computed, as by Gelu or by Erf.

        That holds unless a factor has moved across the layer: into its weights, or between its
        operands. None can hide in the result of a Softmax.
        """
        same_weights = bool(twins.candidate.constants) and not twins.rescaled
        for found, expected in zip(twins.candidate.inputs, twins.reference.inputs, strict=False):
            if found in self.values or found in self.scaled or expected in self._answered:
                continue
            kinds = {value.producer.kind if value.producer else "" for value in (found, expected)}
            if kinds == {"Softmax"} or (same_weights and kinds.isdisjoint(_ADAPTING)):
                self._pair(found, expected)

    def _pair(self, found: Value, expected: Value) -> None:
        self.values[found] = expected
        self._answered.add(expected)

    def _by_edges(self, op: Op) -> Op | None:
        known = [self._original[twin] for twin in self._twins_of_inputs(op) if twin]
        readers = min((self._readers[value] for value in known), key=len, default=[])
        options = [other for other in readers if self._fits(op, other)]
        if len(options) > 1:
            return max(options, key=lambda other: self._likeness(op, other))
        return options[0] if options else None

    def _twins_of_inputs(self, op: Op) -> list[Value | None]:
        """A layer's weights can make up for a factor on its input."""
        scaled = self.scaled if op.kind in WEIGHTED and op.constants else {}
        return [self.values.get(value) or scaled.get(value) for value in op.inputs]

    def _fits(self, op: Op, other: Op) -> bool:
        if other in self._taken or not same_form(op, other):
            return False
        if op.kind in WEIGHTED:
            shapes = {self._traits.weight_shape(op), self._reference_traits.weight_shape(other)}
            if len(shapes - {None}) > 1:
                return False
        if op.kind == "Transpose" and op.node.attribute != other.node.attribute:
            return False
        if op.bodies:
            # The order in which subgraphs read outer tensors means nothing.
            return op.bodies.keys() == other.bodies.keys()
        orders = [other.inputs, other.inputs[::-1]] if op.kind in _COMMUTATIVE else [other.inputs]
        return any(
            all(
                self._original[mine or theirs] is self._original[theirs]
                for mine, theirs in zip(self._twins_of_inputs(op), order, strict=True)
            )
            for order in orders
        )

    def _likeness(self, op: Op, other: Op) -> tuple[float, ...]:
        """An If or a Loop adds to its own likeness that of all the twins inside it."""
        read = {self._original[twin] for twin in self._twins_of_inputs(op) if twin}
        own = (
            round(self._traits.weight_likeness(op, self._reference_traits, other), 2),
            len(read.intersection(map(self._original.get, other.inputs))),
            self._traits.weight_closeness(op, self._reference_traits, other),
            len(self._traits.settings(op) & self._reference_traits.settings(other)),
            -len(kinds_downstream(op) ^ kinds_downstream(other)),
            bool(_names(op.outputs[0]) & _names(other.outputs[0])),
        )
        inner = (
            body._likeness(twins.candidate, twins.reference)
            for body in self.of_bodies(op, other)
            for twins in body.twins
        )
        return tuple(map(sum, zip(own, *inner, strict=True)))

    def _by_weights(self, op: Op) -> Op | None:
        shape = self._traits.weight_shape(op) if op.kind in WEIGHTED else None
        if shape is None or math.prod(shape[1:]) < _TELLING_ROW:
            return None
        layers = self._traits.layers_like(op, self._reference_traits, _SAME_WEIGHTS)
        alike = [other for other in layers if other not in self._taken]
        # Shared weights, as in a detector's heads, do not say which use of them this is.
        return alike[0] if len(alike) == 1 else None

    def _by_name(self, value: Value) -> Value | None:
        if self._votes_for_names < 0 or value in self._unlike:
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
        layer, op = twins.reference, twins.candidate
        if bias := separate_bias(layer, op):
            twins.candidate_bias = bias
            self._taken.add(bias)
        found = (bias or op).outputs[0]
        has_bias = bool(bias) or len(op.constants) > 1
        closeness = self._traits.weight_closeness(op, self._reference_traits, layer)
        twins.rescaled = closeness < _SAME_WEIGHTS
        twins.folded = folded_steps(
            layer.outputs[0], found, has_bias=has_bias, rescaled=twins.rescaled
        )
        return [layer, *twins.folded][-1].outputs[0], found


def _names(value: Value) -> set[str]:
    return {form.name.removesuffix("_quantized") for form in value.forms}
