"""The table of tensors: its columns, its order and its filter."""

import csv
import io
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from quantscope.compare.result import DumpedTensor
from quantscope.compare.rows import Row
from quantscope.compare.shares import Share
from quantscope.view import device, text


class Line(NamedTuple):
    """A row with what is known about it from elsewhere."""

    order: int
    row: Row
    fall_db: float | None = None
    own_db: float | None = None
    before_db: float | None = None
    share: Share | None = None
    dumped: DumpedTensor | None = None


@dataclass(frozen=True)
class Column:
    """`worse` is +1 where larger values are worse, −1 where smaller are, and 0 for text."""

    title: str
    meaning: str
    value: Callable[[Line], Any]
    show: Callable[[Any], str] = str
    worse: int = 0
    alarm_at: float | None = None

    def alarming(self, line: Line) -> bool:
        value = None if self.alarm_at is None else self.value(line)
        return value is not None and not self.worse * (value - self.alarm_at) < 0

    def text(self, line: Line) -> str:
        value = self.value(line)
        return "" if value is None else self.show(value)


def _worst_channel(line: Line) -> float | None:
    row = line.row
    return float(row.channels.sqnr_db[row.worst_channel]) if row.statistics.channels > 1 else None


def _non_finite(line: Line) -> int | None:
    metrics = line.row.metrics
    return (
        metrics.candidate_nan
        + metrics.candidate_inf
        + metrics.reference_nan
        + metrics.reference_inf
        or None
    )


def _scale(line: Line) -> float | str | None:
    quantization = line.row.quantization
    single = quantization is not None and quantization.per_tensor
    return float(quantization.scale) if quantization and single else text.scale(line.row) or None


def _scale_text(scale: float | str) -> str:
    return scale if isinstance(scale, str) else text.number(scale)


def _fall(fall: float) -> str:
    return "first NaN/inf" if math.isinf(fall) else f"{fall:.1f}" if fall >= 0.05 else ""


def _metric(title: str, meaning: str, name: str, show: Callable[[Any], str], worse: int) -> Column:
    return Column(title, meaning, lambda line: getattr(line.row.metrics, name), show, worse)


ORDER = Column("#", "Place in running order", lambda line: line.order, worse=-1)
NAME = Column("Tensor", "Name in the reference", lambda line: line.row.pair.reference)
SQNR = _metric("SQNR", "Signal over accumulated error, in dB", "sqnr_db", text.decibels, -1)
BEFORE = Column(
    "Unedited", "SQNR without the edits", lambda line: line.before_db, text.decibels, -1
)
FALL = Column(
    "Fall", "dB lost since the tensors that feed it", lambda line: line.fall_db, _fall, 1, 10
)
OWN = Column(
    "Own",
    "SQNR of this layer alone, fed the reference's input",
    lambda line: line.own_db,
    text.decibels,
    -1,
    20,
)
NON_FINITE = Column("NaN/inf", "Such values on both sides", _non_finite, "{:,}".format, 1, 1)
QUANTIZATION = Column(
    "Quant.",
    "Quantization's share: root mean square of simulation − float, in steps",
    lambda line: line.share and line.share.quantization.rms_steps,
    "{:.2f}".format,
    1,
)
DEVICE = Column(
    "Device",
    "The device's share: root mean square of candidate − simulation, in steps",
    lambda line: line.share and line.share.device.rms_steps,
    "{:.2f}".format,
    1,
)
DUMPED = Column(
    "In the dump",
    "Its name there, how it was paired, and the reading if that had to be solved",
    lambda line: line.dumped and device.dumped_text(line.dumped),
)
COLUMNS = (
    ORDER,
    NAME,
    Column("Op", "The operator that makes it", lambda line: line.row.pair.op),
    Column("Shape", "? where images differ", lambda line: text.shape(line.row.shape)),
    Column("Type", "How the candidate holds it", lambda line: line.row.dtype),
    SQNR,
    NON_FINITE,
    QUANTIZATION,
    DEVICE,
    BEFORE,
    OWN,
    FALL,
    Column("Worst ch", "SQNR of the worst channel", _worst_channel, text.decibels, -1),
    Column("Scale", "One step", _scale, _scale_text, 1),
    _metric("Steps", "Root mean square error, in steps", "rms_error_steps", text.number, 1),
    _metric("Clipped", "Reference values outside the range", "clipped_share", text.percent, 1),
    _metric("Codes", "Different integers in use", "codes_in_use", str, -1),
    _metric("Max error", "Largest error", "max_abs_error", text.number, 1),
    _metric("Mean error", "Mean size of the error", "mean_abs_error", text.number, 1),
    _metric("Cosine", "Cosine similarity", "cosine", lambda value: text.number(value, 4), -1),
    DUMPED,
)


UNPAIRED_TITLES = ("Tensor", "In the", "Why it has no partner")


def columns_for(lines: Sequence[Line]) -> list[Column]:
    """All but those that are seldom of use and have nothing to show."""
    return [
        column
        for column in COLUMNS
        if column not in (BEFORE, FALL, NON_FINITE, QUANTIZATION, DEVICE, DUMPED)
        or any(column.value(line) is not None for line in lines)
    ]


def ordered(lines: Sequence[Line], column: Column, *, reverse: bool) -> list[Line]:
    """Worst first unless reversed. Empty cells come last."""
    keyed = [(column.value(line), line) for line in lines]
    present = [entry for entry in keyed if entry[0] is not None]
    present.sort(key=lambda entry: _rank(entry[0], column), reverse=reverse)
    return [line for _, line in present] + [line for value, line in keyed if value is None]


def filtered(lines: list[Line], words: str) -> list[Line]:
    """The lines that hold every word."""
    wanted = words.casefold().split()
    return [line for line in lines if _holds(line.row, wanted)] if wanted else lines


def _holds(row: Row, words: list[str]) -> bool:
    about = f"{row.pair.reference} {row.pair.candidate} {row.pair.op} {row.dtype}".casefold()
    return all(word in about for word in words)


def _rank(value: Any, column: Column) -> Any:
    if not column.worse:
        return value.casefold()
    if isinstance(value, str):
        return 2, 0.0
    return (0, 0.0) if math.isnan(value) else (1, -column.worse * value)


def cells(lines: Sequence[Line]) -> list[list[Any]]:
    """The titles, and then every column's values in full."""
    values = [[column.value(line) for column in COLUMNS] for line in lines]
    return [[column.title for column in COLUMNS], *values]


def as_csv(rows: Sequence[Sequence[Any]], separator: str = ",") -> str:
    stream = io.StringIO()
    csv.writer(stream, delimiter=separator).writerows(map(_cell, row) for row in rows)
    return stream.getvalue()


def _cell(value: Any) -> Any:
    # A spreadsheet would run a name that starts like a formula.
    risky = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if risky else value
