"""A comparison and its edits as a file, with paths relative to it."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path, PurePath
from typing import Literal

import msgspec

from quantscope.compare.dump_hints import with_files_moved
from quantscope.compare.edits import Edit
from quantscope.compare.settings import Settings
from quantscope.errors import InputError
from quantscope.files import read_text, replacing
from quantscope.preprocess import PRESETS, Recipe, parse_recipe, recipe_text

FORMAT = 1
# These name a library to load or a place to write, which a file from someone else must not do.
_RISKY_OPTIONS = (
    "path",
    "lib",
    "dir",
    "file",
    "dump",
    "prefix",
    "stream",
    "alloc",
    "free",
    "cache",
)


class Selection(msgspec.Struct, frozen=True):
    image: int = 0
    kind: str = ""
    tensor: str = ""
    channel: int | None = None


@dataclass(frozen=True)
class Project:
    settings: Settings
    edits: tuple[Edit, ...] = ()
    selection: Selection = Selection()  # noqa: RUF009 (it is frozen)

    @property
    def risks(self) -> list[str]:
        """Settings that run code or write files, and so need the consent of whoever opens this."""
        settings, safe = self.settings, self.without_risks().settings
        options = settings.provider_options.items() - safe.provider_options.items()
        return [
            *([f"run the Python function {settings.task}"] * (settings.task != safe.task)),
            *([f"load the library {settings.provider}"] * (settings.provider != safe.provider)),
            *(f"set the provider option {key}={value}" for key, value in sorted(options)),
        ]

    def without_risks(self) -> "Project":
        settings = self.settings
        if not settings.provider.replace("-", "").replace("_", "").isalnum():
            settings = replace(settings, provider="cpu", provider_options={})
        options = {k: v for k, v in settings.provider_options.items() if _is_harmless(k, v)}
        task = None if settings.runs_code else settings.task
        return replace(self, settings=replace(settings, provider_options=options, task=task))


class _Version(msgspec.Struct):
    format: int


class _Recipe(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    """A preset, a file, or a name with the text of a recipe that has no file."""

    preset: str = ""
    file: str = ""
    name: str = ""
    text: str = ""


class _Stored(_Version, omit_defaults=True, forbid_unknown_fields=True):
    reference: str
    candidate: str | None = None
    images: list[str] = []
    recipe: _Recipe | None = None
    candidate_recipe: _Recipe | None = None
    provider: str = "cpu"
    provider_options: dict[str, str] = {}
    precision: Literal["fp32", "fp16"] | None = None
    inputs: dict[str, str] = {}
    labels: str | None = None
    classes: str | None = None
    task: str | None = None
    edits: list[Edit] = []
    selection: Selection = Selection()
    dump: dict[str, str] = {}
    scales: str | None = None
    simulation: str | None = None


def save_project(project: Project, path: Path, inputs: Iterable[Path] = ()) -> None:
    settings, folder = project.settings, path.resolve().parent

    def relative(file: str | Path) -> str:
        # A link keeps its name: a download cache links `model.onnx` to a file named by its hash.
        place = Path(file).expanduser().absolute()
        place = place.parent.resolve() / place.name
        try:
            return PurePath(os.path.relpath(place, folder)).as_posix()
        except ValueError:  # On another drive.
            return place.as_posix()

    def recipe(given: str | Recipe | None) -> _Recipe | None:
        if isinstance(given, Recipe):
            return _Recipe(name=Path(given.name).name, text=recipe_text(given))
        if given is None:
            return None
        return (
            _Recipe(preset=given.lower())
            if given.lower() in PRESETS
            else _Recipe(file=relative(given))
        )

    assert settings.reference is not None
    stored = _Stored(
        FORMAT,
        relative(settings.reference),
        relative(settings.candidate) if settings.candidate else None,
        [relative(image) for image in settings.images],
        recipe(settings.recipe),
        recipe(settings.candidate_recipe),
        settings.provider,
        dict(settings.provider_options),
        settings.precision,
        {name: relative(file) for name, file in settings.inputs.items()},
        relative(settings.labels) if settings.labels else None,
        relative(settings.classes) if settings.classes else None,
        _moved(settings.task, relative),
        list(project.edits),
        project.selection,
        with_files_moved(settings.dump, relative),
        relative(settings.scales) if settings.scales else None,
        relative(settings.simulation) if settings.simulation else None,
    )
    with replacing(path, inputs) as stream:
        stream.write(msgspec.json.format(msgspec.json.encode(stored)) + b"\n")


def load_project(path: Path) -> Project:
    stored, folder = _read(path), path.resolve().parent

    def located(file: str) -> Path:
        return Path(os.path.normpath(folder / file))

    def recipe(given: _Recipe | None) -> str | Recipe | None:
        if given is None:
            return None
        if given.text:
            return parse_recipe(given.text, given.name)
        return given.preset or str(located(given.file))

    settings = Settings(
        reference=located(stored.reference),
        candidate=located(stored.candidate) if stored.candidate else None,
        images=tuple(map(located, stored.images)),
        recipe=recipe(stored.recipe),
        candidate_recipe=recipe(stored.candidate_recipe),
        provider=stored.provider,
        provider_options=stored.provider_options,
        precision=stored.precision,
        inputs={name: str(located(file)) for name, file in stored.inputs.items()},
        labels=located(stored.labels) if stored.labels else None,
        classes=located(stored.classes) if stored.classes else None,
        task=_moved(stored.task, located),
        dump=with_files_moved(stored.dump, located),
        scales=located(stored.scales) if stored.scales else None,
        simulation=located(stored.simulation) if stored.simulation else None,
    )
    return Project(settings, tuple(stored.edits), stored.selection)


def _read(path: Path) -> _Stored:
    text = read_text(path)
    try:
        version = msgspec.json.decode(text, type=_Version).format
        if version <= FORMAT:
            return msgspec.json.decode(text, type=_Stored)
    except (msgspec.DecodeError, RecursionError, InputError) as cause:
        raise InputError(
            f"{path} is not a whole quantscope project ({cause}). Use a copy of it."
        ) from cause
    raise InputError(f"{path} is from a newer quantscope (format {version}). Upgrade to open it.")


def _moved(task: str | None, move: Callable[[str], object]) -> str | None:
    """A decoder's file is stored relative to the project, like any other."""
    file, _, function = (task or "").rpartition(":")
    return f"{move(file)}:{function}" if file else task


def _is_harmless(key: str, value: str) -> bool:
    return not any(word in key.lower() for word in _RISKY_OPTIONS) and not set(value) & set("/\\")
