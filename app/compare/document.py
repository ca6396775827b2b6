"""A result as strict JSON."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from quantscope.compare.entry import crushed_channels, crushed_outputs, entry_points
from quantscope.compare.metrics import why_not_finite
from quantscope.compare.result import DumpReport, Result
from quantscope.compare.rows import Row
from quantscope.compare.shares import Share
from quantscope.compare.tasks.scoring import TaskResult
from quantscope.files import json_bytes
from quantscope.runtimes.onnx_source import RunInfo

FORMAT = 1


def as_json(
    result: Result, *, per_channel: bool = False, findings: Sequence[dict[str, Any]] = ()
) -> bytes:
    return json_bytes(as_document(result, per_channel=per_channel) | {"findings": findings})


def as_document(result: Result, *, per_channel: bool = False) -> dict[str, Any]:
    """Plain data in which every number that is not finite is None."""
    return {
        "format": FORMAT,
        "reference": _side(result.reference),
        "candidate": _side(result.candidate),
        "recipe": result.recipe,
        "images": result.images,
        "complete": result.complete,
        "skipped": [asdict(skipped) for skipped in result.skipped],
        "accuracy": result.accuracy.record() if result.accuracy else None,
        "task": _task(result.task) if result.task else None,
        "error_enters": [
            {
                "tensor": entry.row.pair.reference,
                "sqnr_db_before": _number(entry.before_db),
                "sqnr_db": _number(entry.row.sqnr_db),
            }
            for entry in entry_points(result.tensors)
        ],
        "crushed": [
            {"tensor": row.pair.reference, "channels": crushed_channels(row).tolist()}
            for row in crushed_outputs(result.tensors, result.images)
        ],
        "dump": _dump(result.dump) if result.dump else None,
        "simulation": _side(result.simulation) if result.simulation else None,
        "shares": [_share(share) for share in result.shares],
        "findings": [],
        "notes": result.notes,
        "stages": [_row(row, per_channel) for row in result.stages],
        "tensors": [_row(row, per_channel) for row in result.tensors],
        "weights": [_row(row, per_channel) for row in result.weights],
        "unpaired": [asdict(unpaired) for unpaired in result.unpaired],
    }


def _side(info: RunInfo) -> dict[str, Any]:
    return {
        "model": info.model,
        "provider": info.provider,
        "precision": info.precision or None,
        "tapping": info.fidelity,
        "fallback": [node._asdict() for node in info.fallback],
    }


def _dump(dump: DumpReport) -> dict[str, Any]:
    return {
        "matches": [match._asdict() for match in dump.matches],
        "tensors": [{**each._asdict(), "solved": each.solved or None} for each in dump.tensors],
    }


def _share(share: Share) -> dict[str, Any]:
    parts = {"total": share.total, "quantization": share.quantization, "device": share.device}
    return {
        "reference": share.pair.reference,
        "candidate": share.pair.candidate,
        "step": share.step,
        **{
            name: {key: _number(value) for key, value in part._asdict().items()}
            for name, part in parts.items()
        },
    }


def _task(task: TaskResult) -> dict[str, Any]:
    figures = task.figures.record().items()
    return {
        "kind": task.kind,
        "read_as": task.description,
        "images": task.figures.images,
        **{name: _number(value) if isinstance(value, float) else value for name, value in figures},
    }


def _row(row: Row, per_channel: bool) -> dict[str, Any]:
    quantization = row.quantization
    record = {
        "reference": row.pair.reference,
        "candidate": row.pair.candidate,
        "kind": row.pair.kind,
        "op": row.pair.op or None,
        "shape": list(row.shape),
        "dtype": row.dtype or None,
        "scale": _numbers(quantization.scale) if quantization else None,
        "zero_point": quantization.zero_point.tolist() if quantization else None,
        "axis": quantization.axis if quantization else None,
        "block_size": (quantization.block_size or None) if quantization else None,
        **{name: _number(value) for name, value in row.metrics._asdict().items()},
        "sqnr_note": why_not_finite(row.sqnr_db),
        "worst_channel": row.worst_channel,
        "worst_channel_sqnr_db": _number(row.channels.sqnr_db[row.worst_channel].item()),
    }
    if row.pair.clamp:
        record["clamped_to"] = [_number(limit) for limit in row.pair.clamp]
    if per_channel:
        columns = row.channels._asdict().items()
        record["channels"] = {name: None if c is None else _numbers(c) for name, c in columns}
    return record


def _number(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None


def _numbers(array: np.ndarray) -> Any:
    finite = np.isfinite(array)
    return (array if finite.all() else np.where(finite, array, np.array(None))).tolist()
