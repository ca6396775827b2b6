"""Recipes as TOML."""

import difflib
import re
import tomllib
import typing
from collections.abc import Iterable
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import tomli_w

from quantscope.errors import RecipeError
from quantscope.files import write_file
from quantscope.preprocess.recipe import Recipe
from quantscope.preprocess.steps import Size, Step, StoredStep

FORMAT_VERSION = 1
MAX_RECIPE_CHARACTERS = 2**20
_MOST_DOTS = 200

_Struct = TypeVar("_Struct", bound=msgspec.Struct)
_STEPS = {kind.__struct_config__.tag: kind for kind in typing.get_args(StoredStep)}
_UPPER_CASE = ("channels", "layout")
# Other spellings, and other libraries' words for the same thing.
_SYNONYMS = {
    "normalize": "normalise",
    "rescale": "normalise",
    "quantise": "quantize",
    "gray": "grey",
    "center": "centre",
    "linear": "bilinear",
    "cubic": "bicubic",
    "pil": "pillow",
    "cv2": "opencv",
    "fp16": "float16",
    "fp32": "float32",
}
# Written even at their defaults, since a reader wants to see them.
_ALWAYS_WRITTEN = ("op", "mode", "library", "filter", "layout", "dtype", "zero_point")


class _Document(msgspec.Struct, forbid_unknown_fields=True):
    step: list[dict[str, Any]] = []
    version: int = FORMAT_VERSION
    description: str = ""
    default_size: Size | None = None


def parse_recipe(text: str, name: str) -> Recipe:
    """The recipe in a TOML text. `name` is what it and its error messages go by."""
    table = _folded(_toml(text, name))
    version = table.get("version", FORMAT_VERSION)
    if isinstance(version, int) and not 1 <= version <= FORMAT_VERSION:
        raise RecipeError(
            f"Recipe {name} has format version {version}, but this release reads version "
            f"{FORMAT_VERSION}. Upgrade quantscope, or correct the version."
        )
    document = _convert(table, _Document, f"Recipe {name}")
    if not document.step:
        raise RecipeError(f'Recipe {name} has no steps. Add one: [[step]], then op = "resize".')
    recipe = recipe_of(name, document.step)
    return replace(recipe, default_size=document.default_size, description=document.description)


def recipe_of(name: str, tables: list[dict[str, Any]]) -> Recipe:
    """A recipe from each step's `op` and settings, all of which are checked."""
    subjects = (f"Step {number} of recipe {name}" for number in count(1))
    return Recipe(name, tuple(map(_step, tables, subjects)))


def checked(table: object, kind: type[_Struct], subject: str) -> _Struct:
    """A table as a typed struct. `subject` begins the error message."""
    try:
        # Not strict, so that 224.0 and "224" are 224.
        return msgspec.convert(table, kind, strict=False)
    except msgspec.ValidationError as cause:
        problem = str(cause).replace("`$.", "`").replace(" | null", "").replace("`", "'")
        raise RecipeError(f"{subject} is not valid: {problem}. Correct it.") from cause


def recipe_text(recipe: Recipe) -> str:
    """TOML that `parse_recipe` reads back to the same steps."""
    if recipe.call:
        raise RecipeError(
            f"{recipe.name} is a Python function, which no file or model can hold. "
            "Write its steps as a recipe, or have `quantscope identify` find them."
        )
    head = {
        "version": FORMAT_VERSION,
        "description": recipe.description,
        "default_size": recipe.default_size,
    }
    blocks = [_lines({key: value for key, value in head.items() if value})]
    blocks += ["[[step]]\n" + _lines(_settings(step)) for step in recipe.steps]
    return "\n".join(blocks)


def save_recipe(recipe: Recipe, path: Path, inputs: Iterable[Path] = ()) -> None:
    # A description may quote a file's name that is not Unicode.
    write_file(Path(path), recipe_text(recipe).encode(errors="replace"), inputs)


def _toml(text: str, name: str) -> dict[str, Any]:
    if len(text) > MAX_RECIPE_CHARACTERS:
        raise RecipeError(f"Recipe {name} is longer than 1 MB. Is it the right file?")
    # tomllib's time and memory grow with the square of a dotted key's length.
    if any(line.count(".") > _MOST_DOTS for line in text.split("\n")):
        raise RecipeError(f"Recipe {name} has a line of over {_MOST_DOTS} dots. Break it up.")
    try:
        return tomllib.loads(text.replace("\N{NO-BREAK SPACE}", " "))
    except (ValueError, RecursionError) as cause:
        raise RecipeError(f"Recipe {name} is not valid TOML: {cause}. Correct it.") from cause


def _step(settings: dict[str, Any], subject: str) -> Step:
    settings = {key: _word(key, value) for key, value in _folded(settings).items()}
    op = settings.get("op")
    if not isinstance(op, str) or op not in _STEPS:
        found = "has no op" if op is None else f"has the unknown op {op!r:.60}"
        raise RecipeError(f"{subject} {found}. Use one of: {', '.join(_STEPS)}.")
    del settings["op"]
    return _convert(settings, _STEPS[op], f"{subject} ({op})")


def _folded(table: dict[str, Any]) -> dict[str, Any]:
    return {key.lower().replace("-", "_"): value for key, value in table.items()}


def _word(key: str, value: object) -> object:
    if not isinstance(value, str):
        return value
    word = re.sub("(?<=[a-z])[- ](?=[a-z])", "_", value.strip().lower())
    return word.upper() if key in _UPPER_CASE else _SYNONYMS.get(word, word)


def _convert(table: dict[str, Any], kind: Any, subject: str) -> Any:
    fields = {field.name: field.type for field in msgspec.structs.fields(kind)}
    for key, value in table.items():
        if key not in fields:
            close = difflib.get_close_matches(key, fields, n=1)
            cure = f"Did you mean '{close[0]}'?" if close else f"It has: {', '.join(fields)}."
            raise RecipeError(f"{subject} has no setting {key!r:.60}. {cure}")
        if typing.get_origin(fields[key]) is typing.Literal:
            choices = typing.get_args(fields[key])
            if value not in choices:
                raise RecipeError(
                    f"{subject} has {key} = {value!r:.60}. Use one of: {', '.join(choices)}."
                )
    return checked(table, kind, subject)


def _settings(step: Step) -> dict[str, Any]:
    return {"op": step.op} | {
        field.name: value
        for field in msgspec.structs.fields(step)
        if (value := getattr(step, field.name)) != field.default or field.name in _ALWAYS_WRITTEN
    }


def _lines(table: dict[str, Any]) -> str:
    """tomli-w would give each number of a list a line of its own."""
    return "".join(
        f"{key} = {list(value)}\n" if isinstance(value, tuple) else tomli_w.dumps({key: value})
        for key, value in table.items()
    )
