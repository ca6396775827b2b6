"""How much of a quantizer's range each channel uses."""

from typing import NamedTuple

import numpy as np

from quantscope.compare.edits import Edit
from quantscope.compare.pairs import Observed
from quantscope.compare.rows import Row
from quantscope.tensors import Quantization
from quantscope.view import text

_FEW_STEPS = 8


class ChannelRanges(NamedTuple):
    """The reference's least and greatest values, and the least and greatest that can be held."""

    lows: np.ndarray
    highs: np.ndarray
    limits: tuple[np.ndarray, np.ndarray] | None
    summary: str


def channel_ranges(
    observed: Observed, row: Row | None, channel: int | None, draft: Edit | None
) -> ChannelRanges:
    if row is None or observed.identical:
        reason = "Both sides share this stage." if observed.identical else "The sizes differ."
        return ChannelRanges(np.zeros(1), np.zeros(1), None, reason)
    lows, highs = (
        np.nan_to_num(e) for e in (row.channels.reference_min, row.channels.reference_max)
    )
    quantization = draft.quantization if draft else observed.candidate.quantization
    sentences = [] if channel is None or channel >= len(lows) else [_one(row, channel)]
    if quantization is None or quantization.bits > 16 or not _is_by_channel(quantization, observed):
        return ChannelRanges(lows, highs, None, " ".join(sentences))
    scale, zero_point = (
        np.broadcast_to(p, lows.shape) for p in (quantization.scale, quantization.zero_point)
    )
    lowest, highest = ((code - zero_point) * scale for code in quantization.code_range)
    reach = np.maximum(highs, 0) - np.minimum(lows, 0)
    narrow = int(((reach > 0) & (reach < _FEW_STEPS * scale)).sum())
    sentences.append(
        f"{narrow:,} of {text.counted(len(lows), 'channel')} span under {_FEW_STEPS} steps."
    )
    return ChannelRanges(lows, highs, (lowest, highest), " ".join(sentences))


def _is_by_channel(quantization: Quantization, observed: Observed) -> bool:
    along_channels = quantization.axis == observed.reference.channel_axis
    return quantization.per_tensor or (along_channels and not quantization.block_size)


def _one(row: Row, channel: int) -> str:
    metrics = row.channels.at(channel)
    codes = f", {text.counted(metrics.codes_in_use, 'code')}" if metrics.codes_in_use else ""
    span = f"{text.number(metrics.reference_min)} to {text.number(metrics.reference_max)}"
    return f"Channel {channel}: {span}, {text.decibels(metrics.sqnr_db, ' dB')}{codes}."
