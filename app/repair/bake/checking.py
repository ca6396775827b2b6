"""Holding a baked model against the one that it was made from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib import resources

import numpy as np
from PIL import Image

from quantscope.errors import ModelError
from quantscope.graph.half import uses_half
from quantscope.graph.model import Model
from quantscope.images import ImageSource, source_name
from quantscope.preprocess import Recipe, run_recipes
from quantscope.preprocess.baked import baked_input, left_to_do
from quantscope.repair.bake.front import Plan
from quantscope.repair.exposing import exposing
from quantscope.runtimes.inputs import fit_to_model, input_specs
from quantscope.runtimes.outputs import OutputRunner

# As shares of a tensor's largest value. A border that is padded wrongly is off by far more.
_FLOAT_ROUNDING, _HALF_ROUNDING = 1e-4, 1e-2
_FREE_SIZES = (192, 256), (224, 160)


@dataclass(frozen=True)
class Check:
    """`difference` is the outputs' largest, as a share of that output's largest value."""

    images: int
    difference: float


def check(
    models: tuple[Model, Model],
    recipe: Recipe,
    plans: Sequence[Plan],
    folded: Sequence[str],
    images: Sequence[ImageSource],
) -> Check:
    """Each model is fed as its users will feed it: the baked one by what it records.

    Folding rounds differently, which may swap a detector's boxes, so it is judged at the `folded`
    convolutions. Nothing after them has changed.
    """
    old, new = models
    specs = {spec.name: spec for spec in input_specs(new)}
    left = (left_to_do(recipe, baked_input(new.metadata, plan.spec.name)) for plan in plans)
    recipes = [plan.fitted for plan in plans] + [
        fit_to_model(rest, new, specs[plan.spec.name], plan.spec)[1]
        for rest, plan in zip(left, plans, strict=True)
    ]
    runners = [OutputRunner(exposing(model, folded)) for model in models]
    tolerance = _HALF_ROUNDING if uses_half(old) else _FLOAT_ROUNDING
    pictures = [*((source_name(image), image) for image in images), *_own_pictures(plans[0].fitted)]
    largest = 0.0
    for label, picture in pictures:
        tensors = (stages[-1].tensor.data for stages in run_recipes(recipes, picture))
        expected, found = (
            runner.real_outputs({plan.spec.name: next(tensors) for plan in plans})
            for runner in runners
        )
        differences = {name: _difference(expected[name], found[name]) for name in expected}
        for name in folded or differences:
            if differences[name] > tolerance:
                raise ModelError(
                    f"Baking would change {old.name}: on {label}, '{name}' is off by "
                    f"{differences[name]:.2%} of its largest value, so nothing was written. "
                    + ("Bake it without --fold." if folded else "Preprocess outside the model.")
                )
        largest = max([largest, *(differences.get(name, 0.0) for name in old.outputs)])
    return Check(len(pictures), largest)


def _own_pictures(recipe: Recipe) -> Iterator[tuple[str, np.ndarray]]:
    """At the model's size, noise keeps every byte value. Two sizes try the free dimensions."""
    fixed = recipe.output_size or recipe.required_size
    first, second = ((fixed[0] or height, fixed[1] or width) for height, width in _FREE_SIZES)
    yield "noise", np.random.default_rng(0).integers(0, 256, (*first, 4), np.uint8)
    with (resources.files("quantscope.resources") / "photos" / "cat.jpg").open("rb") as stream:
        photograph = Image.open(stream).resize(second[::-1])
    yield "a photograph", np.asarray(photograph)


def _difference(expected: np.ndarray, found: np.ndarray) -> float:
    finite = np.isfinite(expected)
    if expected.shape != found.shape or not np.array_equal(finite, np.isfinite(found)):
        return np.inf
    error = np.abs(expected[finite] - found[finite]).max(initial=0)
    return float(error and error / max(np.abs(expected[finite]).max(), np.finfo(np.float32).tiny))
