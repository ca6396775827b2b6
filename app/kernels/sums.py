"""The columns of a table of statistics, which has a row for each channel."""

from enum import IntEnum


class Sum(IntEnum):
    """Error is candidate minus reference. Only pairs finite on both sides enter the first sums."""

    COUNT = 0
    SIGNAL = 1  # Σ reference²
    ENERGY = 2  # Σ candidate²
    NOISE = 3  # Σ error²
    ABS_ERROR = 4
    ERROR = 5
    STEP_NOISE = 6  # Σ (error / scale)²
    CLIPPED = 7  # reference values over half a step outside the candidate's range
    REFERENCE_NAN = 8
    REFERENCE_INF = 9
    CANDIDATE_NAN = 10
    CANDIDATE_INF = 11
    BROKEN = 12  # pairs with a NaN or an infinity that the other side does not share
    # From here on, columns merge by maximum and start at −∞.
    MAX_ERROR = 13
    MAX_STEPS = 14
    HIGHEST = 15  # of the reference
    MINUS_LOWEST = 16


ADDED = slice(0, Sum.MAX_ERROR)
MAXIMISED = slice(Sum.MAX_ERROR, len(Sum))
