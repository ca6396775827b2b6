"""Raising a model's opset, without reading its weights."""

from dataclasses import replace

import onnx
import onnx.version_converter
from onnx import helper

from quantscope.errors import ModelError
from quantscope.graph.model import Model, set_nodes
from quantscope.graph.surgery import Surgery
from quantscope.tensors import Quantization

PER_CHANNEL_OPSET = 13
# Q and DQ came with opset 10, but the runtime fuses them, and Clip takes inputs, only from 11.
_PER_TENSOR_OPSET = 11
_ANY_WIDTH_OPSET = 21


def opset_for(quantization: Quantization | None) -> int:
    if quantization and quantization.bits != 8:
        return _ANY_WIDTH_OPSET
    return _PER_TENSOR_OPSET if not quantization or quantization.per_tensor else PER_CHANNEL_OPSET


def raised(model: Model, opset: int) -> Model:
    """The model at this opset or later. Its tensors keep their names."""
    if model.opset >= opset:
        return model
    try:
        converted = onnx.version_converter.convert_version(model.without_weights(), opset)
    except Exception as cause:  # The converter's exceptions share no base class.
        raise ModelError(
            f"{model.name} has opset {model.opset}, and ONNX cannot raise it to {opset}: "
            f"{str(cause).rpartition('failed: ')[2].strip()}. Export the model with opset {opset}."
        ) from cause
    draft = model.draft()
    set_nodes(draft.graph, list(converted.graph.node))
    for entry in draft.skeleton.opset_import:
        if entry.domain in ("", "ai.onnx"):
            entry.version = opset
    least = helper.find_min_ir_version_for([helper.make_opsetid("", opset)])
    draft.skeleton.ir_version = max(draft.skeleton.ir_version, least)
    added = {tensor.name: tensor for tensor in converted.graph.initializer}
    return _with_names_of(model, replace(draft, initializers=added | draft.initializers))


def _with_names_of(model: Model, converted: Model) -> Model:
    """The converter names a tensor afresh where it replaces its operator."""
    successors = {"Upsample": "Resize", "Scatter": "ScatterElements"}
    surgery = Surgery(converted)
    for old, new in successors.items():
        lost = [n.output[0] for n in model.graph.node if n.op_type == old]
        lost = [name for name in lost if name not in converted.producers]
        made = [n.output[0] for n in converted.graph.node if n.op_type == new]
        made = [name for name in made if name not in model.producers]
        for name, other in zip(lost, made, strict=False):
            node = surgery.origin(other)
            with surgery.changing(node):
                node.output[0] = name
            for reader in surgery.consumers[other]:
                surgery.redirect(reader, other, name)
    return surgery.finished()
