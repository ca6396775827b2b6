"""From matched values to the tensors worth reading, and a reason for each that is left out."""

from collections.abc import Sequence
from typing import NamedTuple

from quantscope.compare.matching import Matching
from quantscope.compare.pairs import Kind, Pair, Unpaired
from quantscope.errors import ModelError
from quantscope.graph.flow import Probe, Value
from quantscope.graph.gains import gains_over
from quantscope.graph.model import nodes_in
from quantscope.graph.taps import is_inside_integer_kernel
from quantscope.runtimes.source import UNSTORED, RunnableSource
from quantscope.tensors import CODE_RANGES

# The runtime hands these over as raw bytes, so they are read once they are widened.
_SMALL_FLOATS = ("float8", "float4", "bfloat")


class Probes(NamedTuple):
    reference: Probe
    candidate: Probe


class Pairing:
    """`probes` has the pairs in the candidate's running order."""

    def __init__(
        self, reference: RunnableSource, candidate: RunnableSource, matching: Matching
    ) -> None:
        self._reference, self._candidate = reference, candidate
        self.matching = matching
        self._check_related()
        self._namesakes = match_names(candidate.model.outputs, reference.model.outputs)
        self._gains = gains_over(candidate.model, reference.model)
        self.probes: dict[Pair, Probes] = {}
        self.unpaired: list[Unpaired] = []
        self._nearest: dict[Value, tuple[Pair, ...]] = {}
        self._before_bias = matching.before_bias
        self._paired: set[Value] = set()
        for value in candidate.flow.values:
            self._add(value)
        self._list_unpaired_references()
        self.unpaired += _inside_subgraphs(candidate)
        self.unpaired += [
            Unpaired("candidate", name, "it does not depend on the input's values")
            for name in candidate.model.outputs
            if name not in candidate.flow.by_name
        ]

    def _check_related(self) -> None:
        if not self.matching.related:
            raise ModelError(
                f"{self._candidate.model.name} shares no layer with {self._reference.model.name}. "
                "Give the float model that the candidate was made from as the reference."
            )

    def _add(self, value: Value) -> None:
        inputs = value.producer.inputs if value.producer else []
        parents = tuple(dict.fromkeys(pair for source in inputs for pair in self._nearest[source]))
        self._nearest[value] = parents
        if _is_unstored(value):
            return
        twin = self.matching.values.get(value) or self._output_namesake(value)
        if reason := self._obstacle(value, twin):
            self.unpaired.append(Unpaired("candidate", value.name, reason))
            return
        assert twin is not None
        self._paired.add(twin)
        references = _probes(twin, self._reference)
        for index, probe in enumerate(_probes(value, self._candidate)):
            expected = references[min(index, len(references) - 1)]
            kind: Kind = "activation" if value.producer else "input"
            name = expected.name
            if shown := [output for output, form in value.outputs.items() if form == probe]:
                kind, namesake = "output", self._namesakes.get(shown[0], "")
                name = namesake if namesake in twin.outputs else next(iter(twin.outputs), name)
                expected = twin.outputs.get(name, expected)
            pair = Pair(
                kind,
                name,
                probe.name,
                twin.producer.node.op_type if twin.producer else "",
                _dtype(value, probe, self._candidate),
                parents,
                self._clamp(value, twin) if probe.encoding else None,
                next((self._gains[f.name] for f in twin.forms if f.name in self._gains), None),
            )
            self.probes[pair] = Probes(expected, probe)
            self._nearest[value] = (pair,)

    def _output_namesake(self, value: Value) -> Value | None:
        """An output that the walk did not reach answers to the one of its name or position."""
        names = (self._namesakes.get(name, "") for name in value.outputs)
        return next((self._reference.flow.by_name.get(name) for name in names if name), None)

    def _obstacle(self, value: Value, twin: Value | None) -> str:
        if twin is None and value.producer is None:
            return "the two models take different values here: only one normalises its input"
        if twin is None and value in self._before_bias:
            return "its bias is still to be added, which the reference does in the same step"
        if twin is None:
            return "the reference has no such step"
        if _is_unstored(twin):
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

    def _clamp(self, value: Value, twin: Value) -> tuple[float, float] | None:
        if value.outputs or any(len(side.consumers) != 1 for side in (value, twin)):
            return None
        return self._reference.flow.bounds(twin.consumers[0])

    def _list_unpaired_references(self) -> None:
        matched = set(self.matching.values.values())
        layers = {op for twins in self.matching.twins for op in (twins.reference, *twins.folded)}
        for value in self._reference.flow.values:
            if value in self._paired or value in matched or _is_unstored(value):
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


def readable(source: RunnableSource) -> dict[Value, Probe]:
    """One tensor for each value that can be read without changing the result."""
    return {
        value: next(iter(value.outputs.values()), None) or _probes(value, source)[0]
        for value in source.flow.values
        if not (_is_unstored(value) or is_inside_integer_kernel(value))
    }


def _inside_subgraphs(source: RunnableSource) -> list[Unpaired]:
    unpaired = []
    for op in source.flow.ops:
        reason = f"it lies inside {op.node.op_type}, of which only the results are read"
        inner = list(nodes_in([op.node]))[1:]
        names = (node.output[0] for node in inner if node.op_type != "Constant")
        unpaired += [Unpaired("candidate", name, reason) for name in names]
    return unpaired


def _is_unstored(value: Value) -> bool:
    return value.name.endswith(UNSTORED)


def _probes(value: Value, source: RunnableSource) -> list[Probe]:
    """Each different quantization of a value, or else its narrowest float; and its outputs."""
    different = {}
    for form in reversed(value.quantized):
        assert form.encoding is not None
        different[form.encoding.fixed or form.encoding.scale] = form
    outputs = list(dict.fromkeys(value.outputs.values()))
    for output in outputs:
        if output.encoding:
            different[output.encoding.fixed or output.encoding.scale] = output
    chosen = [form for form in value.quantized if form in different.values()]
    if not chosen and not outputs:
        chosen = [_narrowest_float(value, source)]
    return list(dict.fromkeys([*chosen, *outputs]))


def _dtype(value: Value, probe: Probe, source: RunnableSource) -> str:
    """The type that decided the tensor's numbers, which may be narrower than the one read."""
    before = value.forms[: value.forms.index(probe)]
    small = (dtype for dtype in map(source.dtype_of, before) if dtype.startswith(_SMALL_FLOATS))
    return next(small, source.dtype_of(probe))


def _narrowest_float(value: Value, source: RunnableSource) -> Probe:
    for index, form in enumerate(value.forms):
        dtype = source.dtype_of(form)
        if dtype == "float16":
            return form
        if dtype.startswith(_SMALL_FLOATS) and index + 1 < len(value.forms):
            return value.forms[index + 1]
    return value.forms[0]
