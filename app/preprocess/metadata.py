"""Recipes from an ONNX model's metadata: ONNX's Image.* keys, or what Ultralytics writes."""

import re
from collections.abc import Mapping
from dataclasses import replace

from quantscope.errors import RecipeError
from quantscope.preprocess.presets import preset
from quantscope.preprocess.recipe import Recipe
from quantscope.preprocess.steps import (
    MAX_SIDE,
    Cast,
    Crop,
    Decode,
    Grey,
    Normalise,
    Reorder,
    Resize,
    Step,
    Transpose,
)

_PIXEL_FORMATS: dict[str, tuple[Step, ...]] = {
    "gray8": (Grey(), Resize()),
    "rgb8": (Resize(),),
    "bgr8": (Resize(), Reorder("BGR")),
    "rgba8": (Decode(alpha="keep"), Resize()),
    "bgra8": (Decode(alpha="keep"), Resize(), Reorder("BGRA")),
}
_PIXEL_RANGES: dict[str, tuple[Step, ...]] = {
    "nominalrange_0_255": (Transpose(), Cast("float32")),
    "normalized_0_1": (Normalise(255.0), Transpose()),
    "normalized_1_1": (Normalise(127.5, 1.0), Transpose()),
    "nominalrange_16_235": (Normalise(255 / 219, -16.0), Transpose()),
}
_LETTERBOXED_TASKS = ("detect", "segment", "pose", "obb")


def recipe_from_metadata(metadata: Mapping[str, str], model_name: str) -> Recipe | None:
    """None unless the metadata settles both the channel order and the range of values."""
    folded = {key.lower(): value.strip().lower() for key, value in metadata.items()}
    return _from_image_keys(folded, model_name) or _from_ultralytics(folded)


def _from_image_keys(metadata: dict[str, str], model_name: str) -> Recipe | None:
    pixel_format = metadata.get("image.bitmappixelformat")
    pixel_range = metadata.get("image.nominalpixelrange")
    if not pixel_format or not pixel_range:
        return None
    for value, known in ((pixel_format, _PIXEL_FORMATS), (pixel_range, _PIXEL_RANGES)):
        if value not in known:
            raise RecipeError(
                f"The Image metadata of {model_name} has the value {value!r}, which is none of "
                f"{', '.join(known)}. Give a recipe with --recipe."
            )
    if metadata.get("image.colorspacegamma") == "linear":
        raise RecipeError(
            f"The metadata of {model_name} asks for linear light, and recipes do not remove "
            "sRGB's gamma. If the images are linear already, give a recipe with --recipe."
        )
    return Recipe("ONNX metadata", _PIXEL_FORMATS[pixel_format] + _PIXEL_RANGES[pixel_range])


def _from_ultralytics(metadata: dict[str, str]) -> Recipe | None:
    # Other exporters use these keys too, with other preprocessing.
    signed = "ultralytics" in metadata.get("author", "") + metadata.get("description", "")
    if not signed:
        return None
    name, size, task = "Ultralytics metadata", _image_size(metadata), metadata.get("task")
    steps: tuple[Step, ...]
    if task == "classify":
        resize = Resize() if size and size[0] != size[1] else Resize("short_side")
        steps = (resize, Crop(), Normalise(255.0), Transpose())
        return Recipe(name, steps, size or 224)
    if task not in _LETTERBOXED_TASKS:
        return None
    if re.search("rt-?detr", metadata.get("description", "")):
        steps = (Resize(library="opencv"), Normalise(255.0), Transpose())
        return Recipe(name, steps, size or 640)
    return replace(preset("yolo"), name=name, default_size=size or 640)


def _image_size(metadata: dict[str, str]) -> tuple[int, int] | None:
    """From "[480, 640]" or "640"."""
    sides = [int(side) for side in re.findall(r"\d{1,9}", metadata.get("imgsz", ""))]
    if len(sides) in (1, 2) and all(1 <= side <= MAX_SIDE for side in sides):
        return sides[0], sides[-1]
    return None
