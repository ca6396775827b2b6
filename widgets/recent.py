"""The projects and pairs of models that were open lately."""

import json
from pathlib import Path
from typing import Any

from PyQt6.QtCore import QSettings

from quantscope.compare.dump_hints import with_files_moved
from quantscope.compare.settings import Settings

_MOST = 8
_PATHS = ("labels", "classes", "scales", "simulation")


class Recent:
    def __init__(self, store: QSettings) -> None:
        self._store = store

    def add(self, opened: Path | Settings) -> None:
        if isinstance(opened, Path):
            entry: dict[str, Any] = {"files": [_whole(opened)]}
        elif opened.images or opened.inputs:
            entry = {
                "files": [_whole(path) for path in (opened.reference, opened.candidate) if path],
                "paths": {name: _whole(path) for name in _PATHS if (path := getattr(opened, name))},
                "settings": _plain(opened),
            }
        else:
            return
        others = [each for each in self._stored() if each["files"] != entry["files"]]
        self._store.setValue("recent", json.dumps([entry, *others][:_MOST]))

    def entries(self) -> list[tuple[str, Path | Settings]]:
        """Each with a title. Those whose files are gone are left out."""
        found: list[tuple[str, Path | Settings]] = []
        for entry in self._stored():
            first, *rest = files = [Path(name) for name in entry["files"]]
            if not all(file.exists() for file in files):
                continue
            title = " and ".join(file.name for file in files)
            if "settings" not in entry:
                found.append((title, first))
                continue
            given = entry["settings"] | {name: Path(p) for name, p in entry["paths"].items()}
            given["images"] = tuple(given["images"])
            found.append((title, Settings(first, next(iter(rest), None), **given)))
        return found

    def _stored(self) -> list[dict[str, Any]]:
        try:
            return json.loads(self._store.value("recent", "[]", str))
        except (ValueError, TypeError):  # A damaged list must not keep the window from opening.
            return []


def _plain(settings: Settings) -> dict[str, Any]:
    """A decoder and a recipe that has no file are left out: keeping those takes a project."""
    recipes = {"recipe": settings.recipe, "candidate_recipe": settings.candidate_recipe}
    return {
        "images": [_whole(image) for image in settings.images],
        "inputs": {name: _whole(file) for name, file in settings.inputs.items()},
        "provider": settings.provider,
        "provider_options": dict(settings.provider_options),
        "dump": with_files_moved(settings.dump, _whole),
        "precision": settings.precision,
        "task": None if settings.runs_code else settings.task,
        **{
            name: _whole(recipe) if Path(recipe).is_file() else recipe
            for name, recipe in recipes.items()
            if isinstance(recipe, str)
        },
    }


def _whole(path: str | Path) -> str:
    return str(Path(path).absolute())
