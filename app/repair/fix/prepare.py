"""The same float model in one regular form: constants stored, a bias for each layer."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from onnx import NodeProto, numpy_helper

from quantscope.graph.model import Model, attribute, input_at, inputs_of, set_nodes, subgraphs_of
from quantscope.graph.opsets import PER_CHANNEL_OPSET, raised
from quantscope.graph.save import self_contained
from quantscope.graph.surgery import Surgery
from quantscope.repair.fix.layers import MULTIPLYING
from quantscope.repair.fix.steps import Step, is_real

_RANDOM = ("Random", "Multinomial", "Bernoulli")


def prepared(model: Model) -> Model:
    surgery = Surgery(with_constants_folded(raised(model, PER_CHANNEL_OPSET)))
    for node in list(surgery.graph.node):
        if node.op_type in MULTIPLYING and not node.domain:
            _regularise(surgery, node)
    return surgery.finished()


def with_arrays(model: Model, arrays: Mapping[str, np.ndarray]) -> Model:
    """The model with other values for some of its initializers."""
    stored = {name: numpy_helper.from_array(array, name) for name, array in arrays.items()}
    return replace(model, initializers=model.initializers | stored)


def with_constants_folded(model: Model) -> Model:
    """Weights that come through a Constant, a Cast or a Transpose become initializers."""
    model = self_contained(model)
    known, constant, rest = set(model.initializers), [], []
    for node in model.graph.node:
        fixed = not subgraphs_of(node) and not node.op_type.startswith(_RANDOM)
        fixed = (
            fixed and "Sequence" not in node.op_type and set(node.output).isdisjoint(model.outputs)
        )
        if fixed and known.issuperset(inputs_of(node)):
            known.update(node.output)
            constant.append(node)
        else:
            rest.append(node)
    folded = model.draft()
    set_nodes(folded.graph, rest)
    # An initializer that is also an input can be overridden, so runtimes do not fuse around it.
    del folded.graph.input[:], folded.graph.value_info[:]
    folded.graph.input.extend(model.inputs)
    step = Step(model, constant)
    read = {name for node in rest for name in inputs_of(node)}
    step.outputs = [name for node in constant for name in node.output if name in read]
    return with_arrays(folded, step.run({}) if step.outputs else {})


def _regularise(surgery: Surgery, node: NodeProto) -> None:
    """Give a layer weights and a bias of its own, with any scaling and normalisation folded in."""
    stored = surgery.model.initializers
    weight = surgery.constant(node.input[1]) if node.input[1] in stored else None
    if weight is None or not is_real(weight):
        return
    given = input_at(node, 2)
    bias = np.asarray(surgery.constant(given) if given in stored else 0, np.float32)
    per_channel = not given or (given in stored and bias.shape[-1:] in ((), (bias.size,)))
    if node.op_type == "MatMul" or not per_channel:
        _own(surgery, node, 1, weight, changed=False)
        return
    channels = _channels(node, weight)
    gain, shift = _normalisation(surgery, node, channels)
    factor = np.float32(attribute(node, "alpha", 1.0)) * gain
    new_bias = np.broadcast_to(bias.ravel() * attribute(node, "beta", 1.0), channels) * gain + shift
    if scaled := bool(np.any(factor != 1)):
        leading = node.op_type == "Conv" or attribute(node, "transB", 0)
        weight = weight * np.reshape(factor, (-1,) + (1,) * (weight.ndim - 1) * bool(leading))
    for entry in [entry for entry in node.attribute if entry.name in ("alpha", "beta")]:
        node.attribute.remove(entry)
    _own(surgery, node, 1, weight, changed=scaled)
    _own(surgery, node, 2, new_bias, changed=not given or not np.array_equal(bias, new_bias))


def _channels(node: NodeProto, weight: np.ndarray) -> int:
    if node.op_type == "ConvTranspose":
        return int(weight.shape[1] * attribute(node, "group", 1))
    return int(weight.shape[0 if node.op_type == "Conv" or attribute(node, "transB", 0) else 1])


def _normalisation(surgery: Surgery, node: NodeProto, channels: int) -> tuple[np.ndarray, ...]:
    """The gain and shift of a BatchNormalization that follows, which is then taken out."""
    readers = surgery.consumers[node.output[0]]
    alone = len(readers) == 1 and node.output[0] not in surgery.outputs
    if alone and readers[0].op_type == "BatchNormalization" and node.op_type != "ConvTranspose":
        norm = readers[0]
        stored = map(surgery.constant, norm.input[1:])
        parts = [part for part in stored if part is not None and part.shape == (channels,)]
        if len(parts) == 4 and len(norm.output) == 1:
            scale, shift, mean, variance = (np.asarray(part, np.float64) for part in parts)
            gain = scale / np.sqrt(variance + attribute(norm, "epsilon", 1e-5))
            surgery.remove(norm)
            with surgery.changing(node):
                node.output[0] = norm.output[0]
            return gain, shift - mean * gain
    return np.ones(()), np.zeros(())


def _own(
    surgery: Surgery, node: NodeProto, position: int, array: np.ndarray, *, changed: bool
) -> None:
    name = input_at(node, position)
    if changed or len(surgery.consumers[name]) > 1:
        own = surgery.store(name or f"{node.output[0]}_bias", array.astype(np.float32))
        with surgery.changing(node):
            node.input[position : position + 1] = [own]
