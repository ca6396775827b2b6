"""ONNX Runtime's three calibration tables. They hold ranges: the scale is range / 127."""

import struct
from pathlib import Path
from typing import Any

import numpy as np

from quantscope.dumps.hints import Hints
from quantscope.dumps.parsing import NUMBER, matched_lines, read_json
from quantscope.dumps.table import ScaleTable
from quantscope.files import MAX_TEXT_BYTES

CACHE = "ONNX Runtime's calibration.cache"
FLATBUFFERS = "ONNX Runtime's calibration.flatbuffers"
JSON = "ONNX Runtime's calibration.json"
CACHE_LINE = rf"(.*\S)[ \t]+({NUMBER})"
_UNSIGNED = (
    "ONNX Runtime 1.32 writes the largest value here, not the largest magnitude, so a range "
    "that reaches further below zero is too small. Prefer calibration.json."
)


def read_cache(path: Path, _: Hints) -> ScaleTable:
    table = ScaleTable(path, CACHE, notes=[_UNSIGNED])
    for line in matched_lines(path, CACHE_LINE, "a name, a space and a range"):
        table.add(line[1], float(line[2]) / 127)
    return table


def read_ranges(path: Path, _: Hints) -> ScaleTable:
    table, document = ScaleTable(path, JSON), read_json(path)
    for name, ends in (document["data"] if "CLS" in document else document).items():
        lowest, highest = (ends["lowest"], ends["highest"]) if isinstance(ends, dict) else ends
        table.add(name, np.maximum(_magnitude(lowest), _magnitude(highest)) / 127)
    return table


def _magnitude(end: Any) -> float:
    return np.abs(np.asarray(end["data"] if isinstance(end, dict) else end, np.float64)).max()


def is_flatbuffers(head: bytes) -> bool:
    """Whether it opens with a root table of one field."""
    return head[:16] == bytes.fromhex("0c000000 00000600 08000400 06000000")


def read_flatbuffers(path: Path, _: Hints) -> ScaleTable:
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise ValueError("it is too large for a table")
    data, table = path.read_bytes(), ScaleTable(path, FLATBUFFERS, notes=[_UNSIGNED])

    def word(at: int, form: str = "<I") -> int:
        if at < 0:
            raise ValueError("it points outside itself")
        return struct.unpack_from(form, data, at)[0]

    def field(record: int, index: int) -> int:
        at = record + word(record - word(record, "<i") + 4 + 2 * index, "<H")
        return at + word(at)

    def text(at: int) -> str:
        if word(at) > 2**16 or data[at + 4 + word(at)]:
            raise ValueError("a name or a number in it has no end")
        return data[at + 4 : at + 4 + word(at)].decode()

    pairs = field(word(0), 0)
    for at in range(pairs + 4, pairs + 4 + 4 * word(pairs), 4):
        record = at + word(at)
        table.add(text(field(record, 0)), float(text(field(record, 1))) / 127)
    return table
