"""What the classes are called."""

import ast
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress

# Python's parser takes a few hundred bytes for each character.
_LONGEST_LITERAL = 2_000_000


def names_in(metadata: Mapping[str, str]) -> list[str]:
    """Ultralytics stores a Python literal."""
    return names_written(metadata.get("names", ""))


def names_written(text: str) -> list[str]:
    """From a list, or a dictionary by index or by name, as JSON or Python. Else nothing."""
    if not (text := text.strip()).startswith(("[", "{", "(")):
        return []
    for read in (json.loads, ast.literal_eval)[: 1 + (len(text) < _LONGEST_LITERAL)]:
        with suppress(ValueError, SyntaxError, TypeError, LookupError, MemoryError, RecursionError):
            return names_of(read(text))
    return []


def names_of(listed: object) -> list[str]:
    """A few indices may be left out, as in COCO's numbering."""
    if isinstance(listed, dict):
        if inner := listed.get("id2label"):
            return names_of(inner)
        is_by_name = all(isinstance(index, int) for index in listed.values())
        pairs = ((i, name) for name, i in listed.items()) if is_by_name else listed.items()
        by_index = {int(str(index)): name for index, name in pairs}
        if min(by_index, default=-1) < 0 or max(by_index) >= 2 * len(by_index):
            return []
        listed = [by_index.get(index, f"class {index}") for index in range(max(by_index) + 1)]
    if not isinstance(listed, list | tuple) or any(isinstance(name, dict) for name in listed):
        return []
    # Keras and torchvision give each index as WordNet's number and the name.
    return [" ".join(map(str, name)) if isinstance(name, list) else str(name) for name in listed]


def name_of(names: Sequence[str], index: int) -> str:
    if index < 0:
        return "NaN"
    return names[index] if index < len(names) else f"class {index}"


def short_name(names: Sequence[str], index: int) -> str:
    """ImageNet's lists follow each name with its synonyms."""
    return name_of(names, index).partition(", ")[0]
