"""A pair with its statistics, over one image or many."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from quantscope.compare.metrics import Metrics, channel_metrics, worst_first
from quantscope.compare.pairs import Observed, Pair
from quantscope.kernels.statistics import Statistics, Totals
from quantscope.tensors import Quantization


@dataclass(frozen=True, eq=False)
class Row:
    """`shape` has None where images differ. `quantization` is None if it is absent or varies."""

    pair: Pair
    shape: tuple[int | None, ...]
    dtype: str
    quantization: Quantization | None
    statistics: Statistics

    @cached_property
    def metrics(self) -> Metrics:
        return channel_metrics(self.statistics.pooled()).at(0)

    @cached_property
    def channels(self) -> Metrics:
        return channel_metrics(self.statistics)

    @property
    def sqnr_db(self) -> float:
        return self.metrics.sqnr_db

    @property
    def holds_indices(self) -> bool:
        """Such as an ArgMax's, or a mask. They are right or wrong, so their SQNR means little."""
        return self.dtype in ("int64", "int32", "bool") and not self.statistics.code_bits

    @property
    def rank(self) -> float:
        """A sort key that puts the worst row first."""
        return float(worst_first(self.sqnr_db))

    @cached_property
    def worst_channel(self) -> int:
        """The channel with the lowest SQNR. Those that are all zero in the reference come last."""
        sqnr = self.channels.sqnr_db
        return int(np.argmin(worst_first(np.where(np.isneginf(sqnr), np.inf, sqnr))))


class Tally:
    """Rows that grow as images are added. Nothing of an image is kept but its sums."""

    def __init__(self) -> None:
        self._rows: dict[Pair, Row] = {}

    def add(self, observed: Observed) -> Totals:
        row = self._rows.get(observed.pair)
        if observed.identical:
            self._note(observed.pair, row, observed.expected.shape, None, "", Statistics(1))
            return Totals(0.0, 0.0, 0.0)
        reference, candidate = observed.reference, observed.candidate
        statistics = row.statistics if row else Statistics.for_pair(reference, candidate)
        quantization = candidate.quantization
        if row is None or row.shape != reference.shape or row.quantization is not quantization:
            dtype = observed.pair.dtype or candidate.dtype
            self._note(observed.pair, row, reference.shape, quantization, dtype, statistics)
        return statistics.add(reference, candidate)

    def merge(self, other: Row) -> None:
        """Add a row that was tallied elsewhere. It may be taken over, so do not use it again."""
        if (row := self._rows.get(other.pair)) is None:
            self._rows[other.pair] = other
            return
        row.statistics.merge(other.statistics)
        self._note(row.pair, row, other.shape, other.quantization, row.dtype, row.statistics)

    def rows(self) -> list[Row]:
        """They share the tally's sums: read them once it has stopped growing."""
        return list(self._rows.values())

    def _note(
        self,
        pair: Pair,
        row: Row | None,
        shape: tuple[int | None, ...],
        quantization: Quantization | None,
        dtype: str,
        statistics: Statistics,
    ) -> None:
        if row:
            shape = tuple(a if a == b else None for a, b in zip(row.shape, shape, strict=False))
            quantization = quantization if quantization == row.quantization else None
        self._rows[pair] = Row(pair, shape, dtype, quantization, statistics)


def rows_of(observed: Iterable[Observed]) -> list[Row]:
    tally = Tally()
    for each in observed:
        if each.comparable:
            tally.add(each)
    return tally.rows()
