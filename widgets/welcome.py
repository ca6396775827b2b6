"""The first screen: an invitation to drop files, or the one question that is still open."""

from functools import partial
from typing import TYPE_CHECKING

from PyQt6.QtCore import Qt
from PyQt6.QtWidgets import QGridLayout, QWidget

from quantscope.view.workspace import Workspace
from quantscope.widgets.parts import STRETCH, Panel, button, column, label, row

if TYPE_CHECKING:
    from quantscope.widgets.files import Files

_MOST_RECENT = 4


class Welcome(Panel):
    def __init__(self, workspace: Workspace, files: "Files") -> None:
        super().__init__("target")
        self._workspace, self._files = workspace, files
        self.title, self.advice = label(role="title"), label(role="faint", wrap=True)
        for words in (self.title, self.advice):
            words.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.advice.setFixedWidth(580)
        self.choices = QWidget()
        self._holder = row(STRETCH, self.choices, STRETCH)
        self.setLayout(
            column(
                STRETCH,
                self.title,
                row(STRETCH, self.advice, STRETCH),
                self._holder,
                STRETCH,
                margin=24,
                spacing=14,
            )
        )
        self._state: object = None
        self.follow(self._draw, workspace.settings_changed, workspace.jobs.changed)
        self._draw()

    def _draw(self) -> None:
        workspace, settings = self._workspace, self._workspace.settings
        busy = not workspace.jobs.current.keys().isdisjoint({"open", "sort"})
        if (state := (busy, settings, workspace.recipe_problem)) == self._state or workspace.bench:
            return
        self._state, choices = state, QWidget()
        if busy:
            self._say("Opening…", "")
        elif workspace.recipe_problem:
            self._ask_for_recipe(choices)
        elif settings.reference and not (settings.images or settings.inputs):
            self._say(
                "Now drop some images",
                "A folder of photographs like those that the model is meant for.",
            )
            choices.setLayout(
                row(
                    button("Choose a folder…", self._files.choose_folder, role="main"),
                    button("Choose files…", self._files.choose_images),
                )
            )
        else:
            self._invite(choices)
        self._holder.replaceWidget(self.choices, choices)
        self.choices.hide()
        self.choices.deleteLater()
        self.choices = choices

    def _say(self, title: str, advice: str) -> None:
        self.title.setText(title)
        self.advice.setText(advice)

    def _invite(self, choices: QWidget) -> None:
        self._say(
            "Drop your models and images here",
            "A float model and a folder of photographs, with its int8 or fp16 version, a scale "
            "table or a board's dumps. You will see every tensor beside its reference.",
        )
        demo = button("Try the demo", partial(self._files.open_example, "detector"), role="main")
        opening = button("Open models…", self._files.choose_models)
        opening.setProperty("role", "large")
        recent = [button(title, reopen) for title, reopen in self._files.recent()[:_MOST_RECENT]]
        heading = [label("\nRecent", "faint")] if recent else []
        choices.setLayout(column(row(STRETCH, demo, opening, STRETCH), *heading, *recent))

    def _ask_for_recipe(self, choices: QWidget) -> None:
        from quantscope.preprocess import PRESETS

        problem = self._workspace.recipe_problem.partition(" Give --recipe")[0]
        self._say("How are this model's images prepared?", problem)
        grid = QGridLayout(choices)
        for place, (name, description) in enumerate(PRESETS.items()):
            grid.addWidget(button(name, partial(self._files.change, recipe=name)), place, 0)
            grid.addWidget(label(description, "faint"), place, 1)
        grid.addWidget(button("From a file…", self._files.choose_recipe), len(PRESETS), 0)
        grid.addWidget(
            label("A TOML recipe, or a Hugging Face or timm config", "faint"), len(PRESETS), 1
        )
