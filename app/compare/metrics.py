"""The figures that users read, each derived from the sums."""

from typing import Any, NamedTuple

import numpy as np

from quantscope.kernels.statistics import Statistics
from quantscope.kernels.sums import Sum


class Metrics(NamedTuple):
    """Numbers for a whole tensor, or arrays with an entry a channel. None where none applies.

    `sqnr_db` is +∞ without error, −∞ without signal, and NaN where either side has a NaN or an
    infinity that the other lacks. The other errors leave such elements out.
    """

    sqnr_db: Any
    cosine: Any
    max_abs_error: Any
    mean_abs_error: Any
    mean_error: Any
    rms_error_steps: Any
    max_error_steps: Any
    clipped_share: Any
    codes_in_use: Any
    reference_min: Any
    reference_max: Any
    reference_nan: Any
    reference_inf: Any
    candidate_nan: Any
    candidate_inf: Any

    def at(self, channel: int) -> "Metrics":
        return Metrics(*(None if column is None else column[channel].item() for column in self))


def channel_metrics(statistics: Statistics) -> Metrics:
    sums = statistics.sums.T
    count, signal, energy, noise = (sums[s] for s in (Sum.COUNT, Sum.SIGNAL, Sum.ENERGY, Sum.NOISE))
    quantized = statistics.code_bits > 0
    with np.errstate(all="ignore"):
        cosine = (signal + energy - noise) / (2 * np.sqrt(signal) * np.sqrt(energy))
        return Metrics(
            sqnr_db(signal, noise, sums[Sum.BROKEN]),
            np.where((signal > 0) & (energy > 0), cosine.clip(-1, 1), np.nan),
            sums[Sum.MAX_ERROR].clip(0),
            sums[Sum.ABS_ERROR] / count,
            sums[Sum.ERROR] / count,
            np.sqrt(sums[Sum.STEP_NOISE] / count) if quantized else None,
            sums[Sum.MAX_STEPS].clip(0) if quantized else None,
            sums[Sum.CLIPPED] / count if quantized else None,
            statistics.codes_in_use(),
            np.where(count > 0, -sums[Sum.MINUS_LOWEST], np.nan),
            np.where(count > 0, sums[Sum.HIGHEST], np.nan),
            *sums[Sum.REFERENCE_NAN : Sum.CANDIDATE_INF + 1].astype(np.int64),
        )


def sqnr_db(signal: Any, noise: Any, broken: Any = 0) -> Any:
    with np.errstate(all="ignore"):
        ratio = np.where(np.greater(noise, 0), 10 * np.log10(np.divide(signal, noise)), np.inf)
    return np.where(np.greater(broken, 0), np.nan, ratio)


def why_not_finite(sqnr: float) -> str | None:
    if np.isfinite(sqnr):
        return None
    if np.isnan(sqnr):
        return "non-finite"
    return "identical" if sqnr > 0 else "zero-reference"


def worst_first(sqnr: Any) -> Any:
    """A sort key that puts NaN and infinite values before any finite error."""
    return np.where(np.isnan(sqnr), -np.inf, np.maximum(sqnr, -1e300))
