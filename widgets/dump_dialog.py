"""Importing a dump: state what is known of it, and see how it reads."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PyQt6.QtCore import Qt
from PyQt6.QtWidgets import QComboBox, QDialog, QFormLayout, QLineEdit, QWidget

from quantscope.view.dump_draft import FIELDS, DumpDraft
from quantscope.view.workspace import Workspace
from quantscope.widgets.parts import STRETCH, Panel, button, column, label, row
from quantscope.widgets.strip import Strip

if TYPE_CHECKING:
    from quantscope.widgets.files import Files

_OPEN = "automatic"


class DumpDialog(QDialog):
    def __init__(self, parent: QWidget, workspace: Workspace, files: "Files", path: Path) -> None:
        self.draft = draft = DumpDraft(workspace.jobs, workspace.settings, path)
        super().__init__(parent)
        self._files = files
        self.setWindowTitle(f"Import {path.name}")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.entries, self.tensors = QComboBox(), self._choice("tensor", ())
        self.entries.textActivated.connect(draft.show_entry)
        self.editors = {key: self._editor(key, choices) for key, (_, choices) in FIELDS.items()}
        self.strip, self.reading = Strip(smooth=False), label(wrap=True)
        self.reading.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.reading.setMinimumHeight(4 * self.fontMetrics().height())
        self.reading.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.use = button("Compare with this dump", self._use, role="main")
        hints, preview, body = Panel(), Panel(), Panel("")
        hints.setLayout(column(self._form(), STRETCH, margin=10))
        hints.setFixedWidth(290)
        preview.setLayout(column(self.strip, self.reading, margin=10))
        advice = label("What you leave automatic is solved against the reference.", "faint")
        buttons = row(advice, STRETCH, button("Cancel", self.reject), self.use)
        body.setLayout(column(row(hints, preview), buttons))
        self.setLayout(column(body, margin=8))
        body.follow(self._draw, draft.previewed)
        self.finished.connect(body.release)
        self.finished.connect(lambda: draft.close())
        self.resize(1000, 430)
        self._draw()

    def _form(self) -> QFormLayout:
        form = QFormLayout()
        for title, box in (("In the dump", self.entries), ("In the model", self.tensors)):
            box.setSizeAdjustPolicy(
                QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
            )
            form.addRow(title, box)
        for key, editor in self.editors.items():
            form.addRow(FIELDS[key][0], editor)
        return form

    def _editor(self, key: str, choices: tuple[str, ...]) -> QComboBox | QLineEdit:
        if choices:
            return self._choice(key, choices)
        line = QLineEdit(self.draft.hints.get(key, ""))
        line.setPlaceholderText(_OPEN)
        line.textEdited.connect(partial(self.draft.state, key))
        return line

    def _choice(self, key: str, choices: tuple[str, ...]) -> QComboBox:
        box, stated = QComboBox(), self.draft.hints.get(key, _OPEN)
        box.addItems(dict.fromkeys([_OPEN, *choices, stated]))
        box.setCurrentText(stated)
        box.textActivated.connect(partial(self._choose, key))
        return box

    def _choose(self, key: str, value: str) -> None:
        self.draft.state(key, "" if value == _OPEN else value)

    def _draw(self) -> None:
        draft, preview = self.draft, self.draft.preview
        if preview.entries and not self.entries.count():
            self.entries.addItems(preview.entries)
            stated = draft.hints.get("tensor")
            self.tensors.addItems(name for name in preview.tensors if name != stated)
        self.entries.setEnabled(len(preview.entries) > 1)
        self.tensors.setEnabled(len(preview.entries) == 1)
        self.strip.show_pictures(preview.pictures, faded=draft.busy)
        self.reading.setText(preview.problem or "\n".join(preview.lines) or "Decoding…")
        # Of several entries, the one on show may be the only one that is not read.
        self.use.setEnabled(not draft.busy and (not preview.problem or len(preview.entries) > 1))

    def _use(self) -> None:
        self._files.take_dump(self.draft.path, self.draft.hints)
        self.accept()
