"""How integers stand for real values, in ONNX's convention: real = (q − zero_point) × scale."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from quantscope.errors import KernelError

CODE_RANGES = {
    "int2": (-2, 1),
    "uint2": (0, 3),
    "int4": (-8, 7),
    "uint4": (0, 15),
    "int8": (-128, 127),
    "uint8": (0, 255),
    "int16": (-32768, 32767),
    "uint16": (0, 65535),
    "int32": (-(2**31), 2**31 - 1),
}


@dataclass(frozen=True, eq=False)
class Quantization:
    """Scale (float32) and zero point (int32) as arrays of one shape. Build it with `of`.

    They are 0-d for a whole tensor, 1-d along `axis`, or of the tensor's rank when `block_size`
    elements along `axis` share each entry.
    """

    scale: np.ndarray
    zero_point: np.ndarray
    dtype: str
    axis: int | None = None
    block_size: int = 0

    @classmethod
    def of(
        cls,
        scale: Any,
        zero_point: Any = 0,
        dtype: str = "int8",
        axis: int | None = None,
        block_size: int = 0,
    ) -> Self:
        scales = np.asarray(scale).astype(np.float32)
        zero_points = np.asarray(zero_point).astype(np.int32)
        if zero_points.size == 1:
            zero_points = np.full(scales.shape, zero_points.item(), np.int32)
        if scales.size == 1:
            return cls(scales.reshape(()), zero_points.reshape(()), dtype)
        return cls(scales, zero_points.reshape(scales.shape), dtype, axis, block_size)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Quantization) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def _key(self) -> tuple[object, ...]:
        numbers = self.scale.shape, self.scale.tobytes(), self.zero_point.tobytes()
        return *numbers, self.dtype, self.axis, self.block_size

    @property
    def per_tensor(self) -> bool:
        return self.axis is None

    @property
    def code_range(self) -> tuple[int, int]:
        if self.dtype not in CODE_RANGES:
            raise KernelError(
                f"The type {self.dtype} has no integer codes to quantize to. "
                f"Choose one of: {', '.join(CODE_RANGES)}."
            )
        return CODE_RANGES[self.dtype]

    @property
    def bits(self) -> int:
        lowest, highest = self.code_range
        return (highest - lowest).bit_length()

    @property
    def storage(self) -> np.dtype:
        """The NumPy type that holds the codes. Narrow types take a byte each."""
        sign = "int" if self.code_range[0] < 0 else "uint"
        return np.dtype(f"{sign}{max(self.bits, 8)}")

    @property
    def real_range(self) -> tuple[float, float]:
        """The least and the greatest value that any element can take."""
        lowest, highest = self.code_range
        zero_point = self.zero_point.astype(np.float64)
        ends = np.stack([(lowest - zero_point) * self.scale, (highest - zero_point) * self.scale])
        return float(ends.min()), float(ends.max())

    def spread(self, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
        """Scale and zero point as arrays that broadcast against a tensor of this shape."""
        if self.axis is None:
            return self.scale, self.zero_point
        if self.block_size:
            blocks = np.arange(shape[self.axis]) // self.block_size
            return self.scale.take(blocks, self.axis), self.zero_point.take(blocks, self.axis)
        along = [1] * len(shape)
        along[self.axis] = -1
        return self.scale.reshape(along), self.zero_point.reshape(along)

    def transposed(self, order: tuple[int, ...]) -> Self:
        """The same quantization for a tensor whose axes were put in this order."""
        if self.axis is None:
            return self
        moved = replace(self, axis=order.index(self.axis % len(order)))
        if not self.block_size:
            return moved
        return replace(
            moved, scale=self.scale.transpose(order), zero_point=self.zero_point.transpose(order)
        )
