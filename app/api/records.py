"""A result's rows as flat records."""

from typing import Any, Literal, TypeAlias, get_args

from quantscope.errors import InputError
from quantscope.view import digest
from quantscope.view.question import Measured
from quantscope.view.tables import Line

Part: TypeAlias = Literal["tensors", "weights", "stages"]


def lines_of(measured: Measured, part: Part) -> list[Line]:
    if part not in get_args(Part):
        raise InputError(f"There is no table '{part}'. Choose one of: {', '.join(get_args(Part))}.")
    if part == "stages":
        return digest.plain_lines(measured.result.stages)
    return measured.overview.tensors if part == "tensors" else measured.overview.weights


def record(line: Line) -> dict[str, Any]:
    """With the JSON's names. Unlike there, an exact tensor's SQNR stays infinite, and so sorts."""
    row, quantization = line.row, line.row.quantization
    single = quantization if quantization and quantization.per_tensor else None
    return {
        "reference": row.pair.reference,
        "candidate": row.pair.candidate,
        "kind": row.pair.kind,
        "op": row.pair.op,
        "shape": row.shape,
        "dtype": row.dtype,
        "scale": float(single.scale) if single else None,
        "zero_point": int(single.zero_point) if single else None,
        "fall_db": line.fall_db,
        **row.metrics._asdict(),
        "worst_channel": row.worst_channel,
        "worst_channel_sqnr_db": float(row.channels.sqnr_db[row.worst_channel]),
    }
