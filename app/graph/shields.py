"""Keeping ONNX Runtime's default optimisations from changing what a file says.

It turns the float weights and bias of a layer between DQ and Q into integers. It runs a float
product with quantized weights as MatMulNBits, which rounds its input to 8 bits. A few of its
rewrites go wrong from opset 21 on. A Cast to float64 and back breaks any of these patterns and
changes no value, and the runtime drops the pair once it has fused the rest.
"""

from typing import NamedTuple

from onnx import NodeProto, TensorProto

from quantscope.graph.model import Model, input_at
from quantscope.graph.operators import MOVING
from quantscope.graph.surgery import Surgery

_REMOVED = ("Identity", "Dropout")
# The runtime carries quantizers across these.
_CLEAR = (*MOVING, *_REMOVED)
_PICKING = ("MaxPool", "Resize", "ReduceMax", "ReduceMin")
# These it can fold into the layer before them.
_FOLDED = ("Relu", "Clip", "Add", "Mul", "BatchNormalization")


class Hazard(NamedTuple):
    """`position` is the input to shield. `setting` tells one layer's hazards apart."""

    position: int
    setting: tuple[object, ...]


def hazard_of(graph: Model | Surgery, node: NodeProto) -> Hazard | None:
    """How the runtime might requantize this layer, whose weight is a constant."""
    if node.op_type not in ("Conv", "ConvTranspose", "Gemm", "MatMul"):
        return None
    source, weight, bias = (_dequantizer(graph, input_at(node, p)) for p in range(3))
    if weight and node.op_type in ("Gemm", "MatMul"):
        widths = [_type_of(graph, each) for each in (graph.producers.get(node.input[0]), weight)]
        if not all(width.endswith("int8") for width in widths):
            return Hazard(1, tuple(widths))
    if source and not (weight and (bias or not input_at(node, 2))):
        route = _route_to_quantizer(graph, node)
        return Hazard(0, (bool(weight), bool(bias), *route)) if route else None
    return None


def shield_faulty_rewrites(surgery: Surgery) -> None:
    """Without this, some valid models do not load, and others lose a Relu."""
    if surgery.model.opset < 21:
        return
    nodes = {id(node): node for node in surgery.producers.values()}.values()
    for node in nodes:
        if _meets_four_bits(surgery, node):
            shield(surgery, node, 0)
    # This comes second, since a Q behind a shield no longer keeps the runtime from adding its own.
    for node in nodes:
        if node.op_type in (*MOVING, "MatMul"):
            _shield_carried_int8(surgery, node)


def _meets_four_bits(surgery: Surgery, node: NodeProto) -> bool:
    """The runtime drops a clamp before a 4-bit Q, and gives MaxPool codes that it cannot take."""
    if node.op_type != "QuantizeLinear":
        return node.op_type in _PICKING and _input_type(surgery, node).endswith("int4")
    source = _behind(surgery, node.input[0], _REMOVED)
    is_rewritten = source is not None and source.op_type in ("Relu", "Clip", *MOVING, *_PICKING)
    return is_rewritten and _zero_point_type(surgery, node).endswith("int4")


def _shield_carried_int8(surgery: Surgery, node: NodeProto) -> None:
    """A Q that the runtime adds after a moving operator still says int8 once it is made uint8."""
    if _input_type(surgery, node) != "int8":
        return
    readers = surgery.consumers[node.output[0]]
    if node.op_type != "MatMul":
        if all(reader.op_type != "QuantizeLinear" for reader in readers):
            shield(surgery, node, 0)
    elif [reader.op_type for reader in readers] == ["Add"]:
        # The two would become a Gemm behind a Reshape.
        shield(surgery, readers[0], list(readers[0].input).index(node.output[0]))


def shield(surgery: Surgery, node: NodeProto, position: int) -> None:
    name = node.input[position]
    wide = surgery.add("Cast", [name], surgery.fresh(f"{name}_float64"), to=TensorProto.DOUBLE)
    same = surgery.add("Cast", [wide], surgery.fresh(f"{name}_kept"), to=TensorProto.FLOAT)
    with surgery.changing(node):
        node.input[position] = same


def _behind(graph: Model | Surgery, name: str, passed: tuple[str, ...]) -> NodeProto | None:
    node = graph.producers.get(name) if name else None
    while node is not None and node.op_type in passed:
        node = graph.producers.get(node.input[0])
    return node


def _dequantizer(graph: Model | Surgery, name: str) -> NodeProto | None:
    node = _behind(graph, name, _CLEAR)
    return node if node is not None and node.op_type == "DequantizeLinear" else None


def _input_type(surgery: Surgery, node: NodeProto) -> str:
    return _type_of(surgery, _behind(surgery, node.input[0], _REMOVED))


def _type_of(graph: Model | Surgery, node: NodeProto | None) -> str:
    if node is None or node.op_type != "DequantizeLinear":
        return "float32"
    return _zero_point_type(graph, node)


def _zero_point_type(graph: Model | Surgery, node: NodeProto) -> str:
    zero_point = graph.constant(input_at(node, 2))
    return "int8" if zero_point is None else zero_point.dtype.name


def _route_to_quantizer(graph: Model | Surgery, node: NodeProto) -> list[str]:
    route = []
    while len(readers := graph.consumers[node.output[0]]) == 1:
        node = readers[0]
        route.append(node.op_type)
        if node.op_type not in (*_CLEAR, *_FOLDED):
            break
    return route if route[-1:] == ["QuantizeLinear"] else []
