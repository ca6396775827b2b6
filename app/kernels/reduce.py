"""Shrinking a difference picture without hiding an error."""

import numpy as np

from quantscope.errors import KernelError
from quantscope.kernels.arrays import cupy, is_on_gpu
from quantscope.kernels.compiling import compiled
from quantscope.kernels.launch import THREADS, ceil_div, dense, instance, launch
from quantscope.tensors import Array


def reduce_by_magnitude(plane: Array, block_height: int, block_width: int) -> Array:
    """Each block's element of largest magnitude, with its sign, from a 2-D float32 plane.

    Incomplete blocks at the edges count. NaN wins over infinity, and infinity over any finite
    value. Of two values that differ only in sign, the negative one wins. The result is where
    the plane is, on the host or the GPU.
    """
    if plane.ndim != 2 or plane.dtype != np.float32 or min(block_height, block_width) < 1:
        raise KernelError(
            f"Cannot reduce a {plane.dtype} array of shape {plane.shape} in blocks of "
            f"{block_height}×{block_width}. Pass a 2-D float32 plane and blocks of at least 1×1."
        )
    shape = ceil_div(plane.shape[0], block_height), ceil_div(plane.shape[1], block_width)
    if is_on_gpu(plane):
        return _reduce_on_gpu(dense(plane), block_height, block_width, shape)
    reduced = np.empty(shape, np.float32)
    bits = np.ascontiguousarray(plane).view(np.uint32)
    _reduce(bits, block_height, block_width, reduced.view(np.uint32))
    return reduced


def _reduce_on_gpu(
    plane: Array, block_height: int, block_width: int, shape: tuple[int, int]
) -> Array:
    reduced = cupy().empty(shape, np.float32)
    if not reduced.size:
        return reduced
    height, width = plane.shape
    block_height, block_width = min(block_height, height), min(block_width, width)
    # About four columns for each thread, and a multiple of four so that wide loads stay aligned.
    columns = max(THREADS // block_width, 1) * 4
    launch(
        "reduce.cu",
        instance("reduce_by_magnitude", 1 if width % 4 else 4),
        shape[0] * ceil_div(shape[1], columns),
        plane,
        reduced,
        *map(np.int32, (height, width, block_height, block_width, shape[1], columns)),
        shared=4 * columns,
    )
    return reduced


@compiled()
def _reduce(bits: np.ndarray, block_height: int, block_width: int, reduced: np.ndarray) -> None:
    # With the sign rotated to the lowest bit, floats order as integers by magnitude, NaN last.
    height, width = bits.shape
    columns = np.empty(width, np.uint32)
    for row in range(reduced.shape[0]):
        columns[:] = 0
        for y in range(row * block_height, min(height, (row + 1) * block_height)):
            line = bits[y]
            for x in range(width):
                columns[x] = max(columns[x], np.uint32(line[x] << 1 | line[x] >> 31))
        for column in range(reduced.shape[1]):
            key = np.uint32(0)
            for x in range(column * block_width, min(width, (column + 1) * block_width)):
                key = max(key, columns[x])
            reduced[row, column] = np.uint32(key >> 1 | key << 31)
