"""Blobs from a debug build of OpenVINO's CPU plugin, as text or binary."""

import math
import re
import struct
from functools import partial
from pathlib import Path

import numpy as np

from quantscope.dumps.elements import checked_shape
from quantscope.dumps.entry import Entry
from quantscope.dumps.hints import Hints
from quantscope.dumps.parsing import mapped
from quantscope.dumps.text import numbers, table_in
from quantscope.files import read_text

BLOB = "an OpenVINO blob"
_HEADER = struct.Struct("<4s3xB7I4xQQ16x")


def read_blob(path: Path, _: Hints) -> list[Entry]:
    with path.open("rb") as stream:
        head = stream.read(1024)
    if not head.startswith(b"IEB0"):
        sizes = re.search(rb"shape:([\d ]*)", head.partition(b"\n")[0])
        stated = Hints(shape=tuple(map(int, sizes[1].split())) if sizes else None)
        return [Entry(path.stem, path, BLOB, partial(_text_values, path), stated, parsed=True)]
    _, rank, *dimensions, start, size = _HEADER.unpack_from(head)
    shape = checked_shape(dimensions[:rank])
    width, rest = divmod(mapped(path, start, size).size, math.prod(shape))
    if rest or width not in (1, 2, 4, 8):
        raise ValueError(f"{size:,} bytes do not fill its shape {list(shape)}")
    # The precision byte is an internal enumeration, so only the width is trusted.
    stated = Hints(shape=shape, item_size=width)
    return [Entry(path.stem, path, BLOB, partial(mapped, path, start, size), stated, raw=True)]


def _text_values(path: Path) -> np.ndarray:
    return numbers(table_in(read_text(path).partition("\n")[2], above=1).ravel())
