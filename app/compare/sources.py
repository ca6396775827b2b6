"""From what a user names to the two sources of a comparison."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from quantscope.compare.dump_hints import hints_from, stated_tensor
from quantscope.compare.dump_source import DumpSource
from quantscope.compare.feeding import Feeder
from quantscope.compare.simulating import simulate
from quantscope.dumps import Hints, read_scale_table
from quantscope.dumps.recognising import UNMARKED, recognise
from quantscope.errors import InputError, ModelError
from quantscope.graph.half import uses_half
from quantscope.graph.load import ModelSource, load_model
from quantscope.graph.model import Model, named_apart
from quantscope.graph.operators import is_quantized
from quantscope.runtimes.inputs import RecipeSource
from quantscope.runtimes.onnx_source import OnnxSource
from quantscope.runtimes.precision import Precision
from quantscope.runtimes.providers import Provider
from quantscope.runtimes.source import Source
from quantscope.runtimes.tflite_source import TfliteSource, is_tflite

SourceKind: TypeAlias = Literal["onnx", "tflite", "table", "dump"]


class Sources(NamedTuple):
    """`files` are all that the two were made from."""

    reference: Source
    candidate: Source
    files: list[Path]
    notes: list[str]


def kind_of(given: ModelSource) -> SourceKind:
    """By a file's content. One that is none of these is left to the reader that explains it."""
    path = Path(given) if isinstance(given, str | Path) else None
    if path is None or path.suffix.lower() == ".onnx" or not path.exists():
        return "onnx"
    if path.is_dir():
        return "dump"
    if is_tflite(path):
        return "tflite"
    found = recognise(path)
    if found.name == "a model" or (found is UNMARKED and _loads(path)):
        return "onnx"
    return "table" if found.scales else "dump"


def open_sources(
    reference: ModelSource,
    candidate: ModelSource | None,
    provider: Provider,
    precision: Precision | None,
    dump: Mapping[str, object],
    scales: Path | None,
    threads: int,
) -> Sources:
    if candidate is None and scales:
        candidate, scales = read_scale_table(scales, hints_from(dump)).path, None
    kinds = kind_of(reference), kind_of(reference if candidate is None else candidate)
    _check(reference, candidate, kinds, dump, scales)
    hints, tensor = hints_from(dump, scales), stated_tensor(dump)
    given = reference if candidate is None else candidate
    if kinds[1] != "onnx" and not (provider.is_cpu and precision is None):
        raise InputError(
            f"{given} is no ONNX model, so no provider or precision applies. Leave them out."
        )
    model = load_model(reference) if kinds[0] == "onnx" else None
    other = None if kinds[1] != "onnx" else model if candidate is None else load_model(candidate)
    if model and other and model.path != other.path:
        model, other = named_apart([model, other])
    # Of two dumps, the candidate is the one that the hints describe.
    own = Hints(input_list=hints.input_list) if kinds[1] == "dump" else hints
    expected = (
        OnnxSource(model, Provider(), "fp32", threads)
        if model
        else _opened(reference, kinds[0], own, tensor, threads)
    )
    notes: list[str] = []
    found: Source
    if kinds[1] == "table":
        other, notes = simulate(expected.flow, read_scale_table(_path(given), hints))
        found = OnnxSource(other, provider, None, threads)
        found.info = replace(found.info, precision="simulated from its scales")
    elif other:
        found = OnnxSource(other, provider, precision, threads)
    else:
        found = _opened(given, kinds[1], hints, tensor, threads)
    if "dump" not in kinds:
        plainly_run = kinds[1] == "onnx" and provider.is_cpu and precision is None
        _check_order(model or expected.model, found.model, plainly_run)
    files = [*_files(expected, model), *_files(found, other)]
    return Sources(expected, found, files + [_path(given)] * (kinds[1] == "table"), notes)


def feeder_for(
    sources: Sources,
    recipes: tuple[RecipeSource | None, RecipeSource | None],
    tensors: Mapping[str, np.ndarray],
) -> Feeder:
    """A dump takes no input, so the model beside it is fed in its place too."""
    reference, candidate = sources.reference, sources.candidate
    if isinstance(candidate, DumpSource):
        if recipes[1] is not None:
            raise InputError(
                f"{candidate.model.name} is a dump, so no recipe runs for it. "
                "Leave --candidate-recipe out."
            )
        candidate = reference
    elif isinstance(reference, DumpSource):
        reference, recipes = candidate, (recipes[1] or recipes[0], None)
    return Feeder((reference, candidate), recipes, tensors)


def check_simulation(reference: Source, simulation: ModelSource) -> None:
    if isinstance(reference, DumpSource) or kind_of(simulation) == "dump":
        raise InputError(
            "A simulation is a quantized model or a scale table, and needs the float model as the "
            "reference. Give the dump as the candidate."
        )


def _opened(
    given: ModelSource, kind: SourceKind, hints: Hints, tensor: str, threads: int
) -> Source:
    path = _path(given)
    return TfliteSource(path, threads) if kind == "tflite" else DumpSource(path, hints, tensor)


def _files(source: Source, model: Model | None) -> list[Path]:
    return source.files if isinstance(source, DumpSource) else (model or source.model).files


def _path(given: ModelSource) -> Path:
    return Path(given) if isinstance(given, str | Path) else Path()


def _loads(path: Path) -> bool:
    try:
        return bool(load_model(path))
    except ModelError:
        return False


def _check(
    reference: ModelSource,
    candidate: ModelSource | None,
    kinds: tuple[SourceKind, SourceKind],
    dump: Mapping[str, object],
    scales: Path | None,
) -> None:
    if kinds[0] == "table":
        raise InputError(f"{reference} is a scale table. Give the float model first, and then it.")
    if kinds[0] == "dump" and candidate is None:
        raise InputError(
            f"{reference} is no model. Give a model or another dump to compare it with."
        )
    if kinds[1] == "table" and kinds[0] != "onnx":
        raise InputError(
            f"The scales of {candidate} apply to an ONNX model, which {reference} is not. "
            "Give the float ONNX model as the reference."
        )
    if scales and "dump" not in kinds:
        raise InputError(
            f"{scales} can describe a dump or be the candidate, but not change another candidate. "
            "Leave out one of the two."
        )
    if dump and "dump" not in kinds and kinds[1] != "table":
        raise InputError("Neither side is a dump, so no hint applies. Leave --dump out.")


def _check_order(reference: Model, candidate: Model, plainly_run: bool) -> None:
    """An fp16 reference is widened, so against float32 on the CPU its faults would not show."""
    if is_quantized(candidate):
        return
    if is_quantized(reference):
        form, cure = "quantized", ""
    elif plainly_run and uses_half(reference) and not uses_half(candidate):
        form, cure = "fp16", " To keep this order, add --precision fp32."
    else:
        return
    raise ModelError(
        f"The reference, {reference.name}, is {form} and the candidate, {candidate.name}, is not. "
        f"They look swapped: give the float model first.{cure}"
    )
