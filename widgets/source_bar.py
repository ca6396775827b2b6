"""The row at the top that says what is compared, and lets each part be changed."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PyQt6.QtCore import Qt
from PyQt6.QtWidgets import QMenu, QPushButton, QSizePolicy

from quantscope.compare.settings import TASKS
from quantscope.view.workspace import Workspace
from quantscope.widgets.commands import EDIT_RECIPE, QUANTIZE
from quantscope.widgets.parts import STRETCH, Panel, button, caption, label, row, tooltip

if TYPE_CHECKING:
    from quantscope.preprocess import Recipe
    from quantscope.widgets.files import Files
    from quantscope.widgets.menus import Menus

_WIDEST = 210


class SourceBar(Panel):
    def __init__(self, workspace: Workspace, files: "Files", menus: "Menus") -> None:
        super().__init__("")
        self._workspace, self._files, self._menus = workspace, files, menus
        self.reference = button("", files.choose_reference)
        self.candidate = self._with_menu(self._fill_candidates)
        self.provider = self._with_menu(self._fill_providers)
        self.recipe = self._with_menu(self._fill_recipes)
        self.images = self._with_menu(self._fill_images)
        self._candidate_recipes = QMenu("For the candidate", self)
        self.task = self._with_menu(self._fill_tasks)
        parts = (
            *(label("Reference", "faint"), self.reference),
            *(label("   Candidate", "faint"), self.candidate, label("on", "faint"), self.provider),
            *(label("   Recipe", "faint"), self.recipe),
            *(label("   Images", "faint"), self.images),
            *(label("   Task", "faint"), self.task),
        )
        self.setLayout(row(*parts, STRETCH))
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.follow(self._draw, workspace.settings_changed)
        self._draw()

    def _with_menu(self, fill: Callable[[QMenu], None]) -> QPushButton:
        widget = button("")
        menu = QMenu(widget)
        menu.setToolTipsVisible(True)
        menu.aboutToShow.connect(menu.clear)
        menu.aboutToShow.connect(partial(fill, menu))
        widget.setMenu(menu)
        return widget

    def _draw(self) -> None:
        settings, bench = self._workspace.settings, self._workspace.bench
        running = bench.opened.comparison if bench and bench.opened.settings == settings else None
        recipe = (running and running.feeder.recipe) or settings.recipe
        self._show(self.reference, settings.reference.name if settings.reference else "Choose…")
        candidate = settings.candidate.name if settings.candidate else "the reference"
        beside = f" | {settings.simulation.name}" if settings.simulation else ""
        self._show(self.candidate, candidate + beside)
        recipes = [_name_of(each) for each in (recipe, settings.candidate_recipe) if each]
        self._show(self.recipe, " | ".join(recipes) if recipe else "Choose…")
        task = bench.opened.task if bench and running else None
        kind = task.kind if task else "none" if running else settings.task or "auto"
        about = task.description if task else ""
        self._show(self.task, Path(settings.task or "").name if settings.runs_code else kind, about)
        names = [Path(image).name for image in settings.images]
        nothing = "none" if settings.inputs or running else "Choose…"
        words = f"{len(names):,} files" if len(names) > 1 else names[0] if names else nothing
        self._show(self.images, words)
        if running:
            info = running.candidate.info
            fallen = [f"{node.name} ({node.op_type}) on {node.provider}" for node in info.fallback]
            self._show(
                self.provider, info.label.removeprefix(f"{info.model} · "), "\n".join(fallen[:30])
            )
        else:
            self._show(
                self.provider,
                " ".join(filter(None, [settings.provider.upper(), settings.precision])),
            )

    def _show(self, widget: QPushButton, words: str, more: str = "") -> None:
        shown = self.fontMetrics().elidedText(words, Qt.TextElideMode.ElideMiddle, _WIDEST)
        widget.setText(caption(shown) + "  ▾" * bool(widget.menu()))
        widget.setToolTip(tooltip(f"{words}\n{more}".strip()))

    def _offer(
        self, menu: QMenu, title: str, chosen: bool, tip: str = "", **changes: object
    ) -> None:
        action = menu.addAction(caption(title), partial(self._files.change, **changes))
        assert action is not None
        action.setCheckable(True)
        action.setChecked(chosen)
        action.setToolTip(tooltip(tip))

    def _fill_candidates(self, menu: QMenu) -> None:
        settings, files, bench = self._workspace.settings, self._files, self._workspace.bench
        menu.addAction("Choose a model…", files.choose_candidate)
        menu.addAction("Simulate a scale table…", files.choose_table)
        menu.addAction("Import a dump file…", files.choose_dump_file)
        menu.addAction("Import a folder of dumps…", files.choose_dump_folder)
        self._offer(menu, "The reference itself", settings.candidate is None, candidate=None)
        if bench is None:
            return
        self._menus.lend(QUANTIZE, menu)
        menu.addSeparator()
        if bench.snapshot.dump and not bench.opened.comparison.candidate.inputs:
            menu.addAction("Describe the dump…", partial(files.import_dump, settings.candidate))
            menu.addAction("Scales of the dump…", files.choose_scales)
        menu.addAction("Set beside a simulation…", files.choose_simulation)
        for name in ("scales", "simulation"):
            if path := getattr(settings, name):
                self._offer(
                    menu, f"{name.capitalize()}: {path.name}", True, "Take it away", **{name: None}
                )

    def _fill_providers(self, menu: QMenu) -> None:
        from quantscope.runtimes.providers import label_of, offered_providers

        settings = self._workspace.settings
        for name in offered_providers():
            self._offer(
                menu, name, name == label_of(settings.provider), provider=name, provider_options={}
            )
        menu.addSeparator()
        in_half = settings.precision == "fp16"
        self._offer(menu, "In fp16", in_half, precision=None if in_half else "fp16")

    def _fill_recipes(self, menu: QMenu) -> None:
        self._offer_recipes(menu, "recipe")
        if self._workspace.bench:
            self._menus.lend(EDIT_RECIPE, menu)
        menu.addSeparator()
        other = self._candidate_recipes
        other.clear()
        menu.addMenu(other)
        shared = self._workspace.settings.candidate_recipe is None
        self._offer(other, "The same", shared, candidate_recipe=None)
        self._offer_recipes(other, "candidate_recipe")

    def _offer_recipes(self, menu: QMenu, setting: str) -> None:
        from quantscope.preprocess import PRESETS

        now = getattr(self._workspace.settings, setting)
        for name, description in PRESETS.items():
            self._offer(menu, name, name == now, description, **{setting: name})
        menu.addSeparator()
        menu.addAction("From a file…", partial(self._files.choose_recipe, setting))

    def _fill_tasks(self, menu: QMenu) -> None:
        now = self._workspace.settings.task or "auto"
        for name in TASKS:
            self._offer(menu, name, name == now, task=None if name == "auto" else name)
        menu.addSeparator()
        menu.addAction("A decoder in Python…", self._files.choose_decoder)

    def _fill_images(self, menu: QMenu) -> None:
        menu.addAction("A folder…", self._files.choose_folder)
        menu.addAction("Files…", self._files.choose_images)
        menu.addSeparator()
        menu.addAction("Labels…", self._files.choose_labels)
        menu.addAction("Class names…", self._files.choose_classes)


def _name_of(recipe: "str | Recipe") -> str:
    return Path(recipe if isinstance(recipe, str) else recipe.name).name
