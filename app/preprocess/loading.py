"""Getting a recipe: by name, from a file, or from what comes with a model."""

import json
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from quantscope.errors import RecipeError
from quantscope.files import read_text
from quantscope.preprocess.baked import baked_record, left_to_do
from quantscope.preprocess.hugging_face import is_hugging_face_config, recipe_from_hugging_face
from quantscope.preprocess.metadata import recipe_from_metadata
from quantscope.preprocess.presets import PRESETS, preset
from quantscope.preprocess.recipe import Recipe
from quantscope.preprocess.recipe_file import parse_recipe
from quantscope.preprocess.steps import Call
from quantscope.preprocess.timm_config import is_timm_config, recipe_from_timm

_HUGGING_FACE_FILE = "preprocessor_config.json"
_MODEL_CONFIG_FILE = "config.json"


def load_recipe(source: str | Path | Recipe | Callable[[Any], Any]) -> Recipe:
    """A preset by name, a TOML recipe, a Hugging Face or timm config or folder, or a function."""
    if isinstance(source, Recipe):
        return source
    if callable(source):
        call = Call(source)
        return Recipe(call.name, (call,))
    if not isinstance(source, str | os.PathLike):
        raise RecipeError(
            f"A recipe cannot be given as {type(source).__name__}. "
            "Give a preset's name, a file, a Recipe or a function."
        )
    if isinstance(source, str) and source.lower() in PRESETS:
        return preset(source.lower())
    # os.path answers False where pathlib raises: for unknown users and names that are too long.
    path = Path(os.path.expanduser(source))  # noqa: PTH111
    if not source or not os.path.exists(path):  # noqa: PTH110
        if str(source).lower() in PRESETS:
            return preset(str(source).lower())
        raise RecipeError(
            f"There is no preset or file named '{source}'. Give a TOML recipe, a Hugging Face "
            f"or timm config, or one of: {', '.join(PRESETS)}."
        )
    if not path.is_dir():
        return _from_file(path)
    if recipe := _from_folder(path):
        return recipe
    raise RecipeError(
        f"The folder {path} has no {_HUGGING_FACE_FILE} and no {_MODEL_CONFIG_FILE} of timm's. "
        "Give the recipe's file."
    )


def find_recipe(model_path: Path | None, metadata: Mapping[str, str]) -> Recipe | None:
    """What the model's metadata says, or else a recipe or config beside it. Never a guess."""
    if record := baked_record(metadata):
        return left_to_do(record.whole_recipe(), next(iter(record.inputs.values()), None))
    recipe = recipe_from_metadata(metadata, str(model_path or "the model"))
    if recipe or model_path is None:
        return recipe
    # Links are not resolved: in Hugging Face's cache they lead away from the configs.
    path = Path(model_path)
    for own in (path.with_suffix(".toml"), path.with_name(f"{path.name}.toml")):
        if own.is_file():
            return _from_file(own)
    recipe = _from_folder(path.parent)
    if recipe is None and path.absolute().parent.name.lower() == "onnx":
        return _from_folder(path.absolute().parent.parent)
    return recipe


def _from_folder(folder: Path) -> Recipe | None:
    if (folder / _HUGGING_FACE_FILE).is_file():
        return _from_file(folder / _HUGGING_FACE_FILE)
    config = _model_config(folder)
    if is_timm_config(config):
        return recipe_from_timm(config, str(folder / _MODEL_CONFIG_FILE))
    return None


def _from_file(path: Path) -> Recipe:
    if path.suffix.lower() != ".json":
        return parse_recipe(read_text(path, RecipeError, "a recipe"), str(path))
    config = _json(path)
    # A processor_config.json holds the image processor's settings beside the tokenizer's.
    if isinstance(config.get("image_processor"), dict):
        config = config["image_processor"]
    if is_timm_config(config):
        return recipe_from_timm(config, str(path))
    if is_hugging_face_config(config):
        model_type = str(_model_config(path.parent).get("model_type", ""))
        return recipe_from_hugging_face(config, str(path), model_type)
    raise RecipeError(
        f"{path} says nothing about preprocessing. Give Hugging Face's {_HUGGING_FACE_FILE}, "
        f"or timm's {_MODEL_CONFIG_FILE}."
    )


def _model_config(folder: Path) -> dict[str, Any]:
    path = folder / _MODEL_CONFIG_FILE
    return _json(path) if path.is_file() else {}


def _json(path: Path) -> dict[str, Any]:
    try:
        document = json.loads(read_text(path, RecipeError, "a config"))
    except (ValueError, RecursionError) as cause:
        raise RecipeError(
            f"{path} is not valid JSON: {cause}. Correct it, or download it again."
        ) from cause
    return document if isinstance(document, dict) else {}
