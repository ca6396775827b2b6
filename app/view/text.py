"""Numbers as people read them, the same in every front end."""

import math
from collections.abc import Sequence

from quantscope.compare.rows import Row
from quantscope.diagnose.wording import counted as counted


def decibels(sqnr: float | None, unit: str = "", decimals: int = 1) -> str:
    if sqnr is None:
        return ""
    if math.isnan(sqnr):
        return "NaN/inf"
    if math.isinf(sqnr):
        return "exact" if sqnr > 0 else "no signal"
    return f"{sqnr:.{decimals}f}{unit}"


def number(value: float | None, digits: int = 3) -> str:
    return "" if value is None or math.isnan(value) else f"{value:.{digits}g}"


def percent(share: float | None) -> str:
    if share is None or math.isnan(share):
        return ""
    if 0 < share < 0.0005:
        return "<0.1%"
    return f"{share:.1%}" if share else "0%"


def shape(sizes: Sequence[int | None]) -> str:
    return "×".join("?" if size is None else str(size) for size in sizes) or "scalar"


def short_name(tensor: str) -> str:
    """For narrow places. PyTorch ends nearly every name alike, which would crowd out the rest."""
    return tensor.removesuffix("_output_0") or tensor


def scale(row: Row) -> str:
    quantization = row.quantization
    if quantization is None:
        return "varies" if row.statistics.code_bits else ""
    if quantization.per_tensor:
        return number(float(quantization.scale))
    return "blocked" if quantization.block_size else "per axis"


def ranges(indices: Sequence[int], most: int = 4) -> str:
    """Sorted indices as runs, such as "4–7, 9"."""
    runs: list[list[int]] = []
    for index in indices:
        if runs and runs[-1][1] == index - 1:
            runs[-1][1] = index
        else:
            runs.append([index, index])
    parts = [str(first) if first == last else f"{first}–{last}" for first, last in runs]
    return ", ".join(parts[:most]) + (", …" if len(parts) > most else "")
