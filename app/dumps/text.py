"""Numbers as text: CSV, one a line, or as Python and NumPy print them.

A dump has millions of lines, so each check looks at the whole text at once, and only where a
character that it is about occurs.
"""

import operator
import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from quantscope.dumps.entry import Entry
from quantscope.dumps.hints import Hints
from quantscope.dumps.parsing import COMMENT, NUMBER
from quantscope.errors import InputError
from quantscope.files import read_text

TEXT = "numbers as text"
_SEPARATORS = str.maketrans(dict.fromkeys(",;|[](){}\"'", " "))
_WRAPPING = re.compile(
    r"\b(?:array|tensor)\(|\b(?:dtype|device|grad_fn)=[\w.':<>]+|\((?:ind|snan)\)"
)
_NUMBERS = re.compile(rf"\s*{NUMBER}(?:\s|$)")
_FILLED = re.compile(r'^[ \t,;|"]*+[^\s,;|"].*', re.MULTILINE)
_COMMENTS = re.compile(rf'^[ \t"]*{COMMENT}.*', re.MULTILINE)
_MAX_TITLE_LINES = 10
_CHUNK = 2**18

_ELLIPSIS = "leaves values out with an ellipsis. Save the tensor with numpy.save"
_GROUPS = "groups its digits. Save plain numbers with points"
_EMPTY_CELL = "has an empty cell among its numbers. Fill it in, with nan if it has no value"
# What must occur in the text, the fault's pattern, and what to say of its line.
_FAULTS = (
    *((dots, re.escape(dots), _ELLIPSIS) for dots in ("...", "…")),
    ("(", r'(?<![^,;"\s])\([\d.]+\)', "has a number in brackets. Write it with its sign"),
    (";", r",(?<=\d,)\d", _GROUPS),
    *((space, rf"\d{space}\d{{3}}", _GROUPS) for space in "\u00a0\u202f\u2009'"),
    ('"', r'"[-+]?\d+,[\d,.]+"', "has a comma inside a number. Save with decimal points"),
    ('""', r'(?m)^""$', _EMPTY_CELL),
)


def is_numbers(line: str) -> bool:
    return bool(_NUMBERS.match(_spaced(line[:200])))


def read_numbers(path: Path, _: Hints) -> list[Entry]:
    return [Entry(path.stem, path, TEXT, partial(_load, path), parsed=True)]


def numbers(words: Sequence[object] | np.ndarray) -> np.ndarray:
    """As float32, unless that would change an integer or overflow."""
    wide = np.asarray(words, np.float64)
    with np.errstate(over="ignore"):
        narrow = wide.astype(np.float32)
    overflows = np.any(np.isinf(narrow) & np.isfinite(wide))
    whole = not np.array_equal(narrow, wide) and np.array_equal(wide, np.rint(wide))
    return wide if whole or overflows else narrow


def table_in(body: str, heading: str = "", above: int = 0) -> np.ndarray:
    """The numbers of a text without titles, as float64: in rows under a heading, else a column.

    `above` counts the file's lines before `body`.
    """
    try:
        return _table(body, heading)
    except _LineError as error:
        raise InputError(f"Line {error.args[0] + above} {error.args[1]}.") from None


class _LineError(Exception):
    """A line's number and its fault."""


def _table(body: str, heading: str) -> np.ndarray:
    # The semicolon that ends an array in C separates nothing.
    body = _uncommented(body).replace("};", "}")
    if _has_decimal_commas(body, heading):
        body = body.replace(",", ".")
    for sign, pattern, fault in _FAULTS:
        if sign in body and (found := re.search(pattern, body)):
            raise _LineError(_line_at(body, found.start()), fault)
    _check_cells(body, heading)
    body = _spaced(body)
    values = np.concatenate([np.empty(0), *(_floats(body, *span) for span in _chunks(body))])
    first = re.search(r"\S.*", body)
    width = len(first[0].split()) if first and heading else 1
    return values.reshape(-1, 1 if values.size % width else width)


def _load(path: Path) -> np.ndarray:
    text = _uncommented(read_text(path))
    heading, start = _titles(text)
    table = table_in(text[start:], heading, text.count("\n", 0, start))
    if table.shape[1] > 1 and _counts_rows(table[:, 0]):
        table = table[:, 1:]
    elif table.shape[1] > 1 and "index" in heading.lower() and _counts_rows(table[:, -1]):
        table = table[:, :-1]
    return numbers(table.ravel())


def _uncommented(text: str) -> str:
    return _COMMENTS.sub("", text) if "#" in text or "`" in text else text


def _spaced(text: str) -> str:
    text = _WRAPPING.sub(" ", text) if "(" in text else text
    return text.replace("−", "-").translate(_SEPARATORS)


def _line_at(text: str, place: int) -> int:
    return text.count("\n", 0, place) + 1


def _titles(text: str) -> tuple[str, int]:
    """The last title, and where the numbers begin."""
    title = None
    for count, line in enumerate(_FILLED.finditer(text)):
        if count > _MAX_TITLE_LINES:
            break
        if is_numbers(line[0]) and (title or not _numbers_columns(line[0], text)):
            if not title or _is_spoilt_row(title[0], line[0]):
                return "", title.start() if title else 0
            return title[0], title.end()
        title = line
    raise InputError("It holds no numbers. Is it the right file?")


def _numbers_columns(line: str, text: str) -> bool:
    """pandas heads the columns 0, 1, 2, after an empty cell above any row numbers."""
    cells = re.split("[,;\t]", line.replace('"', ""))
    named = cells[not cells[0] :]
    counts = named == list(map(str, range(len(named))))
    return counts and (not cells[0] or (len(cells) > 2 and "." in text))


def _is_spoilt_row(title: str, following: str) -> bool:
    """Whether what looks like a title is a row of numbers with a bad first cell."""
    if _numbers_columns(title, "."):
        return False
    separator = "[,;|\t]" if re.search("[,;|\t]", following) else " +"
    cells, width = (re.split(separator, text.strip(",; \t")) for text in (title, following))
    rest = len(cells) == len(width) > 1 and all(map(is_numbers, cells[1:]))
    return rest or title.strip().upper() in ("N/A", "NA", "NULL") or title.startswith("#")


def _has_decimal_commas(body: str, heading: str) -> bool:
    """Commas are decimal marks where semicolons or tabs already separate the numbers."""
    if "," not in body or "." in body:
        return False
    # Two commas in a cell, one beside no digit, or a space between numbers: commas separate.
    if re.search(r",\d++,|,(?<!\d,)|,\D|,$|\d +[-+\d]", body):
        return False
    if any(sign in body for sign in ';\t"'):
        return True
    firsts = re.findall(r"(?m)^ *([-+]?\d+)", body)
    if re.fullmatch(r"\w*,\w+", heading) or _counts_rows(np.array(firsts, np.float64)):
        return False
    example = next(line for line in body.split("\n") if "," in line).strip()[:40]
    raise InputError(
        f"{example} is two integers, or one number with a decimal comma. "
        "Save it with decimal points, or with spaces between the numbers."
    )


def _check_cells(body: str, heading: str) -> None:
    """An empty cell is a lost value, unless it is in a margin that all rows share."""
    separator = next(filter(body.__contains__, ";,|\t"), None)
    if not separator:
        return
    tight = "\n{}\n".format(body.replace(" ", "").replace('"', ""))
    if not any(gap in tight for gap in (separator * 2, f"\n{separator}", f"{separator}\n")):
        return
    # In a printed array, a comma ends every line but the last.
    is_printed = "[" in body or "{" in body
    # By width: the first such row's number, and which of its cells are filled.
    seen: dict[int, tuple[int, list[bool]]] = {}
    for number, line in enumerate(tight.split("\n")):
        if not (inner := line.strip(separator)):
            continue
        if separator * 2 in inner and separator != "\t":
            raise _LineError(number, _EMPTY_CELL)
        filled = list(map(bool, line.split(separator)))
        first, usual = seen.setdefault(len(filled), (number, filled))
        if filled != usual and not is_printed:
            raise _LineError(number if filled < usual else first, _EMPTY_CELL)
    headed = [bool(name.strip('" ')) for name in heading.split(separator)]
    first, usual = seen.get(len(headed), (0, headed))
    if any(map(operator.gt, headed, usual)):
        raise _LineError(first, "has no number under a heading. Fill the column in, or remove it")


def _chunks(text: str) -> Iterator[tuple[int, int]]:
    """Words take ten times the memory of their text, so they are made a part at a time."""
    start, space = 0, re.compile(r"\s|\Z")
    while start < len(text):
        gap = space.search(text, min(start + _CHUNK, len(text)))
        assert gap
        yield start, gap.start()
        start = gap.end()


def _floats(text: str, start: int, end: int) -> np.ndarray:
    try:
        return np.array(text[start:end].split(), np.float64)
    except ValueError:
        words = re.compile(r"\S+").finditer(text, start, end)
        word = next(word for word in words if not re.fullmatch(NUMBER, word[0], re.ASCII))
        fault = f"holds {word[0][:40]}, which is not a number. Remove or correct it"
        raise _LineError(_line_at(text, word.start()), fault) from None


def _counts_rows(column: np.ndarray) -> bool:
    """Whether a column only numbers the rows, as pandas and spreadsheets add."""
    return len(column) > 2 and column[0] in (0, 1) and bool(np.all(np.diff(column) == 1))
