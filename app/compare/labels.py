"""Reading which class each image shows."""

import csv
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from quantscope.errors import InputError
from quantscope.files import read_text

_SEPARATORS = ",;\t| "
_NUMBER = re.compile(r"\+?(\d{1,9})(?:[.,]0*)?")
_LABEL_HEADING = re.compile(r"label|class|target|category|truth", re.IGNORECASE)


def read_labels(
    path: Path, images: Sequence[Path], class_names: Sequence[str] = ()
) -> dict[Path, int]:
    """Rows of file name and class, the class as an index from 0 or as one of `class_names`.

    Rows that name none of the images, such as titles and headings, are passed over.
    """
    lines = read_text(path).splitlines()
    finder = _Finder(images)
    tables = [
        list(_rows(lines, separator)) for separator in _SEPARATORS if separator in "".join(lines)
    ]
    table = max(tables, key=lambda rows: sum(map(finder.names_one, rows)), default=[])
    classes = {name.casefold(): index for index, name in enumerate(class_names)}
    labels: dict[Path, int] = {}
    columns: list[int] = []
    for number, cells in enumerate(table, 1):
        named = next((cell for cell in cells if finder.find(cell)), None)
        if named is None:
            headed = [i for i, cell in enumerate(cells) if _LABEL_HEADING.search(cell)]
            columns = headed if headed and not labels and sum(map(bool, cells)) > 1 else columns
            continue
        where = f"{path}, line {number}"
        label = _label([c for c in cells if c is not named], cells, columns, classes, where)
        image, *namesakes = finder.find(named)
        if namesakes:
            raise InputError(f"{where}: several images are named {named}. Add the folder to it.")
        if label is not None and labels.setdefault(image, label) != label:
            raise InputError(f"{where}: {named} already has class {labels[image]}. Keep one row.")
    if not labels:
        raise InputError(
            f"{path} gives a class for none of the images. Write a row for each, such as "
            f"'{images[0].name if images else 'cat.jpg'},281'."
        )
    return labels


def _rows(lines: Sequence[str], separator: str) -> Iterator[list[str]]:
    for line in lines:
        if separator == " ":
            yield [cell.strip('"') for cell in line.strip().rsplit(None, 1)]
        elif len(line) < csv.field_size_limit():
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            yield [cell.strip() for cell in cells]
        else:
            yield []


def _label(
    others: list[str], cells: list[str], columns: list[int], classes: dict[str, int], where: str
) -> int | None:
    choices = [cells[i] for i in columns if i < len(cells) and cells[i] in others] or others
    if not any(choices):
        return None
    numbers = {int(match[1]) for cell in choices if (match := _NUMBER.fullmatch(cell))}
    numbers = numbers or {classes[c.casefold()] for c in choices if c.casefold() in classes}
    if len(numbers) > 1:
        raise InputError(f"{where} has several numbers. Head the column of classes 'label'.")
    if not numbers:
        raise InputError(
            f"{where}: '{next(filter(None, choices))}' is not a class. Give its index, "
            "counted from 0, or list the class names with --classes."
        )
    return numbers.pop()


class _Finder:
    """Finds images by file name in any letter case, with or without folders and extension."""

    def __init__(self, images: Sequence[Path]) -> None:
        self._by_ending: dict[tuple[str, ...], list[Path]] = defaultdict(list)
        for image in dict.fromkeys(images):
            *folders, name = (part.casefold() for part in image.absolute().parts)
            # A bare number could as well be the class.
            stems = [] if image.stem.isdigit() and image.stem[0] != "0" else [image.stem.casefold()]
            for last in {name, *stems} - {"0"}:
                for depth in range(min(len(folders), 3) + 1):
                    self._by_ending[(*folders[len(folders) - depth :], last)].append(image)

    def find(self, cell: str) -> list[Path]:
        parts = tuple(cell.casefold().replace("\\", "/").split("/"))
        endings = (parts[-depth:] for depth in range(min(len(parts), 4), 0, -1))
        found = next((self._by_ending[e] for e in endings if e in self._by_ending), [])
        # cats/1.jpg says nothing of dogs/1.jpg, when there is an image in a folder named cats.
        return found if len(parts) == 1 or len(found) == 1 else []

    def names_one(self, cells: list[str]) -> bool:
        return len(cells) > 1 and any(map(self.find, cells))


def read_class_names(path: Path) -> list[str]:
    """One name a line, in the order of the model's outputs."""
    names = [line.strip() for line in read_text(path).strip().splitlines()]
    if not names:
        raise InputError(f"{path} is empty. List the class names in it, one a line.")
    return [name for name in names if name]
