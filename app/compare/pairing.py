"""From matched values to pairs of tensors, and a reason for each value that is left out."""

from collections.abc import Sequence
from functools import cached_property

from quantscope.compare.matching import Matching
from quantscope.compare.pairs import Kind, Pair, Unpaired
from quantscope.compare.probes import Probes, deciding_dtype, is_unstored, probes_of
from quantscope.errors import ModelError
from quantscope.graph.bodies import reused_names
from quantscope.graph.flow import Flow, Op, Value
from quantscope.graph.gains import gains_over
from quantscope.graph.model import nodes_in
from quantscope.graph.saturation import EVERYTHING, told_apart
from quantscope.graph.taps import is_inside_integer_kernel
from quantscope.runtimes.source import RunnableSource
from quantscope.tensors import CODE_RANGES


class Pairing:
    """`probes` has the pairs in the candidate's running order, those of subgraphs included."""

    def __init__(
        self, reference: RunnableSource, candidate: RunnableSource, matching: Matching
    ) -> None:
        if not matching.related:
            raise ModelError(
                f"{candidate.model.name} shares no layer with {reference.model.name}. "
                "Give the float model that the candidate was made from as the reference."
            )
        self._reference, self._candidate = reference, candidate
        self.matching = matching
        self._namesakes = match_names(candidate.model.outputs, reference.model.outputs)
        self._gains = gains_over(candidate.model, reference.model)
        self.probes: dict[Pair, Probes] = {}
        self.unpaired: list[Unpaired] = []
        self._nearest: dict[Value, tuple[Pair, ...]] = {}
        self._paired: set[Value] = set()
        for value in candidate.flow.inputs:
            self._add(value, matching, ())
        self._add_ops(matching)
        self._list_unpaired_references()
        self.unpaired += [
            Unpaired("candidate", name, "it does not depend on the input's values")
            for name in candidate.model.outputs
            if name not in candidate.flow.by_name
        ]

    def _add_ops(self, matching: Matching, inside: str = "") -> None:
        twins_of = {twins.candidate: twins.reference for twins in matching.twins}
        for op in matching.candidate.ops:
            before = list(op.inputs)
            if op.bodies and op in twins_of:
                for inner in matching.of_bodies(op, twins_of[op]):
                    before += self._add_body(inner, op, matching.candidate)
            else:
                self._list_unread(op)
            parents = tuple(dict.fromkeys(pair for each in before for pair in self._nearest[each]))
            for value in op.outputs:
                self._add(value, matching, parents, inside)

    def _add_body(self, matching: Matching, op: Op, outer: Flow) -> list[Value]:
        """Pair a subgraph's tensors, and give its results."""
        body, inside = matching.candidate, op.node.op_type
        passed = outer.passed_in(op, body)
        for value in body.inputs:
            self._nearest[value] = self._nearest[passed[value]] if value in passed else ()
            # What a Loop carries holds the error of earlier rounds, which its readers inherit.
            is_carried = value.name not in outer.by_name and bool(value.consumers)
            is_real = "float" in self._candidate.dtype_of(value.forms[0])
            if (is_carried and is_real) or any(f.name != value.name for f in value.quantized):
                self._add(value, matching, self._nearest[value], inside)
        self._add_ops(matching, inside)
        return [value for value in body.values if value.outputs]

    def _list_unread(self, op: Op) -> None:
        reason = f"it lies inside this {op.node.op_type}, of which only the results are read"
        inner = [node for node in nodes_in([op.node]) if node.op_type != "Constant"][1:]
        self.unpaired += [Unpaired("candidate", node.output[0], reason) for node in inner]

    def _add(
        self, value: Value, matching: Matching, parents: tuple[Pair, ...], inside: str = ""
    ) -> None:
        self._nearest[value] = parents
        if is_unstored(value):
            return
        twin = matching.values.get(value) or (None if inside else self._output_namesake(value))
        reason = self._obstacle(value, twin, matching)
        if reason or (inside and twin and (reason := self._inner_obstacle(value, twin))):
            self.unpaired.append(Unpaired("candidate", value.name, reason))
            return
        assert twin is not None
        self._paired.add(twin)
        references = probes_of(twin, self._reference)
        for index, probe in enumerate(probes_of(value, self._candidate)):
            expected = references[min(index, len(references) - 1)]
            kind: Kind = "activation" if value.producer or inside else "input"
            name = expected.name
            shown = [output for output, form in value.outputs.items() if form == probe]
            if shown and not inside:
                kind, namesake = "output", self._namesakes.get(shown[0], "")
                name = namesake if namesake in twin.outputs else next(iter(twin.outputs), name)
                expected = twin.outputs.get(name, expected)
            pair = Pair(
                kind,
                name,
                probe.name,
                twin.producer.node.op_type if twin.producer else inside,
                deciding_dtype(value, probe, self._candidate),
                parents,
                _clamp(value, twin, matching.reference) if probe.encoding else None,
                next((self._gains[f.name] for f in twin.forms if f.name in self._gains), None),
                inside,
            )
            self.probes[pair] = Probes(expected, probe)
            self._nearest[value] = (pair,)

    def _output_namesake(self, value: Value) -> Value | None:
        """An output that the walk did not reach answers to the one of its name or position."""
        names = (self._namesakes.get(name, "") for name in value.outputs)
        return next((self._reference.flow.by_name.get(name) for name in names if name), None)

    def _inner_obstacle(self, value: Value, twin: Value) -> str:
        """A tensor is passed out of its subgraph by its name, and as a stated type."""
        sides = (self._reference, twin), (self._candidate, value)
        for (source, each), reused in zip(sides, self._reused, strict=True):
            for probe in probes_of(each, source):
                if probe.name in reused:
                    return "another subgraph has a tensor of the same name"
                if not (probe.encoding or "float" in source.dtype_of(probe)):
                    return "it lies in a subgraph, and is not known to hold real values"
        return ""

    @cached_property
    def _reused(self) -> list[set[str]]:
        return [reused_names(source.model.graph) for source in (self._reference, self._candidate)]

    def _obstacle(self, value: Value, twin: Value | None, matching: Matching) -> str:
        if twin is None and value.producer is None:
            return "the two models take different values here: only one normalises its input"
        if twin is None and value in matching.before_bias:
            return "its bias is still to be added, which the reference does in the same step"
        if twin is None:
            return "the reference has no such step"
        if is_unstored(twin):
            return "the reference computes it and its activation in one step"
        node = value.producer.node if value.producer and not value.outputs else None
        if node and not value.quantized and self._holds_codes(value, twin):
            return "it holds integers of unknown scale"
        if is_inside_integer_kernel(value) or (
            is_inside_integer_kernel(twin) and not value.outputs
        ):
            return "it lies inside a fused integer kernel, and reading it would undo the fusion"
        return ""

    def _holds_codes(self, value: Value, twin: Value) -> bool:
        is_real = "float" in self._reference.dtype_of(twin.forms[0])
        return is_real and self._candidate.dtype_of(value.forms[0]) in CODE_RANGES

    def _list_unpaired_references(self) -> None:
        matched = set(self.matching.values.values())
        layers = {op for twins in self.matching.twins for op in (twins.reference, *twins.folded)}
        for value in self._reference.flow.values:
            if value in self._paired or value in matched or is_unstored(value):
                continue
            reason = "the candidate has no such step"
            if value.producer in layers and value.consumers:
                reason = (
                    f"the candidate folds it into the {value.consumers[0].node.op_type} after it"
                )
            self.unpaired.append(Unpaired("reference", value.name, reason, bool(value.outputs)))


def match_names(names: Sequence[str], references: Sequence[str]) -> dict[str, str]:
    """Inputs or outputs by name, and the rest by position if equally many are left."""
    matched = {name: name for name in names if name in references}
    left, right = ([name for name in side if name not in matched] for side in (names, references))
    return matched | (dict(zip(left, right, strict=True)) if len(left) == len(right) else {})


def _clamp(value: Value, twin: Value, reference: Flow) -> tuple[float, float] | None:
    if value.outputs or len(value.consumers) != len(twin.consumers):
        return None
    if len(twin.consumers) == 1 and (bounds := reference.bounds(twin.consumers[0])):
        return bounds
    # Both sides must be blind to it, or a wrong reader in the candidate would be excused.
    ours, theirs = (told_apart([op.node for op in side.consumers]) for side in (twin, value))
    either = min(ours[0], theirs[0]), max(ours[1], theirs[1])
    return None if either == EVERYTHING else either
