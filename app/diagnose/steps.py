"""How the two graphs differ on the way from the nearest pairs upstream to a pair."""

from typing import NamedTuple

import onnx
from onnx import helper

from quantscope.compare.pairs import Pair
from quantscope.compare.rows import Row
from quantscope.diagnose.case import Case
from quantscope.diagnose.walking import reachable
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
    twins, known = case.twins, case.matched
    is_quantized = case.rows[pair].quantization is not None
    ours, theirs = _walk(case, pair, 0), _walk(case, pair, 1)
    return Steps(
        # A quantizer deletes a clamp whose work its range does.
        [op for op in ours if op not in known and not (op.kind == "Clip" and is_quantized)],
        [op for op in theirs if op not in known],
        [(twins[op].reference, op) for op in theirs if op in twins],
    )


def acts_as_relu(case: Case, row: Row) -> bool:
    """Whether its range starts at zero where the reference goes on with a step that is no clamp.

    That is all that a quantizer leaves of a Relu which was exported in that step's place.
    """
    if not (case.source and row.quantization and row.quantization.per_tensor):
        return False
    twin = case.matching.values.get(case.value_of(row.pair))
    readers = twin.consumers if twin else []
    is_unmatched = readers and all(op not in case.matched and op.kind != "Clip" for op in readers)
    return bool(is_unmatched) and row.metrics.reference_min < 0 == row.quantization.real_range[0]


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
    flow = (case.matching.reference, case.matching.candidate)[side]
    probe, ends = case.comparison.pairing.probes[pair][side], case.measured_values

    def earlier(op: Op) -> list[Op]:
        return [value.producer for value in op.inputs if value.producer and value not in ends]

    last = flow.by_name[probe.name].producer
    return list(reachable(last, earlier))[::-1] if last else []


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
