"""Reading which class each image shows."""

import csv
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from quantscope.errors import InputError
from quantscope.files import read_text
from quantscope.listing import folded

_SEPARATORS = ",;\t| "
_DEEPEST = 4
_NUMBER = re.compile(r"\+?\d{1,9}([.,]\d*)?(e[-+]?0*\d)?", re.IGNORECASE)
_IMAGENET = re.compile(r"(?:(n\d{8}) )?((.+?)(?:, .+)?)")
# Spaces part the cells after a file's extension, or else at the last of them.
_SPACED = re.compile(r'(.+\.[A-Za-z]\w{1,4}"?)\s++(.+)')
_LONGEST_ROW = 2**16
_LABEL_HEADING = re.compile(r"label|class|target|category|truth", re.IGNORECASE)


def read_labels(
    path: Path, images: Sequence[Path], class_names: Sequence[str] = ()
) -> dict[Path, int]:
    """Rows of file name and class, the class as an index from 0 or as one of `class_names`.

    Rows that name none of the images, such as titles and headings, are passed over.
    """
    classes = _indices_by_name(class_names)
    table, files = _table(read_text(path, wanted="a table of labels"), images)
    labels: dict[Path, int] = {}
    columns: list[int] = []
    for number, cells in enumerate(table):
        if number not in files:
            headed = [i for i, cell in enumerate(cells) if _LABEL_HEADING.search(cell)]
            columns = headed if headed and not labels and sum(map(bool, cells)) > 1 else columns
            continue
        where, match = f"{path}, line {number + 1}", files[number]
        others = {i: cell for i, cell in enumerate(cells) if i != match.column}
        choices = [others[i] for i in columns if i in others] or list(others.values())
        _assign(labels, match, cells[match.column], _label(choices, classes, where), where)
    if not labels:
        raise InputError(
            f"{path} gives a class for none of the images. Write a row for each, such as "
            f"'{images[0].name if images else 'cat.jpg'},281'."
        )
    return labels


def labels_by_name(
    given: Mapping[str, int | str], images: Sequence[Path], class_names: Sequence[str] = ()
) -> dict[Path, int]:
    """File names and classes are read as in a table. Names of no image are passed over."""
    finder, classes = _Finder(images), _indices_by_name(class_names)
    found = (next(finder.matches([str(name), ""]), None) for name in given)
    entries, labels = list(given.items()), dict[Path, int]()
    for number, match in _surest({n: match for n, match in enumerate(found) if match}).items():
        name, value = entries[number]
        label = _label([str(value)], classes, f"The label of {name}")
        _assign(labels, match, str(name), label, "In the labels")
    if not labels:
        raise InputError(
            "The labels name none of the images. Key them by file name, as in "
            f"{{'{images[0].name if images else 'cat.jpg'}': 281}}, or give a list of indices."
        )
    return labels


def _assign(
    labels: dict[Path, int], match: "_Match", named: str, label: int | None, where: str
) -> None:
    image, *namesakes = match.images
    if namesakes:
        raise InputError(f"{where}: several images are named {named}. Add the folder to it.")
    if label is not None and labels.setdefault(image, label) != label:
        raise InputError(f"{where}: {named} already has class {labels[image]}. Keep one row.")


class _Match(NamedTuple):
    """A cell that names images. `depth` counts the parts of its path that agree, from the end."""

    column: int
    images: list[Path]
    depth: int
    whole: bool
    has_extension: bool


def _table(text: str, images: Sequence[Path]) -> tuple[list[list[str]], dict[int, _Match]]:
    """The rows under the separator that names most images, and the file column's matches by row."""
    finder, lines = _Finder(images), text.split("\n")
    readings: list[tuple[list[list[str]], dict[int, _Match]]] = []
    for separator in filter(text.__contains__, _SEPARATORS):
        table = list(_rows(lines, separator))
        columns: dict[int, dict[int, _Match]] = defaultdict(dict)
        for number, cells in enumerate(table):
            for match in finder.matches(cells):
                columns[match.column][number] = match
        readings += [(table, matches) for matches in columns.values()]
    table, matches = max(readings, key=lambda reading: _worth(reading[1]), default=([], {}))
    return table, _surest(matches)


def _surest(matches: Mapping[int, _Match]) -> dict[int, _Match]:
    """Once val/1.jpg has matched by its folder, train/2.jpg is not about val/2.jpg."""
    deepest = max((match.depth for match in matches.values()), default=0)
    return {row: m for row, m in matches.items() if m.whole or m.depth == deepest}


def _worth(matches: Mapping[int, _Match]) -> tuple[int, int]:
    """A class named cat matches cat.jpg too, but never with its extension."""
    by_extension = {match.images[0] for match in matches.values() if match.has_extension}
    return len(by_extension), len({match.images[0] for match in matches.values()})


def _rows(lines: Sequence[str], separator: str) -> Iterator[list[str]]:
    for line in lines:
        if len(line) > _LONGEST_ROW:
            yield []
        elif separator == " ":
            found = _SPACED.fullmatch(line := line.strip())
            yield [cell.strip('"') for cell in (found.groups() if found else line.rsplit(None, 1))]
        else:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            yield [cell.strip() for cell in cells]


def _label(cells: list[str], classes: Mapping[str, list[int]], where: str) -> int | None:
    if not any(cells):
        return None
    values = (float(cell.replace(",", ".")) for cell in cells if _NUMBER.fullmatch(cell))
    numbers = {int(value) for value in values if value.is_integer()}
    if len(numbers) > 1:
        raise InputError(f"{where} has several numbers. Head the column of classes 'label'.")
    numbers = numbers or {index for cell in cells for index in classes.get(folded(cell), [])}
    if len(numbers) > 1:
        choices = " and ".join(map(str, sorted(numbers)))
        raise InputError(f"{where}: the name fits classes {choices}. Give the index instead.")
    if not numbers:
        raise InputError(
            f"{where}: '{next(filter(None, cells)):.60}' is not a class. Give its index, "
            "counted from 0, or list the class names with --classes."
        )
    return numbers.pop()


def _indices_by_name(class_names: Sequence[str]) -> dict[str, list[int]]:
    """A class of ImageNet also goes by its WordNet number, and by its name without synonyms."""
    whole, parts = defaultdict(list), defaultdict(list)
    for index, name in enumerate(map(folded, class_names)):
        whole[name].append(index)
        if found := _IMAGENET.fullmatch(name):
            for part in {found[1], found[2], found[3]} - {None, name}:
                parts[part].append(index)
    return parts | whole


class _Finder:
    """Finds images by file name in any letter case, with or without folders and extension."""

    def __init__(self, images: Sequence[Path]) -> None:
        self._by_ending: dict[tuple[str, ...], list[Path]] = defaultdict(list)
        for image in dict.fromkeys(images):
            *folders, name = map(folded, image.absolute().parts)
            # A bare number could as well be the class.
            is_number = image.stem.isdigit() and (image.stem[0] != "0" or image.stem == "0")
            for last in {name} if is_number else {name, folded(image.stem)}:
                for depth in range(min(len(folders), _DEEPEST - 1) + 1):
                    self._by_ending[(*folders[len(folders) - depth :], last)].append(image)

    def matches(self, cells: list[str]) -> Iterator[_Match]:
        for column, cell in enumerate(cells if len(cells) > 1 else []):
            parts = tuple(p for p in re.split(r"[/\\]", folded(cell)) if p != ".")[-_DEEPEST:]
            depth = next((d for d in range(len(parts), 0, -1) if parts[-d:] in self._by_ending), 0)
            found, whole = self._by_ending[parts[-depth:]] if depth else [], depth == len(parts)
            # birds/1.jpg says nothing of cats/1.jpg or dogs/1.jpg.
            if len(found) == 1 or (found and whole):
                yield _Match(column, found, depth, whole, parts[-1] == folded(found[0].name))
