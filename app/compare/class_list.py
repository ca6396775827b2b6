"""Reading the names of a model's classes from a file."""

import csv
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from quantscope.compare.tasks.names import names_of, names_written
from quantscope.errors import InputError
from quantscope.files import read_text

MAX_CLASSES = 2**20

_TITLE = re.compile(r"#\s+\S|sep=.$")
_INDEX = re.compile(r"[0-9]{1,7}(?:[.,]0+)?")
_NUMBERED = re.compile(r"([0-9]{1,7})(?:\s*[:.)]\s*|\s+)(\S.*)")
# Words that no class is likely to have as its name, and words that only head a table.
_HEADING = re.compile(r"(?:class|label|category|display)[ _]?names?|classes|labels|names", re.I)
_COLUMN = re.compile(r"name|class|label|category|id|index|idx|no\.?|number", re.I)
_MOST_TITLES = 20


def read_class_names(path: Path) -> list[str]:
    """In the order of the model's outputs: a name a line, a numbered table, or JSON."""
    text = read_text(path, wanted="a list of classes")
    if text.count("\n") > MAX_CLASSES:
        raise InputError(f"{path} has over {MAX_CLASSES:,} lines. Is it the right file?")
    suffix, names = path.suffix.lower(), names_written(text)
    if not names and suffix == ".json":
        raise InputError(
            f"{path} is not valid JSON, or names no classes. Give a list of names, names by "
            "index, or Hugging Face's config.json with id2label."
        )
    # A line that holds a comma and nothing else is a class of an OCR model, but no row of a table.
    blank = " \t,;" if suffix in (".csv", ".tsv") else " \t"
    lines = [line for line in map(str.strip, text.split("\n")) if line.strip(blank)]
    lines = [line for line in lines if not line.startswith("```")]
    if not (names := names or _numbered(lines) or _listed(lines, is_table="," in blank)):
        raise InputError(f"{path} is empty. List the class names in it, one a line.")
    return [" ".join(unicodedata.normalize("NFC", name).split()) for name in names]


def _listed(lines: Sequence[str], *, is_table: bool) -> list[str]:
    start = next((i for i, line in enumerate(lines) if not _TITLE.match(line)), len(lines))
    lines = lines[start:]
    if lines and all(line.endswith((",", ";")) for line in lines):
        lines = [line.rstrip(",;") for line in lines]
    names = list(map(_unquoted, lines))
    cells = [cell.strip('" ') for cell in re.split("[,;\t]", "".join(names[:1]))]
    heads = (_HEADING.fullmatch(c) or (is_table and _COLUMN.fullmatch(c)) for c in cells)
    return names[all(heads) :]


def _unquoted(cell: str) -> str:
    quote = cell[:1]
    is_quoted = len(cell) > 2 and quote in "\"'" and cell.endswith(quote)
    return cell[1:-1].replace(quote * 2, quote) if is_quoted else cell


def _numbered(lines: Sequence[str]) -> list[str]:
    """Rows of an index from 0 and a name, in either order. "20 km/h" is only a name."""
    if not any(map(str.isdigit, "".join(lines[: _MOST_TITLES + 1]))):
        return []
    for separator in "\t;|,":
        if separator in lines[-1] and max(map(len, lines)) < csv.field_size_limit():
            rows = (
                next(csv.reader([x], delimiter=separator, skipinitialspace=True)) for x in lines
            )
            table = [[cell.strip() for cell in row] for row in rows]
            for column in range(min(len(table[-1]), 3)):
                if names := _by_column(table, column):
                    return names
    spaced = map(_NUMBERED.fullmatch, lines)
    return _by_column([[row[1], _unquoted(row[2])] if row else [""] for row in spaced], 0)


def _by_column(table: Sequence[list[str]], column: int) -> list[str]:
    """Nothing unless the rows below the titles are all numbered in this column."""
    is_row = [len(row) > max(column, 1) and bool(_INDEX.fullmatch(row[column])) for row in table]
    start = is_row.index(True) if True in is_row[: _MOST_TITLES + 1] else len(table)
    rows = table[start:]
    if len(rows) < 2 or not all(is_row[start:]):
        return []
    headings = table[start - 1] if start else []
    headed = [i for i, h in enumerate(headings) if _HEADING.fullmatch(h) or h.lower() == "name"]
    headed += [i for i, h in enumerate(headings) if h.lower() in ("class", "label", "category")]
    named = next((i for i in headed if i != column), None)
    by_index = {}
    for row in rows:
        # Without a heading, the commas of "tench, Tinca tinca" part no columns.
        cells = row[:column] + row[column + 1 :] if named is None else row[named : named + 1]
        by_index[int(re.split("[.,]", row[column])[0])] = ", ".join(filter(None, cells))
    is_list = 0 in by_index and len(by_index) == len(rows) < 2 * len(set(by_index.values()))
    return names_of(by_index) if is_list else []
