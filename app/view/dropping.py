"""The role of each file that is dropped on the window, by what it holds."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from quantscope.compare.settings import Settings
from quantscope.compare.sources import kind_of
from quantscope.dumps import is_dump, text
from quantscope.dumps.recognising import UNMARKED, recognise
from quantscope.errors import InputError, ModelError
from quantscope.graph.half import uses_half
from quantscope.graph.load import load_model
from quantscope.graph.operators import is_quantized
from quantscope.images import IMAGE_SUFFIXES
from quantscope.runtimes.tflite_source import TfliteSource, is_tflite
from quantscope.view.workspace import MODEL_SUFFIXES

_BY_SUFFIX = {
    ".toml": "recipe",
    ".json": "recipe",
    ".csv": "labels",
    ".tsv": "labels",
    ".txt": "classes",
    ".names": "classes",
}


def changes_for(paths: Sequence[Path], now: Settings) -> dict[str, Any]:
    """The settings that these files change. Beside a dump, a quantized model is its simulation."""
    found: dict[str, list[Path]] = defaultdict(list)
    for path in paths:
        found[_role(path)].append(path)
    for role in ("dump", "table"):
        if len(found[role]) > 1:
            raise InputError(
                f"{len(found[role])} {role}s were dropped. Drop one, or the folder that holds them."
            )
    changes: dict[str, Any] = {r: found[r][-1] for r in ("labels", "classes") if found[r]}
    changes |= {"recipe": str(found["recipe"][-1])} if found["recipe"] else {}
    changes |= {"images": tuple(found["images"])} if found["images"] else {}
    models = _widest_first(found["model"], now.reference)
    changes |= {"reference": models[0]} if models else {}
    stays = not now.reference or changes.get("reference", now.reference) == now.reference
    deployed = next(iter([*models[1:], *found["table"]]), None)
    if found["dump"]:
        kept = simulation_beside_a_dump(now) if stays else None
        return changes | {"candidate": found["dump"][0], "simulation": deployed or kept}
    if deployed:
        changes["simulation" if stays and has_dump(now) else "candidate"] = deployed
    return changes


def has_dump(settings: Settings) -> bool:
    return settings.candidate is not None and kind_of(settings.candidate) == "dump"


def simulation_beside_a_dump(now: Settings) -> Path | None:
    """A model or table that a dump displaces as the candidate stays on, as its simulation."""
    return now.simulation if has_dump(now) else now.candidate


def _role(path: Path) -> str:
    suffix = path.suffix.lower()
    if path.is_dir():
        has_images = any(file.suffix.lower() in IMAGE_SUFFIXES for file in path.rglob("*"))
        return "dump" if not has_images and is_dump(path) else "images"
    if suffix in MODEL_SUFFIXES:
        return "model"
    usual = _BY_SUFFIX.get(suffix, "images")
    if suffix in (*IMAGE_SUFFIXES, ".toml") or path.name.endswith("config.json"):
        return usual
    found = recognise(path) if path.is_file() else UNMARKED
    if found.scales:
        return "table"
    if found.name == text.TEXT and usual != "images":
        # Classes may be named by digits, and labels be a column of them.
        with path.open("rb") as stream:
            return "dump" if b"." in stream.read(4096) else usual
    # A vendor's other files go as dumps too, whose reader says what they are.
    return usual if found is UNMARKED or found.name in ("text", "empty") else "dump"


def _widest_first(dropped: Sequence[Path], known: Path | None) -> list[Path]:
    """The reference is the one in the wider types. A model dropped alone joins the `known` one."""
    if len(dropped) < 2 and (not dropped or known in (None, *dropped)):
        return list(dropped)
    ranks = {path: _narrowness(path) for path in dropped}
    if known and len(dropped) == 1:
        # If that one cannot be read, this one is meant to take its place.
        with suppress(ModelError):
            ranks = {known: _narrowness(known), **ranks}
    return sorted(ranks, key=ranks.__getitem__)


def _narrowness(path: Path) -> tuple[bool, bool, bool]:
    if is_tflite(path):
        model = TfliteSource(path).model
        return is_quantized(model), any(n.op_type == "Cast" for n in model.graph.node), True
    model = load_model(path)
    return is_quantized(model), uses_half(model), False
