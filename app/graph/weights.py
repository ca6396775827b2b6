"""A layer's weights and bias as Tensors, however the file stores them."""

from dataclasses import replace

import ml_dtypes
import numpy as np
from onnx import NodeProto, helper

from quantscope.errors import ModelError
from quantscope.graph.encodings import encoding_of
from quantscope.graph.flow import Op
from quantscope.graph.model import Model, attribute, input_at
from quantscope.graph.operators import ACCUMULATING, Operand, operands_of, result_of
from quantscope.kernels.quantize import quantize, real_values
from quantscope.tensors import Quantization, Tensor

_PREPARING = ("QuantizeLinear", "DequantizeLinear", "Identity", "Cast", "Transpose", "Reshape")


def read_constant(model: Model, op: Op, position: int) -> Tensor | None:
    """One of `op.constants`, or None where it holds no real values or is computed at run time.

    The weight of a Conv, Gemm or MatMul has its output channels along the first axis.
    """
    try:
        tensor = _as_stored(model, op, position)
        if tensor and tensor.quantization:
            np.broadcast_to(tensor.quantization.spread(tensor.shape)[0], tensor.shape)
    except (ValueError, IndexError) as cause:
        raise ModelError(
            f"{model.name}: the shape of '{stored_name(model, op.constants[position].name)}' does "
            "not fit its scales or the nodes that read it. Export or quantize the model again."
        ) from cause
    if tensor is None or not (tensor.quantization or "float" in tensor.dtype):
        return None
    rank = len(tensor.shape)
    axis = (
        weight_channel_axis(op, rank) if position == 0 and op.node.op_type != "MatMulNBits" else 0
    )
    if axis:
        tensor = tensor.transposed((axis, *(other for other in range(rank) if other != axis)))
    return replace(tensor, layout="C" + "*" * (rank - 1) if rank > 1 else "*" * rank)


def stored_name(model: Model, name: str) -> str:
    """The initializer behind a constant operand."""
    while (node := model.producers.get(name)) is not None and node.op_type in _PREPARING:
        name = node.input[0]
    return name


def _as_stored(model: Model, op: Op, position: int) -> Tensor | None:
    operand, node = op.constants[position], op.node
    if node.op_type == "MatMulNBits" and position == 0:
        return _unpacked(model, node, operand)
    if node.op_type in ("QLinearConv", "QGemm") and position == 1:
        return _integer_bias(model, node, operand)
    if operand.scale or node.op_type in ACCUMULATING:
        return _integer_operand(model, op, operand)
    return _follow(model, operand.name)


def weight_channel_axis(op: Op, rank: int) -> int:
    if op.kind == "MatMul" and not attribute(op.node, "transB", 0):
        return max(rank - 1, 0)
    return 1 if op.kind == "ConvTranspose" else 0


def _follow(model: Model, name: str) -> Tensor | None:
    if (array := model.constant(name)) is not None:
        return Tensor(array)
    node = model.producers.get(name)
    if node is None or node.op_type not in _PREPARING:
        return None
    if (source := _follow(model, node.input[0])) is None:
        return None
    if node.op_type in ("QuantizeLinear", "DequantizeLinear"):
        return _converted(model, node, source)
    if node.op_type in ("Identity", "Cast"):
        return source
    if node.op_type == "Transpose":
        return source.transposed(tuple(attribute(node, "perm", range(len(source.shape))[::-1])))
    shape = model.constant(input_at(node, 1))
    if shape is None or 0 in shape:
        return None
    if source.quantization and not source.quantization.per_tensor:
        source = Tensor(real_values(source))
    return replace(source, data=source.data.reshape(shape))


def _converted(model: Model, node: NodeProto, source: Tensor) -> Tensor | None:
    quantizing = node.op_type == "QuantizeLinear"
    encoding = encoding_of(model, node, result_of(node) if quantizing else operands_of(node)[0])
    if encoding is None:
        return _small_float(model, node, source.data)
    if encoding.fixed is None:
        return None
    quantization = encoding.quantization({}, len(source.shape))
    if quantizing:
        return Tensor(quantize(real_values(source), quantization), "", quantization)
    return Tensor(source.data.astype(quantization.storage, copy=False), "", quantization)


def _small_float(model: Model, node: NodeProto, array: np.ndarray) -> Tensor | None:
    """Float8 and float4 have a scale but no even steps, so they are read as plain floats."""
    scale, stored_as = model.constant(node.input[1]), model.types.get(node.output[0])
    if scale is None:
        return None
    axis, block_size = attribute(node, "axis", 1), attribute(node, "block_size", 0)
    scale, _ = Quantization.of(scale, axis=axis, block_size=block_size).spread(array.shape)
    if node.op_type == "DequantizeLinear":
        return Tensor(array.astype(np.float32) * scale)
    if stored_as is None:
        return None
    dtype = helper.tensor_dtype_to_np_dtype(stored_as)
    largest = float(ml_dtypes.finfo(dtype).max) if attribute(node, "saturate", 1) else np.inf
    return Tensor((array / scale).clip(-largest, largest).astype(dtype))


def _integer_operand(model: Model, op: Op, operand: Operand) -> Tensor | None:
    codes = _follow(model, operand.name)
    scale = model.constant(operand.scale) if operand.scale else _dynamic_scale(model, op)
    if codes is None or scale is None:
        return None
    zero_point = model.constant(operand.zero_point)
    axis = weight_channel_axis(op, len(codes.shape))
    offsets = 0 if zero_point is None else zero_point
    return Tensor(codes.data, "", Quantization.of(scale, offsets, codes.dtype, axis))


def _dynamic_scale(model: Model, op: Op) -> np.ndarray | None:
    """The weight's scale is the constant factor of the product that rescales the integer sums."""
    rescale = model.producers[op.outputs[0].name]
    for product in (model.producers.get(name) for name in rescale.input):
        if product is not None and product.op_type == "Mul":
            factors = [model.constant(name) for name in product.input]
            return next((factor.ravel() for factor in factors if factor is not None), None)
    return None


def _integer_bias(model: Model, node: NodeProto, operand: Operand) -> Tensor | None:
    codes = model.constant(operand.name)
    input_scale, weight_scale = (model.constant(o.scale) for o in operands_of(node)[:2])
    if codes is None or input_scale is None or weight_scale is None:
        return None
    scale = input_scale * weight_scale * np.float32(attribute(node, "alpha", 1.0))
    return Tensor(codes, "", Quantization.of(scale, 0, "int32", codes.ndim - 1))


def _unpacked(model: Model, node: NodeProto, operand: Operand) -> Tensor | None:
    """MatMulNBits keeps [N, K] codes, several a byte from the low end, in blocks along K."""
    packed, scale, zero_point = (model.constant(name) for name in operand)
    rows, columns, bits, block = (attribute(node, key) for key in ("N", "K", "bits", "block_size"))
    if packed is None or scale is None or (zero_point is not None and zero_point.dtype != np.uint8):
        return None

    def unpack(array: np.ndarray, length: int) -> np.ndarray:
        shifts = np.arange(0, 8, bits, dtype=np.uint8)
        return ((array[..., None] >> shifts) & (2**bits - 1)).reshape(rows, -1)[:, :length]

    scale = scale.reshape(rows, -1)
    offsets = 2 ** (bits - 1) if zero_point is None else unpack(zero_point, scale.shape[1])
    return Tensor(
        unpack(packed, columns), "", Quantization.of(scale, offsets, f"uint{bits}", 1, block)
    )
