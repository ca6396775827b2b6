"""How the two graphs differ on the way from the nearest pairs upstream to a pair."""

from typing import NamedTuple

import onnx
from onnx import helper

from quantscope.compare.pairs import Pair
from quantscope.diagnose.case import Case
from quantscope.diagnose.wording import listed
from quantscope.graph.flow import Flow, Op
from quantscope.graph.model import attribute

# Attributes that some exporters spell out, and others leave to their default.
_NEUTRAL = {"pads": 0, "strides": 1, "dilations": 1}


class Steps(NamedTuple):
    """`missing` are the reference's alone, `extra` the candidate's, and `alike` are twins."""

    missing: list[Op]
    extra: list[Op]
    alike: list[tuple[Op, Op]]


def steps_to(case: Case, pair: Pair) -> Steps:
    matching, is_quantized = case.matching, case.rows[pair].quantization is not None
    twins = {each.candidate: each for each in matching.twins}
    known = {op for t in twins.values() for op in (t.reference, *t.folded, t.candidate_bias)}
    ours, theirs = _walk(case, pair, 0), _walk(case, pair, 1)
    return Steps(
        # A quantizer deletes a clamp whose work its range does.
        [op for op in ours if op not in known and not (op.kind == "Clip" and is_quantized)],
        [op for op in theirs if op not in known and op not in twins],
        [(twins[op].reference, op) for op in theirs if op in twins],
    )


def other_attributes(case: Case, expected: Op, found: Op) -> str:
    """Such as "alpha 0.3 where the reference has 0.1". Empty if none differ."""
    op_type = expected.node.op_type
    if op_type != found.node.op_type.removeprefix("QLinear") or not onnx.defs.has(op_type):
        return ""
    ours = _settings(op_type, expected, case.matching.reference)
    theirs = _settings(op_type, found, case.matching.candidate)
    names = [name for name in ours if theirs.get(name, ours[name]) != ours[name]]
    return listed([f"{name} {theirs[name]} where the reference has {ours[name]}" for name in names])


def _walk(case: Case, pair: Pair, side: int) -> list[Op]:
    flow, probes = (
        (case.matching.reference, case.matching.candidate)[side],
        case.comparison.pairing.probes,
    )
    ends = {flow.by_name[both[side].name] for both in probes.values()}
    ops = [op for op in [flow.by_name[probes[pair][side].name].producer] if op]
    for op in ops:
        earlier = (value.producer for value in op.inputs if value not in ends)
        ops += [other for other in earlier if other and other not in ops]
    return ops[::-1]


def _settings(op_type: str, op: Op, flow: Flow) -> dict[str, str]:
    settings = {}
    for name, formal in onnx.defs.get_schema(op_type, flow.model.opset).attributes.items():
        default = formal.default_value
        value = attribute(op.node, name, helper.get_attribute_value(default) if default.type else 0)
        if name == "kernel_shape" and op.kind.startswith("Conv"):
            continue
        if name in _NEUTRAL and (not value or set(value) == {_NEUTRAL[name]}):
            value = _NEUTRAL[name]
        text = value.decode(errors="replace") if isinstance(value, bytes) else value
        settings[name] = f"{value:.4g}" if isinstance(value, float) else str(text)
    return settings
