"""Qualcomm's QNN and SNPE: result folders, input lists and the converter's net JSON."""

import re
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import Any

from quantscope.dumps.aimet import IN_FLOAT
from quantscope.dumps.elements import TYPES
from quantscope.dumps.entry import Entry
from quantscope.dumps.hints import Hints
from quantscope.dumps.parsing import filled_lines, mapped, read_json
from quantscope.dumps.table import ScaleTable

RESULT, NET = "a QNN or SNPE result", "QNN's net JSON"
RESULT_FOLDER = re.compile(r"Result_\d+")
# Qnn_DataType_t: the kind in the high byte, and the bits as two decimal digits in the low one.
_KINDS = {0: "int", 1: "uint", 2: "float", 3: "int", 4: "uint", 5: "uint"}
_UNDEFINED, _STATIC = 2**31 - 1, 4


def result_folder(path: Path) -> Path | None:
    """SNPE keeps the slashes of a name, so that a result can lie deep in its folder."""
    folders = path.absolute().parents
    return next((folder for folder in folders if RESULT_FOLDER.fullmatch(folder.name)), None)


def read_result(path: Path, hints: Hints) -> list[Entry]:
    name = path.absolute().relative_to(result_folder(path) or "/").with_suffix("").as_posix()
    is_native = name.endswith("_native")
    stated, load = Hints(None if is_native else "float32"), partial(mapped, path)
    usual = not (is_native or hints.dtype)
    return [Entry(name.removesuffix("_native"), path, RESULT, load, stated, True, usual_type=usual)]


def read_input_list(path: Path) -> list[str]:
    """For each line, its first file's name without the suffix. % and # lines name outputs."""
    lines = (line for _, line in filled_lines(path) if not line.startswith("%"))
    first = (re.match(r"(?:\S+:=)?(.+?\.\w+(?=\s|$)|.+)", line.replace('"', "")) for line in lines)
    return [PureWindowsPath(match[1]).stem for match in first if match]


def read_net(path: Path, _: Hints) -> ScaleTable:
    table = ScaleTable(path, NET)
    for name, record in read_json(path)["graph"]["tensors"].items():
        code = record["data_type"]
        dtype = f"{_KINDS.get(code >> 8)}{code & 0xFF:x}"
        weight = record.get("type") == _STATIC
        if not weight:
            shape = tuple(record["dims"])
            table.stored[name] = Hints(dtype if dtype in TYPES else None, shape, _layout(record))
        _add(table, name, record.get("quant_params", {}), dtype, weight)
    return table


def _layout(record: dict[str, Any]) -> str:
    """Only a move of the channels tells the layout; otherwise the source's own is unknown."""
    return "NHWC" if record.get("permute_order_to_src") == [0, 3, 1, 2] else ""


def _add(table: ScaleTable, name: str, params: dict[str, Any], dtype: str, weight: bool) -> None:
    per_axis = params.get("axis_scale_offset") or params.get("bw_axis_scale_offset") or {}
    single = params.get("scale_offset") or params.get("bw_scale_offset")
    records = per_axis.get("scale_offsets") or ([single] if single else [])
    if params.get("encoding") == _UNDEFINED or not any(record["scale"] for record in records):
        known = records or params.get("encoding", _UNDEFINED) == _UNDEFINED
        table.skipped[name] = IN_FLOAT if known else "its kind of encoding is not known"
        return
    if dtype.startswith("float"):
        # A float graph can carry the encodings that it is to be quantized with.
        dtype = f"uint{records[0].get('bitwidth')}"
    scales, points = [r["scale"] for r in records], [-r["offset"] for r in records]
    table.add(name, scales, points, dtype, weight=weight, axis=int(per_axis.get("axis", 0)))
    if per_axis and not table.notes:
        table.notes.append("Axes count in QNN's order, in which a convolution's weight is HWIO.")
