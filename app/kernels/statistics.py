"""Per-channel sums over a tensor pair. They merge across images, and give every metric."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, Self

import numpy as np

from quantscope.kernels.arrays import is_on_gpu, to_device
from quantscope.kernels.quantize import real_values
from quantscope.kernels.statistics_gpu import GpuTables
from quantscope.kernels.sums import ADDED, MAXIMISED, Sum
from quantscope.tensors import Array, Quantization, Tensor

# 16-bit codes take 8 kB a channel. Past this they are counted for the whole tensor only.
MAX_CODE_TABLE_BYTES = 16 * 2**20

_FLOAT = Quantization.of(1.0)
_CACHED_ELEMENTS, _BAND = 2**18, 32
_STEP_COLUMNS = [Sum.STEP_NOISE, Sum.CLIPPED, Sum.MAX_STEPS]


class Totals:
    """What one call of `Statistics.add` contributed. It unpacks as signal, noise and broken."""

    def __init__(self, signal: float, noise: float, broken: float) -> None:
        self._read: Callable[[], Iterable[float]] = (signal, noise, broken).__iter__

    @classmethod
    def pending(cls, read: Callable[[], Iterable[float]]) -> Self:
        """Totals that stay on the GPU unless someone looks at them."""
        totals = cls(0.0, 0.0, 0.0)
        totals._read = read
        return totals

    def __iter__(self) -> Iterator[float]:
        return map(float, self._read())

    @property
    def signal(self) -> float:
        return next(iter(self))

    @property
    def noise(self) -> float:
        return tuple(self)[1]

    @property
    def broken(self) -> float:
        return tuple(self)[2]


class Statistics:
    """A table of `Sum` columns with a row a channel, and the integer codes seen so far.

    Pairs on the GPU are summed there, without waiting, until `sums` or `seen` is next read.
    """

    def __init__(self, channels: int, code_bits: int = 0) -> None:
        self._sums = _no_sums(channels)
        # A byte a code is quickest to mark; wide codes get a bit each.
        width = 0 if not 0 < code_bits <= 16 else 256 if code_bits <= 8 else 2**16 // 8
        rows = channels if channels * width <= MAX_CODE_TABLE_BYTES else 1
        self.code_bits = code_bits
        self._seen = np.zeros((rows, width), np.uint8)
        self._gpu: GpuTables | None = None

    def __getstate__(self) -> dict[str, Any]:
        self._collect()
        return self.__dict__

    @classmethod
    def for_pair(cls, reference: Tensor, candidate: Tensor) -> Self:
        axis = reference.channel_axis
        channels = 1 if axis is None else max(reference.shape[axis], 1)
        return cls(channels, candidate.quantization.bits if candidate.quantization else 0)

    @property
    def channels(self) -> int:
        return len(self._sums)

    @property
    def sums(self) -> np.ndarray:
        self._collect()
        return self._sums

    @property
    def seen(self) -> np.ndarray:
        self._collect()
        return self._seen

    def add(self, reference: Tensor, candidate: Tensor) -> Totals:
        """Add two tensors of one shape. Channels lie along the reference's channel axis.

        If either tensor is on the GPU, the other goes up to it.
        """
        if not reference.data.size:
            return Totals(0.0, 0.0, 0.0)
        if is_on_gpu(reference.data) or is_on_gpu(candidate.data):
            reference = replace(reference, data=to_device(reference.data))
            candidate = replace(candidate, data=to_device(candidate.data))
        axis = reference.channel_axis
        if axis is None or reference.shape[axis] != self.channels:
            # An axis whose length changes from image to image cannot be followed.
            self._pool_channels()
        axis = axis if self.channels > 1 else None
        expected = real_values(reference)
        quantization = candidate.quantization
        if quantization is None:
            return self._add_rows(expected, real_values(candidate), axis, None)
        if quantization.per_tensor or (quantization.axis == axis and not quantization.block_size):
            return self._add_rows(expected, candidate.data, axis, quantization)
        return self._add_unevenly_scaled(expected, candidate, quantization, axis)

    def merge(self, other: "Statistics") -> None:
        if other.channels != self.channels:
            self._pool_channels()
            other = other.pooled()
        self._merge_tables(other.sums, other.seen)

    def pooled(self) -> "Statistics":
        """The whole tensor as one channel."""
        whole = Statistics(1, self.code_bits)
        whole.sums[0, ADDED] = self.sums[:, ADDED].sum(axis=0)
        whole.sums[0, MAXIMISED] = self.sums[:, MAXIMISED].max(axis=0)
        whole.seen[0] = np.bitwise_or.reduce(self.seen, axis=0)
        return whole

    def codes_in_use(self) -> np.ndarray | None:
        """How many different integers each channel has held, where that was counted."""
        if not self.seen.size or len(self.seen) != self.channels:
            return None
        marks = self.seen if self.code_bits <= 8 else np.unpackbits(self.seen, axis=1)
        return marks.sum(axis=1, dtype=np.int32)

    def _merge_tables(self, sums: np.ndarray, seen: np.ndarray) -> None:
        self._sums[:, ADDED] += sums[:, ADDED]
        self._sums[:, MAXIMISED] = np.maximum(self._sums[:, MAXIMISED], sums[:, MAXIMISED])
        self._seen |= seen

    def _collect(self) -> None:
        """Bring down what has gathered on the GPU."""
        gathered, self._gpu = self._gpu, None
        if gathered:
            self._merge_tables(*gathered.download())

    def _gpu_tables(self) -> GpuTables:
        if self._gpu is None or not self._gpu.is_current():
            self._collect()
            self._gpu = GpuTables(_no_sums(self.channels), self._seen.shape)
        return self._gpu

    def _pool_channels(self) -> None:
        if self.channels > 1:
            whole = self.pooled()
            self._sums, self._seen = whole.sums, whole.seen

    def _add_rows(
        self, expected: Array, found: Array, axis: int | None, quantization: Quantization | None
    ) -> Totals:
        parameters = quantization or _FLOAT
        if is_on_gpu(found) and quantization and found.dtype != quantization.storage:
            found = found.astype(np.int32)
        arguments = (
            _as_rows(expected, axis),
            _as_rows(found, axis),
            parameters.scale.reshape(-1),
            parameters.zero_point.reshape(-1),
            *(quantization.code_range if quantization else (0, 0)),
        )
        if is_on_gpu(found):
            return Totals.pending(self._gpu_tables().accumulate(*arguments))

        from quantscope.kernels.statistics_cpu import accumulate

        seen = self._seen if quantization else self._seen[:0]
        return Totals(*accumulate(*arguments, self._sums, seen))

    def _add_unevenly_scaled(
        self, expected: Array, candidate: Tensor, quantization: Quantization, axis: int | None
    ) -> Totals:
        """Where the scale varies inside a channel, steps are measured in a pass of their own."""
        scale, zero_point = quantization.spread(expected.shape)
        if is_on_gpu(expected):
            scale, zero_point = to_device(scale), to_device(zero_point)
        with np.errstate(all="ignore"):
            as_codes = (expected / scale + zero_point).astype(np.float32)
        in_steps = Statistics(self.channels, self.code_bits)
        in_steps._add_rows(
            as_codes, candidate.data, axis, Quantization.of(1, 0, quantization.dtype)
        )
        part = Statistics(self.channels, self.code_bits)
        totals = part._add_rows(expected, real_values(candidate), axis, None)
        part.sums[:, _STEP_COLUMNS] = in_steps.sums[:, _STEP_COLUMNS]
        part._seen = in_steps.seen
        self.merge(part)
        return totals


def _no_sums(channels: int) -> np.ndarray:
    sums = np.zeros((channels, len(Sum)))
    sums[:, MAXIMISED] = -np.inf
    return sums


def _as_rows(array: Array, axis: int | None) -> Array:
    """The array as contiguous (outer, channels, inner)."""
    if axis is None:
        rows = array.reshape(1, 1, -1)
    else:
        rows = array.reshape(math.prod(array.shape[:axis]), array.shape[axis], -1)
        if rows.shape[0] > 1 and rows.shape[2] < 16:
            # Rows this short would cost more to start than to sum.
            rows = rows.transpose(1, 0, 2).reshape(1, rows.shape[1], -1)
    if is_on_gpu(rows):
        return rows
    rows = _contiguous(rows)
    # numba compiles anew for read-only arrays; making all of them so halves the wait.
    rows.flags.writeable = False
    return rows


def _contiguous(rows: np.ndarray) -> np.ndarray:
    """NumPy copies a large transposed array up to eight times as fast in narrow bands."""
    if rows.size <= _CACHED_ELEMENTS or rows.strides[-1] < _BAND * rows.itemsize:
        return np.ascontiguousarray(rows)
    copy = np.empty(rows.shape, rows.dtype)
    for start in range(0, rows.shape[-1], _BAND):
        copy[..., start : start + _BAND] = rows[..., start : start + _BAND]
    return copy
