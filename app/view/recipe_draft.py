"""A recipe under edit, with the stages that it makes of the image on show."""

import re
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, get_args

import msgspec
import numpy as np
from psygnal import Signal

from quantscope.errors import Cancelled, RecipeError
from quantscope.kernels.quantize import real_values
from quantscope.preprocess import Decode, Recipe, Stage, Step, describe, run_recipe
from quantscope.preprocess.steps import FILTERS, PIXEL_STEPS, Normalise, StoredStep
from quantscope.runtimes.inputs import fit_to_model
from quantscope.view import text
from quantscope.view.arrangement import Arrangement
from quantscope.view.bench import Bench
from quantscope.view.colours import finite_range, shades
from quantscope.view.jobs import Job, message_of

# The model decides the layout and the type, so those steps are not the user's to edit.
_EDITABLE = (Decode, *PIXEL_STEPS, Normalise)
NEW_STEPS: dict[str, dict[str, Any]] = {
    "resize": {},
    "crop": {},
    "pad": {"multiple": 32},
    "reorder": {"channels": "BGR"},
    "grey": {},
    "normalise": {"divisor": 255},
}
_THUMBNAIL_SIDE = 240


class Field(NamedTuple):
    """One setting of a step. Without `choices` it takes numbers, or nothing."""

    name: str
    value: str
    choices: tuple[str, ...]


class StagePicture(NamedTuple):
    title: str
    details: str
    pixels: np.ndarray


class RecipeDraft:
    """`problem` says why the steps do not run as they stand. `stages` are of the last that did."""

    changed = Signal()
    previewed = Signal()

    def __init__(self, bench: Bench) -> None:
        original = bench.opened.comparison.feeder.recipe
        assert original is not None
        self._bench, self._original = bench, original
        self.steps = [step for step in original.steps if isinstance(step, _EDITABLE)]
        self.stages: list[StagePicture] = []
        self.problem = ""
        self._preview()

    @property
    def recipe(self) -> Recipe:
        name = self._original.name.removesuffix(" (edited)") + " (edited)"
        return replace(self._original, name=name, steps=tuple(self.steps), description="")

    @property
    def titles(self) -> list[str]:
        return [f"{step.op}: {describe(step)}" for step in self.steps]

    def fields(self, place: int) -> list[Field]:
        step = self.steps[place]
        return [
            Field(field.name, _as_text(getattr(step, field.name)), _choices(step, field))
            for field in msgspec.structs.fields(step)
        ]

    def set_field(self, place: int, name: str, value: str) -> None:
        settings = msgspec.to_builtins(self.steps[place]) | {name: _from_text(value)}
        if name == "library" and settings.get("filter", "bilinear") not in FILTERS[value]:
            settings["filter"] = "bilinear"
        try:
            self.steps[place] = msgspec.convert(settings, type(self.steps[place]))
        except msgspec.ValidationError as error:
            self._bench.jobs.stop("recipe")
            self._take(
                [], f"'{value}' will not do as the {name}: {str(error).partition(' - at')[0]}."
            )
        else:
            self._preview()

    def add(self, op: str) -> int:
        """Gives the new step's place, which is before the normalising."""
        step = msgspec.convert({"op": op, **NEW_STEPS[op]}, StoredStep)
        place = len(self.steps) - isinstance(self.steps[-1], Normalise)
        self.steps.insert(place, step)
        self._preview()
        return place

    def remove(self, place: int) -> None:
        if place > 0:
            del self.steps[place]
            self._preview()

    def move(self, place: int, by: int) -> int:
        if place > 0 and 0 < place + by < len(self.steps):
            self.steps.insert(place + by, self.steps.pop(place))
            self._preview()
            return place + by
        return place

    def close(self) -> None:
        self._bench.jobs.stop("recipe")

    def _preview(self) -> None:
        self.changed.emit()
        try:
            work = partial(self._run, self.recipe, self._bench.snapshot.inspection.sample.image)
        except RecipeError as error:
            self.close()
            self._failed(error)
        else:
            self._bench.jobs.start("recipe", "", work, self._failed)

    def _run(self, recipe: Recipe, image: Any, job: Job) -> None:
        comparison = self._bench.opened.comparison
        source = comparison.reference if comparison.reference.inputs else comparison.candidate
        spec = next(spec for spec in source.inputs if spec.layout)
        stages = run_recipe(fit_to_model(recipe, source.model, spec)[1], image)
        job.post(self._take, [_picture(stage) for stage in stages], "")

    def _failed(self, error: Exception) -> None:
        if not isinstance(error, Cancelled):
            self._take([], message_of(error))

    def _take(self, stages: list[StagePicture], problem: str) -> None:
        self.stages, self.problem = stages or self.stages, problem
        self.previewed.emit()


def _choices(step: Step, field: msgspec.structs.FieldInfo) -> tuple[str, ...]:
    if field.name == "filter":
        return tuple(FILTERS[getattr(step, "library", "pillow")])
    if field.type is bool:
        return "yes", "no"
    return tuple(choice for choice in get_args(field.type) if isinstance(choice, str))


def _as_text(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, tuple):
        return ", ".join(map(_as_text, value))
    return "" if value is None else str(value).removesuffix(".0")


def _from_text(words: str) -> Any:
    if words in ("yes", "no"):
        return words == "yes"
    try:
        numbers = [float(part) for part in re.split(r"[\s,;x×]+", words.strip()) if part]
    except ValueError:
        return words
    plain = [int(number) if number.is_integer() else number for number in numbers]
    return plain if len(plain) > 1 else next(iter(plain), None)


def _picture(stage: Stage) -> StagePicture:
    """Channels go to red, green and blue as stored, so that a swap shows."""
    tensor = stage.tensor
    arrangement = Arrangement.of(tensor)
    values = real_values(tensor) if tensor.quantization else tensor.data
    stride = 1 + max(stage.size) // (2 * _THUMBNAIL_SIDE)
    planes = arrangement.planes(values, [min(c, arrangement.channels - 1) for c in range(3)])
    low, high, _ = finite_range(planes)
    planes = planes[:, ::stride, ::stride]
    if planes.dtype != np.uint8:
        planes = shades(planes, low, high, finite=True)
    details = (
        f"{text.shape(tensor.shape)} {stage.channels}\n{text.number(low)} to {text.number(high)}"
    )
    return StagePicture(stage.name, details, np.ascontiguousarray(planes.transpose(1, 2, 0)))
