"""Sums over a tensor pair, per channel. They merge across images; every metric derives from them."""

import math
from typing import NamedTuple, Self

import numpy as np

from quantscope.kernels.quantize import real_values
from quantscope.kernels.sums import ADDED, MAXIMISED, Sum
from quantscope.tensors import Array, Quantization, Tensor

# 16-bit codes take 8 kB a channel. Past this they are counted for the whole tensor only.
MAX_CODE_TABLE_BYTES = 16 * 2**20

_FLOAT = Quantization.of(1.0)
_STEP_COLUMNS = [Sum.STEP_NOISE, Sum.CLIPPED, Sum.MAX_STEPS]


class Totals(NamedTuple):
    """What one call of `Statistics.add` contributed."""

    signal: float
    noise: float
    broken: float


class Statistics:
    """A table of `Sum` columns with a row a channel, and the integer codes seen so far."""

    def __init__(self, channels: int, code_bits: int = 0) -> None:
        self.sums = np.zeros((channels, len(Sum)))
        self.sums[:, MAXIMISED] = -np.inf
        # A byte a code is quickest to mark; wide codes get a bit each.
        width = 0 if not 0 < code_bits <= 16 else 256 if code_bits <= 8 else 2**16 // 8
        rows = channels if channels * width <= MAX_CODE_TABLE_BYTES else 1
        self.code_bits = code_bits
        self.seen = np.zeros((rows, width), np.uint8)

    @classmethod
    def for_pair(cls, reference: Tensor, candidate: Tensor) -> Self:
        axis = reference.channel_axis
        channels = 1 if axis is None else max(reference.shape[axis], 1)
        return cls(channels, candidate.quantization.bits if candidate.quantization else 0)

    @property
    def channels(self) -> int:
        return len(self.sums)

    def add(self, reference: Tensor, candidate: Tensor) -> Totals:
        """Add two tensors of one shape. Channels lie along the reference's channel axis."""
        if not reference.data.size:
            return Totals(0.0, 0.0, 0.0)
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
        self.sums[:, ADDED] += other.sums[:, ADDED]
        self.sums[:, MAXIMISED] = np.maximum(self.sums[:, MAXIMISED], other.sums[:, MAXIMISED])
        self.seen |= other.seen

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

    def _pool_channels(self) -> None:
        if self.channels > 1:
            whole = self.pooled()
            self.sums, self.seen = whole.sums, whole.seen

    def _add_rows(
        self, expected: Array, found: Array, axis: int | None, quantization: Quantization | None
    ) -> Totals:
        from quantscope.kernels.statistics_cpu import accumulate

        parameters = quantization or _FLOAT
        return Totals(
            *accumulate(
                _as_rows(expected, axis),
                _as_rows(found, axis),
                parameters.scale.reshape(-1),
                parameters.zero_point.reshape(-1),
                *(quantization.code_range if quantization else (0, 0)),
                self.sums,
                self.seen if quantization else self.seen[:0],
            )
        )

    def _add_unevenly_scaled(
        self, expected: Array, candidate: Tensor, quantization: Quantization, axis: int | None
    ) -> Totals:
        """Where the scale varies inside a channel, steps are measured in a pass of their own."""
        scale, zero_point = quantization.spread(expected.shape)
        with np.errstate(all="ignore"):
            as_codes = (expected / scale + zero_point).astype(np.float32)
        in_steps = Statistics(self.channels, self.code_bits)
        in_steps._add_rows(
            as_codes, candidate.data, axis, Quantization.of(1, 0, quantization.dtype)
        )
        part = Statistics(self.channels, self.code_bits)
        totals = part._add_rows(expected, real_values(candidate), axis, None)
        part.sums[:, _STEP_COLUMNS] = in_steps.sums[:, _STEP_COLUMNS]
        part.seen = in_steps.seen
        self.merge(part)
        return totals


def _as_rows(array: Array, axis: int | None) -> Array:
    """The array as contiguous (outer, channels, inner)."""
    if axis is None:
        rows = array.reshape(1, 1, -1)
    else:
        rows = array.reshape(math.prod(array.shape[:axis]), array.shape[axis], -1)
        if rows.shape[0] > 1 and rows.shape[2] < 16:
            # Rows this short would cost more to start than to sum.
            rows = rows.transpose(1, 0, 2).reshape(1, rows.shape[1], -1)
    rows = np.ascontiguousarray(rows)
    # numba compiles anew for read-only arrays; making all of them so halves the wait.
    rows.flags.writeable = False
    return rows
