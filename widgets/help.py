"""The overlay that lists every key."""

from itertools import groupby

from PyQt6.QtGui import QKeySequence, QMouseEvent, QPainter, QPaintEvent
from PyQt6.QtWidgets import QFormLayout, QWidget

from quantscope.widgets.commands import COMMANDS, GESTURES
from quantscope.widgets.parts import STRETCH, Panel, column, label, row
from quantscope.widgets.theme import faded

_COLUMNS = (("File", "Edit"), ("Go", "Pictures"), ("View", "Tools", "Help"))


class Help(QWidget):
    def __init__(self, window: QWidget) -> None:
        super().__init__(window)
        self._window = window
        self.hide()

    def toggle(self) -> None:
        if self.layout() is None:
            self._fill()
        self.setGeometry(self._window.rect())
        self.setVisible(self.isHidden())
        self.raise_()

    def paintEvent(self, event: QPaintEvent | None) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), faded("black", 0.55))

    def mousePressEvent(self, event: QMouseEvent | None) -> None:
        self.hide()

    def _fill(self) -> None:
        groups, sheet = keys_by_menu(), Panel()
        columns = []
        for menus in _COLUMNS:
            form = QFormLayout()
            form.setVerticalSpacing(4)
            form.setHorizontalSpacing(14)
            for place, menu in enumerate(menus):
                form.addRow(label("\n" * bool(place) + menu, "heading"))
                for keys, title in groups[menu].items():
                    form.addRow(label(keys, "faint"), label(title))
            columns.append(form)
        sheet.setLayout(row(*columns, margin=24, spacing=36))
        self.setLayout(column(STRETCH, row(STRETCH, sheet, STRETCH), STRETCH))


def keys_by_menu() -> dict[str, dict[str, str]]:
    native = QKeySequence.SequenceFormat.NativeText
    groups = {"Pictures": GESTURES}
    for menu, commands in groupby(COMMANDS, lambda command: command.menu.partition("/")[0]):
        groups[menu] = {
            ", ".join(
                QKeySequence(key).toString(native) for key in command.keys
            ): command.title.rstrip("…")
            for command in commands
            if command.keys
        }
    return groups
