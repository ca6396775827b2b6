"""What a model's inputs need, and the recipe that gives it to them."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper

from quantscope.errors import ModelError
from quantscope.graph.encodings import input_encoding
from quantscope.graph.load import ModelSource, load_model
from quantscope.graph.model import Model
from quantscope.preprocess import Recipe, find_recipe, fit_recipe, load_recipe, missing_recipe_error
from quantscope.preprocess.baked import baked_input, left_to_do
from quantscope.runtimes.providers import Provider
from quantscope.runtimes.session import Session
from quantscope.tensors import InputSpec

RecipeSource = str | Path | Recipe | Callable[[Any], Any]

MAX_INPUT_ELEMENTS = 2**30

_STRIDES = (1, 2, 4, 8, 14, 16, 32, 64, 128)


def input_specs(model: Model) -> list[InputSpec]:
    return [_spec(model, value) for value in model.inputs]


def choose_recipe(model: Model, recipe: RecipeSource | None) -> Recipe:
    """The recipe given, or else the one that the model or a file beside it states."""
    chosen = load_recipe(recipe) if recipe is not None else find_recipe(model.path, model.metadata)
    if chosen is None:
        raise missing_recipe_error(model.name)
    return chosen


def fit_to_model(
    recipe: Recipe, model: Model, spec: InputSpec, like: InputSpec | None = None
) -> tuple[InputSpec, Recipe]:
    """Fit a recipe to one input, padding images where the model takes only some free sizes.

    Sizes that the model leaves free are taken from `like`, the other model's input.
    """
    if like:
        sizes = dict(zip(like.layout, like.shape, strict=False))
        axes = zip(spec.shape, spec.layout, strict=False)
        shape = tuple(size or (sizes.get(axis) if axis in "HW" else None) for size, axis in axes)
        spec = replace(spec, shape=shape or spec.shape, multiple=like.multiple)
    elif fit_recipe(recipe, spec).follows_image_size:
        spec = replace(spec, multiple=_size_multiple(model))
    return spec, fit_recipe(recipe, spec)


def image_input(source: ModelSource, recipe: RecipeSource | None) -> tuple[InputSpec, Recipe]:
    """A model's first image input, and the recipe fitted to it."""
    model = load_model(source)
    specs = input_specs(model)
    spec = next((spec for spec in specs if spec.layout), None)
    if spec is None:
        shapes = ", ".join(f"{spec.name} {shape_text(spec.shape)}" for spec in specs)
        raise ModelError(f"{model.name} takes no picture: its inputs are {shapes}.")
    chosen = choose_recipe(model, recipe)
    if recipe is not None:
        # A recipe that is found in a baked model already leaves out what the model does.
        chosen = left_to_do(chosen, baked_input(model.metadata, spec.name))
    return fit_to_model(chosen, model, spec)


def shape_text(shape: tuple[int | None, ...]) -> str:
    return "[" + ", ".join("any" if size is None else str(size) for size in shape) + "]"


def _spec(model: Model, value: onnx.ValueInfoProto) -> InputSpec:
    tensor = value.type.tensor_type
    if not tensor.elem_type:
        raise ModelError(f"{model.name}: input '{value.name}' is not a tensor. Export it as one.")
    shape = tuple(dim.dim_value if dim.dim_value > 0 else None for dim in tensor.shape.dim)
    if math.prod(size or 1 for size in shape) > MAX_INPUT_ELEMENTS:
        raise ModelError(
            f"{model.name}: input '{value.name}' is {shape_text(shape)}, which is more than "
            f"{MAX_INPUT_ELEMENTS:,} values. Export the model with a smaller size or batch."
        )
    dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type).name
    encoding = input_encoding(model, value.name)
    quantization = encoding.quantization({}, len(shape)) if encoding and encoding.fixed else None
    return InputSpec(value.name, shape, dtype, quantization)


def _blank(spec: InputSpec, side: int) -> np.ndarray:
    free = {"C": 3, "H": side, "W": side}
    axes = zip(spec.shape, spec.layout or "*" * len(spec.shape), strict=True)
    return np.zeros([size or free.get(axis, 1) for size, axis in axes], spec.dtype)


def _size_multiple(model: Model) -> int:
    """The stride of a network with skip connections, which its file does not state.

    Its branches meet at different sizes unless the side is a multiple of the stride. Rounding lets
    a few other sides through, so a stride counts only if all its multiples in a span run.
    """
    session, specs = Session(model, Provider()), input_specs(model)

    @cache
    def runs(side: int) -> bool:
        try:
            session.run({spec.name: _blank(spec, side) for spec in specs}, model.outputs)
        except ModelError:
            return False
        return True

    def sides(stride: int) -> list[int]:
        base = 128 // stride * stride
        steps = [stride * factor for factor in (1, 2, 3, 4, 8, 16, 32, 64) if stride * factor < 128]
        return [base + step for step in steps[::-1] or [0]]

    return next((stride for stride in _STRIDES if all(map(runs, sides(stride)))), 1)
