"""From a model and its recipe to a checked model that takes interleaved bytes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec import structs
from onnx import helper

from quantscope.compare.given import Images, list_images
from quantscope.errors import InputError, ModelError
from quantscope.graph.load import ModelSource, load_model
from quantscope.graph.model import Model
from quantscope.graph.opsets import opset_for, raised
from quantscope.graph.save import save_model
from quantscope.graph.surgery import Surgery
from quantscope.preprocess import Recipe, recipe_text
from quantscope.preprocess.baked import (
    FORMAT_VERSION,
    METADATA_KEY,
    Baked,
    BakedInput,
    left_to_do,
)
from quantscope.repair.bake.checking import Check, check
from quantscope.repair.bake.folding import fold as fold_normalisation
from quantscope.repair.bake.front import Front, Plan
from quantscope.runtimes.inputs import RecipeSource, choose_recipe, fit_to_model, input_specs
from quantscope.tensors import InputSpec

INPUT_KINDS = ("uint8", "int8", "bgra8")
# Before these, arithmetic did not broadcast by itself, and there was no DequantizeLinear.
_BROADCAST_OPSET, _DEQUANTIZE_OPSET = 7, 10
_CHANNELS = {1: "L", 3: "RGB", 4: "RGBA"}


@dataclass(frozen=True)
class Baking:
    """`before` and `after` are the inputs that changed, and `recipe` is what callers still do.

    The bytes are for one image, or for one pixel where the size is free. `folded` names the
    outputs of the convolutions that took the normalisation in.
    """

    model: Model
    before: tuple[InputSpec, ...]
    after: tuple[InputSpec, ...]
    recipe: Recipe
    bytes_before: int
    bytes_after: int
    check: Check
    folded: tuple[str, ...]
    notes: tuple[str, ...]

    def save(self, path: str | Path, inputs: Sequence[Path] = ()) -> None:
        """Atomically, and never over the original or `inputs`."""
        save_model(self.model, path, inputs)


def bake(
    model: ModelSource,
    recipe: RecipeSource | None = None,
    kind: str = "uint8",
    *,
    fold: bool = False,
    names: Sequence[str] = (),
    images: Images = (),
) -> Baking:
    """A model that takes RGB as uint8, RGB − 128 as int8, or BGRA8, and gives the same outputs.

    `names` are the inputs to change, where several can hold a picture. `images` are checked
    beside the built-in ones. Raises ModelError if the outputs differ by more than rounding.
    """
    if kind.lower() not in INPUT_KINDS:
        raise InputError(f"There is no input kind '{kind}'. Choose {', '.join(INPUT_KINDS)}.")
    original, pictures = load_model(model), list_images(images)
    if METADATA_KEY in original.metadata:
        raise ModelError(f"{original.name} is baked already. Give the model that it was made from.")
    specs = _chosen_inputs(original, names)
    whole = choose_recipe(original, recipe)
    plans = [_plan(original, spec, whole, kind.lower()) for spec in specs]
    surgery = Surgery(raised(original, max(map(_least_opset, plans))))
    inputs, folded, notes = {}, [], []
    for plan in plans:
        front = Front(surgery, plan)
        front.unpack()
        if fold:
            outputs, borders = fold_normalisation(surgery, front, plan)
            folded += outputs
            notes += [borders] * bool(borders)
        else:
            front.normalise()
        entry = front.finish()
        inputs[plan.spec.name] = structs.replace(plan.takes, entry="" if fold else entry)
    baked = _recording(surgery.finished(), Baked(FORMAT_VERSION, recipe_text(whole), inputs))
    if baked.opset != original.opset:
        notes.append(f"The opset was raised from {original.opset} to {baked.opset}.")
    checked = check((original, baked), whole, plans, folded, pictures)
    after = [spec for plan in plans for spec in input_specs(baked) if spec.name == plan.spec.name]
    left = fit_to_model(left_to_do(whole, plans[0].takes), baked, after[0], plans[0].spec)[1]
    sizes = [_bytes(plan) for plan in plans]
    before_bytes, after_bytes = map(sum, zip(*sizes, strict=True))
    return Baking(
        baked,
        tuple(specs),
        tuple(after),
        left,
        before_bytes,
        after_bytes,
        checked,
        tuple(folded),
        tuple(dict.fromkeys(notes)),
    )


def _chosen_inputs(model: Model, names: Sequence[str]) -> list[InputSpec]:
    pictures = {spec.name: spec for spec in input_specs(model) if spec.layout}
    listed = ", ".join(f"'{name}'" for name in pictures)
    if not pictures:
        raise ModelError(
            f"No input of {model.name} holds a picture of 1, 3 or 4 channels. Give a vision model."
        )
    if unknown := [name for name in names if name not in pictures]:
        raise InputError(f"{model.name} has no picture input '{unknown[0]}'. It has {listed}.")
    if not names and len(pictures) > 1:
        raise InputError(
            f"{model.name} has several inputs that can hold a picture: {listed}. "
            "Give --name for each that takes the image."
        )
    return [pictures[name] for name in dict.fromkeys(names or pictures)]


def _plan(model: Model, spec: InputSpec, recipe: Recipe, kind: str) -> Plan:
    if spec.name in model.outputs:
        raise ModelError(f"{model.name} gives its input '{spec.name}' back. Remove that output.")
    spec, fitted = fit_to_model(recipe, model, spec)
    read: Any = len(fitted.channels)
    if kind == "bgra8" and read == 1:
        raise InputError(
            f"Input '{spec.name}' of {model.name} takes one grey channel, a quarter of BGRA8's "
            "bytes. Bake it with --input uint8."
        )
    channels: Any = "BGRA" if kind == "bgra8" else _CHANNELS[read]
    return Plan(spec, fitted, BakedInput(channels, "int8" if kind == "int8" else "uint8", read))


def _least_opset(plan: Plan) -> int:
    if plan.spec.quantization:
        return opset_for(plan.spec.quantization)
    return _DEQUANTIZE_OPSET if plan.shift else _BROADCAST_OPSET


def _recording(model: Model, record: Baked) -> Model:
    # The Image.* keys describe the input that is gone.
    kept = {k: v for k, v in model.metadata.items() if not k.lower().startswith("image.")}
    recorded = model.draft()
    text = msgspec.json.encode(record).decode()
    helper.set_model_props(recorded.skeleton, kept | {METADATA_KEY: text})
    return replace(recorded, name=f"{Path(model.name).stem}_baked.onnx")


def _bytes(plan: Plan) -> tuple[int, int]:
    """Before and after."""
    sides = [
        size for size, axis in zip(plan.spec.shape, plan.spec.layout, strict=True) if axis in "HW"
    ]
    pixels = math.prod(filter(None, sides)) if all(sides) else 1
    return (
        pixels * plan.takes.read * np.dtype(plan.spec.dtype).itemsize,
        pixels * len(plan.takes.channels),
    )
