"""What the classes are called."""

import ast
from collections.abc import Mapping, Sequence

_MOST_CHARACTERS = 2_000_000


def names_in(metadata: Mapping[str, str]) -> list[str]:
    """Ultralytics stores a Python literal: a list, or a dictionary by index."""
    text = metadata.get("names", "")
    try:
        names = ast.literal_eval(text) if len(text) < _MOST_CHARACTERS else None
        if isinstance(names, dict):
            by_index = {int(index): name for index, name in names.items()}
            names = [by_index[index] for index in range(len(by_index))]
    except (ValueError, SyntaxError, TypeError, KeyError, MemoryError, RecursionError):
        return []
    return [str(name) for name in names] if isinstance(names, list | tuple) else []


def name_of(names: Sequence[str], index: int) -> str:
    if index < 0:
        return "NaN"
    return names[index] if index < len(names) else f"class {index}"


def short_name(names: Sequence[str], index: int) -> str:
    """ImageNet's lists follow each name with its synonyms."""
    return name_of(names, index).partition(", ")[0]
