"""QuantizeLinear and DequantizeLinear, with ONNX Runtime's arithmetic."""

import math
from typing import Any

import numpy as np

from quantscope.errors import KernelError
from quantscope.kernels.arrays import cupy, is_on_gpu
from quantscope.kernels.launch import THREADS, ceil_div, constant, dense, instance, launch
from quantscope.tensors import Array, Quantization, Tensor

_BLOCK_ELEMENTS = 16 * THREADS  # as in quantize.cu
_PER_TENSOR, _PER_AXIS, _BLOCKED = range(3)


def quantize(values: Array, quantization: Quantization) -> Array:
    """Divide in float32, round ties to even, add the zero point and saturate.

    NaN becomes the lowest code.
    """
    _check_fit(values.shape, quantization)
    if is_on_gpu(values):
        values = values.astype(np.float32, copy=False)
        return _on_gpu("quantize", values, quantization.storage, quantization)
    scale, zero_point = quantization.spread(values.shape)
    # float32 holds every narrower code exactly, and takes half the time.
    exact: Any = np.float32 if quantization.bits <= 16 else np.float64
    with np.errstate(all="ignore"):
        steps = np.asarray(values.astype(np.float32, copy=False) / scale).astype(exact, copy=False)
    np.rint(steps, out=steps)
    steps += zero_point.astype(exact)
    lowest, highest = quantization.code_range
    np.minimum(np.fmax(steps, lowest, out=steps), highest, out=steps)
    return steps.astype(quantization.storage)


def dequantize(codes: Array, quantization: Quantization) -> Array:
    """(q − zero point) × scale in float32."""
    _check_fit(codes.shape, quantization)
    if is_on_gpu(codes):
        codes = codes if codes.dtype == quantization.storage else codes.astype(np.int32)
        return _on_gpu("dequantize", codes, np.dtype(np.float32), quantization)
    scale, zero_point = quantization.spread(codes.shape)
    exact = np.float32 if quantization.bits <= 16 else np.int32
    steps = np.array(codes, exact)
    steps -= zero_point.astype(exact)
    values = steps.astype(np.float32, copy=False)
    values *= scale
    return values


def real_values(tensor: Tensor) -> Array:
    """What a tensor stands for, as float32."""
    if tensor.quantization:
        return dequantize(tensor.data, tensor.quantization)
    return tensor.data.astype(np.float32, copy=False)


def _on_gpu(template: str, source: Array, dtype: np.dtype, quantization: Quantization) -> Array:
    """Run one of quantize.cu's kernels, which see a tensor as (outer, axis length, inner)."""
    mode, length, inner = _PER_TENSOR, 1, 1
    if quantization.axis is not None:
        axis = quantization.axis % source.ndim
        mode = _BLOCKED if quantization.block_size else _PER_AXIS
        length, inner = source.shape[axis], math.prod(source.shape[axis + 1 :])
    target = cupy().empty(source.shape, dtype)
    code_type = dtype if template == "quantize" else source.dtype
    launch(
        "quantize.cu",
        instance(template, code_type, mode),
        ceil_div(source.size, _BLOCK_ELEMENTS),
        dense(source),
        target,
        constant(quantization.scale),
        constant(quantization.zero_point),
        *map(np.int64, (source.size, length, inner, quantization.block_size)),
        *map(np.int32, quantization.code_range if template == "quantize" else ()),
    )
    return target


def _check_fit(shape: tuple[int, ...], quantization: Quantization) -> None:
    """NumPy might broadcast the wrong scales without a word, and a kernel read past them."""
    if (axis := quantization.axis) is None:
        return
    expected = None
    if -len(shape) <= axis < len(shape):
        blocks = list(shape)
        blocks[axis] = ceil_div(shape[axis], quantization.block_size or 1)
        expected = tuple(blocks) if quantization.block_size else (shape[axis],)
    if quantization.scale.shape != expected:
        raise KernelError(
            f"Scales of shape {quantization.scale.shape} along axis {axis} do not fit a tensor of "
            f"shape {shape}. Check the quantization's axis and block size."
        )
