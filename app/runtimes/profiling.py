"""Timing models on providers and shapes, side by side."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from quantscope.cancel import Cancel
from quantscope.errors import Cancelled, InputError, ModelError
from quantscope.graph.load import ModelSource, load_model
from quantscope.graph.model import Model, named_apart
from quantscope.runtimes.inputs import MAX_INPUT_ELEMENTS, input_specs, shape_text
from quantscope.runtimes.precision import Precision, deployed
from quantscope.runtimes.provider_options import parse_shapes
from quantscope.runtimes.providers import Provider, providers_named
from quantscope.runtimes.session import check_provider
from quantscope.runtimes.timing import Feeds, Timing, time_model
from quantscope.tensors import InputSpec

_FREE_SIZES = {"N": 1, "C": 3, "H": 224, "W": 224}


@dataclass(frozen=True)
class Profile:
    """`groups` has the timings of each shape. `complete` is False after a cancel or Ctrl-C.

    `failures` are the messages of the models that a provider could not load or run.
    """

    groups: list[list[Timing]]
    failures: list[str]
    complete: bool = True

    @property
    def timings(self) -> list[Timing]:
        return [timing for group in self.groups for timing in group]


def profile(
    models: Sequence[ModelSource],
    providers: Sequence[str | Provider] = ("cpu",),
    *,
    options: Mapping[str, str] | None = None,
    precision: Precision | None = None,
    shapes: Sequence[str] = (),
    inputs: Feeds | None = None,
    seconds: float = 1.0,
    threads: int = 0,
    progress: Callable[[int, int], None] | None = None,
    cancel: Cancel | None = None,
) -> Profile:
    """Time each model on each provider at each shape, for about `seconds` of steady runs.

    A shape is `1x3x320x320`, or `NAME:1x3x320x320,OTHER:1x2`. An input gets noise unless `inputs`
    has it. `options` go to each provider, given by name, that takes them, and `precision` to those
    other than the CPU. `progress` gets the number of timings done, and of all.
    """
    cancel = cancel or Cancel()
    chosen = _providers(providers, options or {}, precision)
    loaded = named_apart([load_model(model) for model in models])
    deployments = [
        deployed(model, provider, None if provider.is_cpu else precision)
        for model, provider in product(loaded, chosen)
    ]
    cases = [
        (index, deployment, _sized(deployment.model, shape, inputs or {}))
        for (index, shape), deployment in product(enumerate(shapes or [""]), deployments)
    ]
    result = Profile([[] for _ in shapes or [""]], [])
    for done, (index, deployment, specs) in enumerate(cases):
        if progress:
            progress(done, len(cases))
        feeds = {spec.name: _values(spec, inputs or {}) for spec in specs}
        try:
            cancel.check()
            result.groups[index].append(time_model(deployment, feeds, seconds, threads, cancel))
        except ModelError as error:
            result.failures.append(str(error).replace("the recipe gives", "--shape gives"))
        except (Cancelled, KeyboardInterrupt):
            if not result.timings:
                raise
            return replace(result, complete=False)
    if not result.timings:
        raise ModelError(result.failures[0])
    return result


def _providers(
    given: Sequence[str | Provider], options: Mapping[str, str], precision: Precision | None
) -> list[Provider]:
    names = [each for each in given if isinstance(each, str)]
    providers = providers_named(names, options) if names else []
    providers += [each for each in given if isinstance(each, Provider)]
    if precision and all(provider.is_cpu for provider in providers):
        raise InputError(
            "The CPU runs a model as its file has it, so there is nothing for --precision to "
            "change. Add another --provider."
        )
    for provider in providers:
        check_provider(provider)
    return providers


def _sized(model: Model, text: str, inputs: Feeds) -> list[InputSpec]:
    """The model's inputs, with every size settled."""
    specs = input_specs(model)
    try:
        given = parse_shapes(text) if text else {}
    except ValueError:
        raise InputError(
            f"--shape {text} is not a shape. Write it as 1x3x224x224, or as NAME:1x3x224x224."
        ) from None
    if "" in given and specs:
        given[next((spec for spec in specs if spec.layout), specs[0]).name] = given.pop("")
    for name in given.keys() & inputs.keys():
        raise InputError(f"Input '{name}' is given both a tensor and a shape. Leave one out.")
    given |= {name: array.shape for name, array in inputs.items()}
    for name in given.keys() - {spec.name for spec in specs}:
        known = ", ".join(spec.name for spec in specs)
        raise InputError(f"{model.name} has no input named '{name}'. It has: {known}.")
    # Inputs left unsaid usually share their batch with the others.
    batch = next((shape[0] for shape in given.values() if shape), 1)
    return [replace(s, shape=_shape(model, s, given.get(s.name), batch)) for s in specs]


def _shape(
    model: Model, spec: InputSpec, given: tuple[int, ...] | None, batch: int
) -> tuple[int, ...]:
    subject = f"Input '{spec.name}' of {model.name} has shape {shape_text(spec.shape)}"
    if given is None:
        free = _FREE_SIZES | {"N": batch}
        axes = spec.layout or "N".ljust(len(spec.shape), "*")
        given = tuple(size or free.get(a, 0) for size, a in zip(spec.shape, axes, strict=False))
        if not all(given):
            raise InputError(f"{subject}. Give its free sizes with --shape {spec.name}:…")
    elif spec.shape and (
        len(given) != len(spec.shape)
        or any(need not in (None, have) for need, have in zip(spec.shape, given, strict=True))
    ):
        raise InputError(f"{subject}, so it cannot take {list(given)}. Change only its free sizes.")
    if math.prod(given) > MAX_INPUT_ELEMENTS:
        raise InputError(
            f"Input '{spec.name}' of {model.name} would hold {math.prod(given):,} values, more "
            f"than {MAX_INPUT_ELEMENTS:,}. Give a smaller --shape."
        )
    return given


def _values(spec: InputSpec, inputs: Feeds) -> np.ndarray:
    if spec.name in inputs:
        return np.array(inputs[spec.name], spec.dtype, order="C")
    shape = tuple(size or 0 for size in spec.shape)
    random = np.random.default_rng(0)
    if np.dtype(spec.dtype).kind == "f":
        return np.asarray(random.random(shape, np.float32), spec.dtype)
    if spec.layout:
        return random.integers(0, 256, shape, np.uint8).astype(spec.dtype)
    return np.ones(shape, spec.dtype)  # The likeliest to be a valid index, size or mask.
