"""Preprocessing one image for a model, in one call."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

from quantscope.errors import InputError, ProviderError
from quantscope.images import ImageSource
from quantscope.kernels.arrays import cupy
from quantscope.preprocess import (
    Recipe,
    Stage,
    fit_recipe,
    load_recipe,
    missing_recipe_error,
    run_recipe,
)
from quantscope.runtimes.nvidia import cupy_obstacle
from quantscope.runtimes.plugins import SEE_DOCTOR

if TYPE_CHECKING:
    from quantscope.graph.load import ModelSource


def preprocess(
    image: ImageSource | str,
    recipe: str | Path | Recipe | None = None,
    model: "ModelSource | None" = None,
    *,
    device: str = "cpu",
) -> tuple[Stage, ...]:
    """Every stage of an image's preprocessing. The last one's `tensor.data` is the model's input.

    `recipe` is a preset's name, a TOML file, a Hugging Face or timm config, or a Recipe. `model`
    supplies the size, layout and type, and the recipe too where its metadata or a file beside it
    states one. With `device` "cuda", or "cuda:1" for the second GPU, the stages that a kernel made
    hold CuPy arrays.
    """
    source = Path(image) if isinstance(image, str) else image
    return run_on(device, fitted_recipe(recipe, model), source)


def run_on(device: str, recipe: Recipe, image: ImageSource) -> tuple[Stage, ...]:
    if device.lower() == "cpu":
        return run_recipe(recipe, image)
    match = re.fullmatch(r"cuda(?::([0-9]{1,3}))?", device.lower())
    if not match:
        raise InputError(f"There is no device '{device}'. Choose cpu, cuda or cuda:NUMBER.")
    number = int(match[1] or 0)
    if obstacle := cupy_obstacle(number):
        raise ProviderError(f"Cannot preprocess on {device}: {obstacle}. {SEE_DOCTOR}")
    with cupy().cuda.Device(number):
        return run_recipe(recipe, image, gpu=True)


def fitted_recipe(recipe: str | Path | Recipe | None, model: "ModelSource | None") -> Recipe:
    """The concrete steps that `preprocess` runs."""
    if model is not None:
        # ONNX Runtime is slow to import, and a recipe alone does not need it.
        from quantscope.runtimes.inputs import image_input
        from quantscope.runtimes.tflite_source import load_either

        return image_input(load_either(model), recipe)[1]
    if recipe is None:
        raise missing_recipe_error(None)
    return fit_recipe(load_recipe(recipe), None)
