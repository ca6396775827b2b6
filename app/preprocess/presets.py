"""The recipes that ship with quantscope."""

from functools import cache
from importlib import resources

from quantscope.errors import RecipeError
from quantscope.preprocess.recipe import Recipe
from quantscope.preprocess.recipe_file import parse_recipe

_NAMES = ("timm", "torchvision", "inception", "caffe", "clip", "yolo", "yolox", "winml", "unit")


@cache
def preset(name: str) -> Recipe:
    file = resources.files("quantscope.resources") / "presets" / f"{name}.toml"
    return parse_recipe(file.read_text(encoding="utf-8"), name)


PRESETS = {name: preset(name).description for name in _NAMES}


def missing_recipe_error(model_name: str | None) -> RecipeError:
    """What to raise when nothing says how a model's images are prepared."""
    presets = "\n".join(f"  {name:<12} {description}" for name, description in PRESETS.items())
    cause = (
        f"Nothing in or beside {model_name} says how its images are preprocessed"
        if model_name
        else "Nothing says how the image is preprocessed"
    )
    return RecipeError(
        f"{cause}, and a guess would give wrong figures that look right. Give --recipe a TOML "
        f"file, a Hugging Face or timm config, or one of these presets:\n{presets}"
    )
