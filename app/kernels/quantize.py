"""QuantizeLinear and DequantizeLinear, with ONNX Runtime's arithmetic."""

import numpy as np

from quantscope.tensors import Array, Quantization, Tensor


def quantize(values: Array, quantization: Quantization) -> Array:
    """Divide in float32, round ties to even, add the zero point and saturate.

    NaN becomes the lowest code.
    """
    scale, zero_point = quantization.spread(values.shape)
    lowest, highest = quantization.code_range
    with np.errstate(all="ignore"):
        codes = np.rint(values.astype(np.float32, copy=False) / scale) + zero_point
    return np.asarray(np.minimum(np.fmax(codes, lowest), highest)).astype(quantization.storage)


def dequantize(codes: Array, quantization: Quantization) -> Array:
    """(q − zero point) × scale in float32."""
    scale, zero_point = quantization.spread(codes.shape)
    return np.asarray((codes.astype(np.int32) - zero_point).astype(np.float32) * scale)


def real_values(tensor: Tensor) -> Array:
    """What a tensor stands for, as float32."""
    if tensor.quantization:
        return dequantize(tensor.data, tensor.quantization)
    return tensor.data.astype(np.float32, copy=False)
