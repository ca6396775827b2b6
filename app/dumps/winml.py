"""WinMLRunner's -SaveTensorData: a header, then rows of index and value."""

import re
from functools import partial
from pathlib import Path

import numpy as np

from quantscope.dumps.entry import Entry
from quantscope.dumps.hints import Hints
from quantscope.dumps.parsing import NUMBER, filled_lines
from quantscope.dumps.text import numbers
from quantscope.errors import InputError
from quantscope.files import read_text

WINML = "WinMLRunner's CSV"
HEADER = re.compile(r'^[ \t,;"]*index["\t ,;|]+value[",;\t \r]*$', re.IGNORECASE | re.MULTILINE)
_NAME = re.compile(r"(.+?)((?:Cpu|Gpu)Iteration\d+)", re.IGNORECASE)
_ROW = re.compile(r'[,;\t" ]*(\d+)"? *[,;\t| ] *"?([^";\t|]*?)[",;\t ]*')


def read_csv(path: Path, _: Hints) -> list[Entry]:
    """The runner appends, so a file has a header for each time that it ran."""
    named = _NAME.fullmatch(path.stem)
    name, run = named.groups() if named else (path.stem, "")
    count = len(HEADER.findall(read_text(path)))
    runs = [f"{run} run {i + 1}".strip() for i in range(count)] if count > 1 else [run]
    return [
        Entry(name, path, WINML, partial(_load, path, block), Hints("float32"), run=run)
        for block, run in enumerate(runs)
    ]


def _load(path: Path, wanted: int) -> np.ndarray:
    block, values = -1, list[str]()
    for number, line in filled_lines(path):
        if HEADER.match(line):
            block += 1
        elif block == wanted:
            row = _ROW.fullmatch(line[:200])
            value = row[2].replace(",", ".") if row else ""
            if not row or not re.fullmatch(NUMBER, value):
                raise ValueError(f"line {number} ({line[:60]}) is not an index and a value")
            if int(row[1]) != len(values):
                raise ValueError(f"line {number} has index {row[1]} where {len(values)} is due")
            values.append(value.partition("(")[0])
    if not values:
        raise InputError(
            "It has a header and no rows: WinMLRunner saves only float32 and float16 outputs. "
            "Cast the output to float in the model."
        )
    return numbers(values)
