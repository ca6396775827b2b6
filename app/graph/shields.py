"""Keeping ONNX Runtime from quantizing what a file leaves in float.

Under its default settings it turns the float weights and bias of a layer between DQ and Q into
integers, and runs a float product with quantized weights as MatMulNBits, which rounds its input to
8 bits. A Cast to float64 and back breaks either pattern and changes no value. The runtime drops
the pair after its fusions, so it costs no time.
"""

from typing import NamedTuple

from onnx import NodeProto, TensorProto

from quantscope.graph.model import Model, input_at
from quantscope.graph.operators import MOVING
from quantscope.graph.surgery import Surgery

# The runtime carries quantizers across these, or removes them.
_CLEAR = (*MOVING, "Identity", "Dropout")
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


def shield(surgery: Surgery, node: NodeProto, position: int) -> None:
    name = node.input[position]
    wide = surgery.add("Cast", [name], surgery.fresh(f"{name}_float64"), to=TensorProto.DOUBLE)
    same = surgery.add("Cast", [wide], surgery.fresh(f"{name}_kept"), to=TensorProto.FLOAT)
    with surgery.changing(node):
        node.input[position] = same


def _dequantizer(graph: Model | Surgery, name: str) -> NodeProto | None:
    node = graph.producers.get(name) if name else None
    while node is not None and node.op_type in _CLEAR:
        node = graph.producers.get(node.input[0])
    return node if node is not None and node.op_type == "DequantizeLinear" else None


def _type_of(graph: Model | Surgery, node: NodeProto | None) -> str:
    if node is None or node.op_type != "DequantizeLinear":
        return "float32"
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
