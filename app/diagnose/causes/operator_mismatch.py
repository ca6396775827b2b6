"""A step that gets the right input and gives a wrong result, with no range or weight to blame."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial

import numpy as np

from quantscope.compare.inspection import Inspection
from quantscope.compare.own_error import batched, in_order_of
from quantscope.compare.pairs import Pair
from quantscope.compare.rows import Row
from quantscope.diagnose.case import Case, values_of
from quantscope.diagnose.causes.weight_damage import magnified
from quantscope.diagnose.finding import Finding, Kind
from quantscope.diagnose.misreadings import misreading
from quantscope.diagnose.reading import noise
from quantscope.diagnose.rewrites import fed_from_outside, with_attributes
from quantscope.diagnose.steps import Steps, acts_as_relu, other_attributes, steps_to
from quantscope.diagnose.suspect import Suspect
from quantscope.diagnose.trials import Change
from quantscope.diagnose.walking import reachable
from quantscope.diagnose.wording import decibels, listed
from quantscope.graph.flow import Op
from quantscope.graph.operators import WEIGHTED
from quantscope.kernels.quantize import dequantize, quantize
from quantscope.tensors import Tensor

# A layer's own noise, as a share of its signal, that its arithmetic does not explain.
_NOTICEABLE = {"integer": 1e-3, "fp16": 1e-4, "tf32": 1e-5, "fp32": 1e-9}
# Where both graphs say the same, the size of the error is the only evidence.
_WITHOUT_EVIDENCE = 10
_OVER_ROUNDING, _GROSS = 4, 0.1
_ROUNDING_OF_SMALL_FLOATS = {"float8": 1e-2, "float4": 1e-1, "bfloat": 1e-5}
_MOST_TRIED = 3
_EXPORT_AGAIN = "Export those steps as the reference has them."


def suspects(case: Case, settled: Collection[str | None]) -> list[Suspect]:
    """The strongest, in running order. `settled` names tensors that have their explanation."""
    found: dict[Op | Pair, Suspect] = {}
    for pair, own in case.own_noise.exact.items():
        if own < _NOTICEABLE[case.arithmetic] or pair.reference in settled or not pair.parents:
            continue
        steps = steps_to(case, pair)
        if suspect := _suspect(case, case.rows[pair], steps, own):
            # One stray step spoils each of the tensors that are made from it.
            key = next(iter([*steps.missing, *steps.extra]), pair)
            first = found.setdefault(key, suspect)
            if first.finding.tensor == suspect.finding.tensor:
                first = replace(first, finding=suspect.finding)
            found[key] = replace(
                first, changes=tuple(dict.fromkeys(first.changes + suspect.changes))
            )
    strongest = sorted(found.values(), key=lambda suspect: -suspect.strength)[:_MOST_TRIED]
    return [suspect for suspect in found.values() if suspect in strongest]


def _suspect(case: Case, row: Row, steps: Steps, own: float) -> Suspect | None:
    effect = f"from a right input it reaches {decibels(own)}"
    is_beyond_rounding = own > _OVER_ROUNDING * _rounding(case, row.pair)
    for expected, found in [*steps.alike, *zip(steps.missing, steps.extra, strict=False)]:
        if differences := other_attributes(case, expected, found):
            finding = _finding(
                "layout" if found.kind == "Transpose" else "operator-mismatch",
                row,
                f"The {expected.node.op_type} that leads to '{row.pair.reference}' has "
                f"{differences}: {effect}.",
                "Export it with the reference's attributes, or train with the device's.",
            )
            change = Change(rewrite=partial(with_attributes, found.node, expected.node.attribute))
            return Suspect(finding, "Giving it the reference's attributes", (change,), own)
    parents = (case.rows[parent] for parent in row.pair.parents if parent in case.rows)
    if steps.missing and (clamped := next((p for p in parents if acts_as_relu(case, p)), None)):
        finding = _deleted_relu(case, clamped)
    elif (steps.missing or steps.extra) and (is_beyond_rounding or own > _GROSS):
        finding = _other_steps(row, steps, effect)
    elif is_beyond_rounding and own >= _WITHOUT_EVIDENCE * _NOTICEABLE[case.arithmetic]:
        layer = next((each for each in case.layers if each.result is row and each.weight), None)
        is_on_cpu = case.source and case.source.provider.is_cpu
        if layer and layer.weight and layer.weight.quantization and is_on_cpu:
            return magnified(layer, own)
        finding = _same_steps(case, row, effect)
    else:
        return None
    return Suspect(finding, "Putting the reference's tensor there", (_splice(case, row.pair),), own)


def _deleted_relu(case: Case, row: Row) -> Finding:
    readers = case.matching.values[case.value_of(row.pair)].consumers
    message = (
        f"The candidate has a Relu after '{row.pair.reference}', held as a range that starts at "
        f"zero, where the reference makes '{readers[-1].outputs[0].name}' with "
        f"{listed([op.node.op_type for op in readers])}."
    )
    return _finding("operator-mismatch", row, message, _EXPORT_AGAIN)


def _other_steps(row: Row, steps: Steps, effect: str) -> Finding:
    ours, theirs = (listed([op.node.op_type for op in ops]) or "nothing" for ops in steps[:2])
    ops, first = [*steps.missing, *steps.extra], row.pair.parents[0]
    message = (
        f"On the way to '{row.pair.reference}' the candidate has {theirs} where the reference has "
        f"{ours}: {effect}."
    )
    kind: Kind = "operator-mismatch"
    remedy = _EXPORT_AGAIN
    is_at_input = first.kind == "input" and all(map(_is_before_any_layer, ops))
    if {op.kind for op in ops} <= {"Reshape", "Transpose"}:
        kind, remedy = "layout", "Move the axes as the reference does: a reshape moves no value."
    elif is_at_input:
        kind = "preprocessing"
        remedy = "Take those steps out of the model, or out of the recipe if both do them."
    finding = _finding(kind, row, message, remedy)
    return replace(finding, tensor=first.reference, channel=None) if is_at_input else finding


def _is_before_any_layer(op: Op) -> bool:
    before = reachable(op, lambda each: (v.producer for v in each.inputs if v.producer))
    return not any(each.kind in WEIGHTED for each in before)


def _same_steps(case: Case, row: Row, effect: str) -> Finding:
    name, observed = row.pair.reference, case.observed(row.pair)
    expected = [values_of(each.reference) for each in observed]
    found = [values_of(each.candidate) for each in observed]
    if wrong := misreading(expected, found, observed[0].reference.layout):
        return _finding(wrong.kind, row, f"'{name}' {wrong.fault}.", wrong.remedy)
    provider = case.result.candidate.provider
    message = f"The {row.pair.op} that makes '{name}' goes wrong on {provider}: {effect}."
    remedy = "Check its constants; then try another runtime version, or keep it off this provider."
    return _finding("operator-mismatch", row, message, remedy)


def _finding(kind: Kind, row: Row, message: str, remedy: str) -> Finding:
    return Finding(
        kind, row.pair.reference, False, message, remedy=remedy, channel=row.worst_channel
    )


def _rounding(case: Case, pair: Pair) -> float:
    """The noise that the tensor's own type and range make, clipping included."""
    observed = case.observed(pair)[0]
    values, quantization = values_of(observed.reference), observed.candidate.quantization
    if quantization is None:
        return _ROUNDING_OF_SMALL_FLOATS.get(pair.dtype[:6], 0.0)
    return noise(values, dequantize(quantize(values, quantization), quantization))


def _splice(case: Case, pair: Pair) -> Change:
    value = case.value_of(pair)
    inlet, names = f"{value.name}::reference", [form.name for form in value.forms]

    def feed(like: Inspection) -> dict[str, np.ndarray]:
        observed = next(each for each in like.tensors if each.pair == pair)
        expected, found = observed.expected, observed.found
        assert like.run and isinstance(expected, Tensor) and isinstance(found, Tensor)
        values = batched(in_order_of(found, expected), like.run.found[pair.candidate].shape)
        return {inlet: np.asarray(values, np.float32, order="C")}

    rank = len(case.observed(pair)[0].found.shape)
    return Change(rewrite=partial(fed_from_outside, names, inlet, rank), feed=feed)
