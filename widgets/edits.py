"""The edits made so far."""

from collections.abc import Callable
from functools import partial

from PyQt6.QtCore import Qt
from PyQt6.QtWidgets import QListWidget, QListWidgetItem

from quantscope.view.focus import Focus
from quantscope.view.history import History
from quantscope.widgets.parts import STRETCH, Panel, button, column, row, tooltip


def _sentence_list() -> QListWidget:
    view = QListWidget()
    view.setWordWrap(True)
    view.setSpacing(2)
    view.setResizeMode(QListWidget.ResizeMode.Adjust)
    view.setVerticalScrollMode(QListWidget.ScrollMode.ScrollPerPixel)
    view.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    view.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    view.setMinimumHeight(40)
    return view


class EditsPanel(Panel):
    def __init__(self, focus: Focus, export: Callable[[], None]) -> None:
        super().__init__("")
        self._focus, self._bench = focus, focus.bench
        self.view = _sentence_list()
        self.view.itemClicked.connect(self._visit)
        self.undo = button("Undo", partial(self._bench.edit, History.undo))
        self.redo = button("Redo", partial(self._bench.edit, History.redo))
        self.remove = button("Remove", self._remove, "Take back the selected tensor's edit")
        self.export = button("Export…", export, "Write the model with these edits")
        self.setLayout(
            column(
                self.view,
                row(self.undo, self.redo, self.remove, STRETCH, self.export, spacing=4),
                margin=4,
                spacing=2,
            )
        )
        self.follow(self._draw, self._bench.edits_changed)
        self.follow_at_rest(self._draw, focus.selected)

    def _draw(self) -> None:
        history, selected = self._bench.history, self._focus.pair.reference
        self.view.clear()
        for edit in history.edits:
            item = QListWidgetItem(edit.describe(), self.view)
            item.setToolTip(tooltip(edit.describe()))
            item.setSelected(edit.tensor == selected)
        if not history.edits:
            QListWidgetItem("Drag a range to make an edit.", self.view).setFlags(
                Qt.ItemFlag.NoItemFlags
            )
        self.undo.setEnabled(history.can_undo)
        self.redo.setEnabled(history.can_redo)
        self.remove.setEnabled(any(edit.tensor == selected for edit in history.edits))
        self.export.setEnabled(bool(history.edits))

    def _visit(self, item: QListWidgetItem) -> None:
        if edits := self._bench.history.edits:
            self._focus.select_named("", edits[self.view.row(item)].tensor)

    def _remove(self) -> None:
        self._bench.edit(lambda history: history.remove(self._focus.pair.reference))
