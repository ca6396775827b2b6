"""Steps of the reference that conversion merges into the operator before them."""

from itertools import takewhile

from quantscope.graph.flow import Op, Value
from quantscope.graph.model import attribute
from quantscope.graph.operators import MOVING

_SCALING = ("Mul", "Div")
_SHIFTING = ("Add", "Sub")
_AFFINE = (*_SCALING, *_SHIFTING, "BatchNormalization")
# What a converter or a user puts in the place of a Relu or Clip.
_STAND_INS = ("Max", "Min", "LeakyRelu", "PRelu", "Elu")


def separate_bias(reference: Op, candidate: Op) -> Op | None:
    """The Add in which the candidate applies a bias that the reference's layer holds itself."""
    if len(candidate.constants) > 1 or len(reference.constants) < 2:
        return None
    return _affine_after(candidate.outputs[0], ("Add",))


def folded_steps(expected: Value, found: Value, *, has_bias: bool, rescaled: bool) -> list[Op]:
    """The steps after a reference's layer that the candidate's layer has taken in.

    `rescaled` says whether the candidate's weights differ in size from the reference's.
    """
    steps = []
    while step := _affine_after(expected, _AFFINE if has_bias else _SCALING):
        if _has_consumer_like(found, step):
            break
        steps.append(step)
        expected = step.outputs[0]
    own = _affine_after(found, _AFFINE)
    if own and not rescaled and not _has_consumer_like(past_clamp(expected, found), own):
        # The candidate only spells the step another way, as a Div becomes a Mul.
        return list(takewhile(lambda step: step.kind in _SHIFTING, steps))
    return steps


def past_fused(expected: Value, op: Op) -> Value:
    """The runtime's fused operators name the activation that they apply, or carry a factor."""
    after = _only_consumer(expected)
    if after is None:
        return expected
    activates = attribute(op.node, "activation") == after.node.op_type.encode()
    scales = op.node.op_type == "FusedMatMul" and attribute(op.node, "alpha", 1) != 1
    fused = activates or (scales and _affine_after(expected, _SCALING))
    return after.outputs[0] if fused else expected


def past_clamp(expected: Value, found: Value) -> Value:
    """A quantizer's range does the work of a Relu or Clip, which is then deleted."""
    while (after := _only_consumer(expected)) and after.kind == "Clip":
        if _has_consumer_like(found, after) or _has_stand_in(found, after):
            break
        expected = after.outputs[0]
    return expected


def same_form(op: Op, other: Op) -> bool:
    return op.kind == other.kind and (bool(op.bodies) or len(op.inputs) == len(other.inputs))


def _only_consumer(value: Value) -> Op | None:
    return value.consumers[0] if len(value.consumers) == 1 and not value.outputs else None


def _affine_after(value: Value, kinds: tuple[str, ...]) -> Op | None:
    op = _only_consumer(value)
    return op if op and op.kind in kinds and len(op.inputs) == 1 else None


def _has_stand_in(value: Value, clamp: Op) -> bool:
    op, later = _affine_after(value, _STAND_INS), clamp.outputs[0].consumers
    return op is not None and not any(same_form(op, other) for other in later)


def _has_consumer_like(value: Value, op: Op) -> bool:
    """Optimisers move elementwise operators across those that only rearrange elements."""
    kinds_after = {consumer.kind for consumer in op.outputs[0].consumers}
    waiting = list(value.consumers)
    while waiting:
        consumer = waiting.pop()
        if same_form(consumer, op):
            return True
        if consumer.node.op_type in MOVING and consumer.kind not in kinds_after:
            waiting += consumer.outputs[0].consumers
    return False
