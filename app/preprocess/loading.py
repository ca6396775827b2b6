"""Getting a recipe: by name, from a file, or from what comes with a model."""

from collections.abc import Mapping
from pathlib import Path

from quantscope.errors import RecipeError
from quantscope.files import read_text
from quantscope.preprocess.metadata import recipe_from_metadata
from quantscope.preprocess.presets import PRESETS, preset
from quantscope.preprocess.recipe import Recipe
from quantscope.preprocess.recipe_file import parse_recipe


def load_recipe(source: str | Path | Recipe) -> Recipe:
    if isinstance(source, Recipe):
        return source
    if isinstance(source, str) and source.lower() in PRESETS:
        return preset(source.lower())
    return parse_recipe(read_text(Path(source), RecipeError), str(source))


def find_recipe(model_path: Path | None, metadata: Mapping[str, str]) -> Recipe | None:
    return recipe_from_metadata(metadata, str(model_path or "the model"))
