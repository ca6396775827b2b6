"""Recipes from timm's config.json, equal to the transform that timm builds for evaluation."""

from typing import Any, Literal

import msgspec

from quantscope.preprocess.recipe import Recipe
from quantscope.preprocess.recipe_file import checked, recipe_of

_MODES = {"center": "short_side", "squash": "stretch", "border": "long_side"}


class _Config(msgspec.Struct):
    input_size: tuple[Literal[1, 3], int, int]
    mean: tuple[float, ...]
    std: tuple[float, ...]
    interpolation: str = "bicubic"
    crop_pct: float | None = None
    crop_mode: Literal["center", "squash", "border"] | None = None


def is_timm_config(config: dict[str, Any]) -> bool:
    """Early configs, and `model.pretrained_cfg` saved alone, have the settings at the top."""
    return "pretrained_cfg" in config or {"input_size", "interpolation"} <= config.keys()


def recipe_from_timm(document: dict[str, Any], name: str) -> Recipe:
    config = checked(document.get("pretrained_cfg", document), _Config, f"The timm config {name}")
    channels, *size = config.input_size
    resize = {
        "op": "resize",
        "mode": _MODES[config.crop_mode or "center"],
        "size": size,
        "filter": config.interpolation,
        "crop_fraction": config.crop_pct or 0.875,
    }
    crop: dict[str, Any] = {"op": "crop", "size": size}
    if config.crop_mode == "border":
        crop["fill"] = [round(255 * min(1, max(0, mean))) for mean in config.mean]
    normalise = {"op": "normalise", "divisor": 255, "mean": config.mean, "std": config.std}
    grey = [{"op": "grey"}] if channels == 1 else []
    return recipe_of(name, [*grey, resize, crop, normalise, {"op": "transpose"}])
