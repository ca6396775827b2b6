"""Making a recipe concrete for one model input: its size, channels, layout and type."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from msgspec import structs

from quantscope.errors import RecipeError
from quantscope.preprocess.describing import size_text
from quantscope.preprocess.geometry import round_up
from quantscope.preprocess.recipe import Recipe
from quantscope.preprocess.steps import (
    PIXEL_STEPS,
    Call,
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
    lacks_size,
    sides,
)
from quantscope.tensors import InputSpec

_FreeSize = tuple[int | None, int | None]

# The grey with which YOLO and its descendants surround a letterboxed picture.
_LETTERBOX_FILL = 114
# What a list of three values gains for a fourth channel: opaque padding, and no shift.
_FOR_ALPHA = {"fill": 255, "mean": 0.0, "std": 1.0}


def fit_recipe(recipe: Recipe, spec: InputSpec | None) -> Recipe:
    """The recipe with every size known and, given a model's input, ending in its layout and type.

    Without a model the recipe keeps its own transpose, cast and quantize steps.
    """
    if spec is None:
        return _with_sizes(recipe, (None, None), 1)
    if not spec.layout:
        raise RecipeError(
            f"Input '{spec.name}' is {spec.dtype} of shape {spec.shape}, which cannot hold a "
            "picture of 1, 3 or 4 channels. Feed it a tensor with --input NAME=FILE.npy."
        )
    axes = dict(zip(spec.layout, spec.shape, strict=True))
    takes_pixels = "int" in spec.dtype and spec.quantization is None
    size = axes["H"], axes["W"]
    if recipe.call:
        call = Call(
            recipe.call.function,
            {1: "L", 4: "RGBA"}.get(axes.get("C", 1) or 3, "RGB"),
            spec.layout.endswith("CHW"),
            "pixels" if takes_pixels else "codes" if spec.quantization else "values",
        )
        recipe = replace(recipe, steps=(Decode(), call), required_size=size)
    else:
        kept = (Decode, *PIXEL_STEPS) if takes_pixels else (Decode, *PIXEL_STEPS, Normalise)
        recipe = replace(recipe, steps=tuple(s for s in recipe.steps if isinstance(s, kept)))
        recipe = with_channels(recipe, axes.get("C", 1), spec)
        recipe = _held_to_size(_with_sizes(recipe, size, spec.multiple), size, spec)
    layout: Any = spec.layout
    return replace(recipe, steps=(*recipe.steps, Transpose(layout), *_typing(recipe, spec)))


def _with_pixel_step(recipe: Recipe, step: Step) -> Recipe:
    """Adds a step after the last one that works on pixels."""
    at = sum(isinstance(other, (Decode, *PIXEL_STEPS)) for other in recipe.steps)
    return replace(recipe, steps=(*recipe.steps[:at], step, *recipe.steps[at:]))


def _with_sizes(recipe: Recipe, size: _FreeSize, multiple: int) -> Recipe:
    if recipe.default_size:
        height, width = (round_up(side, multiple) for side in sides(recipe.default_size))
        size = size[0] or height, size[1] or width
    steps: list[Step] = []
    for index, step in enumerate(recipe.steps):
        sized = _sized(step, size, recipe.name) if lacks_size(step) else step
        if sized is None:
            continue
        steps.append(sized)
        framed = any(isinstance(later, Pad | Crop) for later in recipe.steps[index:])
        if isinstance(sized, Resize) and sized.mode == "letterbox" and not framed:
            steps.append(Pad(sized.size, align="centre", fill=_LETTERBOX_FILL))
    return replace(recipe, steps=tuple(steps))


def _sized(step: Step, size: _FreeSize, name: str) -> Step | None:
    height, width = size
    if height and width:
        return structs.replace(step, size=height if height == width else (height, width))
    if isinstance(step, Resize) and step.mode == "stretch":
        return structs.replace(step, size=(height or 0, width or 0)) if any(size) else None
    raise RecipeError(
        f"The {step.op} step of recipe {name} has no size, and no model fixes one. "
        "Give the step a size, or the recipe a default_size."
    )


def _held_to_size(recipe: Recipe, size: _FreeSize, spec: InputSpec) -> Recipe:
    """Refuses a recipe whose size the model cannot take, and pads one that follows the image."""
    problem = f"Input '{spec.name}' takes {size_text(size)}"
    if not all(size) and spec.multiple > 1:
        problem += f" in multiples of {spec.multiple}"
    cure = "Change the recipe's size, or leave it out so that the model's is used."
    if given := recipe.output_size:
        pairs = zip(size, given, strict=True)
        if any(have != need if need else have % spec.multiple for need, have in pairs):
            raise RecipeError(
                f"{problem}, but recipe {recipe.name} gives {size_text(given)}. {cure}"
            )
        return recipe
    if all(size) and any(isinstance(step, Resize) for step in recipe.steps):
        raise RecipeError(
            f"{problem}, but the size that recipe {recipe.name} gives depends on the image. "
            "Add a crop or pad step without a size, or resize with mode 'stretch'."
        )
    recipe = replace(recipe, required_size=size)
    if all(size) or spec.multiple == 1:
        return recipe
    own = [step.multiple for step in recipe.steps if isinstance(step, Pad) and step.multiple]
    # A side that the model fixes is right as it is.
    needed = (1 if size[0] else spec.multiple, 1 if size[1] else spec.multiple)
    if own and any(have % need for have, need in zip(sides(own[-1]), needed, strict=True)):
        raise RecipeError(
            f"{problem}, but recipe {recipe.name} pads to a multiple of {size_text(own[-1])}. "
            f"Set its multiple to {spec.multiple}."
        )
    pad = Pad(multiple=needed if any(size) else spec.multiple)
    return recipe if own else _with_pixel_step(recipe, pad)


def with_channels(recipe: Recipe, count: int | None, spec: InputSpec) -> Recipe:
    """The recipe for an input of so many channels."""
    if count in (None, len(recipe.channels)):
        return recipe
    if recipe.channels == "L":
        steps = [_with_settings(step, 1, recipe, spec) for step in recipe.steps]
        reorder = Reorder("RGB" if count == 3 else "RGBA")
        return _with_pixel_step(replace(recipe, steps=tuple(steps)), reorder)
    return replace(recipe, steps=tuple(_for_channels(recipe, count or 3, spec)))


def _for_channels(recipe: Recipe, count: int, spec: InputSpec) -> Iterator[Step]:
    for step in recipe.steps:
        if isinstance(step, Decode):
            if step.alpha in ("drop", "keep"):
                step = structs.replace(step, alpha="keep" if count == 4 else "drop")
            yield step
            if count == 1:
                yield Grey()
            elif count == 4 and step.alpha != "keep":
                yield Reorder("RGBA")
        elif not isinstance(step, Reorder):
            yield _with_settings(step, count, recipe, spec)
        elif count > 1:
            yield structs.replace(step, channels=step.channels[:3] + "A" * (count - 3))


def _with_settings(step: Step, count: int, recipe: Recipe, spec: InputSpec) -> Step:
    """The step with its per-channel settings carried over to `count` channels."""
    changes: dict[str, object] = {}
    for setting, for_alpha in _FOR_ALPHA.items():
        values = getattr(step, setting, None)
        if not isinstance(values, tuple):
            continue
        if len(values) > 1 and count > 1:
            changes[setting] = (*values[:3], for_alpha)[:count]
        elif len(set(values[:3])) == 1:
            changes[setting] = values[0]
        else:
            raise RecipeError(
                f"Input '{spec.name}' takes one grey channel, but recipe {recipe.name} has a "
                f"different {setting} for each colour. Use a recipe with a single {setting}, "
                "such as the preset unit."
            )
    return structs.replace(step, **changes)


def _typing(recipe: Recipe, spec: InputSpec) -> tuple[Step, ...]:
    """The step, if one is needed, that gives the input's type."""
    dtype: Any = spec.dtype
    if spec.quantization and dtype in ("int8", "uint8", "int16", "uint16"):
        return (_quantize_step(spec),)
    if dtype == ("uint8" if recipe.gives_pixels else "float32"):
        return ()
    if dtype in ("float16", "float32", "float64", "int8", "int32") and not spec.quantization:
        return (Cast(dtype),)
    raise RecipeError(
        f"Input '{spec.name}' is {dtype}, which a recipe cannot give. "
        "Feed it a tensor with --input NAME=FILE.npy."
    )


def _quantize_step(spec: InputSpec) -> Quantize:
    quantization = spec.quantization
    assert quantization is not None
    dtype: Any = spec.dtype
    if quantization.axis is None:
        return Quantize(quantization.scale.item(), quantization.zero_point.item(), dtype)
    if quantization.block_size or spec.layout[quantization.axis] != "C":
        raise RecipeError(
            f"Input '{spec.name}' is quantized in blocks or along another axis than its "
            "channels, which a recipe cannot do. Feed it a tensor with --input NAME=FILE.npy."
        )
    scales, zero_points = quantization.scale.tolist(), quantization.zero_point.tolist()
    return Quantize(tuple(scales), tuple(zero_points), dtype)
