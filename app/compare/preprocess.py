"""Preprocessing one image for a model, in one call."""

from pathlib import Path
from typing import TYPE_CHECKING

from quantscope.images import ImageSource
from quantscope.preprocess import (
    Recipe,
    Stage,
    fit_recipe,
    load_recipe,
    missing_recipe_error,
    run_recipe,
)

if TYPE_CHECKING:
    from quantscope.graph.load import ModelSource


def preprocess(
    image: ImageSource | str,
    recipe: str | Path | Recipe | None = None,
    model: "ModelSource | None" = None,
) -> tuple[Stage, ...]:
    """Every stage of an image's preprocessing. The last one's `tensor.data` is the model's input.

    `recipe` is a preset's name, a TOML file, a Hugging Face or timm config, or a Recipe. `model`
    supplies the size, layout and type, and the recipe too where its metadata or a file beside it
    states one.
    """
    source = Path(image) if isinstance(image, str) else image
    return run_recipe(fitted_recipe(recipe, model), source)


def fitted_recipe(recipe: str | Path | Recipe | None, model: "ModelSource | None") -> Recipe:
    """The concrete steps that `preprocess` runs."""
    if model is not None:
        # ONNX Runtime is slow to import, and a recipe alone does not need it.
        from quantscope.runtimes.inputs import image_input

        return image_input(model, recipe)[1]
    if recipe is None:
        raise missing_recipe_error(None)
    return fit_recipe(load_recipe(recipe), None)
