"""What a user says of a dump, from the KEY=VALUE text that commands and projects hold."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from quantscope.errors import InputError

if TYPE_CHECKING:
    from quantscope.dumps import Hints


def _sizes(text: str) -> tuple[int, ...]:
    from quantscope.dumps.elements import parse_shape

    return parse_shape(text)


_READERS: dict[str, tuple[Callable[[str], Any], str]] = {
    "dtype": (str, ""),
    "shape": (_sizes, ""),
    "layout": (str, ""),
    "row_pitch": (int, "a whole number"),
    "plane_pitch": (int, "a whole number"),
    "offset": (int, "a whole number"),
    "lanes": (int, "a whole number"),
    "scale": (float, "a number"),
    "zero_point": (int, "a whole number"),
    "convention": (str, ""),
    "side_file": (Path, ""),
    "input_list": (Path, ""),
    "runner": (str, ""),
    "tensor": (str, ""),
}
KEYS = tuple(_READERS)


def plain_key(key: str) -> str:
    key = key.strip().lower().replace("-", "_")
    return "dtype" if key == "type" else key


def with_files_moved(stated: Mapping[str, str], move: Callable[[str], object]) -> dict[str, str]:
    """For storing hints: those that name a file are passed through `move`."""
    is_file = {key: read is Path for key, (read, _) in _READERS.items()}
    return {k: str(move(v)) if is_file.get(plain_key(k)) else v for k, v in stated.items()}


def stated_tensor(stated: Mapping[str, object]) -> str:
    """The model's name for a dump's only tensor, if the user gives it."""
    return next((str(value) for key, value in stated.items() if plain_key(key) == "tensor"), "")


def hints_from(stated: Mapping[str, object], scales: Path | None = None) -> "Hints":
    """Values may be text or of their own types. `scales` joins the side files."""
    from quantscope.dumps import Hints

    facts = {}
    for key, value in ((plain_key(key), value) for key, value in stated.items()):
        if key not in _READERS:
            raise InputError(f"A dump has no hint '{key}'. Choose from: {', '.join(KEYS)}.")
        read, expected = _READERS[key]
        try:
            facts[key] = read(str(value).strip())
        except ValueError as cause:
            raise InputError(f"The dump's {key} is '{value}'. Give {expected}.") from cause
    facts.pop("tensor", None)
    side_files = tuple(filter(None, [facts.pop("side_file", None), scales]))
    return Hints(**facts, side_files=side_files)
