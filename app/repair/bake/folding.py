"""Folding the shift and the normalisation into the first convolution.

The network read gain × (byte − centre). The gain goes into the weights. The centre goes into the
bias, which then corrects every tap, so padding has to hold the centre where it held zero.
"""

import numpy as np
from onnx import NodeProto

from quantscope.errors import ModelError
from quantscope.graph.model import Model, attribute, input_at
from quantscope.graph.surgery import Surgery
from quantscope.repair.bake.front import Front, Plan

_PASSED = ("Identity", "Cast", "Transpose", "Pad")
_PAD_INPUTS_OPSET = 11


def fold(surgery: Surgery, front: Front, plan: Plan) -> tuple[list[str], str]:
    """The outputs of the convolutions that were changed, and a sentence on their borders."""
    step = plan.normalise
    gain = 1 / (step.divisor * plan.by_channel(step.std))
    centre = step.divisor * plan.by_channel(step.mean) - front.shift
    convs, padded_before = _first_convolutions(surgery.model, plan)
    automatic = any(attribute(conv, "auto_pad", b"").startswith(b"SAME") for conv in convs)
    padded = padded_before or automatic or any(any(attribute(conv, "pads", [])) for conv in convs)
    borders = ""
    if padded and centre.any() and (padded_before or automatic or np.ptp(centre)):
        # ONNX pads all channels with one value. One Sub costs less than a Pad for each.
        front.by_channel("Sub", "centred", centre)
        centre = np.zeros_like(centre)
        borders = "One Sub remains, which keeps the padded borders exact."
    elif padded and centre.any():
        borders = f"Its padding is now a Pad with {centre[0]:g}, which keeps the borders exact."
    outputs = [conv.output[0] for conv in convs]
    for output in outputs:
        _fold_into(surgery, surgery.origin(output), gain, centre)
    return outputs, borders


def _first_convolutions(model: Model, plan: Plan) -> tuple[list[NodeProto], bool]:
    """All that reads the input's values, and whether a Pad of zeros lies on the way."""
    convs, padded, waiting = [], False, [plan.spec.name]
    while waiting:
        name = waiting.pop()
        for node in model.consumers[name]:
            if node.op_type == "Conv" and _has_float_weights(model, node):
                convs.append(node)
            elif node.op_type in _PASSED and _keeps_values(model, node):
                padded = padded or node.op_type == "Pad"
                waiting.append(node.output[0])
            elif node.op_type != "Shape":
                raise _unfoldable(model, plan, node.op_type)
        if name in model.outputs:
            raise _unfoldable(model, plan, "an output")
    return convs, padded


def _has_float_weights(model: Model, conv: NodeProto) -> bool:
    return all(model.constant(name) is not None for name in conv.input[1:] if name)


def _keeps_values(model: Model, node: NodeProto) -> bool:
    if node.op_type == "Cast":
        return attribute(node, "to") in (1, 10, 11)  # float32, float16 and float64
    if node.op_type != "Pad":
        return True
    value = model.constant(node.input[2]) if input_at(node, 2) else attribute(node, "value", 0)
    return value is not None and not np.any(value)


def _unfoldable(model: Model, plan: Plan, reader: str) -> ModelError:
    cause = f"'{plan.spec.name}' goes to {reader}, not only to convolutions with float weights"
    if "uantize" in reader or "Integer" in reader or reader.startswith("QLinear"):
        cause = "its input is quantized, and new weights would have to be rounded again"
    return ModelError(f"Cannot fold into {model.name}: {cause}. Bake it without --fold.")


def _fold_into(surgery: Surgery, conv: NodeProto, gain: np.ndarray, centre: np.ndarray) -> None:
    weight = surgery.constant(conv.input[1])
    bias = surgery.constant(conv.input[2]) if input_at(conv, 2) else None
    assert weight is not None
    groups = attribute(conv, "group", 1)

    def by_tap(values: np.ndarray) -> np.ndarray:
        return values.reshape(groups, -1, 1, 1).repeat(len(weight) // groups, axis=0)

    scaled = (weight * by_tap(gain)).astype(weight.dtype)
    inputs = [conv.input[0], surgery.store(f"{conv.input[1]}_folded", scaled), *conv.input[2:]]
    if centre.any():
        # From the weights as rounded, or fp16's rounding would be multiplied by the centre.
        shifted = (0 if bias is None else bias) - (scaled * by_tap(centre)).sum(axis=(1, 2, 3))
        inputs[2:] = [surgery.store(f"{conv.output[0]}_bias", shifted.astype(weight.dtype))]
        if any(pads := attribute(conv, "pads", [])):
            inputs[0] = _padded(surgery, inputs[0], pads, centre[0].astype(weight.dtype))
            next(entry for entry in conv.attribute if entry.name == "pads").ints[:] = [0] * 4
    with surgery.changing(conv):
        conv.input[:] = inputs


def _padded(surgery: Surgery, source: str, pads: list[int], value: np.floating) -> str:
    output, widths = surgery.fresh(f"{source}_padded"), [0, 0, *pads[:2], 0, 0, *pads[2:]]
    if surgery.model.opset < _PAD_INPUTS_OPSET:
        return surgery.add("Pad", [source], output, pads=widths, value=float(value))
    operands = (np.array(widths, np.int64), value)
    return surgery.add(
        "Pad", [source, *(surgery.store(f"{output}_by", a) for a in operands)], output
    )
