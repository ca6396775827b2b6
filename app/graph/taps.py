"""Exposing tensors as outputs without changing which kernels ONNX Runtime picks."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from quantscope.graph.bodies import lift
from quantscope.graph.encodings import Encoding
from quantscope.graph.flow import Flow, Probe, Value
from quantscope.graph.model import Model, graphs_in, input_at, nodes_in
from quantscope.graph.operators import MOVING
from quantscope.tensors import Quantization


@dataclass(frozen=True)
class Tapped:
    """`outputs` maps a tensor to the output that shows it; those in `shifted` come 128 too high."""

    model: Model
    outputs: dict[str, str]
    shifted: frozenset[str]


def tap(
    model: Model,
    probes: Iterable[Probe],
    made_unsigned: Collection[str] = (),
    *,
    on_cpu: bool = False,
) -> Tapped:
    """`made_unsigned` are the int8 tensors that the runtime turns into uint8, to fuse kernels.

    It does not do that for a tensor that is an output, so it is done here in its place.

    Nor does the CPU provider carry its channels-last layout past an output, so that float
    operators would add up in another order. `on_cpu` puts an Identity before each integer output.
    """
    tapped = model.draft()
    outputs = {name: name for name in model.outputs}
    outer = {*model.producers, *model.initializers, *(value.name for value in model.inputs)}
    shifted: dict[str, Probe] = {}
    inner: dict[str, int] = {}
    for probe in probes:
        name, encoding = probe.name, probe.encoding
        if name in made_unsigned and encoding and encoding.fixed and name not in outputs:
            shifted[name] = probe
        for each in (name, *(encoding.run_time_names if encoding else ())):
            if each in outer:
                outputs.setdefault(each, each)
            else:
                inner[each] = TensorProto.FLOAT
        if encoding and (name in inner or Quantization.of(1, 0, encoding.dtype).bits < 8):
            to = _storage(encoding, name in shifted)
            if name in inner:
                inner[name] = to
            else:
                # Python cannot be handed packed integers.
                outputs[name] = f"{name}::bytes"
                tapped.graph.node.append(helper.make_node("Cast", [name], [outputs[name]], to=to))
        elif encoding and on_cpu and name not in model.outputs:
            outputs[name] = f"{name}::shown"
    for name in (name for name, shown in outputs.items() if shown == f"{name}::shown"):
        tapped.graph.node.append(helper.make_node("Identity", [name], [outputs[name]]))
    _shift_to_unsigned(tapped, shifted)
    outputs |= lift(tapped.graph, inner) if inner else {}
    for name in dict.fromkeys(outputs.values()):
        if name not in model.outputs:
            tapped.graph.output.add(name=name)
    return Tapped(tapped, outputs, frozenset(shifted))


def _storage(encoding: Encoding, shifted: bool) -> int:
    dtype = "uint8" if shifted else encoding.dtype
    return helper.np_dtype_to_tensor_dtype(Quantization.of(1, 0, dtype).storage)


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
    kept = signed_pairs(simplified) & model.producers.keys()
    renamed = _read_once(model) - simplified.producers.keys()

    def is_merged(name: str) -> bool:
        """TensorRT's quantizers give each reader a Q of its own. The runtime keeps one of them."""
        siblings = model.consumers[model.producers[name].input[0]]
        return sum(node.op_type == "QuantizeLinear" for node in siblings) > 1

    return {n for n in kept if _is_signed_pair(model, n)} | {n for n in renamed if not is_merged(n)}


def shifted_in_bodies(flow: Flow) -> set[str]:
    """In a subgraph, the runtime does that only where the zero point is the subgraph's own."""
    outer = flow.model.initializers.keys() | flow.model.producers.keys()
    return {
        name
        for body in flow.bodies()
        for name in _read_once(body.model)
        if body.model.producers[name].input[2] not in outer
    }


def _read_once(model: Model) -> set[str]:
    """The `signed_pairs` whose real values have a single reader."""

    def has_one_reader(name: str) -> bool:
        real = model.consumers[name][0].output[0]
        return len(model.consumers[real]) + model.outputs.count(real) == 1

    return set(filter(has_one_reader, signed_pairs(model)))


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


def _shift_to_unsigned(tapped: Model, probes: Mapping[str, Probe]) -> None:
    for name, probe in probes.items():
        assert probe.encoding and probe.encoding.fixed
        # Zero points are often shared with tensors that stay signed.
        unsigned = np.asarray(probe.encoding.fixed.zero_point + 128, np.uint8)
        tapped.initializers[f"{name}::zero"] = numpy_helper.from_array(unsigned, f"{name}::zero")
    for node in nodes_in(tapped.graph.node):
        if node.op_type in ("QuantizeLinear", "DequantizeLinear"):
            name = node.output[0] if node.op_type == "QuantizeLinear" else node.input[0]
            if name in probes:
                node.input[2] = f"{name}::zero"
                for entry in node.attribute:
                    if (node.op_type, entry.name) == ("QuantizeLinear", "output_dtype"):
                        entry.i = TensorProto.UINT8
    for graph in graphs_in(tapped.graph):
        kept = [value for value in graph.value_info if value.name not in probes]
        del graph.value_info[:]
        graph.value_info.extend(kept)
