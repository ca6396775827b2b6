"""Each vendor's way to write a scale and a zero point, to and from ONNX's."""

import numpy as np

from quantscope.errors import InputError
from quantscope.tensors import CODE_RANGES, Quantization

CONVENTIONS = {
    "onnx": "ONNX, LiteRT, RKNN",
    "tidl": "TIDL",
    "qnn": "QNN, SNPE, AIMET",
    "tensorrt": "TensorRT",
    "range": "ONNX Runtime table",
}
_FLOAT32 = np.finfo(np.float32)


def onnx_scale(scale: float, convention: str) -> float:
    if convention == "tidl":
        return 1 / scale
    return scale / 127 if convention == "range" else scale


def onnx_zero_point(zero_point: int, convention: str) -> int:
    return -zero_point if convention == "qnn" else zero_point


def checked(
    scale: object, zero_point: object, dtype: str, axis: int | None = 0, block_size: int = 0
) -> Quantization:
    """A quantization from numbers in a file. ValueError says why they make none."""
    if dtype not in CODE_RANGES:
        raise ValueError(f"the type {dtype} is not one of ONNX's integer types")
    scales, points = np.asarray(scale, np.float64), np.asarray(zero_point, np.float64)
    if not scales.size or not np.all((scales >= _FLOAT32.tiny) & (scales <= _FLOAT32.max)):
        raise ValueError("its scale is not a positive number")
    if not np.all((np.abs(points) < 2**31) & (points == np.rint(points))):
        raise ValueError("its zero point is not a 32-bit integer")
    return Quantization.of(scales, points, dtype, axis, block_size)


def retyped(quantization: Quantization, dtype: str) -> Quantization | None:
    """The same real range in the signed or unsigned twin of its type. None for other types."""
    if dtype in (quantization.dtype, quantization.storage.name):
        return quantization
    if dtype not in CODE_RANGES or dtype.lstrip("u") != quantization.dtype.lstrip("u"):
        return None
    shift = CODE_RANGES[dtype][0] - quantization.code_range[0]
    return Quantization.of(
        quantization.scale, quantization.zero_point + shift, dtype, quantization.axis
    )


def formula(quantization: Quantization, convention: str = "onnx") -> str | None:
    """The real value of a code q. None where the convention has no zero point and one is needed."""
    if convention not in CONVENTIONS:
        raise InputError(f"There is no convention {convention}. Use {', '.join(CONVENTIONS)}.")
    scale, point = float(quantization.scale), int(quantization.zero_point)
    centred = f"(q − {point})" if point >= 0 else f"(q − ({point}))"
    if convention == "onnx":
        return f"{centred} × {scale:.6g}"
    if convention == "tidl":
        return f"{centred} / {1 / scale:.6g}"
    if convention == "qnn":
        return f"(q + ({-point})) × {scale:.6g}" if point > 0 else f"(q + {-point}) × {scale:.6g}"
    if point or quantization.dtype != "int8":
        return None
    return f"q × {scale:.6g}" if convention == "tensorrt" else f"q × {scale * 127:.6g} / 127"
