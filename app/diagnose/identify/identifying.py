"""From an image, a dump and perhaps a model and a recipe, to an identification."""

import math
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from quantscope.diagnose.identify.aspects import Aspects, layout_of
from quantscope.diagnose.identify.costs import Costs
from quantscope.diagnose.identify.readings import Reading, as_declared, readings_of
from quantscope.diagnose.identify.result import Identification
from quantscope.diagnose.identify.search import search
from quantscope.diagnose.identify.sources import Source, decoded, decodings
from quantscope.dumps import Entry, open_dumps
from quantscope.dumps.entry import typed
from quantscope.errors import ImageError, InputError, ModelError
from quantscope.graph.load import ModelSource
from quantscope.graph.model import Model
from quantscope.images import ImageSource, source_name
from quantscope.preprocess import Decode, Recipe, fit_recipe, load_recipe
from quantscope.preprocess.baked import baked_input, left_to_do
from quantscope.runtimes.inputs import RecipeSource, fit_to_model, input_specs, shape_text
from quantscope.runtimes.tflite_source import load_either
from quantscope.tensors import InputSpec, Quantization

# A 4096×4096 picture with four channels.
MAX_ELEMENTS = 2**26

Dump = str | Path | np.ndarray | bytes


def identify(
    image: ImageSource | str,
    dump: Dump,
    model: ModelSource | None = None,
    recipe: RecipeSource | None = None,
    *,
    name: str | None = None,
    size: tuple[int, int] | None = None,
) -> Identification:
    """The recipe that turned `image` into `dump`, which is a file, an array or a buffer's bytes.

    `model` says how the buffer is read. With the intended `recipe`, the result lists each
    difference from it and its cost. `name` chooses among several inputs or dumped tensors, and
    `size` is the tensor's height and width where nothing else gives them.
    """
    image = Path(image) if isinstance(image, str) else image
    network = None if model is None else load_either(model)
    spec = _picture_input(network, name) if network else None
    content, quantization = _content(dump, name, spec)
    readings = _readings(content, _label(dump), spec, size)
    wanted = None if recipe is None else _fitted(load_recipe(recipe), network, spec, readings[0])
    side = max(max(reading.size) for reading in readings)
    sources = decodings(image, side, keeps_alpha=len(readings[0].planes) == 4)
    if not any(np.ptp(source.sketch) for source in sources):
        raise ImageError(
            f"{source_name(image)} is one even colour, which shows nothing of what was done to "
            "it. Run the application on a colour photograph."
        )
    intended = Aspects.of(wanted) if wanted else None
    found = search(readings, sources, (spec and spec.quantization) or quantization, intended)
    if not wanted or not intended:
        return found

    @cache
    def source(step: Decode) -> Source:
        return next((s for s in sources if s.step == step), None) or decoded(image, step, side)

    layout = layout_of(wanted if spec else found.recipe or wanted)
    costs = Costs(intended, layout, source, network, spec)
    return costs.added_to(found, as_declared(content, spec))


def _label(dump: Dump) -> str:
    return str(dump) if isinstance(dump, str | Path) else "The tensor"


def _picture_input(model: Model, name: str | None) -> InputSpec:
    specs = input_specs(model)
    pictures = [spec for spec in specs if spec.layout]
    if not pictures:
        shapes = ", ".join(f"{spec.name} {shape_text(spec.shape)}" for spec in specs)
        raise ModelError(f"{model.name} has no input for a picture, only {shapes}. Leave it out.")
    return next((spec for spec in pictures if spec.name == name), pictures[0])


def _content(
    dump: Dump, name: str | None, spec: InputSpec | None
) -> tuple[np.ndarray | bytes, Quantization | None]:
    """Plain bytes stay bytes, since their type is one of the things in question."""
    if not isinstance(dump, str | Path):
        return bytes(dump) if isinstance(dump, bytes | bytearray) else typed(np.asarray(dump)), None
    entry = _entry(Path(dump), name, spec)
    _check_size(math.prod(entry.shape or ()), str(dump))
    array, _, raw = entry.buffer()
    _check_size(array.size // (4 if raw else 1), str(dump))
    if raw and not entry.dtype:
        return array.tobytes(), None
    tensor = entry.read()
    return tensor.data, tensor.quantization


def _entry(path: Path, name: str | None, spec: InputSpec | None) -> Entry:
    dumps = open_dumps(path)
    if len(dumps) > 1:
        raise InputError(f"{path} holds {len(dumps)} runs. Give the file that goes with the image.")
    wanted = name or (spec.name if spec else None)
    return dumps[0].chosen(wanted if len(dumps[0]) > 1 else None, path, "--name")


def _check_size(count: int, label: str) -> None:
    if count > MAX_ELEMENTS:
        raise InputError(f"{label} has over {MAX_ELEMENTS:,} values. Give one image's tensor.")


def _readings(
    content: np.ndarray | bytes, label: str, spec: InputSpec | None, size: tuple[int, int] | None
) -> list[Reading]:
    _check_size(len(content) // 4 if isinstance(content, bytes) else content.size, label)
    batch = (spec.shape[0] or 1) if spec and spec.layout.startswith("N") else 1
    if isinstance(content, np.ndarray) and content.ndim == 4:
        batch = max(len(content), 1)
    if batch > 1 and len(content) % batch == 0:
        # The image is taken to be the first of the batch.
        content = content[: len(content) // batch]
    if readings := readings_of(content, spec, size):
        return readings
    held = f"{len(content):,} bytes" if isinstance(content, bytes) else f"{content.size:,} values"
    if spec and all(spec.shape[-3:]):
        raise InputError(
            f"{label} has {held}, but input '{spec.name}' is {spec.dtype} "
            f"{shape_text(spec.shape)}. Give the buffer that was passed to this model."
        )
    raise InputError(
        f"{label} has {held}, which make no picture of 1, 3 or 4 channels"
        + (f" at {size[0]}×{size[1]}" if size else "")
        + ". Check that it is the model's input, and give --model or --size HEIGHTxWIDTH."
    )


def _fitted(recipe: Recipe, model: Model | None, spec: InputSpec | None, like: Reading) -> Recipe:
    """Where neither the model nor the recipe has a size, the application's stands in."""
    if not recipe.has_sizes and not (spec and all(spec.shape[-3:])):
        recipe = replace(recipe, default_size=recipe.default_size or like.size)
    if not model or not spec:
        return fit_recipe(recipe, None)
    return fit_to_model(left_to_do(recipe, baked_input(model.metadata, spec.name)), model, spec)[1]
