"""trtexec's outputs and raw bindings, and TensorRT's calibration cache."""

import json
import math
import re
import struct
from functools import partial
from pathlib import Path

import numpy as np

from quantscope.dumps.elements import TYPES, checked_shape, type_name
from quantscope.dumps.entry import Entry
from quantscope.dumps.hints import Hints
from quantscope.dumps.parsing import mapped, matched_lines
from quantscope.dumps.table import ScaleTable
from quantscope.dumps.text import numbers
from quantscope.files import read_text

OUTPUTS, BINDING, CACHE = "trtexec's JSON", "a trtexec binding", "a TensorRT calibration cache"
BINDING_NAME = re.compile(r"(.+)\.(?:input|output)\.((?:\d+\.)*)\.?([A-Za-z]+\d*)\.raw")
CACHE_HEADER = re.compile(r"^[ \t]*TRT-\d+-\w+", re.MULTILINE)

# trtexec escapes nothing in a name, and prints NaN and infinity as C does.
_NAME = re.compile(r'("name"\s*:\s*")([^\n]*?)("\s*,\s*"dimensions")')
_NOT_FINITE = re.compile(r'"(?:[^"\\]|\\.)*+"?|(-?)\b(?:(nan)(?:\(\w*\))?|inf\b)')


def read_outputs(path: Path, _: Hints) -> list[Entry]:
    text = read_text(path)
    try:
        records = json.loads(text)
    except json.JSONDecodeError:
        text = _NAME.sub(lambda m: m[1] + json.dumps(m[2])[1:-1] + m[3], text)
        records = json.loads(_NOT_FINITE.sub(_as_json, text))
    entries = []
    for record in records:
        name, values = record["name"], record["values"]
        shape = checked_shape(int(size) for size in record["dimensions"].split("x") if size)
        if None in values or (array := numbers(values)).shape != (math.prod(shape),):
            raise ValueError(f"{name} has {len(values):,} values for {record['dimensions']}")
        entries.append(
            Entry(str(name), path, OUTPUTS, partial(np.asarray, array), Hints(None, shape))
        )
    return entries


def _as_json(match: re.Match[str]) -> str:
    if match[0].startswith('"'):
        return match[0]
    return "NaN" if match[2] else f"{match[1]}Infinity"


def read_binding(path: Path, _: Hints) -> list[Entry]:
    """A vectorized format keeps its packing, which only a reference or the user can undo."""
    named = BINDING_NAME.fullmatch(path.name)
    assert named
    dtype, shape = type_name(named[3]), checked_shape(map(int, named[2].split(".")[:-1]))
    promised, size = math.prod(shape) * TYPES[dtype].itemsize, path.stat().st_size
    if size < promised:
        raise ValueError(f"its name promises {promised:,} bytes and it holds {size:,}")
    stated = Hints(dtype, shape, convention="tensorrt" if dtype == "int8" else None)
    return [Entry(named[1], path, BINDING, partial(mapped, path), stated, raw=True)]


def read_cache(path: Path, _: Hints) -> ScaleTable:
    table = ScaleTable(path, CACHE)
    pattern = r"(.+): *(?:0x)?([0-9a-fA-F]{8}|0)"
    for line in matched_lines(path, pattern, "a name, a colon and eight hexadecimal digits"):
        table.add(line[1].strip(), struct.unpack(">f", bytes.fromhex(line[2].zfill(8)))[0])
    table.notes.append("An entry does not prove that TensorRT runs its layer in int8.")
    return table
