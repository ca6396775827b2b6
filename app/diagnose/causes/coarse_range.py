"""Steps that are too large for most of a tensor's values."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from quantscope.compare.rows import Row
from quantscope.diagnose.case import Case
from quantscope.diagnose.finding import Finding, Kind
from quantscope.diagnose.layers import channel_peaks
from quantscope.diagnose.scales import covering, edits_to, heirs, peak
from quantscope.diagnose.steps import acts_as_relu
from quantscope.diagnose.suspect import Suspect
from quantscope.diagnose.trials import Change
from quantscope.diagnose.wording import decibels, number, span
from quantscope.graph.model import attribute
from quantscope.kernels.sums import Sum
from quantscope.tensors import Quantization

_TOO_WIDE = 5.0
# Rounding noise as a share of the signal, in the whole tensor or in its average channel.
_NOTICEABLE, _NOTICEABLE_BY_CHANNEL = 5e-4, 5e-3
_SOUND = 1e-3
_FEW_STEPS, _FAR_TOO_NARROW = 4, 4.0


class _Account(NamedTuple):
    """`cure` is None for float32."""

    reason: str
    undoing: str
    remedy: str
    cure: Quantization | None
    faint: bool = False
    kind: Kind = "coarse-range"
    looks_sound: bool = False


def suspects(case: Case) -> Iterator[Suspect]:
    """Every quantizer is at least a faint suspect: later layers may magnify any rounding."""
    explained: set[Row] = set()
    for row, quantization in (*case.quantized_rows(), *_dynamic_rows(case)):
        sums, step = row.statistics.sums, float(quantization.scale)
        live = sums[:, Sum.SIGNAL] > 0
        if row in explained or not live.any() or acts_as_relu(case, row):
            continue
        signal = sums[live, Sum.SIGNAL]
        noise = np.minimum(sums[live, Sum.COUNT] * step**2 / 12, signal)
        whole, by_channel = noise.sum() / signal.sum(), float(np.mean(noise / signal))
        rows, name, account = [row], row.pair.reference, None
        if whole >= _NOTICEABLE or by_channel >= _NOTICEABLE_BY_CHANNEL:
            rows = heirs(case, row)
            explained.update(rows)
            if row.quantization:
                account = _unused_range(rows, quantization) or _few_bits(rows, quantization, whole)
        account = (
            account or _no_range_fits(row, quantization) or _uneven_values(row, quantization, whole)
        )
        edits = edits_to(rows, account.cure)
        message = f"'{name}' has a step of {number(step)}, {account.reason}."
        finding = Finding(
            account.kind,
            name,
            False,
            message,
            remedy=account.remedy,
            edits=edits,
            channel=row.worst_channel,
        )
        strength = max(whole, by_channel) * _exposure(case, row)
        locate = _magnified if account.looks_sound else None
        yield Suspect(finding, account.undoing, (Change(edits),), strength, account.faint, locate)


def _magnified(finding: Finding) -> Finding:
    """Only the experiment can tell that so little noise does so much."""
    remark = "That looks sound, but the later layers are sensitive to noise here."
    return replace(finding, message=f"{finding.message} {remark}")


def _dynamic_rows(case: Case) -> Iterator[tuple[Row, Quantization]]:
    """The activations whose scale is chosen as the model runs, with the worst image's."""
    for row in case.result.tensors if case.source else ():
        observed = case.observed(row.pair) if row.quantization is None else []
        quantization = observed[0].candidate.quantization if observed else None
        if quantization and quantization.per_tensor:
            yield row, quantization


def _unused_range(rows: Sequence[Row], quantization: Quantization) -> _Account | None:
    snug, metrics = covering(rows, quantization), rows[0].metrics
    if quantization.scale < _TOO_WIDE * snug.scale:
        return None
    levels = round((metrics.reference_max - metrics.reference_min) / quantization.scale) + 1
    return _Account(
        f"because its range is {span(*quantization.real_range)} while its values stay within "
        f"{span(metrics.reference_min, metrics.reference_max)}: they use {levels} of "
        f"{2**quantization.bits:,} levels",
        "Narrowing that range",
        f"Narrow the range to {span(*snug.real_range)}, or calibrate again without the outlier "
        "that stretched it.",
        snug,
    )


def _few_bits(rows: Sequence[Row], quantization: Quantization, noise: float) -> _Account | None:
    if quantization.bits >= 8:
        return None
    dtype = "uint8" if quantization.dtype.startswith("u") else "int8"
    return _Account(
        f"as {quantization.bits} bits must span {span(*quantization.real_range)}: rounding alone "
        f"leaves about {decibels(noise)}",
        "Giving it 8 bits",
        "Give this tensor 8 bits.",
        covering(rows, quantization, dtype),
    )


def _no_range_fits(row: Row, quantization: Quantization) -> _Account | None:
    """This is confirmed only where widening the range, which comes first, has not been enough."""
    times = float(covering([row], quantization).scale / quantization.scale)
    if not (row.quantization and times >= _FAR_TOO_NARROW):
        return None
    reason = (
        f"and a range of {span(*quantization.real_range)}, but its values reach "
        f"{number(peak(row))}: a range that held them would be {number(times)} times as coarse"
    )
    remedy = "Keep this tensor wide, or calibrate again on more images like these."
    return _Account(reason, "Leaving it in float", remedy, None, faint=True, kind="clipping")


def _uneven_values(row: Row, quantization: Quantization, noise: float) -> _Account:
    """The range fits the extremes, but most values are far smaller."""
    peaks = channel_peaks(row)
    lost = np.count_nonzero((peaks > 0) & (peaks < _FEW_STEPS * quantization.scale))
    if lost >= 0.1 * len(peaks) and row.statistics.sums[0, Sum.COUNT] > 100:
        reason = (
            f"set by its largest channel, which reaches {number(peaks.max())}: {lost} of its "
            f"{len(peaks)} channels stay within {_FEW_STEPS} steps of zero"
        )
        remedy = "Even out its channels with `quantscope fix`, or keep this tensor wide."
        return _Account(reason, "Leaving it in float", remedy, None, faint=True)
    end = number(max(map(abs, quantization.real_range)))
    return _Account(
        f"set by values up to {end}, and its own rounding leaves about {decibels(noise)}",
        "Leaving it in float",
        "Keep this tensor wide, or let `quantscope fix` choose its range by the output.",
        None,
        faint=True,
        looks_sound=noise <= _SOUND,
    )


def _exposure(case: Case, row: Row) -> float:
    """A depthwise layer cannot average a channel's noise away, and magnifies that of weak ones."""
    readers = case.value_of(row.pair).consumers if case.source else []
    return 10.0 if any(attribute(op.node, "group", 1) > 1 for op in readers) else 1.0
