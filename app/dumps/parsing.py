"""What all the readers share: bytes, JSON and lines, with faults that name the file."""

import json
import re
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from quantscope.errors import InputError
from quantscope.files import read_text

NUMBER = r"[-+]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?|(?i:nan(?:\(\w*\))?|inf(?:inity)?))"

COMMENT = r"(?:```|#(?!N/A|[A-Z/0]+[!?]))"  # A spreadsheet's #DIV/0! is a cell.

# What the standard library and NumPy raise on bytes that are not what they claim to be.
_DAMAGE = (
    ValueError,
    TypeError,
    LookupError,
    AttributeError,
    ArithmeticError,
    EOFError,
    SyntaxError,
    TokenError,
    RuntimeError,
    struct.error,
    zipfile.BadZipFile,
    zlib.error,
)


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Turn whatever a damaged file causes into an error that names it."""
    try:
        with naming(path):
            yield
    except OSError as cause:
        reason = cause.strerror or cause
        raise InputError(f"Cannot read {path}: {reason}. Check the path and the file.") from cause
    except MemoryError as cause:
        raise InputError(
            f"{path} needs more memory than is free. Check that it is whole, or dump less at once."
        ) from cause
    except _DAMAGE as cause:
        reason = f"{cause} is missing" if isinstance(cause, KeyError) else str(cause)[:200]
        raise InputError(
            f"{path} cannot be read as {kind}: {reason.rstrip('.')}. "
            "Copy it again, or have the tool write it again."
        ) from cause


@contextmanager
def naming(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError as cause:
        if str(path) in str(cause):
            raise
        raise InputError(f"{path}: {cause}") from cause


def mapped(path: Path, start: int = 0, size: int | None = None) -> np.ndarray:
    """Bytes of a file, which stay on disk until they are used."""
    available = path.stat().st_size - start
    size = available if size is None else size
    if not 0 <= size <= available or start < 0:
        raise ValueError(f"it promises {size:,} bytes of data and holds {max(available, 0):,}")
    if not size:
        return np.empty(0, np.uint8)
    return np.asarray(np.memmap(path, np.uint8, "r", start, (size,)))


def read_json(path: Path) -> Any:
    return json.loads(read_text(path))


def filled_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Numbered lines, without blank ones and comments."""
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if (line := line.strip()).strip(",; \t") and not re.match(COMMENT, line):
            yield number, line


def matched_lines(path: Path, pattern: str, form: str) -> Iterator[re.Match[str]]:
    """Every line after any title must match: a skipped line would be a lost tensor."""
    started, compiled = False, re.compile(pattern)
    for number, line in filled_lines(path):
        if match := compiled.fullmatch(line):
            started = True
            yield match
        elif started:
            raise ValueError(f"line {number} ({line[:60]}) is not {form}")


def plain_name(name: str) -> str:
    """What is left of a tensor's name once any vendor has made a file name of it."""
    return re.sub(r"[^0-9A-Za-z]", "_", name).lstrip("_")
