"""Where error enters. Downstream tensors often look worse, but only inherit it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from quantscope.compare.pairs import Pair
from quantscope.compare.rows import Row
from quantscope.kernels.sums import Sum

# What a sound 8-bit or fp16 tensor reaches. Falling this far from an exact input is no fault.
_SOUND_INTEGER_DB, _SOUND_FLOAT_DB = 40.0, 65.0
_NOTABLE_FALL_DB = 3.0
_CRUSHED_SHARE = 1 / 3


@dataclass(frozen=True)
class Entry:
    """`before_db` is the SQNR of the worst tensor that feeds this one, None for an input."""

    row: Row
    before_db: float | None
    fall_db: float


def falls(rows: Sequence[Row]) -> dict[Pair, Entry]:
    """How far SQNR falls at each tensor. Below 0 dB the signal is gone, and falls do not count."""
    by_pair = {row.pair: row for row in rows}
    entries = {}
    for row in rows:
        parents = [parent.sqnr_db for parent in _measured_parents(row.pair, by_pair)]
        before = float(np.min(parents)) if parents else None
        sound = _SOUND_INTEGER_DB if row.statistics.code_bits else _SOUND_FLOAT_DB
        if row.holds_indices or (before is not None and np.isnan(before)):
            fall = 0.0
        elif np.isnan(row.sqnr_db):
            fall = np.inf
        else:
            start, end = np.clip([sound if before is None else before, row.sqnr_db], 0, sound)
            fall = float(start - end)
        entries[row.pair] = Entry(row, before, fall)
    return entries


def entry_points(rows: Sequence[Row]) -> list[Entry]:
    """The notable falls, steepest first; a tensor that first holds NaN or infinity leads."""
    notable = [entry for entry in falls(rows).values() if entry.fall_db >= _NOTABLE_FALL_DB]
    return sorted(notable, key=lambda entry: -entry.fall_db)


def crushed_channels(row: Row) -> np.ndarray:
    """Channels whose values never reach one step. The whole tensor's SQNR can hide them."""
    if row.quantization is None or not row.quantization.per_tensor:
        return np.zeros(0, np.intp)
    peaks = np.maximum(row.channels.reference_max, -row.channels.reference_min)
    return np.flatnonzero((peaks > 0) & (peaks < row.quantization.scale))


def crushed_outputs(rows: Sequence[Row], images: int) -> list[Row]:
    """For each output with many crushed channels, the earliest tensor that has them too."""
    by_pair = {row.pair: row for row in rows}

    def is_crushed(row: Row) -> bool:
        # A classifier's channels are single scores, most of them rightly near zero.
        has_extent = row.statistics.sums[:, Sum.COUNT].max() > images
        return has_extent and len(crushed_channels(row)) >= _CRUSHED_SHARE * row.statistics.channels

    origins = []
    for row in rows:
        if row.pair.kind == "output" and is_crushed(row):
            while parent := next(filter(is_crushed, _measured_parents(row.pair, by_pair)), None):
                row = parent
            origins.append(row)
    return list(dict.fromkeys(origins))


def _measured_parents(pair: Pair, rows: Mapping[Pair, Row]) -> list[Row]:
    found, seen, waiting = [], set(pair.parents), list(pair.parents)
    while waiting:
        parent = waiting.pop()
        if parent in rows:
            found.append(rows[parent])
        else:
            waiting += [further for further in parent.parents if further not in seen]
            seen.update(parent.parents)
    return found
