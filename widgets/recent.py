"""The projects and pairs of models that were open lately."""

import json
from pathlib import Path
from typing import Any

from PyQt6.QtCore import QSettings

from quantscope.compare.settings import Settings

_MOST = 8


class Recent:
    def __init__(self, store: QSettings) -> None:
        self._store = store

    def add(self, opened: Path | Settings) -> None:
        if isinstance(opened, Path):
            entry: dict[str, Any] = {"files": [str(opened.absolute())]}
        elif opened.images:
            recipe = opened.recipe if isinstance(opened.recipe, str) else None
            entry = {
                "files": [
                    str(path.absolute()) for path in (opened.reference, opened.candidate) if path
                ],
                "images": [str(Path(image).absolute()) for image in opened.images],
                "recipe": str(Path(recipe).absolute())
                if recipe and Path(recipe).is_file()
                else recipe,
                "classes": str(opened.classes.absolute()) if opened.classes else None,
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
            if "images" not in entry:
                found.append((title, first))
                continue
            classes = Path(entry["classes"]) if entry["classes"] else None
            candidate, images = next(iter(rest), None), tuple(entry["images"])
            found.append(
                (title, Settings(first, candidate, images, entry["recipe"], classes=classes))
            )
        return found

    def _stored(self) -> list[dict[str, Any]]:
        return json.loads(self._store.value("recent", "[]", str))
