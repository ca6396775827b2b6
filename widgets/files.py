"""Everything that asks the user for a file, or for leave to drop unsaved edits."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PyQt6.QtCore import QSettings, Qt
from PyQt6.QtWidgets import QFileDialog, QInputDialog, QMessageBox, QWidget

from quantscope.compare.settings import Settings
from quantscope.errors import QuantscopeError
from quantscope.view.decoders import functions_in
from quantscope.view.workspace import PROJECT_SUFFIX, Workspace
from quantscope.widgets.recent import Recent

if TYPE_CHECKING:
    from quantscope.preprocess import Recipe
    from quantscope.widgets.window import Window

_ALL_MODELS = "Models (*.onnx *.ONNX *.tflite)"
_TABLES = "Scale tables (*.cache *.json *.encodings *.flatbuffers *.prototxt)"
_DUMPS = "Dumps (*.raw *.bin *.y *.npy *.npz *.safetensors *.pb *.json *.csv *.txt *.ieb)"
_PROJECTS = f"quantscope projects (*{PROJECT_SUFFIX})"
_ANY = ";;All files (*)"
_Button = QMessageBox.StandardButton


class Files:
    def __init__(self, window: "Window", workspace: Workspace, store: QSettings) -> None:
        self._window, self._workspace, self._store = window, workspace, store
        self._recent = Recent(store)

    def change(self, **changes: Any) -> None:
        self.open(self._workspace.changed(**changes))

    def use_recipe(self, recipe: "Recipe") -> None:
        self._workspace.made_recipe = recipe
        self.change(recipe=recipe)

    def open(self, settings: Settings) -> None:
        if self._workspace.keeps_edits(settings) or self.may_drop_edits():
            self._workspace.open(settings)

    def take(self, paths: Sequence[Path]) -> None:
        """Files that were dropped, or chosen together."""
        projects = [path for path in paths if path.suffix.lower() == PROJECT_SUFFIX]
        if projects:
            self.open_project(projects[0])
        elif paths:
            self._workspace.sort_files(paths, self.open)

    def open_example(self, name: str) -> None:
        if self.may_drop_edits():
            self._workspace.open_example(name)

    def open_project(self, path: Path | None = None, given: Settings | None = None) -> None:
        path = path or self.ask_to_open("Open a project", _PROJECTS)
        if path and self.may_drop_edits():
            self._workspace.open_project(path, partial(self.consent, path.name), given)

    def choose_models(self) -> None:
        self.take(
            self._ask_for_several("Choose the float model, and its deployed version", _ALL_MODELS)
        )

    def choose_reference(self) -> None:
        self._choose("reference", "Choose the float model", f"{_ALL_MODELS};;{_DUMPS}")

    def choose_candidate(self) -> None:
        self._choose("candidate", "Choose the model as deployed", _ALL_MODELS)

    def choose_table(self) -> None:
        self._choose("candidate", "Choose the scales to simulate", _TABLES)

    def choose_scales(self) -> None:
        self._choose("scales", "Choose the scales of the dump", _TABLES)

    def choose_simulation(self) -> None:
        self._choose("simulation", "Choose the simulation", f"{_ALL_MODELS};;{_TABLES}")

    def choose_dump_file(self) -> None:
        self.import_dump(self.ask_to_open("Choose a dump", _DUMPS))

    def choose_dump_folder(self) -> None:
        title = "Choose a folder of dumps"
        self.import_dump(
            self._noted(QFileDialog.getExistingDirectory(self._window, title, self._folder))
        )

    def import_dump(self, path: Path | None) -> None:
        from quantscope.widgets.dump_dialog import DumpDialog

        if path:
            window = self._window
            window.guarded(lambda: DumpDialog(window, self._workspace, self, path).open())

    def take_dump(self, path: Path, hints: Mapping[str, str]) -> None:
        from quantscope.view.dropping import simulation_beside_a_dump

        simulation = simulation_beside_a_dump(self._workspace.settings)
        self.change(candidate=path, dump=hints, simulation=simulation)

    def choose_labels(self) -> None:
        self._choose("labels", "Choose the labels", "Labels (*.csv *.tsv *.txt)")

    def choose_classes(self) -> None:
        self._choose("classes", "Choose the class names", "Class names (*.txt *.names)")

    def choose_recipe(self, setting: str = "recipe") -> None:
        if path := self.ask_to_open("Choose a recipe", "Recipes and configs (*.toml *.json)"):
            self.change(**{setting: str(path)})

    def choose_decoder(self) -> None:
        if path := self.ask_to_open("Choose a decoder, which will be run", "Python (*.py)"):
            names = functions_in(path)
            name, chosen = names[0], True
            if len(names) > 1:
                question = "Which function reads the outputs?"
                name, chosen = QInputDialog.getItem(
                    self._window, "Decoder", question, names, editable=False
                )
            if chosen:
                self.change(task=f"{path}:{name}")

    def choose_images(self) -> None:
        from quantscope.images import IMAGE_SUFFIXES

        patterns = " ".join(f"*{suffix} *{suffix.upper()}" for suffix in sorted(IMAGE_SUFFIXES))
        if paths := self._ask_for_several("Choose images", f"Images ({patterns})"):
            self.change(images=tuple(paths))

    def choose_folder(self) -> None:
        if folder := QFileDialog.getExistingDirectory(
            self._window, "Choose a folder of images", self._folder
        ):
            self.change(images=(Path(folder),))

    def save_project(self, *, ask: bool = False) -> bool:
        path = None if ask else self._workspace.project_path
        if path := path or self.ask_for_project():
            self._workspace.save_project(path, self._window.focus.selection)
        return path is not None

    def may_drop_edits(self) -> bool:
        if not self._workspace.unsaved:
            return True
        choices = _Button.Save | _Button.Discard | _Button.Cancel
        answer = ask(
            self._window, "The edits have not been saved. Save them in a project?", choices
        )
        return answer == _Button.Discard or (answer == _Button.Save and self._saved())

    def may_quit(self) -> bool:
        lanes = [lane.partition(" ")[0] for lane in self._workspace.jobs.current]
        if "write" in lanes or "quantize" in lanes:
            question = "A file is still being made, and may not be written. Quit anyway?"
            if ask(self._window, question, _Button.Yes | _Button.No, _Button.No) != _Button.Yes:
                return False
        return self.may_drop_edits()

    def note_opened(self) -> None:
        self._recent.add(self._workspace.project_path or self._workspace.settings)

    def recent(self) -> list[tuple[str, Callable[[], None]]]:
        return [
            (
                title,
                partial(self.open_project, entry)
                if isinstance(entry, Path)
                else partial(self.open, entry),
            )
            for title, entry in self._recent.entries()
        ]

    def ask_for_project(self) -> Path | None:
        return self.ask_to_save("Save the project", self.stem + PROJECT_SUFFIX, _PROJECTS)

    def ask_to_open(self, title: str, kinds: str) -> Path | None:
        return self._noted(
            QFileDialog.getOpenFileName(self._window, title, self._folder, kinds + _ANY)[0]
        )

    def ask_to_save(self, title: str, name: str, kinds: str) -> Path | None:
        suggested = Path(self._folder) / name
        path = self._noted(
            QFileDialog.getSaveFileName(self._window, title, str(suggested), kinds)[0]
        )
        if path and not path.suffix and not path.with_suffix(suggested.suffix).exists():
            return path.with_suffix(suggested.suffix)
        return path

    @property
    def _folder(self) -> str:
        return self._store.value("folder", "", str)

    @property
    def stem(self) -> str:
        settings = self._workspace.settings
        return (settings.candidate or settings.reference or Path("model")).stem

    def _saved(self) -> bool:
        try:
            return self.save_project()
        except QuantscopeError as error:
            self._window.notice.tell(str(error))
            return False

    def _ask_for_several(self, title: str, kinds: str) -> list[Path]:
        names = QFileDialog.getOpenFileNames(self._window, title, self._folder, kinds + _ANY)[0]
        self._noted(names[0] if names else "")
        return [Path(name) for name in names]

    def _noted(self, name: str) -> Path | None:
        if name:
            self._store.setValue("folder", str(Path(name).parent))
        return Path(name) if name else None

    def _choose(self, setting: str, title: str, kinds: str) -> None:
        if path := self.ask_to_open(title, kinds):
            self.change(**{setting: path})

    def consent(self, name: str, risks: list[str]) -> bool:
        wishes = "".join(f"\n•  {risk}" for risk in risks)
        question = f"{name} wants to:{wishes}\n\nAllow this only if you trust where it came from."
        return ask(self._window, question, _Button.Yes | _Button.No, _Button.No) == _Button.Yes


def ask(
    parent: QWidget, question: str, choices: _Button, default: _Button = _Button.NoButton
) -> _Button:
    box = QMessageBox(QMessageBox.Icon.Question, "quantscope", question, choices, parent)
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.setDefaultButton(default)
    answer = _Button(box.exec())
    box.deleteLater()
    return answer
