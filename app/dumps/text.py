"""Numbers as text: CSV, one a line, or as Python and NumPy print them."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from quantscope.dumps.entry import Entry
from quantscope.dumps.hints import Hints
from quantscope.dumps.parsing import NUMBER, filled_lines
from quantscope.errors import InputError

TEXT = "numbers as text"
_SEPARATORS = str.maketrans(dict.fromkeys(",;|[](){}\"'", " ") | {"−": "-"})
_WRAPPING = re.compile(r"\b(?:array|tensor)\(|\b(?:dtype|device)=[\w.':]+|\((?:ind|snan)\)")
_NUMBERS = re.compile(rf"\s*{NUMBER}(?:\s|$)")
_WITH_COMMA = re.compile(r"[-+]?\d+(?:,\d+)?(?:[eE][-+]?\d+)?")
_MAX_TITLE_LINES = 10


def is_numbers(line: str) -> bool:
    return bool(_NUMBERS.match(_WRAPPING.sub(" ", line[:200]).translate(_SEPARATORS)))


def read_numbers(path: Path, _: Hints) -> list[Entry]:
    return [Entry(path.stem, path, TEXT, partial(_load, path))]


def numbers(words: Sequence[object]) -> np.ndarray:
    """As float32, unless that would change an integer or overflow."""
    wide = np.array(words, np.float64)
    with np.errstate(over="ignore"):
        narrow = wide.astype(np.float32)
    changed = wide[(narrow != wide) & np.isfinite(wide)]
    whole = changed.size and np.array_equal(wide, np.rint(wide))
    return wide if whole or np.any(np.abs(changed) > np.finfo(np.float32).max) else narrow


def _load(path: Path) -> np.ndarray:
    lines = list(filled_lines(path))
    start = next((i for i, (_, line) in enumerate(lines) if is_numbers(line)), None)
    if start is None or start > _MAX_TITLE_LINES:
        raise InputError("It holds no numbers. Is it the right file?")
    if start and _spoilt_row(lines[start - 1][1], lines[start][1]):
        start -= 1
    heading = lines[start - 1][1] if start else ""
    lines = lines[start:]
    comma = _decimal_comma([line for _, line in lines])
    _check_cells(lines, comma)
    rows = [_words(number, line.replace(",", ".") if comma else line) for number, line in lines]
    if heading and _counts_rows(rows):
        rows = [row[1:] for row in rows]
    elif "index" in heading.lower() and _counts_rows([row[::-1] for row in rows]):
        rows = [row[:-1] for row in rows]
    try:
        return numbers([word for row in rows for word in row])
    except ValueError:
        for (number, _), row in zip(lines, rows, strict=True):
            if word := next((word for word in row if not re.fullmatch(NUMBER, word)), None):
                raise InputError(
                    f"Line {number} holds {word[:40]}, which is not a number. Remove or correct it."
                ) from None
        raise


def _spoilt_row(line: str, following: str) -> bool:
    """Whether what looks like a title is a row of numbers with a bad first cell."""
    separator = "[,;|\t]" if re.search("[,;|\t]", following) else " +"
    cells, width = (re.split(separator, text.strip(",; ")) for text in (line, following))
    rest = len(cells) == len(width) > 1 and all(map(is_numbers, cells[1:]))
    return rest or line.upper() in ("N/A", "NA", "NULL") or line.startswith("#")


def _check_cells(lines: list[tuple[int, str]], comma: bool) -> None:
    indented = lines[-1][1][0] in ",;"
    for number, line in lines:
        if (line[0] in ",;") != indented:
            raise InputError(f"Line {number} has an empty cell among its numbers. Fill it in.")
        if not comma and ";" in line and re.search(r"\d,\d", line):
            raise InputError(f"Line {number} groups its digits. Save plain numbers with points.")
        if re.search(r'(?:^|[,;\t" ])\([\d.]+\)', line):
            raise InputError(f"Line {number} has a number in brackets. Write it with its sign.")


def _words(number: int, line: str) -> list[str]:
    if "..." in line or "…" in line:
        raise InputError(
            f"Line {number} leaves values out with an ellipsis. Save the tensor with numpy.save."
        )
    if re.search(r"[,;] *[,;]", line.strip(",; ")):
        raise InputError(f"Line {number} has an empty cell among its numbers. Fill it in.")
    if re.search(r'"[-+]?\d+,[\d,.]+"', line):
        raise InputError(f"Line {number} has a comma inside a number. Save with decimal points.")
    return _WRAPPING.sub(" ", line).translate(_SEPARATORS).split()


def _decimal_comma(lines: list[str]) -> bool:
    """Commas are decimal marks where semicolons or tabs already separate the numbers."""
    if not any("," in line for line in lines) or any("." in line for line in lines):
        return False
    cells = (cell.strip('" ') for line in lines for cell in re.split("[;\t]", line))
    if not all(_WITH_COMMA.fullmatch(cell) for cell in cells if cell):
        return False
    if any(";" in line or "\t" in line or '"' in line for line in lines):
        return True
    if _counts_rows([line.split(",") for line in lines]):
        return False
    example = next(line for line in lines if "," in line)
    raise InputError(
        f"{example} is two integers, or one number with a decimal comma. "
        "Save it with decimal points, or with spaces between the numbers."
    )


def _counts_rows(rows: list[list[str]]) -> bool:
    """Whether the first column only numbers the rows, as pandas and spreadsheets add."""
    if len(rows) < 3 or any(len(row) < 2 for row in rows) or rows[0][0] not in ("0", "1"):
        return False
    return all(row[0] == str(index) for index, row in enumerate(rows, int(rows[0][0])))
