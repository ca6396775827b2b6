"""Writing the nodes that hold an activation or a constant in a chosen form."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from onnx import NodeProto, TensorProto, helper

from quantscope.errors import ModelError
from quantscope.graph.flow import Value
from quantscope.graph.surgery import Surgery
from quantscope.tensors import Quantization, Tensor


class Clamp(NamedTuple):
    low: float
    high: float


Step: TypeAlias = Quantization | Clamp | Literal["float16"]


def element_type(dtype: str) -> int:
    return getattr(TensorProto, dtype.upper())


def dequantized_constant(surgery: Surgery, name: str, tensor: Tensor) -> str:
    """Store a tensor in its own type, and give the name of its float32 values."""
    quantization = tensor.quantization
    if quantization is None:
        stored = surgery.store(f"{name}_{tensor.dtype}", tensor.data)
        if tensor.dtype == "float32":
            return stored
        return surgery.add("Cast", [stored], surgery.fresh(f"{name}_real"), to=TensorProto.FLOAT)
    codes = surgery.store(f"{name}_quantized", _typed(tensor.data, quantization))
    along = {} if quantization.per_tensor else {"axis": quantization.axis}
    inputs = [codes, *_parameters(surgery, name, quantization)]
    return surgery.add("DequantizeLinear", inputs, surgery.fresh(f"{name}_real"), **along)


def reform(
    surgery: Surgery, value: Value, source: str, steps: Sequence[Step], *, coded: bool = False
) -> str:
    """Replace every conversion of a value, from the tensor `source` on, by these steps.

    With `coded`, the source already holds the last step's integers. The result is the name of
    the integers that the steps end in, or an empty string. Integers that were there lend their
    name, and outputs keep theirs.
    """
    names = _remove_conversions(surgery, value, source)
    readers = [(node, name) for name in names for node in surgery.consumers[name]]
    integers = [form.name for form in value.quantized if form.name in names]
    outputs = [name for name in names if name in surgery.outputs]
    last = steps[-1] if steps and isinstance(steps[-1], Quantization) else None
    if last and len(steps) == 1 and integers and not coded and source not in outputs:
        # A new scale is no reason to quantize for readers that took the float.
        readers = [(node, name) for node, name in readers if name != source]
    integer_outputs = [name for name in outputs if name in integers] if last else []
    float_outputs = [name for name in outputs if name not in integer_outputs]
    if steps and source in outputs:
        source = _set_aside(surgery, source)
    stem, current, codes = value.name.removesuffix("_quantized"), source, ""
    for index, step in enumerate(steps, 1 - len(steps)):
        result = float_outputs[0] if float_outputs and not index else surgery.fresh(f"{stem}_real")
        if isinstance(step, Quantization):
            spare = [] if index else [n for n in integers if n not in (*float_outputs, source)]
            codes = next(iter(integer_outputs if spare and integer_outputs else spare), "")
            codes = current if coded else codes or surgery.fresh(f"{stem}_quantized")
            parameters = _parameters(surgery, stem, step)
            if not coded:
                surgery.add("QuantizeLinear", [current, *parameters], codes)
            current = surgery.add("DequantizeLinear", [codes, *parameters], result)
        elif isinstance(step, Clamp):
            current = _clamp(surgery, current, step, result)
        else:
            half = surgery.fresh(f"{stem}_float16")
            surgery.add("Cast", [current], half, to=TensorProto.FLOAT16)
            current = surgery.add("Cast", [half], result, to=TensorProto.FLOAT)
    for node, name in readers:
        surgery.redirect(node, name, current)
    for name in outputs:
        is_integer = last is not None and name in integer_outputs
        surgery.retype(name, element_type(last.dtype if last and is_integer else "float"))
        if name not in surgery.producers:
            surgery.add("Identity", [codes if is_integer else current], name)
    return codes if last else ""


def is_conversion(node: NodeProto, value: Value) -> bool:
    """Whether a reader of a value only gives it another form."""
    return node.op_type.endswith("uantizeLinear") or any(
        form.name == node.output[0] for form in value.forms
    )


def _remove_conversions(surgery: Surgery, value: Value, source: str) -> list[str]:
    names = [source]
    for name in names:
        for node in surgery.consumers[name]:
            if is_conversion(node, value):
                surgery.remove(node)
                names.append(node.output[0])
    return names


def _set_aside(surgery: Surgery, name: str) -> str:
    """Free an output's name for the end of the steps."""
    node = surgery.producers.get(name)
    if node is None:
        raise ModelError(f"it is both an input and an output of {surgery.model.name}.")
    other = surgery.fresh(f"{name}_exact")
    with surgery.changing(node):
        node.output[list(node.output).index(name)] = other
    return other


def _clamp(surgery: Surgery, source: str, clamp: Clamp, result: str) -> str:
    if clamp == (0, np.inf):
        return surgery.add("Relu", [source], result)
    limits = [
        surgery.store(f"{result}_{end}", np.float32(limit)) if np.isfinite(limit) else ""
        for end, limit in clamp._asdict().items()
    ]
    return surgery.add("Clip", [source, *limits], result)


def _parameters(surgery: Surgery, name: str, quantization: Quantization) -> list[str]:
    return [
        surgery.store(f"{name}_scale", quantization.scale),
        surgery.store(f"{name}_zero_point", _typed(quantization.zero_point, quantization)),
    ]


def _typed(codes: np.ndarray, quantization: Quantization) -> Any:
    return codes.astype(helper.tensor_dtype_to_np_dtype(element_type(quantization.dtype)))
