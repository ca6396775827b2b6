"""What ran, in enough detail to run it again."""

import hashlib
import platform
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

import onnx

from quantscope.compare.comparison import Comparison
from quantscope.graph.model import Model
from quantscope.preprocess import Recipe, describe
from quantscope.view import text

_PACKAGES = (
    *("quantscope", "onnxruntime-gpu", "onnxruntime", "onnx", "numpy", "pillow"),
    *("opencv-python-headless", "cupy-cuda13x", "cupy-cuda12x", "onnxruntime-ep-webgpu"),
)


class Fingerprint(NamedTuple):
    name: str
    size: int
    sha256: str


def fingerprints(comparison: Comparison) -> list[Fingerprint]:
    """Of the models, their external data and the recipe's file, as `sha256sum` gives them."""
    prints = []
    for side in ("reference", "candidate"):
        given = comparison.arguments[side]
        if isinstance(given, onnx.ModelProto):
            prints.append(_of_bytes(f"{side}, in memory", given.SerializeToString()))
        elif isinstance(given, Model) and not given.path:
            prints.append(_of_bytes(f"{side}, in memory", given.serialized()))
    recipes = comparison.feeder.recipe, comparison.feeder.candidate_recipe
    named = [
        *comparison.reference.model.files,
        *comparison.candidate.model.files,
        *(Path(recipe.name) for recipe in recipes if recipe),
    ]
    files = [file for file in dict.fromkeys([*named, *comparison.files]) if file.is_file()]
    prints += [_of_file(file) for file in files if file in named]
    # A device's dumps are many, and are often named after the photographs.
    if rest := [_of_file(file) for file in files if file not in named]:
        hashes = "".join(sorted(f"{each.sha256}\n" for each in rest))
        name = f"{text.counted(len(rest), 'other file')}: the hash of their sorted hashes"
        prints.append(_of_bytes(name, hashes.encode())._replace(size=sum(e.size for e in rest)))
    return prints


def recipe_steps(comparison: Comparison) -> dict[str, list[str]]:
    """The steps as they were fitted to the models, once where both sides have the same."""
    fitted: tuple[Recipe, ...] = next(iter(comparison.feeder.recipes.values()), ())
    steps = [[describe(step) for step in recipe.steps] for recipe in fitted]
    if steps and steps[0] == steps[1]:
        return {"Steps": steps[0]}
    return dict(zip(("Reference's steps", "Candidate's steps"), steps, strict=False))


def versions() -> list[str]:
    found = []
    for package in _PACKAGES:
        try:
            found.append(f"{package} {metadata.version(package)}")
        except metadata.PackageNotFoundError:
            continue
    system = f"{platform.system()} {platform.machine()}"
    return [*found, f"Python {platform.python_version()}", system]


def _of_bytes(name: str, content: bytes) -> Fingerprint:
    return Fingerprint(name, len(content), hashlib.sha256(content).hexdigest())


def _of_file(file: Path) -> Fingerprint:
    with file.open("rb") as stream:
        digest = hashlib.file_digest(stream, "sha256").hexdigest()
    return Fingerprint(file.name, file.stat().st_size, digest)
