"""Editing the preprocessing, with each stage drawn as it changes."""

from functools import partial

from PyQt6.QtCore import Qt
from PyQt6.QtWidgets import QComboBox, QDialog, QFormLayout, QLineEdit, QListWidget, QMenu, QWidget

from quantscope.files import check_destination
from quantscope.preprocess import save_recipe
from quantscope.view.bench import Bench
from quantscope.view.recipe_draft import NEW_STEPS, Field, RecipeDraft
from quantscope.widgets.files import Files
from quantscope.widgets.parts import STRETCH, Panel, button, column, label, row
from quantscope.widgets.strip import Strip


class RecipeEditor(QDialog):
    def __init__(self, parent: QWidget, bench: Bench, files: Files) -> None:
        self.draft = draft = RecipeDraft(bench)
        super().__init__(parent)
        self._bench, self._files = bench, files
        self.setWindowTitle("Recipe")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.steps, self._form, self.problem = QListWidget(), QFormLayout(), label(wrap=True)
        self.steps.setSpacing(2)
        self.steps.currentRowChanged.connect(self._fill_form)
        self._stages = Strip(smooth=True)
        self.editors: dict[str, QComboBox | QLineEdit] = {}
        self.use = button("Use this recipe", self._use, role="main")
        self.save = button("Save as…", self._save)
        listing, settings, body = Panel(), Panel(), Panel("")
        listing.setLayout(column(self.steps, self._step_buttons(), margin=8))
        settings.setLayout(column(self._form, STRETCH, margin=10))
        top, bottom = (
            row(listing, settings),
            row(self.problem, self.save, button("Cancel", self.reject), self.use),
        )
        top.setStretch(0, 3)
        top.setStretch(1, 2)
        bottom.setStretch(0, 1)
        body.setLayout(column(top, self._stages, bottom))
        self.setLayout(column(body, margin=8))
        body.follow(self._draw_steps, draft.changed)
        body.follow(self._draw_problem, draft.previewed)
        self.finished.connect(body.release)
        self.finished.connect(lambda: draft.close())
        self.resize(940, 560)
        self._draw_steps()
        self.steps.setCurrentRow(min(1, len(draft.steps) - 1))

    def _step_buttons(self) -> QWidget:
        add, holder = button("Add  ▾"), QWidget()
        menu = QMenu(add)
        for op in NEW_STEPS:
            menu.addAction(op, partial(self._add, op))
        add.setMenu(menu)
        moves = button("Up", partial(self._move, -1)), button("Down", partial(self._move, 1))
        holder.setLayout(row(add, button("Remove", self._remove), *moves, STRETCH))
        return holder

    def _draw_steps(self) -> None:
        place = self.steps.currentRow()
        self.steps.blockSignals(True)
        self.steps.clear()
        self.steps.addItems(self.draft.titles)
        self.steps.setCurrentRow(min(place, self.steps.count() - 1))
        self.steps.blockSignals(False)

    def _draw_problem(self) -> None:
        self.problem.setText(self.draft.problem)
        self._stages.show_pictures(self.draft.stages, faded=bool(self.draft.problem))
        for each in (self.use, self.save):
            each.setEnabled(not self.draft.problem)

    def _fill_form(self) -> None:
        while item := self._form.count() and self._form.takeAt(0):
            if widget := item.widget():
                widget.hide()
                widget.deleteLater()
        while self._form.rowCount():
            self._form.removeRow(0)
        place = self.steps.currentRow()
        self.editors = {
            field.name: self._editor(place, field) for field in self.draft.fields(place)
        }
        for name, editor in self.editors.items():
            self._form.addRow(name.replace("_", " ").capitalize(), editor)

    def _editor(self, place: int, field: Field) -> QComboBox | QLineEdit:
        if not field.choices:
            line = QLineEdit(field.value)
            line.setPlaceholderText("from the model" if field.name == "size" else "none")
            line.textEdited.connect(partial(self.draft.set_field, place, field.name))
            return line
        box = QComboBox()
        box.addItems(field.choices)
        box.setCurrentText(field.value)
        box.textActivated.connect(partial(self.draft.set_field, place, field.name))
        box.textActivated.connect(self._fill_form)
        return box

    def _show(self, place: int) -> None:
        self.steps.setCurrentRow(min(place, self.steps.count() - 1))
        self._fill_form()

    def _add(self, op: str) -> None:
        self._show(self.draft.add(op))

    def _remove(self) -> None:
        self.draft.remove(self.steps.currentRow())
        self._show(self.steps.currentRow())

    def _move(self, by: int) -> None:
        self._show(self.draft.move(self.steps.currentRow(), by))

    def _use(self) -> None:
        self._files.use_recipe(self.draft.recipe)
        self.accept()

    def _save(self) -> None:
        if path := self._files.ask_to_save("Save the recipe", "recipe.toml", "Recipes (*.toml)"):
            # The recipe's own file may be written over: that is what editing it means.
            check_destination(
                path, [file for file in self._bench.opened.files if file.suffix != ".toml"]
            )
            save_recipe(self.draft.recipe, path)
            self._files.change(recipe=str(path))
            self.accept()
