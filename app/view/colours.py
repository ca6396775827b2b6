"""Values to indexed colours. The last four entries of each table are for what is not a number."""

from functools import cache
from typing import Literal, TypeAlias

import numpy as np

Ramp: TypeAlias = Literal["values", "signed", "magnitude"]

# An odd count gives zero error an entry of its own.
SHADES = 251
BLANK, MINUS_INFINITY, INFINITY, NAN = 252, 253, 254, 255
NON_FINITE = {"−∞": MINUS_INFINITY, "+∞": INFINITY, "NaN": NAN}

_MAPS = {"values": "bids:viridis", "signed": "colorcet:CET_CBD1", "magnitude": "cividis"}
_SPECIAL = [(0, 0, 0, 0), (0, 0, 0, 255), (230, 40, 30, 255), (255, 0, 255, 255)]


@cache
def colour_table(ramp: Ramp, see_through: bool = False) -> np.ndarray:
    """256 RGBA rows. A see-through table fades out where the error is small."""
    from cmap import Colormap

    table = np.zeros((256, 4), np.uint8)
    table[:SHADES] = Colormap(_MAPS[ramp])(np.linspace(0, 1, SHADES), bytes=True)
    if see_through:
        error = np.linspace(-1 if ramp == "signed" else 0, 1, SHADES)
        table[:SHADES] = table[np.where(error < 0, 0, SHADES - 1)]
        table[:SHADES, 3] = 240 * np.minimum(1, 1.6 * np.abs(error))
    table[BLANK:] = _SPECIAL
    return table


def finite_range(*arrays: np.ndarray) -> tuple[float, float, bool]:
    """The least and greatest finite value, and whether all were finite."""
    ends = np.array([end for array in arrays for end in (array.min(), array.max())], np.float64)
    if np.isfinite(ends).all():
        return float(ends.min()), float(ends.max()), True
    finite = [kept for array in arrays if (kept := array[np.isfinite(array)]).size]
    return (*finite_range(*finite)[:2], False) if finite else (0.0, 0.0, False)


def shades(
    values: np.ndarray, low: float, high: float, *, finite: bool, blank: np.ndarray | None = None
) -> np.ndarray:
    """Rows of a colour table, as uint8. `finite` promises that no value is NaN or infinite."""
    gain = min((SHADES - 1) / (high - low), 1e38) if high > low else 0.0
    with np.errstate(all="ignore"):
        scaled = values - np.float32(low)
        scaled *= np.float32(gain)
        scaled += np.float32(0.5)
        rows = scaled.clip(0, SHADES - 1, out=scaled).astype(np.uint8, order="C")
    if not finite:
        rows[np.isneginf(values)] = MINUS_INFINITY
        rows[np.isposinf(values)] = INFINITY
        rows[np.isnan(values)] = NAN
    if blank is not None:
        np.copyto(rows, BLANK, where=blank)
    return rows
