"""ONNX Runtime's static quantizer, calibrated on image files."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from quantscope.graph.load import load_model
from quantscope.graph.save import self_contained
from quantscope.preprocess import run_recipe
from quantscope.repair.plain import run_quantizer
from quantscope.runtimes.inputs import image_input


def quantize(reference: Path, images: Iterable[Path], recipe: str, **options: Any) -> bytes:
    """The model that `quantize_static` makes, with its defaults except for `options`."""
    model = load_model(reference)
    spec, fitted = image_input(model, recipe)
    feeds = ({spec.name: run_recipe(fitted, image)[-1].tensor.data} for image in images)
    return run_quantizer(self_contained(model).serialized(), feeds, **options)
