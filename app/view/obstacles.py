"""Why a command cannot work on what is open. Each gives "" if it can.

This module imports no runtime, since the menus are made before any has loaded.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    from quantscope.view.views import Views

Obstacle: TypeAlias = "Callable[[Views], str]"


def editing(views: "Views") -> str:
    return views.scales.obstacle


def undoing(views: "Views") -> str:
    return "" if views.bench.history.can_undo else "There is nothing to undo."


def redoing(views: "Views") -> str:
    return "" if views.bench.history.can_redo else "There is nothing to redo."


def overlaying(views: "Views") -> str:
    return "" if views.focus.covers_photograph else "This picture does not lie over a photograph."


def exporting(views: "Views") -> str:
    return views.bench.opened.comparison.obstacle("Exporting a model")


def exporting_integers(views: "Views") -> str:
    quantized = views.focus.observed.candidate.quantization
    return "" if quantized else "The candidate does not quantize this tensor."


def quantizing(views: "Views") -> str:
    from quantscope.graph.operators import is_quantized
    from quantscope.runtimes.onnx_source import OnnxSource

    reference = views.bench.opened.comparison.reference
    name = reference.model.name
    if not isinstance(reference, OnnxSource):
        return f"Quantizing needs an ONNX model as the reference, which {name} is not."
    if is_quantized(reference.model):
        return f"{name} is quantized already. Open its float original as the reference."
    return ""


def profiling(views: "Views") -> str:
    from quantscope.compare.sources import kind_of

    opened = views.bench.opened
    if (candidate := opened.settings.candidate) and kind_of(candidate) == "table":
        return "A simulation says nothing of a device's speed. Profile a model instead."
    return opened.comparison.obstacle("Profiling")


def editing_the_recipe(views: "Views") -> str:
    recipe = views.bench.opened.comparison.feeder.recipe
    return "" if recipe else "No model is fed an image, so there is no recipe to edit."


def reporting(views: "Views") -> str:
    if views.bench.measured:
        return ""
    if "measure" in views.bench.jobs.current:
        return "The images are still being measured. Wait, or cancel to report those done."
    return "The images have not been measured. Choose Tools › Measure all images again."
