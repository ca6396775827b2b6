"""Exposing tensors as outputs without changing which kernels ONNX Runtime picks."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from quantscope.graph.flow import Probe, Value
from quantscope.graph.model import Model, input_at
from quantscope.graph.operators import MOVING


@dataclass(frozen=True)
class Tapped:
    """`outputs` maps a tensor to the output that shows it; those in `shifted` come 128 too high."""

    model: Model
    outputs: dict[str, str]
    shifted: frozenset[str]


def tap(model: Model, probes: Iterable[Probe], made_unsigned: Collection[str] = ()) -> Tapped:
    """`made_unsigned` are the int8 tensors that the runtime turns into uint8, to fuse kernels.

    It does not do that for a tensor that is an output, so it is done here in its place.
    """
    tapped = model.draft()
    outputs = {name: name for name in model.outputs}
    shifted = set()
    for probe in probes:
        name, encoding = probe.name, probe.encoding
        if encoding:
            outputs.update({parameter: parameter for parameter in encoding.run_time_names})
        if encoding and encoding.dtype[-1] in "24" and encoding.dtype != "int32":
            # Python cannot be handed packed integers.
            outputs[name] = f"{name}::bytes"
            to = TensorProto.UINT8 if encoding.dtype[0] == "u" else TensorProto.INT8
            tapped.graph.node.append(helper.make_node("Cast", [name], [outputs[name]], to=to))
        elif name not in outputs:
            outputs[name] = name
            if name in made_unsigned and _is_signed_pair(model, name):
                shifted.add(name)
    _shift_to_unsigned(model, tapped, shifted)
    for name in dict.fromkeys(outputs.values()):
        if name not in model.outputs:
            tapped.graph.output.add(name=name)
    return Tapped(tapped, outputs, frozenset(shifted))


def is_inside_integer_kernel(value: Value) -> bool:
    """Whether this float exists only on paper, between a dequantizer and a quantizer that fuse."""
    if value.quantized or value.outputs or value.producer is None:
        return False
    if value.producer.node.op_type in MOVING and _comes_quantized(value):
        return True
    fuses = _gets_quantized(value) or _awaits_bias(value)
    return fuses and all(map(_comes_quantized, value.producer.inputs))


def _awaits_bias(value: Value) -> bool:
    """The runtime joins a MatMul and its bias into a Gemm, which decides the integer kernel."""
    is_product = value.producer is not None and value.producer.node.op_type == "MatMul"
    return is_product and [(op.kind, len(op.inputs)) for op in value.consumers] == [("Add", 1)]


def _comes_quantized(value: Value) -> bool:
    while not value.quantized and value.producer and value.producer.node.op_type in MOVING:
        value = value.producer.inputs[0]
    return any(form.encoding and form.encoding.fixed for form in value.forms)


def _gets_quantized(value: Value) -> bool:
    while not value.quantized and len(value.consumers) == 1:
        op = value.consumers[0]
        if op.kind != "Clip" and op.node.op_type not in MOVING:
            return False
        value = op.outputs[0]
    return bool(value.quantized)


def shifted_by_runtime(model: Model, simplified: Model) -> set[str]:
    """The int8 tensors that go from a Q to a single DQ, once the runtime has simplified the graph.

    By then each reader has a DQ of its own. So a tensor with two readers stays int8 and unfused in
    deployment, and has to stay so when tapped.
    """

    def has_one_reader(name: str) -> bool:
        real = model.consumers[name][0].output[0]
        return len(model.consumers[real]) + model.outputs.count(real) == 1

    renamed = signed_pairs(model) - simplified.producers.keys()
    return signed_pairs(simplified) | set(filter(has_one_reader, renamed))


def signed_pairs(model: Model) -> set[str]:
    inner = model.producers.keys() - set(model.outputs)
    return {n for n in inner if len(model.consumers[n]) == 1 and _is_signed_pair(model, n)}


def _is_signed_pair(model: Model, name: str) -> bool:
    quantizer, readers = model.producers[name], model.consumers[name]
    if quantizer.op_type != "QuantizeLinear":
        return False
    zero_point = _signed_zero_point(model, quantizer)
    return zero_point is not None and all(
        node.op_type == "DequantizeLinear" and _signed_zero_point(model, node) == zero_point
        for node in readers
    )


def _signed_zero_point(model: Model, node: NodeProto) -> int | None:
    zero_point = model.constant(input_at(node, 2))
    if zero_point is None or zero_point.dtype != np.int8 or zero_point.size != 1:
        return None
    return int(zero_point.item())


def _shift_to_unsigned(model: Model, tapped: Model, names: set[str]) -> None:
    for node in tapped.graph.node:
        writes = node.op_type == "QuantizeLinear" and node.output[0] in names
        if writes or (node.op_type == "DequantizeLinear" and node.input[0] in names):
            signed = model.constant(node.input[2])
            assert signed is not None
            # Zero points are often shared with tensors that stay signed.
            node.input[2] = f"{node.input[2]}::unsigned"
            unsigned = np.asarray(signed.astype(np.int16) + 128).astype(np.uint8)
            tapped.initializers[node.input[2]] = numpy_helper.from_array(unsigned, node.input[2])
            for entry in node.attribute:
                if writes and entry.name == "output_dtype":
                    entry.i = TensorProto.UINT8
    kept = [value for value in model.graph.value_info if value.name not in names]
    del tapped.graph.value_info[:]
    tapped.graph.value_info.extend(kept)
