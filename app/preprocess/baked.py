"""What a baked model records of itself, and the part of a recipe that it leaves to its caller."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

import msgspec
from msgspec import structs

from quantscope.errors import RecipeError
from quantscope.preprocess.fitting import with_channels
from quantscope.preprocess.recipe import Recipe
from quantscope.preprocess.recipe_file import parse_recipe
from quantscope.preprocess.steps import (
    PIXEL_STEPS,
    Crop,
    Decode,
    Normalise,
    Pad,
    Reorder,
    Step,
    channels_after,
    per_channel,
)
from quantscope.tensors import InputSpec

METADATA_KEY = "quantscope.baked"
FORMAT_VERSION = 1


class BakedInput(msgspec.Struct, frozen=True):
    """An input that takes `channels` as bytes, of which the network reads `read` many.

    `entry` is the tensor that holds what the input held before. Folding leaves none.
    """

    channels: Literal["L", "RGB", "RGBA", "BGRA"]
    dtype: Literal["uint8", "int8"]
    read: Literal[1, 3, 4]
    entry: str = ""


class _Version(msgspec.Struct, frozen=True):
    version: int


class Baked(_Version, frozen=True):
    """`recipe` is the whole recipe as TOML, geometry included."""

    recipe: str
    inputs: dict[str, BakedInput]

    def whole_recipe(self) -> Recipe:
        return parse_recipe(self.recipe, "baked into the model")


def baked_record(metadata: Mapping[str, str]) -> Baked | None:
    if METADATA_KEY not in metadata:
        return None
    try:
        version = msgspec.json.decode(metadata[METADATA_KEY], type=_Version).version
        if version > FORMAT_VERSION:
            raise RecipeError(
                f"The model was baked by a newer quantscope (format {version}). Upgrade to use it."
            )
        return msgspec.json.decode(metadata[METADATA_KEY], type=Baked)
    except (msgspec.DecodeError, RecursionError) as cause:
        raise RecipeError(
            f"The model's metadata '{METADATA_KEY}' is damaged ({cause}). Bake it again."
        ) from cause


def baked_input(metadata: Mapping[str, str], name: str) -> BakedInput | None:
    record = baked_record(metadata)
    return record.inputs.get(name) if record else None


def left_to_do(recipe: Recipe, baked: BakedInput | None) -> Recipe:
    """The steps that the model does not do itself."""
    if baked is None:
        return recipe
    if recipe.call:
        raise RecipeError(
            f"A baked model does part of the preprocessing itself, and that part cannot be taken "
            f"out of {recipe.name}. Leave the recipe out: the model knows it."
        )
    recipe = with_channels(recipe, baked.read, InputSpec("image", (), baked.dtype))
    steps = _pixel_steps(recipe, baked.channels)
    # An int8 input is dequantized with a scale of 1, so fitting ends the recipe in those codes.
    return replace(recipe, steps=(*steps, *[Normalise(mean=128.0)] * (baked.dtype == "int8")))


def reordering_last(recipe: Recipe) -> Recipe:
    """The same result, by stages that a baked model's recipe has too."""
    rest = (step for step in recipe.steps if not isinstance(step, (Decode, *PIXEL_STEPS)))
    return replace(recipe, steps=(*_pixel_steps(recipe, recipe.channels), *rest))


def _pixel_steps(recipe: Recipe, wanted: Any) -> list[Step]:
    """Decoding and geometry in RGB order, and only then the change to the wanted order."""
    steps: list[Step] = []
    given = kept = ""
    for step in recipe.steps:
        given = channels_after(step, given)
        if isinstance(step, Reorder):
            if len(given) == len(kept):
                continue
            step = Reorder("RGB" if len(given) == 3 else "RGBA")
        elif isinstance(step, Crop | Pad) and isinstance(step.fill, tuple):
            fill: Any = per_channel(step.fill, len(given))
            step = structs.replace(step, fill=tuple(fill[given.index(each)] for each in kept))
        if isinstance(step, (Decode, *PIXEL_STEPS)):
            kept = channels_after(step, kept)
            steps.append(step)
    return steps if kept == wanted else [*steps, Reorder(wanted)]
