"""Rewriting an operator on integers as a float one between DQ and Q, which fuse back into it."""

import numpy as np
from onnx import NodeProto, helper

from quantscope.errors import ModelError
from quantscope.graph.encodings import Encoding
from quantscope.graph.flow import Op, Value
from quantscope.graph.forms import dequantized_constant
from quantscope.graph.model import attribute, input_at
from quantscope.graph.operators import (
    ACCUMULATING,
    KEEPING_CODES,
    is_integer_kernel,
    operands_of,
    result_of,
)
from quantscope.graph.surgery import Surgery
from quantscope.graph.weights import read_constant
from quantscope.kernels.quantize import dequantize, real_values
from quantscope.tensors import Tensor

_NO_FORM = "has no form with a QuantizeLinear to edit"


def works_on_integers(op: Op) -> bool:
    return is_integer_kernel(op.node.op_type) or any(
        _encoding(value, name) for value in op.inputs for name in op.node.input
    )


def expand(surgery: Surgery, op: Op, rank: int | None = None) -> None:
    """`rank` is that of the operator's result, where it is known."""
    node = surgery.origin(op.node.output[0])
    if node.op_type in KEEPING_CODES:
        _wrap(surgery, op, node)
    elif node.op_type.startswith("QLinear") or node.op_type == "QGemm":
        _unfuse(surgery, op, node, rank)
    elif node.op_type in (*ACCUMULATING, "MatMulNBits") and len(op.constants) == 1:
        _in_float(surgery, op, node)
    else:
        raise _refusal(surgery, node, _NO_FORM)


def _unfuse(surgery: Surgery, op: Op, node: NodeProto, rank: int | None) -> None:
    op_type = "Gemm" if node.op_type == "QGemm" else node.op_type.removeprefix("QLinear")
    attributes = _float_attributes(surgery, node, rank)
    inputs = []
    for position, (name, scale, zero_point) in enumerate(operands_of(node)):
        if scale:
            scales = surgery.constant(scale)
            along = {} if scales is None or scales.size == 1 else {"axis": _weight_axis(node)}
            real = surgery.fresh(f"{name}_real")
            name = surgery.add("DequantizeLinear", [name, scale, zero_point], real, **along)
        elif position == 2 and op_type in ("Conv", "Gemm"):
            bias = read_constant(surgery.model, op, 1) if len(op.constants) == 2 else None
            if bias is None:
                raise _refusal(surgery, node, "computes its weights or its scales as it runs")
            name = dequantized_constant(surgery, name, bias)
        inputs.append(name)
    result = result_of(node)
    output = surgery.fresh(f"{result.name}_exact") if result.scale else result.name
    with surgery.changing(node):
        node.CopyFrom(helper.make_node(op_type, inputs, [output], node.name, **attributes))
    if result.scale:
        surgery.add("QuantizeLinear", [output, result.scale, result.zero_point], result.name)


def _in_float(surgery: Surgery, op: Op, node: NodeProto) -> None:
    """A layer whose result is a float: one that is quantized dynamically, or has packed weights."""
    weight, source, result = read_constant(surgery.model, op, 0), node.input[0], op.outputs[0].name
    quantizer = surgery.producers.get(source)
    is_dynamic = quantizer is not None and quantizer.op_type == "DynamicQuantizeLinear"
    is_usual = is_dynamic == (node.op_type in ACCUMULATING) and node.input[1] == op.constants[0][0]
    if not (is_usual and weight and weight.quantization and len(weight.shape) > 1):
        raise _refusal(surgery, node, _NO_FORM)
    if weight.quantization.block_size:
        weight = Tensor(real_values(weight))
    if op.kind == "MatMul":
        weight = weight.transposed((*range(1, len(weight.shape)), 0))
    if quantizer and is_dynamic:
        real = surgery.fresh(f"{source}_real")
        source = surgery.add("DequantizeLinear", list(quantizer.output), real)
        surgery.remove(surgery.producers[result])
    inputs = [source, dequantized_constant(surgery, node.input[1], weight)]
    attributes = _float_attributes(surgery, node, None) if op.kind == "Conv" else {}
    with surgery.changing(node):
        node.CopyFrom(helper.make_node(op.kind, inputs, [result], node.name, **attributes))


def _weight_axis(node: NodeProto) -> int:
    return 0 if node.op_type == "QLinearConv" or attribute(node, "transB", 0) else -1


def _float_attributes(surgery: Surgery, node: NodeProto, rank: int | None) -> dict:
    attributes = {entry.name: helper.get_attribute_value(entry) for entry in node.attribute}
    if attributes.pop("channels_last", 0):
        raise _refusal(surgery, node, "was laid out for one processor by the runtime")
    if node.op_type == "QLinearSoftmax":
        # Before opset 13, Softmax spans every axis from `axis` on.
        axis, written_for = attributes.setdefault("axis", -1), attributes.pop("opset", 13)
        is_last = axis == -1 or axis + 1 == rank
        if (written_for < 13) != (surgery.model.opset < 13) and not is_last:
            raise _refusal(surgery, node, "spans several axes, as only opsets before 13 allow")
    if node.op_type == "QLinearReduceMean" and surgery.model.opset >= 18:
        raise _refusal(surgery, node, "states its axes as only opsets before 18 allow")
    return attributes


def _wrap(surgery: Surgery, op: Op, node: NodeProto) -> None:
    encodings = (_encoding(value, name) for value in op.inputs for name in op.node.input)
    encoding = next(filter(None, encodings))
    if encoding.fixed is None or not encoding.fixed.per_tensor:
        raise _refusal(surgery, node, "moves integers that have no single, fixed scale")
    parameters = [encoding.scale, encoding.zero_point]
    data = range(len(node.input) if node.op_type == "Concat" else 1)
    results = list(node.output if node.op_type == "Split" else node.output[:1])
    with surgery.changing(node):
        for position in data:
            codes = node.input[position]
            real = surgery.fresh(f"{codes}_real")
            node.input[position] = surgery.add("DequantizeLinear", [codes, *parameters], real)
        if node.op_type == "Pad":
            code = surgery.constant(input_at(node, 2))
            filling = dequantize(np.zeros(()) if code is None else code, encoding.fixed)
            node.input[2:3] = [surgery.store(f"{results[0]}_filling", filling)]
        for position, codes in enumerate(results):
            node.output[position] = surgery.fresh(f"{codes}_exact")
            surgery.add("QuantizeLinear", [node.output[position], *parameters], codes)


def _encoding(value: Value, name: str) -> Encoding | None:
    return next((form.encoding for form in value.forms if form.name == name), None)


def _refusal(surgery: Surgery, node: NodeProto, reason: str) -> ModelError:
    return ModelError(
        f"in {surgery.model.name}, the {node.op_type} that makes '{node.output[0]}' {reason}. "
        "Quantize the float model in the QDQ format, and edit that."
    )
