"""What quantized and fused operators stand for, and where they keep their scales."""

from typing import NamedTuple

from onnx import NodeProto

from quantscope.graph.model import Model, input_at, inputs_of, nodes_in


class Operand(NamedTuple):
    """A tensor that a node reads or writes, with the names of its scale and zero point."""

    name: str
    scale: str = ""
    zero_point: str = ""


# For each operand, the input positions of (tensor, scale, zero point); then the output's scale.
_UNARY = ([(0, 1, 2)], 3)
_BINARY = ([(0, 1, 2), (3, 4, 5)], 6)
_NONE = 99
_POSITIONS: dict[str, tuple[list[tuple[int, int, int]], int]] = {
    "QuantizeLinear": ([(0, _NONE, _NONE)], 1),
    "DequantizeLinear": ([(0, 1, 2)], _NONE),
    "QLinearConv": ([(0, 1, 2), (3, 4, 5), (8, _NONE, _NONE)], 6),
    "QLinearMatMul": _BINARY,
    "QLinearAdd": _BINARY,
    "QLinearMul": _BINARY,
    "QLinearSigmoid": _UNARY,
    "QLinearLeakyRelu": _UNARY,
    "QLinearSoftmax": _UNARY,
    "QLinearAveragePool": _UNARY,
    "QLinearGlobalAveragePool": _UNARY,
    "QLinearReduceMean": _UNARY,
    "QLinearWhere": ([(0, _NONE, _NONE), (1, 2, 3), (4, 5, 6)], 7),
    "QGemm": ([(0, 1, 2), (3, 4, 5), (6, _NONE, _NONE)], 7),
    "ConvInteger": ([(0, _NONE, 2), (1, _NONE, 3)], _NONE),
    "MatMulInteger": ([(0, _NONE, 2), (1, _NONE, 3)], _NONE),
    "MatMulIntegerToFloat": ([(0, 2, 4), (1, 3, 5), (6, _NONE, _NONE)], _NONE),
    "DynamicQuantizeMatMul": ([(0, _NONE, _NONE), (1, 2, 3), (4, _NONE, _NONE)], _NONE),
    "MatMulNBits": ([(0, _NONE, _NONE), (1, 2, 3), (5, _NONE, _NONE)], _NONE),
}

_SAME_AS = {
    "ConvInteger": "Conv",
    "FusedConv": "Conv",
    "Gemm": "MatMul",
    "QGemm": "MatMul",
    "FusedGemm": "MatMul",
    "FusedMatMul": "MatMul",
    "MatMulInteger": "MatMul",
    "MatMulIntegerToFloat": "MatMul",
    "DynamicQuantizeMatMul": "MatMul",
    "MatMulNBits": "MatMul",
    "DynamicQuantizeLSTM": "LSTM",
    "Relu": "Clip",
    "Upsample": "Resize",
    "Flatten": "Reshape",
}

ACCUMULATING = ("ConvInteger", "MatMulInteger")
WEIGHTED = ("Conv", "ConvTranspose", "MatMul")
# These only move or pick elements, so ONNX Runtime carries a quantizer across them.
MOVING = ("MaxPool", "Reshape", "Transpose", "Squeeze", "Unsqueeze", "Slice")
# These pass codes on, so they mean the same between a DQ and a Q of one scale.
KEEPING_CODES = (
    *MOVING,
    *("Flatten", "Concat", "Split", "Gather", "Expand", "Tile", "Pad", "Resize", "Upsample"),
    *("DepthToSpace", "SpaceToDepth", "ReduceMax", "ReduceMin"),
)


def kind_of(node: NodeProto) -> str:
    """One name for all the forms in which a float operator survives conversion."""
    if node.domain == "com.microsoft.nchwc":
        # Its tensors have the usual shape, but their channels are stored in blocks.
        return f"blocked {node.op_type}"
    return _SAME_AS.get(node.op_type, node.op_type.removeprefix("QLinear"))


def operands_of(node: NodeProto) -> list[Operand]:
    """The inputs that the float operator would have, in its order."""
    if node.op_type == "QLinearConcat":
        positions = [(i, i + 1, i + 2) for i in range(2, len(node.input), 3)]
    elif node.op_type in _POSITIONS:
        positions = _POSITIONS[node.op_type][0]
    else:
        return [Operand(name) for name in inputs_of(node)]
    operands = (Operand(*(input_at(node, p) for p in triple)) for triple in positions)
    return [operand for operand in operands if operand.name]


def result_of(node: NodeProto) -> Operand:
    """The first output, with its scale where the node states one."""
    if node.op_type == "DynamicQuantizeLinear":
        return Operand(*node.output)
    position = (
        0 if node.op_type == "QLinearConcat" else _POSITIONS.get(node.op_type, ([], _NONE))[1]
    )
    return Operand(node.output[0], input_at(node, position), input_at(node, position + 1))


def is_integer_kernel(op_type: str) -> bool:
    return op_type in (*_POSITIONS, "QLinearConcat") and not op_type.endswith("uantizeLinear")


def is_quantized(model: Model) -> bool:
    return any(node.op_type in _POSITIONS for node in nodes_in(model.graph.node))
