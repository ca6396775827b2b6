"""The role of each file that is dropped on the window, by what it holds."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from quantscope.compare.settings import Settings
from quantscope.compare.sources import kind_of
from quantscope.dumps import arrays, is_dump, text
from quantscope.dumps.recognising import UNMARKED, recognise
from quantscope.errors import ImageError, InputError, ModelError
from quantscope.files import mistake, read_text
from quantscope.graph.half import uses_half
from quantscope.graph.load import load_model
from quantscope.graph.operators import is_quantized
from quantscope.images import IMAGE_SUFFIXES, find_images, thumbnail
from quantscope.images.frame_files import is_frame_name
from quantscope.preprocess import load_recipe
from quantscope.runtimes.tflite_source import TfliteSource, is_tflite
from quantscope.view.workspace import MODEL_SUFFIXES

_ARCHIVES = (arrays.NPZ, arrays.SAFETENSORS)
_BY_SUFFIX = {
    ".toml": "recipe",
    ".json": "recipe",
    ".csv": "labels",
    ".tsv": "labels",
    ".txt": "classes",
    ".names": "classes",
}


def changes_for(paths: Sequence[Path], now: Settings) -> tuple[dict[str, Any], list[Path]]:
    """The settings that these files change, and the strays among them that were passed over.

    Each file is looked into now: a mistake must not wait for the rest to be dropped.
    """
    found: dict[str, list[Path]] = defaultdict(list)
    for path in paths:
        found[_role(path)].append(path)
    if len(found["stray"]) == len(paths):
        raise InputError(_about_stray(paths[0]))
    for path in (*found["labels"], *found["classes"]):
        read_text(path)
    for path in found["recipe"]:
        load_recipe(path)
    # One damaged image among others is listed as skipped.
    if len(images := find_images(found["images"])) == 1:
        thumbnail(images[0], 1)
    return _changes(found, now), found["stray"]


def _changes(found: Mapping[str, list[Path]], now: Settings) -> dict[str, Any]:
    """Beside a dump, a quantized model is its simulation."""
    if len(found["model"]) > 2:
        raise InputError(
            f"{len(found['model'])} models were dropped. Drop a reference and a candidate."
        )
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
    if suffix in IMAGE_SUFFIXES or is_frame_name(path.name):
        return "images"
    usual = _BY_SUFFIX.get(suffix, "stray")
    if suffix == ".toml" or path.name.endswith("config.json"):
        return usual
    found = recognise(path)
    if found.scales:
        return "table"
    if found.name == text.TEXT and usual != "stray":
        # Classes may be named by digits, and labels be a column of them.
        with path.open("rb") as stream:
            return "dump" if b"." in stream.read(4096) else usual
    if found is UNMARKED:
        return "model" if kind_of(path) == "onnx" else "images" if _is_image(path) else usual
    if found.name in ("text", "empty"):
        return usual
    # Bare numbers can start like anything, so only what claims to be an archive is doubted.
    if found.tensors and (found.name not in _ARCHIVES or suffix == ".npz"):
        return "dump"
    # A vendor's other files go as dumps too, whose reader says what they are.
    return usual if mistake(path, "a dump") else "dump"


def _is_image(path: Path) -> bool:
    with suppress(ImageError):
        return thumbnail(path, 1) is not None
    return False


def _about_stray(path: Path) -> str:
    if path.suffix.lower() == ".py":
        return f"A dropped file is never run. To decode with {path.name}, choose it under Task."
    return mistake(path, "a model, an image or a dump") or (
        f"{path} is of no kind that quantscope reads. Drop ONNX or TFLite models, images, a "
        "recipe or a project. If it holds a tensor's bytes, import it under Candidate."
    )


def _widest_first(dropped: Sequence[Path], known: Path | None) -> list[Path]:
    """The reference is the one in the wider types. A model dropped alone joins the `known` one."""
    ranks = {path: _narrowness(path) for path in dropped}
    if known and len(dropped) == 1 and known not in dropped:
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
