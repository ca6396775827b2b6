"""Numbers and lists as they stand in a sentence."""

import math
from collections.abc import Sequence

_MOST_NAMED = 3


def percent(share: float) -> str:
    if 0 < share < 0.01:
        return f"{100 * share:.1g}%" if share >= 1e-5 else "under 0.001%"
    return "over 99%" if 0.995 <= share < 1 else f"{share:.0%}"


def decibels(noise: float) -> str:
    """The SQNR, given the noise as a share of the signal."""
    if not math.isfinite(noise):
        return "NaN or infinity"
    return f"{round(-10 * math.log10(noise))} dB" if noise > 0 else "no error"


def noise_of(sqnr_db: float) -> float:
    return 10 ** (-float(sqnr_db) / 10)


def number(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e7 else f"{value + 0.0:.3g}"


def span(low: float, high: float) -> str:
    return f"{number(low)} to {number(high)}"


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def named(names: Sequence[str]) -> str:
    rest = len(names) - _MOST_NAMED
    return listed([f"'{name}'" for name in names[:_MOST_NAMED]] + [f"{rest} more"] * (rest > 0))
