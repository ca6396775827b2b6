"""WinMLRunner's -SaveTensorData: a header, then rows of index and value."""

import re
from functools import partial
from itertools import accumulate
from pathlib import Path

import numpy as np

from quantscope.dumps.entry import Entry
from quantscope.dumps.hints import Hints
from quantscope.dumps.text import numbers, table_in
from quantscope.errors import InputError
from quantscope.files import read_text

WINML = "WinMLRunner's CSV"
HEADER = re.compile(r'^[ \t,;"]*index["\t ,;|]+value[",;\t \r]*$', re.IGNORECASE | re.MULTILINE)
_NAME = re.compile(r"(.+?)((?:Cpu|Gpu)Iteration\d+)", re.IGNORECASE)
_DECIMAL_COMMA = re.compile(r"^(\d+,[-+]?\d+),(?=\d)", re.MULTILINE)


def read_csv(path: Path, _: Hints) -> list[Entry]:
    """The runner appends, so a file has a header for each time that it ran."""
    named = _NAME.fullmatch(path.stem)
    name, run = named.groups() if named else (path.stem, "")
    blocks = _blocks(path)
    loads = {f"{run} run {i}".strip(): partial(_values, *b) for i, b in enumerate(blocks, 1)}
    # A folder may hold thousands of such files, whose text is not kept meanwhile.
    once = {run: lambda: _values(*_blocks(path)[0])}
    return [
        Entry(name, path, WINML, load, Hints("float32"), run=run, parsed=True)
        for run, load in (loads if len(loads) > 1 else once).items()
    ]


def _blocks(path: Path) -> list[tuple[str, int]]:
    """The text after each header, and the number of lines above that header."""
    title, *blocks = HEADER.split(read_text(path))
    above = accumulate(text.count("\n") for text in (title, *blocks))
    return list(zip(blocks, above, strict=False))


def _values(rows: str, lines_above: int) -> np.ndarray:
    rows = rows if "." in rows else _DECIMAL_COMMA.sub(r"\1.", rows)
    table = table_in(rows, "index,value", lines_above)
    if not table.size:
        raise InputError(
            "It has a header and no rows: WinMLRunner saves only float32 and float16 outputs. "
            "Cast the output to float in the model."
        )
    if table.shape[1] != 2:
        raise ValueError("not every row has an index and a value")
    if wrong := np.flatnonzero(table[:, 0] != np.arange(len(table)))[:1].tolist():
        raise ValueError(f"it has index {table[wrong[0], 0]:g} where {wrong[0]} is due")
    return numbers(table[:, 1])
