"""The sums of some images as plain data, to cross a network or to wait in a file."""

from typing import Any

import msgspec
import numpy as np

from quantscope.compare.pairs import Kind, Pair, Unpaired
from quantscope.compare.result import Skipped
from quantscope.compare.rows import Row
from quantscope.kernels.statistics import Statistics
from quantscope.tensors import Quantization


class StoredQuantization(msgspec.Struct):
    scale: Any
    zero_point: Any
    dtype: str
    axis: int | None
    block_size: int


class StoredRow(msgspec.Struct):
    """`sums` is little-endian float64. `seen` has a bit for each code."""

    names: tuple[Kind, str, str, str]
    shape: tuple[int | None, ...]
    dtype: str
    quantization: StoredQuantization | None
    channels: int
    code_bits: int
    sums: bytes
    seen: bytes

    @classmethod
    def of(cls, row: Row) -> "StoredRow":
        pair, statistics, stored = row.pair, row.statistics, None
        if q := row.quantization:
            stored = StoredQuantization(
                q.scale.tolist(), q.zero_point.tolist(), q.dtype, q.axis, q.block_size
            )
        seen = np.packbits(statistics.seen) if statistics.code_bits <= 8 else statistics.seen
        return cls(
            (pair.kind, pair.reference, pair.candidate, pair.op),
            row.shape,
            row.dtype,
            stored,
            statistics.channels,
            statistics.code_bits,
            statistics.sums.astype("<f8", copy=False).tobytes(),
            seen.tobytes(),
        )

    def row(self) -> Row:
        statistics = Statistics(self.channels, self.code_bits)
        seen = np.frombuffer(self.seen, np.uint8)
        statistics.sums[:] = np.frombuffer(self.sums, "<f8").reshape(statistics.sums.shape)
        statistics.seen[:] = (np.unpackbits(seen) if self.code_bits <= 8 else seen).reshape(
            statistics.seen.shape
        )
        quantization = self.quantization and Quantization.of(
            *msgspec.structs.astuple(self.quantization)
        )
        return Row(Pair(*self.names), self.shape, self.dtype, quantization or None, statistics)


class Partial(msgspec.Struct):
    """`task` is what `Scoring.counts` gives."""

    images: int
    stages: list[StoredRow]
    tensors: list[StoredRow]
    skipped: list[Skipped]
    unpaired: list[Unpaired]
    task: dict[str, Any]
