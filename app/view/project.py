"""A comparison and its edits as a file, with paths relative to it."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, fields, replace
from functools import cache
from pathlib import Path
from typing import Literal, TypeVar

import msgspec

from quantscope.compare.dump_hints import with_files_moved
from quantscope.compare.edits import Edit
from quantscope.compare.settings import Settings
from quantscope.errors import InputError, OutputError, QuantscopeError
from quantscope.files import json_bytes, read_text, write_file
from quantscope.preprocess import PRESETS, Recipe, parse_recipe, recipe_text

FORMAT = 1
_Read = TypeVar("_Read")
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

    def under(self, given: Settings) -> "Project":
        """With each setting that `given` states, but for the reference, in place of its own."""
        unsaid = Settings(given.reference)
        stated = {
            field.name: getattr(given, field.name)
            for field in fields(given)
            if getattr(given, field.name) != getattr(unsaid, field.name)
        }
        return replace(self, settings=replace(self.settings, **stated))


@dataclass(frozen=True)
class Unsaved:
    """Work that has not been saved, and the project file that it started from, if any.

    `answered` are the edits that the models last ran with. Any others may have crashed them.
    """

    project: Project
    answered: tuple[Edit, ...]
    origin: Path | None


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


class _StoredUnsaved(_Version):
    about: str
    project: _Stored
    answered: list[Edit]
    origin: str | None


def save_project(project: Project, path: Path, inputs: Iterable[Path] = ()) -> None:
    _write(_stored(project, path), path, inputs)


def load_project(path: Path) -> Project:
    with _reading(path):
        return _project(_read(path, _Stored), path)


def save_unsaved(unsaved: Unsaved, about: str, path: Path) -> None:
    """`about` says what it is, for a reader that cannot wait for this module to load."""
    origin = str(unsaved.origin.absolute()) if unsaved.origin else None
    stored = _stored(unsaved.project, path)
    _write(_StoredUnsaved(FORMAT, about, stored, list(unsaved.answered), origin), path)


def load_unsaved(path: Path) -> Unsaved:
    with _reading(path):
        stored = _read(path, _StoredUnsaved)
        origin = Path(stored.origin) if stored.origin else None
        return Unsaved(_project(stored.project, path), tuple(stored.answered), origin)


def _stored(project: Project, path: Path) -> _Stored:
    settings, home = project.settings, path.resolve().parent

    @cache
    def way_to(folder: str) -> str:
        place = Path(folder).expanduser().resolve()
        with suppress(ValueError):  # On another drive.
            place = Path(os.path.relpath(place, home))
        return f"{place.as_posix().rstrip('/')}/" if place.parts else ""

    def relative(file: str | Path) -> str:
        # A link keeps its name: a download cache links `model.onnx` to a file named by its hash.
        folder, name = os.path.split(file)
        return way_to(folder) + name if name != "~" else way_to(name)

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
    return _Stored(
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


def _project(stored: _Stored, path: Path) -> Project:
    folder = path.resolve().parent

    def located(file: str) -> Path:
        if "\0" in file:
            raise InputError("a file's name in it has a NUL character")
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


def _write(stored: _Version, path: Path, inputs: Iterable[Path] = ()) -> None:
    try:
        # json_bytes would replace such a name's letters, and so lose the way to its file.
        msgspec.json.encode(stored)
    except UnicodeEncodeError as cause:
        raise OutputError(
            f"Cannot write {path}: the name {cause.object!r} is not Unicode. Rename that file."
        ) from cause
    write_file(path, json_bytes(stored), inputs)


def _read(path: Path, kind: type[_Read]) -> _Read:
    text = read_text(path, _Unreadable, "a quantscope project")
    version = msgspec.json.decode(text, type=_Version).format
    if version > FORMAT:
        raise _Unreadable(
            f"{path} is from a newer quantscope (format {version}). Upgrade to open it."
        )
    return msgspec.json.decode(text, type=kind)


class _Unreadable(InputError):
    """Its message names the file already."""


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except _Unreadable:
        raise
    except (msgspec.DecodeError, RecursionError, QuantscopeError) as cause:
        raise InputError(
            f"{path} is not a whole quantscope project ({str(cause).rstrip('.')}). "
            "Correct it, or use a copy of it."
        ) from cause


def _moved(task: str | None, move: Callable[[str], object]) -> str | None:
    """A decoder's file is stored relative to the project, like any other."""
    file, _, function = (task or "").rpartition(":")
    return f"{move(file)}:{function}" if file else task


def _is_harmless(key: str, value: str) -> bool:
    return not any(word in key.lower() for word in _RISKY_OPTIONS) and not set(value) & set("/\\")
