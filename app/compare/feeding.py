"""Turning one image, and any tensors given directly, into the inputs of both models."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher
from itertools import zip_longest
from pathlib import Path

import numpy as np

from quantscope.compare.pairing import match_names
from quantscope.compare.pairs import Observed, Pair
from quantscope.errors import InputError, ModelError
from quantscope.graph.model import Model
from quantscope.images import ImageSource, source_name
from quantscope.kernels.arrays import array_module, to_device
from quantscope.kernels.quantize import quantize
from quantscope.preprocess import Normalise, Recipe, Stage, run_recipes
from quantscope.preprocess.baked import baked_input, baked_record, left_to_do, reordering_last
from quantscope.runtimes.inputs import RecipeSource, choose_recipe, fit_to_model, shape_text
from quantscope.runtimes.nvidia import cupy_obstacle, use_gpu
from quantscope.runtimes.plugins import SEE_DOCTOR
from quantscope.runtimes.source import Source
from quantscope.tensors import Array, InputSpec


@dataclass(frozen=True, eq=False)
class Sample:
    """One run's worth of input: an image, or with none the row `index` of the given tensors."""

    index: int
    image: ImageSource | None = None

    @property
    def name(self) -> str:
        if isinstance(self.image, Path):
            return self.image.name
        return f"{'input' if self.image is None else 'image'} {self.index}"

    @property
    def origin(self) -> str:
        return source_name(self.image) if isinstance(self.image, Path) else self.name


@dataclass
class Fed:
    """Each side's arrays by input name, and the stages that led to the first picture input."""

    reference: dict[str, Array] = field(default_factory=dict)
    candidate: dict[str, Array] = field(default_factory=dict)
    stages: list[Observed] = field(default_factory=list)


class Feeder:
    """`tensors` are keyed by the input's name in either model. Every other input gets the image.

    A candidate on a GPU that CuPy can use has its recipe run there, and gets CuPy arrays.
    """

    def __init__(
        self,
        sources: tuple[Source, Source],
        recipes: tuple[RecipeSource | None, RecipeSource | None],
        tensors: Mapping[str, np.ndarray],
    ) -> None:
        self.specs = _matched_inputs(*sources)
        provider = sources[1].provider
        self._obstacle = cupy_obstacle(provider.device) if provider.is_nvidia else ""
        self._gpu = provider.device if provider.is_nvidia and not self._obstacle else None
        self._tensors = self._by_reference_name(tensors)
        self._sources = sources
        self._baked = {
            name: [
                baked_input(s.model.metadata, i.name) for s, i in zip(sources, specs, strict=True)
            ]
            for name, specs in self.specs.items()
        }
        self.recipe: Recipe | None = None
        self.candidate_recipe: Recipe | None = None
        self.recipes: dict[str, tuple[Recipe, Recipe]] = {}
        for name, specs in self.specs.items():
            if name not in self._tensors:
                self.recipes[name] = self._fit(sources, specs, recipes)

    @property
    def notes(self) -> list[str]:
        note = f"{self._obstacle}, so preprocessing and statistics ran on the CPU. {SEE_DOCTOR}"
        folded = any(each and not each.entry for sides in self._baked.values() for each in sides)
        fold = (
            "Normalisation is folded into the first convolution, so its weights differ by design."
        )
        return [note] * bool(self._obstacle) + [fold] * folded

    @property
    def alike_inputs(self) -> dict[str, str]:
        """The candidate's first tensors, with their references, that hold the same values."""
        alike = {}
        for name, (_, candidate) in self.specs.items():
            names = [name, candidate.name]
            if not self._takes_alike(name):
                # Behind the nodes that baking added, a model has its old input again.
                sides = zip(self._baked[name], names, strict=True)
                names = [baked.entry if baked else own for baked, own in sides]
                if not any(self._baked[name]):
                    continue
            if all(n in s.flow.by_name for n, s in zip(names, self._sources, strict=True)):
                alike[names[1]] = names[0]
        return alike

    def _takes_alike(self, name: str) -> bool:
        ours, theirs = (each and (each.channels, each.dtype) for each in self._baked[name])
        return ours == theirs and (name not in self.recipes or _same_meaning(*self.recipes[name]))

    @property
    def batch_sizes(self) -> tuple[int, int]:
        """How many copies of an image each side is fed."""
        reference, candidate = (
            max((_fixed_batch(specs[side]) for specs in self.specs.values()), default=1)
            for side in (0, 1)
        )
        return reference, candidate

    def layouts(self, side: int) -> dict[str, str]:
        return {specs[side].name: specs[side].layout for specs in self.specs.values()}

    def samples(self, images: Sequence[ImageSource]) -> list[Sample]:
        if images and not self.recipes:
            raise InputError(
                "Every input is given as a tensor, so no image is used. Leave them out."
            )
        if self.recipes and not images:
            names = ", ".join(f"'{name}'" for name in self.recipes)
            raise InputError(f"Nothing feeds {names}. Give --images, or --input NAME=FILE.npy.")
        if images:
            return [Sample(index, image) for index, image in enumerate(images)]
        return [Sample(index) for index in range(max(map(self._rows, self._tensors), default=1))]

    def feed(self, sample: Sample) -> Fed:
        fed = Fed()
        runs = []
        on_gpu = (False, self._gpu is not None)
        if self._gpu is not None:
            use_gpu(self._gpu)
        if sample.image is not None:
            recipes = [recipe for pair in self.recipes.values() for recipe in pair]
            runs = run_recipes(recipes, sample.image, gpu=on_gpu * len(self.recipes))
        if runs:
            first = next(iter(self.recipes))
            fed.stages = _stage_pairs(runs[0], runs[1], self._takes_alike(first))
            if any(self._baked[first]):
                fed.stages = [stage for stage in fed.stages if _in_one_order(stage)]
        pictures = (stages[-1].tensor.data for stages in runs)
        for name, specs in self.specs.items():
            for arrays, spec, up in zip((fed.reference, fed.candidate), specs, on_gpu, strict=True):
                array = next(pictures) if name in self.recipes else self._given(name, spec, sample)
                array = to_device(array) if up else array
                # A model with a fixed batch gets the one input in every place.
                repeats = _fixed_batch(spec) if array.ndim and len(array) == 1 else 1
                arrays[spec.name] = _repeated(array, repeats)
        return fed

    def _fit(
        self,
        sources: tuple[Source, Source],
        specs: tuple[InputSpec, InputSpec],
        given: tuple[RecipeSource | None, RecipeSource | None],
    ) -> tuple[Recipe, Recipe]:
        reference, candidate = sources
        if not specs[0].layout:
            raise InputError(
                f"Input '{specs[0].name}' of {reference.model.name} is {specs[0].dtype} "
                f"{shape_text(specs[0].shape)}, not a picture. Give it with "
                f"--input {specs[0].name}=FILE.npy."
            )
        self.recipe = self.recipe or _whole_recipe([reference.model, candidate.model], given[0])
        if given[1] is not None:
            self.candidate_recipe = choose_recipe(candidate.model, given[1])
        baked = self._baked[specs[0].name]
        ours, theirs = (
            left_to_do(reordering_last(recipe) if any(baked) else recipe, own)
            for recipe, own in zip(
                (self.recipe, self.candidate_recipe or self.recipe), baked, strict=True
            )
        )
        spec, fitted = fit_to_model(ours, reference.model, specs[0])
        if self.candidate_recipe:
            return fitted, fit_to_model(theirs, candidate.model, specs[1], spec)[1]
        shared = fit_to_model(theirs, candidate.model, specs[1], spec)
        if shared[1].output_size and not fitted.output_size:
            # Quantizing for a device often fixes a size that the float model leaves free.
            fitted = fit_to_model(ours, reference.model, specs[0], shared[0])[1]
        return fitted, shared[1]

    def _by_reference_name(self, tensors: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        names = {spec.name: name for name, specs in self.specs.items() for spec in specs[::-1]}
        for name in tensors.keys() - names.keys():
            known = ", ".join(self.specs)
            raise InputError(f"The models have no input named '{name}'. They have: {known}.")
        return {names[name]: array for name, array in tensors.items()}

    def _rows(self, name: str) -> int:
        """A stack of pictures is fed one at a time; any other tensor goes in whole."""
        array, spec = self._tensors[name], self.specs[name][0]
        stacked = spec.layout.startswith("N") and array.ndim == len(spec.shape)
        return len(array) if stacked else 1

    def _given(self, name: str, spec: InputSpec, sample: Sample) -> Array:
        array, own = self._tensors[name], self.specs[name][0]
        if (rows := self._rows(name)) > 1:
            if sample.index >= rows:
                raise InputError(
                    f"The tensor for '{name}' has {rows} rows, too few. Give one an image."
                )
            array = array[sample.index : sample.index + 1]
        if array.ndim + 1 == len(spec.shape):
            array = array[None]
        if sorted(own.layout) == sorted(spec.layout) and array.ndim == len(own.layout):
            array = array.transpose([own.layout.index(axis) for axis in spec.layout])
        _check_shape(array, spec)
        return np.array(_converted(array, spec), order="C")


def _whole_recipe(models: Sequence[Model], given: RecipeSource | None) -> Recipe:
    """A baked model knows the recipe of the model that it was made from, too."""
    record = next(filter(None, (baked_record(model.metadata) for model in models)), None)
    return record.whole_recipe() if record and given is None else choose_recipe(models[0], given)


def _matched_inputs(reference: Source, candidate: Source) -> dict[str, tuple[InputSpec, InputSpec]]:
    theirs = {spec.name: spec for spec in candidate.inputs}
    names = match_names([spec.name for spec in reference.inputs], list(theirs))
    if not len(names) == len(theirs) == len(reference.inputs):
        raise ModelError(
            f"{reference.model.name} has {len(reference.inputs)} input(s) and "
            f"{candidate.model.name} has {len(theirs)}. Compare two forms of one model."
        )
    return {spec.name: (spec, theirs[names[spec.name]]) for spec in reference.inputs}


def _fixed_batch(spec: InputSpec) -> int:
    return (spec.shape[0] or 1) if spec.layout.startswith("N") else 1


def _repeated(array: Array, times: int) -> Array:
    return array_module(array).concatenate([array] * times) if times > 1 else array


def _check_shape(array: np.ndarray, spec: InputSpec) -> None:
    wanted = (None, *spec.shape[1:]) if _fixed_batch(spec) > 1 else spec.shape
    if wanted and any(
        need not in (None, have) for need, have in zip_longest(wanted, array.shape, fillvalue=-1)
    ):
        raise InputError(
            f"The tensor for '{spec.name}' has shape {list(array.shape)}, but the model takes "
            f"{shape_text(spec.shape)}. Transpose or reshape it."
        )


def _converted(array: np.ndarray, spec: InputSpec) -> np.ndarray:
    if spec.quantization and array.dtype.kind == "f":
        return quantize(array, spec.quantization)
    with np.errstate(all="ignore"):
        converted = array.astype(spec.dtype)
    if converted.dtype.kind != "f" and not np.array_equal(converted, array):
        raise InputError(
            f"The tensor for '{spec.name}' has values that {spec.dtype} cannot hold. "
            f"Save it as {spec.dtype}."
        )
    return converted


def _same_meaning(reference: Recipe, candidate: Recipe) -> bool:
    """False where one model normalises for itself, and so takes raw pixels."""
    if reference.gives_pixels == candidate.gives_pixels:
        return True
    raw, other = (reference, candidate) if reference.gives_pixels else (candidate, reference)
    unchanged = all(step == Normalise() for step in other.steps if isinstance(step, Normalise))
    if other.call:
        unchanged = raw.call is not None and raw.call.function is other.call.function
    return unchanged and getattr(raw.steps[-1], "dtype", "") != "int8"


def _stage_pairs(
    reference: Sequence[Stage], candidate: Sequence[Stage], alike: bool
) -> list[Observed]:
    """Stages by name. One that a side lacks is set against that side's latest."""
    if not alike:
        reference, candidate = (
            [s for s in side if _is_pixels(s)] for side in (reference, candidate)
        )
    if any(stage.name == "preprocessed" for stage in (*reference, *candidate)):
        reference, candidate = _in_one_stage(reference), _in_one_stage(candidate)
    ours, theirs = ([stage.name for stage in side] for side in (reference, candidate))
    observed, expected, found = [], reference[0], candidate[0]
    for _, start, end, other_start, other_end in SequenceMatcher(None, ours, theirs).get_opcodes():
        for left, right in zip_longest(reference[start:end], candidate[other_start:other_end]):
            expected, found = left or expected, right or found
            name = (left or right).name
            observed.append(
                Observed(Pair("stage", name, name, (right or left).description), expected, found)
            )
    return observed


def _in_one_stage(stages: Sequence[Stage]) -> list[Stage]:
    """A function's steps cannot be seen, so those of a recipe beside it count as one too."""
    ending = [stage for stage in stages if stage.name in ("transposed", "cast", "quantized")]
    last = stages[len(stages) - len(ending) - 1]
    return [stages[0], replace(last, name="preprocessed"), *ending]


def _in_one_order(stage: Observed) -> bool:
    return len({getattr(side, "channels", "") for side in (stage.expected, stage.found)}) == 1


def _is_pixels(stage: Stage) -> bool:
    return stage.name not in ("preprocessed", "normalised", "transposed", "cast", "quantized")
