"""AIMET's .encodings, from version 0.4 to 2.1."""

from pathlib import Path
from typing import Any

import numpy as np

from quantscope.dumps.hints import Hints
from quantscope.dumps.parsing import read_json
from quantscope.dumps.table import ScaleTable
from quantscope.errors import InputError

AIMET = "AIMET encodings"
IN_FLOAT = "it stays in floating point"
_SECTIONS = {"activation_encodings": False, "param_encodings": True, "encodings": False}


def read_encodings(path: Path, _: Hints) -> ScaleTable:
    document, table = read_json(path), ScaleTable(path, AIMET)
    version = str(document.get("version", "0.4"))
    if version.partition(".")[0] not in ("0", "1", "2"):
        raise InputError(f"Encodings of version {version} are not known. Export 2.1 or earlier.")
    for section, weight in _SECTIONS.items():
        records = document.get(section, [])
        if isinstance(records, dict):
            for name, channels in records.items():
                _add_channels(table, name, channels, weight)
            continue
        for record in records:
            (_add_onnx if "output_dtype" in record else _add_flat)(table, record, weight)
    if "encodings" in document:
        table.notes.append("This file does not tell weights from activations. Look up by name.")
    return table


def _add_channels(table: ScaleTable, name: str, channels: Any, weight: bool) -> None:
    """Up to 0.6.1: a record for each channel."""
    channels = [channels] if isinstance(channels, dict) else channels
    if str(channels[0].get("dtype")).lower() == "float":
        table.skipped[name] = IN_FLOAT
        return
    bits = int(channels[0]["bitwidth"])
    scales, offsets = zip(*(_scale_and_offset(record, bits) for record in channels), strict=True)
    _add(table, name, scales, offsets, bits, channels[0].get("is_symmetric"), weight)


def _scale_and_offset(record: dict[str, Any], bits: int) -> tuple[float, float]:
    if "scale" not in record:
        scale = (record["max"] - record["min"]) / (2.0**bits - 1)
        return scale, round(record["min"] / scale) if scale else 0
    # Early TensorFlow files leave out the offset's sign, which the minimum still has.
    offset = float(record["offset"])
    return record["scale"], -offset if offset > 0 > float(record.get("min", 0)) else offset


def _add_flat(table: ScaleTable, record: dict[str, Any], weight: bool) -> None:
    """1.0: flat arrays."""
    name = record["name"]
    if str(record.get("dtype")).lower() == "float":
        table.skipped[name] = IN_FLOAT
    elif record.get("enc_type") not in (None, "PER_TENSOR", "PER_CHANNEL"):
        table.skipped[name] = "version 1.0 gives no shape for its blocks; export version 2"
    elif np.any(record.get("zero_point_shift")):
        table.skipped[name] = "its zero point is not a whole number"
    else:
        scales, offsets = record["scale"], record["offset"]
        _add(table, name, scales, offsets, int(record["bw"]), record.get("is_sym"), weight)


def _add(
    table: ScaleTable, name: str, scales: Any, offsets: Any, bits: int, symmetric: Any, weight: bool
) -> None:
    """Codes are unsigned; a symmetric grid about the middle code is ONNX's signed type."""
    points = -np.asarray(offsets, np.float64)
    signed = str(symmetric).lower() == "true" and np.all(points == 2.0 ** (bits - 1))
    if not weight and np.size(scales) > 1:
        table.skipped[name] = "it has a scale for each channel, and no axis"
    elif signed:
        table.add(name, scales, 0, f"int{bits}", weight=weight)
    else:
        table.add(name, scales, points, f"uint{bits}", weight=weight)


def _add_onnx(table: ScaleTable, record: dict[str, Any], weight: bool) -> None:
    """2.x: the inputs and attributes of QuantizeLinear."""
    name, dtype = record["name"], record["output_dtype"]
    if "float" in dtype:
        table.skipped[name] = IN_FLOAT
        return
    axis, point = record.get("axis"), record.get("y_zero_point")
    axis = 1 if axis is None else int(axis)
    table.add(
        name,
        _scale(record, axis),
        0 if point is None else point,
        dtype,
        weight=weight,
        axis=axis,
        block_size=int(record.get("block_size") or 0),
    )


def _scale(record: dict[str, Any], axis: int) -> Any:
    """A scale may itself be quantized: an integer for each block, a float for each channel."""
    if "per_block_int_scale" in record:
        blocks = np.asarray(record["per_block_int_scale"], np.float64)
        return blocks * _along(record["per_channel_float_scale"], 0 if axis else 1, blocks.ndim)
    scale = record["y_scale"]
    if not isinstance(scale, dict):
        return scale
    blocks = np.asarray(scale["x"], np.float64)
    inner = scale.get("axis", 1)
    centred = blocks - _along(scale.get("x_zero_point") or 0, inner, blocks.ndim)
    return centred * _along(scale["x_scale"], inner, blocks.ndim)


def _along(values: Any, axis: int, rank: int) -> np.ndarray:
    array = np.asarray(values, np.float64)
    if array.ndim != 1:
        return array
    return array.reshape([-1 if i == axis % rank else 1 for i in range(rank)])
