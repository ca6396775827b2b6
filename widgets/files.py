"""Everything that asks the user for a file, or for leave to drop unsaved edits."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PyQt6.QtCore import QBuffer, QSettings, Qt
from PyQt6.QtWidgets import QFileDialog, QInputDialog, QMessageBox, QWidget

from quantscope.compare.settings import Settings
from quantscope.files import replacing
from quantscope.view.decoders import functions_in
from quantscope.view.workspace import PROJECT_SUFFIX, Workspace
from quantscope.widgets.recent import Recent

if TYPE_CHECKING:
    from quantscope.widgets.window import Window

_MODELS = "ONNX models (*.onnx *.ONNX)"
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

    def open_project(self, path: Path | None = None) -> None:
        path = path or self.ask_to_open("Open a project", _PROJECTS)
        if path and self.may_drop_edits():
            opening = partial(self._workspace.open_project, path, partial(self._consent, path))
            self._window.guarded(opening)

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
        path = path or self.ask_to_save("Save the project", self._stem + PROJECT_SUFFIX, _PROJECTS)
        if path:
            self._workspace.save_project(path, self._window.bench_view.views.focus.selection)
        return path is not None

    def export_model(self) -> None:
        if path := self.ask_to_save(
            "Export the edited model", f"{self._stem}_edited.onnx", _MODELS
        ):
            done = partial(self._workspace.informed.emit, f"Exported {path.name}")
            self._window.bench_view.views.focus.bench.export_model(path, done)

    def quantize(self) -> None:
        bench = self._window.bench_view.views.focus.bench
        name = f"{Path(bench.opened.comparison.reference.model.name).stem}_int8.onnx"
        if path := self.ask_to_save("Save the int8 model", name, _MODELS):
            bench.quantize(path, partial(self.change, candidate=path, precision=None))

    def export_tensor(self, side: str, *, stored: bool = False) -> None:
        from quantscope.view.exports import save_tensor

        focus = self._window.bench_view.views.focus
        name = "".join(c if c.isalnum() else "_" for c in focus.pair.reference).strip("_")
        if path := self.ask_to_save(
            "Export the tensor", f"{name}_{side}.npy", "NumPy arrays (*.npy)"
        ):
            save_tensor(
                getattr(focus.observed, side), path, focus.bench.opened.files, stored=stored
            )
            self._workspace.informed.emit(f"Exported {path.name}")

    def export_table(self) -> None:
        from quantscope.view.exports import save_table

        views = self._window.bench_view.views
        if path := self.ask_to_save("Export the table", f"{self._stem}.csv", "CSV (*.csv)"):
            save_table(views.listing.as_csv(), path, views.focus.bench.opened.files)
            self._workspace.informed.emit(f"Exported {path.name}")

    def export_picture(self) -> None:
        view = self._window.bench_view
        if path := self.ask_to_save("Export the pictures", f"{self._stem}.png", "PNG (*.png)"):
            content = QBuffer()
            view.viewer.grab().save(content, "PNG")
            with replacing(path, view.views.focus.bench.opened.files) as stream:
                stream.write(content.data().data())
            self._workspace.informed.emit(f"Exported {path.name}")

    def may_drop_edits(self) -> bool:
        if not self._workspace.unsaved:
            return True
        choices = _Button.Save | _Button.Discard | _Button.Cancel
        answer = ask(
            self._window, "The edits have not been saved. Save them in a project?", choices
        )
        return answer == _Button.Discard or (answer == _Button.Save and self.save_project())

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
    def _stem(self) -> str:
        settings = self._workspace.settings
        return (settings.candidate or settings.reference or Path("model")).stem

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

    def _consent(self, path: Path, risks: list[str]) -> bool:
        wishes = "".join(f"\n•  {risk}" for risk in risks)
        question = (
            f"{path.name} wants to:{wishes}\n\nAllow this only if you trust where it came from."
        )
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
