"""Recipes from Hugging Face's preprocessor_config.json, equal to Transformers' Pillow backend."""

import re
from collections.abc import Iterator
from typing import Annotated, Any, Literal

import msgspec

from quantscope.errors import RecipeError
from quantscope.preprocess.hugging_face_classes import (
    CLASS_DEFAULTS,
    CLASS_OF_MODEL,
    CLASSES_WITH_OWN_RULES,
)
from quantscope.preprocess.recipe import Recipe
from quantscope.preprocess.recipe_file import checked, recipe_of
from quantscope.preprocess.steps import Side

_FILTERS = ("nearest", "lanczos", "bilinear", "bicubic", "box", "hamming")
_CLASS_KEYS = ("image_processor_type", "feature_extractor_type")
# Settings that concern labels, batches or bookkeeping, and not one image's pixels.
_IRRELEVANT = frozenset(
    {*_CLASS_KEYS, "processor_class", "format", "do_convert_annotations", "data_format"}
    | {"do_reduce_labels", "reduce_labels", "return_tensors", "_valid_processor_keys", "device"}
)

_Size = Side | list[Side] | dict[str, Side | None]
_Settings = dict[str, Any]


class _Config(msgspec.Struct):
    do_convert_rgb: bool = False
    do_resize: bool = True
    size: _Size | None = None
    max_size: Side | None = None
    default_to_square: bool | None = None
    resample: Literal[0, 1, 2, 3, 4, 5] | None = None
    crop_pct: Annotated[float, msgspec.Meta(ge=0.1, le=10)] | None = None
    do_center_crop: bool = False
    crop_size: _Size | None = None
    do_flip_channel_order: bool = False
    do_rescale: bool = True
    rescale_factor: Annotated[float, msgspec.Meta(gt=0)] = 1 / 255
    do_normalize: bool = True
    image_mean: float | list[float] | None = None
    image_std: float | list[float] | None = None
    do_pad: bool = False
    pad_size: _Size | None = None


def is_hugging_face_config(config: _Settings) -> bool:
    return any(key in config for key in (*_CLASS_KEYS, "do_resize", "do_normalize", "image_mean"))


def recipe_from_hugging_face(document: _Settings, name: str, model_type: str = "") -> Recipe:
    """`model_type`, from the model's config.json, stands in where the file names no class."""
    given = {key: value for key, value in document.items() if value is not None}
    if "do_flip_channels" in given:
        given.setdefault("do_flip_channel_order", given.pop("do_flip_channels"))
    kind = _class_of(given, model_type)
    config = checked(CLASS_DEFAULTS.get(kind, {}) | given, _Config, f"The config {name}")
    if kind in CLASSES_WITH_OWN_RULES:
        raise _unusable(name, "its processor gives the usual settings a meaning of its own")
    if kind not in CLASS_DEFAULTS:
        _check_self_contained(config, given, name)
    return recipe_of(name, list(_steps(config, kind, name)))


def _class_of(given: _Settings, model_type: str) -> str:
    named = next((str(given[key]) for key in _CLASS_KEYS if key in given), model_type)
    kind = re.sub("(imageprocessor|featureextractor).*|[-_]", "", named.lower())
    # The first configs name no class. They are ViT's, whose defaults became the base class's.
    if not kind and not given.keys() & {"crop_pct", "crop_size", "max_size"}:
        return "vit"
    return CLASS_OF_MODEL.get(kind, kind)


def _check_self_contained(config: _Config, given: _Settings, name: str) -> None:
    """An unknown class has unknown defaults, and may have steps of its own."""
    known = {*_Config.__struct_fields__, *_IRRELEVANT}
    strange = [key for key, value in given.items() if value and key not in known]
    strange += [key for key in ("crop_pct", "do_pad") if given.get(key)]
    if strange:
        raise _unusable(name, f"what its processor does with {', '.join(strange)} is not known")
    needed = ["do_resize", "do_normalize"]
    needed += ["size", "resample"] * config.do_resize
    needed += ["image_mean", "image_std"] * config.do_normalize
    needed += ["do_center_crop"] * ("crop_size" in given)
    if missing := [key for key in needed if key not in given]:
        raise _unusable(name, f"it leaves {', '.join(missing)} to an unknown processor class")
    if config.do_resize and isinstance(config.size, int) and config.default_to_square is None:
        raise _unusable(name, "its size may be a square's or the short side's")


def _steps(config: _Config, kind: str, name: str) -> Iterator[_Settings]:
    if config.do_convert_rgb:
        yield {"op": "decode", "alpha": "white"}
    if config.do_resize:
        yield from _resizing(config, kind, name)
    if config.do_center_crop:
        yield _crop(_exact_size(config.crop_size, name))
    if config.do_flip_channel_order:
        yield {"op": "reorder", "channels": "BGR"}
    # Without a pad_size, padding evens out a batch and leaves a single image alone.
    if config.do_pad and config.pad_size:
        if config.do_normalize:
            raise _unusable(name, "it pads after normalising, and recipes pad with pixels")
        yield {"op": "pad", "size": _exact_size(config.pad_size, name)}
    values: _Settings = {}
    if config.do_rescale:
        values["divisor"] = float(f"{1 / config.rescale_factor:.9g}")
    if config.do_normalize:
        values |= {"mean": config.image_mean, "std": config.image_std}
    yield {"op": "normalise", **values}
    yield {"op": "transpose"}


def _resizing(config: _Config, kind: str, name: str) -> Iterator[_Settings]:
    resize = {"op": "resize", "filter": _FILTERS[config.resample or 0]}
    size = _size_table(config.size, config.default_to_square is not False, config.max_size)
    short = size.get("shortest_edge")
    if short and kind == "convnext" and short >= 384:
        yield resize | {"size": short}
    elif short:
        fraction = config.crop_pct if kind in ("convnext", "poolformer") else None
        to = int(256 / 224 * short) if kind == "levit" else int(short / (fraction or 1))
        yield resize | {"mode": "short_side", "size": to, "max_long_side": size.get("longest_edge")}
        if kind == "convnext":
            yield _crop(short)
    elif size.keys() == {"height", "width"} and kind not in ("convnext", "poolformer"):
        yield resize | {"size": [size["height"], size["width"]]}
    else:
        raise _unusable(name, f"its processor's rule for the size {size} is not known")


def _crop(size: int | list[int]) -> _Settings:
    return {"op": "crop", "size": size, "rounding": "down"}


def _size_table(size: _Size | None, square: bool, max_size: int | None) -> dict[str, int]:
    if isinstance(size, dict):
        return {key: side for key, side in size.items() if side}
    if isinstance(size, list):
        return dict(zip(("height", "width"), size, strict=True)) if len(size) == 2 else {}
    if size is None:
        return {}
    if square:
        return {"height": size, "width": size}
    return {"shortest_edge": size} | ({"longest_edge": max_size} if max_size else {})


def _exact_size(size: _Size | None, name: str) -> list[int]:
    table = _size_table(size, True, None)
    if table.keys() != {"height", "width"}:
        raise _unusable(name, f"it crops or pads to {size}, which is not a height and a width")
    return [table["height"], table["width"]]


def _unusable(name: str, reason: str) -> RecipeError:
    return RecipeError(
        f"Cannot make a recipe of {name}: {reason}. Write the steps as a TOML recipe, and give "
        "that with --recipe."
    )
