"""A step that gets the right input and gives a wrong result, with no range or weight to blame."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import onnx
from onnx import helper

from quantscope.compare.inspection import Inspection
from quantscope.compare.own_error import _batched, _in_order_of
from quantscope.compare.pairs import Pair
from quantscope.compare.rows import Row
from quantscope.diagnose.case import Case, values_of
from quantscope.diagnose.causes.weight_damage import magnified
from quantscope.diagnose.finding import Finding, Kind
from quantscope.diagnose.misreadings import misreading
from quantscope.diagnose.reading import noise
from quantscope.diagnose.rewrites import fed_from_outside, with_attributes
from quantscope.diagnose.suspect import Suspect
from quantscope.diagnose.trials import Change
from quantscope.diagnose.wording import decibels, listed
from quantscope.graph.flow import Op, Value
from quantscope.graph.model import attribute
from quantscope.graph.operators import WEIGHTED
from quantscope.kernels.quantize import dequantize, quantize
from quantscope.tensors import Tensor

# A layer's own noise, as a share of its signal, that its arithmetic does not explain.
_NOTICEABLE = {"integer": 1e-3, "fp16": 1e-4, "tf32": 1e-5, "fp32": 1e-9}
# Where both graphs say the same, the evidence is the size of the error alone.
_WITHOUT_EVIDENCE = 10
_OVER_ROUNDING = 4


def suspects(case: Case, settled: Collection[str | None]) -> Iterator[Suspect]:
    """`settled` names the tensors whose own error has another explanation."""
    for pair, own in case.own_noise.exact.items():
        if own < _NOTICEABLE[case.arithmetic] or pair.reference in settled or not pair.parents:
            continue
        if own > _OVER_ROUNDING * _rounding(case, pair) and (found := _suspect(case, pair, own)):
            yield found


def _suspect(case: Case, pair: Pair, own: float) -> Suspect | None:
    row, (ours, theirs) = case.rows[pair], _steps(case, pair)
    name, effect = pair.reference, f"from a right input it reaches {decibels(own)}"
    twins = {twins.candidate: twins for twins in case.matching.twins}
    known = {op for t in twins.values() for op in (t.reference, *t.folded, t.candidate_bias)}
    missing = [
        op for op in ours if op not in known and not (op.kind == "Clip" and row.quantization)
    ]
    extra = [op for op in theirs if op not in known and op not in twins]
    alike = [(twins[op].reference, op) for op in theirs if op in twins]
    for expected, found in [*alike, *zip(missing, extra, strict=False)]:
        if differences := _other_attributes(case, expected, found):
            message = f"The {expected.node.op_type} before '{name}' has {differences}: {effect}."
            remedy = "Export it with the reference's attributes, or retrain with the device's."
            kind: Kind = "layout" if found.kind == "Transpose" else "operator-mismatch"
            change = Change(rewrite=partial(with_attributes, found.node, expected.node.attribute))
            finding = _finding(kind, row, message, remedy)
            return Suspect(finding, "Giving it the reference's attributes", (change,), own)
    if missing or extra:
        finding = _other_steps(row, missing, extra, effect)
    elif own < _WITHOUT_EVIDENCE * _NOTICEABLE[case.arithmetic]:
        return None
    else:
        layer = next((each for each in case.layers if each.result is row and each.weight), None)
        if layer and layer.weight and layer.weight.quantization and _is_on_cpu(case):
            return magnified(layer, own)
        finding = _same_steps(case, row, effect)
    return Suspect(finding, "Putting the reference's tensor there", (_splice(case, pair),), own)


def _other_steps(row: Row, missing: Sequence[Op], extra: Sequence[Op], effect: str) -> Finding:
    ours, theirs = (
        listed([op.node.op_type for op in ops]) or "nothing" for ops in (missing, extra)
    )
    name, ops = row.pair.reference, [*missing, *extra]
    message = f"On the way to '{name}' the candidate has {theirs} where the reference has {ours}: {effect}."
    kinds = {op.kind for op in ops}
    first = row.pair.parents[0]
    is_at_input = first.kind == "input" and all(map(_is_before_any_layer, ops))
    if kinds <= {"Reshape", "Transpose"}:
        remedy = "Move the axes as the reference does: a reshape does not move the values."
        finding = _finding("layout", row, message, remedy)
        return replace(finding, tensor=first.reference, channel=None) if is_at_input else finding
    if is_at_input:
        remedy = "Take those steps out of the model, or out of the recipe if they are done twice."
        return Finding("preprocessing", first.reference, False, message, remedy=remedy)
    return _finding(
        "operator-mismatch", row, message, "Export those steps as the reference has them."
    )


def _is_before_any_layer(op: Op) -> bool:
    earlier = (value.producer for value in op.inputs if value.producer)
    return op.kind not in WEIGHTED and all(map(_is_before_any_layer, earlier))


def _same_steps(case: Case, row: Row, effect: str) -> Finding:
    name, observed = row.pair.reference, case.observed(row.pair)
    expected, found = (
        [values_of(o.reference) for o in observed],
        [values_of(o.candidate) for o in observed],
    )
    if wrong := misreading(expected, found, observed[0].reference.layout):
        return _finding(wrong.kind, row, f"'{name}' {wrong.fault}.", wrong.remedy)
    message = f"The {row.pair.op} that makes '{name}' is wrong on {case.result.candidate.provider}: {effect}."
    remedy = "Check its constants; then try another runtime version, or keep it off this provider."
    return _finding("operator-mismatch", row, message, remedy)


def _finding(kind: Kind, row: Row, message: str, remedy: str) -> Finding:
    return Finding(
        kind, row.pair.reference, False, message, remedy=remedy, channel=row.worst_channel
    )


def _is_on_cpu(case: Case) -> bool:
    return bool(case.source and case.source.provider.is_cpu)


def _rounding(case: Case, pair: Pair) -> float:
    """The noise that the tensor's own range makes, clipping included."""
    observed = case.inspections[0][pair.reference]
    values, quantization = values_of(observed.reference), observed.candidate.quantization
    if quantization is None:
        return (
            1e-2
            if pair.dtype.startswith(("float8", "float4"))
            else 1e-5 * (pair.dtype == "bfloat16")
        )
    return noise(values, dequantize(quantize(values, quantization), quantization))


def _steps(case: Case, pair: Pair) -> tuple[list[Op], list[Op]]:
    """Each side's operators between the pair and the nearest pairs upstream."""

    def walk(side: int) -> list[Op]:
        flow = (case.matching.reference, case.matching.candidate)[side]
        probes = case.comparison.pairing.probes
        ends: set[Value] = {flow.by_name[both[side].name] for both in probes.values()}
        ops = [op for op in [flow.by_name[probes[pair][side].name].producer] if op]
        for op in ops:
            earlier = (value.producer for value in op.inputs if value not in ends)
            ops += [other for other in earlier if other and other not in ops]
        return ops[::-1]

    return walk(0), walk(1)


def _other_attributes(case: Case, expected: Op, found: Op) -> str:
    op_type = expected.node.op_type
    if op_type != found.node.op_type.removeprefix("QLinear") or expected.node.domain:
        return ""
    flows, settings = (case.matching.reference, case.matching.candidate), []
    for flow, op in zip(flows, (expected, found), strict=True):
        formal = onnx.defs.get_schema(op_type, flow.model.opset).attributes
        defaults = {
            n: a.default_value.type and helper.get_attribute_value(a.default_value)
            for n, a in formal.items()
        }
        settings.append(
            {n: _shown(n, attribute(op.node, n, d or None)) for n, d in defaults.items()}
        )
    ours, theirs = settings
    return listed(
        [
            f"{n} {theirs[n]} where the reference has {v}"
            for n, v in ours.items()
            if theirs.get(n, v) != v
        ]
    )


def _shown(name: str, value: object) -> str:
    """Attributes that only spell out their default read alike."""
    neutral = {"pads": 0, "strides": 1, "dilations": 1}.get(name)
    if name == "kernel_shape" or (isinstance(value, list) and set(value) == {neutral}):
        value = None
    if isinstance(value, float):
        return f"{value:.4g}"
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value or 0)


def _splice(case: Case, pair: Pair) -> Change:
    value = case.value_of(pair)
    inlet, names = f"{value.name}::reference", [form.name for form in value.forms]

    def feed(like: Inspection) -> dict[str, np.ndarray]:
        observed = next(o for o in like.tensors if o.pair == pair)
        assert (
            like.run
            and isinstance(observed.found, Tensor)
            and isinstance(observed.expected, Tensor)
        )
        values = _in_order_of(observed.found, observed.expected)
        return {inlet: np.ascontiguousarray(_batched(values, like.run.found[pair.candidate].shape))}

    rank = case.observed(pair)[0].found.shape
    return Change(rewrite=partial(fed_from_outside, names, inlet, [None] * len(rank)), feed=feed)
