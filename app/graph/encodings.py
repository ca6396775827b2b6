"""Finding the scale and zero point of a graph's integer tensors."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper

from quantscope.errors import ModelError
from quantscope.graph.model import Model, attribute
from quantscope.graph.operators import Operand, operands_of, result_of
from quantscope.tensors import CODE_RANGES, Quantization


@dataclass(frozen=True)
class Encoding:
    """Where an integer tensor's parameters are. `fixed` is None if a run computes them."""

    scale: str
    zero_point: str
    dtype: str
    axis: int
    block_size: int
    fixed: Quantization | None

    @property
    def per_tensor(self) -> bool:
        """Parameters that a run computes are taken to be so, as dynamic quantization's are."""
        return self.fixed is None or self.fixed.per_tensor

    @property
    def run_time_names(self) -> list[str]:
        return [] if self.fixed else [name for name in (self.scale, self.zero_point) if name]

    def quantization(self, values: Mapping[str, Any], rank: int) -> Quantization:
        """The parameters for a tensor of this rank; `values` holds `run_time_names`."""
        if self.fixed and self.fixed.per_tensor:
            return self.fixed
        if self.fixed:
            scale, zero_point = self.fixed.scale, self.fixed.zero_point
        else:
            scale, zero_point = values[self.scale], values.get(self.zero_point, 0)
        return Quantization.of(
            scale, zero_point, self.dtype, self.axis % max(rank, 1), self.block_size
        )


def encoding_of(model: Model, node: NodeProto, operand: Operand) -> Encoding | None:
    """What `node` says of one of its operands or its result. None unless that holds integers."""
    if not operand.scale:
        return None
    scale, zero_point = model.constant(operand.scale), model.constant(operand.zero_point)
    dtype = (
        zero_point.dtype.name if zero_point is not None else _declared_type(model, node, operand)
    )
    if dtype not in CODE_RANGES:
        return None
    axis, block_size = attribute(node, "axis", 1), attribute(node, "block_size", 0)
    fixed = None
    if scale is not None and (zero_point is not None or not operand.zero_point):
        offsets = np.zeros(1) if zero_point is None else zero_point
        if offsets.size not in (1, scale.size):
            raise ModelError(
                f"{model.name}: '{operand.name}' has {scale.size} scales and {offsets.size} zero "
                "points. Quantize the model again."
            )
        fixed = Quantization.of(scale, offsets, dtype, axis, block_size)
    return Encoding(operand.scale, operand.zero_point, dtype, axis, block_size, fixed)


def stated_encoding(model: Model, name: str) -> Encoding | None:
    """How the tensor is read, or failing that how it was written.

    Where the two disagree, the reader's scale is the one that reaches the rest of the network.
    """
    for node in model.consumers[name]:
        for operand in operands_of(node):
            if operand.name == name and operand.scale:
                return encoding_of(model, node, operand)
    producer = model.producers.get(name)
    if producer is None or producer.output[0] != name:
        return None
    return encoding_of(model, producer, result_of(producer))


def input_encoding(model: Model, name: str) -> Encoding | None:
    """A model for a board often turns its integers channels-first before it dequantizes them."""
    moved = name
    while (encoding := stated_encoding(model, moved)) is None:
        readers = model.consumers[moved]
        if len(readers) != 1 or readers[0].op_type not in ("Transpose", "Identity"):
            return None
        moved = readers[0].output[0]
    return encoding if moved == name or encoding.per_tensor else None


def _declared_type(model: Model, node: NodeProto, operand: Operand) -> str:
    if node.op_type == "DynamicQuantizeLinear":
        return "uint8"
    element_type = model.types.get(operand.name) or TensorProto.UINT8
    return helper.tensor_dtype_to_np_dtype(element_type).name
