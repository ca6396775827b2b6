"""Arguments that several commands share."""

from collections.abc import Mapping
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from quantscope.compare.dump_hints import KEYS
from quantscope.compare.settings import TASKS, Settings, check_task, decoder_parts
from quantscope.errors import InputError

LIMIT_MISSED, UNUSABLE_INPUT, OWN_FAULT, INTERRUPTED = 1, 2, 3, 130


class Precision(StrEnum):
    FP32 = "fp32"
    FP16 = "fp16"


Reference = Annotated[Path, typer.Argument(metavar="REFERENCE", help="The float ONNX model.")]
Candidate = Annotated[
    Path | None,
    typer.Argument(
        metavar="CANDIDATE",
        help="The model as deployed, a dump or a scale table. "
        "Left out: REFERENCE under --provider and --precision.",
    ),
]
Images = Annotated[
    list[str] | None,
    typer.Option("--images", metavar="PATH", help="A file, a folder or a glob. Can be repeated."),
]
Recipe = Annotated[
    str | None,
    typer.Option(
        metavar="R",
        help="A preset, a TOML recipe, or a Hugging Face or timm config. "
        "Left out: what the model's metadata or a file beside it says.",
    ),
]
CandidateRecipe = Annotated[
    str | None, typer.Option(metavar="R", help="Different preprocessing for the candidate.")
]
Provider = Annotated[
    str, typer.Option(metavar="P", help="Where the candidate runs: cpu, cuda, tensorrt, webgpu…")
]
ProviderOptions = Annotated[
    list[str] | None,
    typer.Option(
        "--provider-option", metavar="KEY=VALUE", help="For the provider. Can be repeated."
    ),
]
PrecisionOption = Annotated[
    Precision | None,
    typer.Option(case_sensitive=False, help="Run the candidate in this floating-point type."),
]
Inputs = Annotated[
    list[str] | None,
    typer.Option("--input", metavar="NAME=FILE.npy", help="Feed a tensor. Can be repeated."),
]
Labels = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Rows of file name and class, for top-1.")
]
Classes = Annotated[Path | None, typer.Option(metavar="FILE", help="Class names, one a line.")]
Task = Annotated[
    str | None,
    typer.Option(metavar="NAME", help=f"How to read the outputs: {', '.join(TASKS)}."),
]
Decoder = Annotated[
    str | None,
    typer.Option(
        metavar="FILE.py:FUNCTION",
        help="Your function from the outputs to boxes, scores or a mask. The file is run.",
    ),
]
DumpHints = Annotated[
    list[str] | None,
    typer.Option(
        "--dump",
        metavar="KEY=VALUE",
        help=f"What a dump does not say of itself: {', '.join(KEYS)}.",
    ),
]
Scales = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A scale table, or the scales of a dump.")
]
Simulation = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="A quantized model or scale table, to set beside a dump."),
]
Limit = Annotated[int | None, typer.Option(metavar="N", min=1, help="Use the first N images.")]


def _report(what: str, start: bytes, *suffixes: str) -> Any:
    def checked(path: Path | None) -> Path | None:
        from quantscope.files import check_report

        if path:
            check_report(path, suffixes, start)
        return path

    return typer.Option(f"--{suffixes[0][1:]}", metavar="FILE", help=what, callback=checked)


Json = Annotated[Path | None, _report("Write the whole result as JSON.", b"{", ".json")]
Html = Annotated[
    Path | None, _report("Write a report that stands on its own.", b"<!", ".html", ".htm")
]


def settings(given: Mapping[str, Any]) -> Settings:
    """From a command's arguments, by their names."""
    return Settings(
        reference=given["reference"],
        candidate=given["candidate"],
        images=tuple(given["images"] or ()),
        recipe=given["recipe"],
        candidate_recipe=given["candidate_recipe"],
        provider=given["provider"],
        provider_options=assignments(given["provider_option"], "--provider-option"),
        precision=given["precision"] and given["precision"].value,
        inputs=assignments(given["inputs"], "--input"),
        labels=given["labels"],
        classes=given["classes"],
        task=_task(given.get("task"), given.get("decoder")),
        dump=assignments(given.get("dump"), "--dump"),
        scales=given.get("scales"),
        simulation=given.get("simulation"),
    )


def _task(name: str | None, decoder: str | None) -> str | None:
    if decoder is None:
        return None if name is None else check_task(name)
    if name is not None:
        raise InputError("--task and --decoder both say how to read the outputs. Give one.")
    decoder_parts(decoder)
    return decoder


def assignments(given: list[str] | None, option: str) -> dict[str, str]:
    pairs = [entry.partition("=") for entry in given or []]
    for name, _, value in pairs:
        if not name or not value:
            raise InputError(f"{option} {name} is not of the form NAME=VALUE. Give both parts.")
    return {name: value for name, _, value in pairs}
