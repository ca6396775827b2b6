"""Texas Instruments' TIDL: traces, layer_info.txt and the quantization prototxt.

TIDL divides: a value is (q − zero point) / scale.
"""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from quantscope.dumps.aimet import IN_FLOAT
from quantscope.dumps.elements import checked_shape
from quantscope.dumps.entry import Entry
from quantscope.dumps.hints import Hints
from quantscope.dumps.parsing import mapped, matched_lines
from quantscope.dumps.table import ScaleTable
from quantscope.files import read_text

TRACE, LAYER_INFO, PROTOTXT = "a TIDL trace", "TIDL's layer_info.txt", "TIDL's prototxt"
TRACE_NAME = re.compile(r"(.*?)((?:\d+_){2,8})(\d+)x(\d+)(\.y|_paded\.y|_float\.bin)")
ELEMENT_TYPES = (
    *("uint8", "int8", "uint16", "int16", "uint32", "int32"),
    *("float32", "uint64", "int64"),
)

RIGHT_SCALE = (
    "An output's scale is in the prototxt that quant_params_proto_path writes, or in "
    "outTensorScale from SDK 8 on. Without either, `quantscope decode DUMP --like REFERENCE.npy` "
    "finds it."
)
PARAM_DEBUG = (
    "is TIDL's paramDebug.csv, which describes weights and biases only. Its Scale is that of a "
    "layer's weights or bias, never of its output, and meanDifference is their mean rounding "
    f"error, not an offset. {RIGHT_SCALE}"
)
NET_LOG = (
    "is TIDL's netLog.txt, which lists layers and shapes but no values or scales. Open the "
    f"traces that debug_level 3 or 4 writes. {RIGHT_SCALE}"
)
IO_DESCRIPTOR = (
    "is TIDL's I/O descriptor, a C struct whose layout changes between SDKs. It holds no values. "
    "Open the output buffer itself with a reference tensor, which finds its padding and scale; or "
    "print outWidth, outPadL, outPadT, outChannelPitch and outTensorScale on the board and state "
    "them."
)
LAYER_INFO_ALONE = (
    "is TIDL's layer_info.txt, which names the layers of a trace and holds no values or scales. "
    "Put it beside the traces, or give it as a side file."
)


def _parts(path: Path) -> tuple[str, int, tuple[int, ...], str]:
    """Prefix, data id, shape and ending. A prefix may itself end in a number."""
    named = TRACE_NAME.fullmatch(path.name)
    assert named
    fields = named[2].split("_")[:-1]
    count = next(count for count in (5, 3, 2) if len(fields) >= count)
    if len(fields) == count == 3 and named[1].endswith(("subgraph_", "C7x_")):
        count = 2
    prefix = named[1] + "".join(f"{field}_" for field in fields[:-count])
    identity, *outer = map(int, fields[-count:])
    if outer[1:-1] == [1, 1]:
        outer = [outer[0], outer[-1]]
    shape = (*[1] * (len(outer) == 1), *outer, int(named[4]), int(named[3]))
    return prefix, identity, checked_shape(shape), named[5]


def read_trace(path: Path, _: Hints) -> list[Entry]:
    prefix, identity, shape, ending = _parts(path)
    size, count = path.stat().st_size, math.prod(shape)
    layout = "N" + "*" * (len(shape) - 4) + "CHW"
    name, stated = f"{prefix}{identity:04}", Hints(None, shape, layout, convention="tidl")
    if ending == "_paded.y":
        if size < count:
            raise ValueError(f"its name promises {count:,} elements and it holds {size:,} bytes")
        return [Entry(name, path, TRACE, partial(mapped, path), stated, raw=True)]
    if size not in ([4 * count] if ending == "_float.bin" else [count * i for i in (1, 2, 4, 8)]):
        raise ValueError(f"its name promises {count:,} elements and it holds {size:,} bytes")
    if ending == "_float.bin":
        return [Entry(name, path, TRACE, partial(_four_bytes, path), stated)]
    stated = replace(stated, item_size=size // max(count, 1))
    return [Entry(name, path, TRACE, partial(mapped, path), stated, raw=True)]


def _four_bytes(path: Path) -> np.ndarray:
    """int32 tensors are named _float.bin too. As floats, small integers are denormal or NaN."""
    words = mapped(path).view(np.int32)
    small = np.all((words > -(2**22)) & (words < 2**23)) and np.any(words > 0)
    return words if small else words.view(np.float32)


def merge_traces(entries: Sequence[Entry]) -> list[Entry]:
    """One entry a layer: its codes where there are any, with its floats to give their scale."""
    layers: dict[str, dict[str, Entry]] = {}
    for entry in entries:
        layers.setdefault(entry.name, {})[_parts(entry.path)[3]] = entry
    merged = []
    for files in layers.values():
        codes, real = files.get(".y") or files.get("_paded.y"), files.get("_float.bin")
        merged.append(replace(codes, twin=real) if codes else files["_float.bin"])
    return merged


def read_layer_info(path: Path) -> dict[int, str]:
    """Names by data id. Placeholders for the outputs come last and reuse id 0."""
    lines = list(matched_lines(path, r"\d+\s+(\d+)\s+(.+)", "an index, a data id and a name"))
    multi_core = all(re.match(r"-?\d+\s+\S", line[2]) for line in lines)
    names: dict[int, str] = {}
    for line in lines:
        names.setdefault(int(line[1]), line[2].split(maxsplit=1)[1] if multi_core else line[2])
    return names


def layer_name(trace: Path, infos: Mapping[Path, Mapping[int, str]]) -> str | None:
    """Each subgraph numbers its layers anew, and has a layer_info.txt of its own."""
    prefix, identity, _, _ = _parts(trace)
    wanted = _subgraph(prefix)
    fitting = [
        names
        for path, names in infos.items()
        if None in (wanted, _subgraph(path.name)) or wanted == _subgraph(path.name)
    ]
    return fitting[0].get(identity) if len(fitting) == 1 else None


def _subgraph(name: str) -> int | None:
    found = re.search(r"subgraph_(\d+)", name)
    return int(found[1]) if found else None


def read_prototxt(path: Path, hints: Hints) -> ScaleTable:
    """Weights go by their layer's name. The convention onnx takes the scales as multipliers."""
    table, document = ScaleTable(path, PROTOTXT), _text_message(read_text(path))
    layers = document.get("layers", [])
    for layer in layers:
        name = layer["layer_name"][0]
        for section, known in (("outputs", table.activations), ("weights", table.weights)):
            if section not in layer or name in known:
                continue
            block = layer[section][0]
            dtype = _element_type(block["element_type"][0])
            if "float" in dtype:
                if section == "outputs":
                    table.skipped[name] = IN_FLOAT
                continue
            scales = np.array(block["scale"], np.float64)
            with np.errstate(all="ignore"):
                scales = scales if hints.convention == "onnx" else 1 / scales
            points = np.array(block.get("zero_point", [0]), np.float64)
            table.add(name, scales, points, dtype, weight=section == "weights")
    promised = int(document.get("num_layers", [len(layers)])[0])
    if promised != len(layers):
        table.notes.append(f"It describes {len(layers)} of its {promised} layers.")
    return table


def _element_type(written: str) -> str:
    return ELEMENT_TYPES[int(written)] if written.isdigit() else written.lower()


_TOKEN = re.compile(
    r'\s*+(?:#.*|(\w++)\s*+:?\s*+(\{)|(\})|(\w++)\s*+:\s*+(?:"((?:[^"\\\n]|\\.)*)"|([^\s{}"]+)))'
)


def _text_message(text: str) -> dict[str, list[Any]]:
    """Protobuf's text format without a schema: every field is a list."""
    text, at = text.rstrip(), 0
    stack: list[dict[str, list[Any]]] = [{}]
    while at < len(text):
        token = _TOKEN.match(text, at)
        if not token or (token[3] and len(stack) == 1):
            line = text.count("\n", 0, len(text) - len(text[at:].lstrip())) + 1
            raise ValueError(f"line {line} is not a field or a block")
        at = token.end()
        if token[2]:
            stack.append({})
            stack[-2].setdefault(token[1], []).append(stack[-1])
        elif token[3]:
            stack.pop()
        elif token[4] and token[4] != "value":
            value = token[6] or re.sub(r"\\(.)", r"\1", token[5])
            stack[-1].setdefault(token[4], []).append(value)
    if len(stack) > 1:
        raise ValueError("it ends inside a block")
    return stack[0]
