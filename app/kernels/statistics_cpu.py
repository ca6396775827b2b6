"""The CPU's one pass over a tensor pair. `statistics.py` says what the sums mean."""

from collections import namedtuple
from typing import Any

import numpy as np
from numba import njit

from quantscope.kernels.compiling import compiled
from quantscope.kernels.sums import Sum

_EXPONENT = 0x7F800000
_MAGNITUDE = 0x7FFFFFFF
# Two rows of this length stay in the nearest cache.
_CHUNK = 1024
# Only the latest releases of numba take a member of an enumeration as an index.
_AT: Any = namedtuple("_Columns", list(Sum.__members__))._make(map(int, Sum))  # type: ignore


# Sums may be reordered, so that they vectorise. No flag lets the compiler assume finite values.
@compiled(error_model="numpy", fastmath={"reassoc", "nsz", "contract"})
def accumulate(
    reference: np.ndarray,
    candidate: np.ndarray,
    scale: np.ndarray,
    zero_point: np.ndarray,
    lowest: int,
    highest: int,
    sums: np.ndarray,
    seen: np.ndarray,
) -> tuple[float, float, float]:
    """Add (outer, channels, inner) arrays to `sums`; give their signal, noise and broken count.

    `scale` and `zero_point` have one entry, or one a channel. A float candidate has scale 1, zero
    point 0 and `lowest == highest`.
    """
    outer, channels, inner = reference.shape
    total_signal = total_noise = total_broken = 0.0
    kept_expected, kept_found = np.empty(_CHUNK, np.float32), np.empty(_CHUNK, np.float32)
    for channel in range(channels):
        step = scale[channel if scale.size > 1 else 0]
        zero = np.float32(zero_point[channel if scale.size > 1 else 0])
        floor, ceiling = np.float32(-np.inf), np.float32(np.inf)
        if lowest < highest:
            ends = (
                np.float32((lowest - 0.5 - zero) * step),
                np.float32((highest + 0.5 - zero) * step),
            )
            floor, ceiling = min(ends), max(ends)
        into = sums[channel]
        for block in range(outer):
            signal = energy = noise = absolute = signed = 0.0
            finite = clipped = worst = np.int32(0)
            least, most = np.int32(_MAGNITUDE), np.int32(-_MAGNITUDE)
            for start in range(0, inner, _CHUNK):
                ours = reference[block, channel, start : start + _CHUNK]
                theirs = candidate[block, channel, start : start + _CHUNK]
                # The 32-bit work goes first, because float64 in this loop would halve its width.
                for i in range(ours.size):
                    expected, found = ours[i], _real(theirs[i], zero, step)
                    usable = _is_finite(expected) & _is_finite(found)
                    # Extremes are taken over bit patterns: a float maximum would not vectorise.
                    rank = _ordered(_bits(expected))
                    least = min(least, rank if usable else np.int32(_MAGNITUDE))
                    most = max(most, rank if usable else np.int32(-_MAGNITUDE))
                    if not usable:
                        expected = found = np.float32(0)
                    finite = np.int32(finite + usable)
                    clipped = np.int32(clipped + ((expected < floor) | (expected > ceiling)))
                    worst = max(worst, np.int32(_bits(_minus(found, expected)) & _MAGNITUDE))
                    kept_expected[i], kept_found[i] = expected, found
                for i in range(ours.size):
                    wide_expected, wide_found = (
                        np.float64(kept_expected[i]),
                        np.float64(kept_found[i]),
                    )
                    error = wide_found - wide_expected
                    signal += wide_expected * wide_expected
                    energy += wide_found * wide_found
                    noise += error * error
                    absolute += abs(error)
                    signed += error
            if finite < inner:
                total_broken += _count_non_finite(
                    reference[block, channel], candidate[block, channel], zero, step, into
                )
            if finite:
                largest = np.float64(_from_bits(worst))
                into[_AT.COUNT] += finite
                into[_AT.SIGNAL] += signal
                into[_AT.ENERGY] += energy
                into[_AT.NOISE] += noise
                into[_AT.ABS_ERROR] += absolute
                into[_AT.ERROR] += signed
                into[_AT.CLIPPED] += clipped
                into[_AT.MAX_ERROR] = max(into[_AT.MAX_ERROR], largest)
                into[_AT.HIGHEST] = max(into[_AT.HIGHEST], _from_bits(_ordered(most)))
                into[_AT.MINUS_LOWEST] = max(into[_AT.MINUS_LOWEST], -_from_bits(_ordered(least)))
                if lowest < highest and step != 0:
                    into[_AT.STEP_NOISE] += noise / (np.float64(step) * np.float64(step))
                    into[_AT.MAX_STEPS] = max(into[_AT.MAX_STEPS], largest / abs(step))
                total_signal += signal
                total_noise += noise
    if seen.size:
        _mark_codes(candidate, lowest, highest, seen)
    return total_signal, total_noise, total_broken


@njit
def _mark_codes(codes: np.ndarray, lowest: int, highest: int, seen: np.ndarray) -> None:
    outer, channels, inner = codes.shape
    span = highest - lowest
    for channel in range(channels):
        row = np.uint64(channel if seen.shape[0] > 1 else 0)
        for block in range(outer):
            if span < 256:
                for i in range(inner):
                    seen[row, np.uint8(np.int64(codes[block, channel, i]) - lowest)] = 1
            else:
                for i in range(inner):
                    wide = np.uint16(np.int64(codes[block, channel, i]) - lowest)
                    seen[row, wide >> 3] |= 1 << (wide & 7)


@njit
def _count_non_finite(
    reference: np.ndarray, candidate: np.ndarray, zero: float, step: float, into: np.ndarray
) -> int:
    broken = 0
    for i in range(reference.size):
        expected, found = reference[i], _real(candidate[i], zero, step)
        into[_AT.REFERENCE_NAN] += np.isnan(expected)
        into[_AT.REFERENCE_INF] += np.isinf(expected)
        into[_AT.CANDIDATE_NAN] += np.isnan(found)
        into[_AT.CANDIDATE_INF] += np.isinf(found)
        alike = expected == found or (np.isnan(expected) and np.isnan(found))
        broken += not (alike or (_is_finite(expected) and _is_finite(found)))
    into[_AT.BROKEN] += broken
    return broken


# These two are compiled without the caller's freedom to reorder, so that they round as ONNX does.
@njit(fastmath=False)
def _real(code: float, zero: float, step: float) -> np.float32:
    return np.float32((np.float32(code) - zero) * step)


@njit(fastmath=False)
def _minus(left: np.float32, right: np.float32) -> np.float32:
    return left - right


@njit
def _bits(value: np.float32) -> np.int32:
    return np.float32(value).view(np.int32)


@njit
def _from_bits(bits: np.int32) -> np.float32:
    return np.int32(bits).view(np.float32)


@njit
def _is_finite(value: np.float32) -> np.bool_:
    return np.int32(_bits(value) & _EXPONENT) != _EXPONENT


@njit
def _ordered(bits: np.int32) -> np.int32:
    """Float bits as an integer that sorts as the float does. It is its own inverse."""
    return np.int32(bits ^ ((bits >> 31) & _MAGNITUDE))
