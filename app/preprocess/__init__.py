"""Recipes: preprocessing as typed steps, each of which leaves a stage to inspect."""

from quantscope.preprocess.describing import describe
from quantscope.preprocess.fitting import fit_recipe
from quantscope.preprocess.geometry import Placement
from quantscope.preprocess.loading import find_recipe, load_recipe
from quantscope.preprocess.presets import PRESETS, missing_recipe_error
from quantscope.preprocess.recipe import Recipe
from quantscope.preprocess.recipe_file import parse_recipe, recipe_text, save_recipe
from quantscope.preprocess.running import run_recipe, run_recipes
from quantscope.preprocess.stage import Stage
from quantscope.preprocess.steps import (
    Cast,
    Crop,
    Decode,
    Grey,
    Normalise,
    Pad,
    Quantize,
    Reorder,
    Resize,
    Step,
    Transpose,
)

__all__ = [
    "PRESETS",
    "Cast",
    "Crop",
    "Decode",
    "Grey",
    "Normalise",
    "Pad",
    "Placement",
    "Quantize",
    "Recipe",
    "Reorder",
    "Resize",
    "Stage",
    "Step",
    "Transpose",
    "describe",
    "find_recipe",
    "fit_recipe",
    "load_recipe",
    "missing_recipe_error",
    "parse_recipe",
    "recipe_text",
    "run_recipe",
    "run_recipes",
    "save_recipe",
]
