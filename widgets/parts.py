"""Small pieces that every panel is made of. Users' names pass through them as plain text."""

import html
from collections.abc import Callable
from typing import Any

from psygnal import SignalInstance
from PyQt6.QtCore import QSize, Qt, QTimer
from PyQt6.QtGui import QImage, QPainter, QPaintEvent, QPalette
from PyQt6.QtWidgets import QBoxLayout, QFrame, QLabel, QLayout, QPushButton, QSizePolicy, QWidget

STRETCH = None
# Long enough that a held key outruns it, short enough to look immediate.
_REST_MS = 60


class Panel(QFrame):
    """A view that follows Qt-free signals until it is released."""

    def __init__(self, role: str = "panel") -> None:
        super().__init__()
        self.setProperty("role", role)
        self._subscriptions: list[tuple[SignalInstance, Callable[..., Any]]] = []
        self._timers: dict[Callable[[], None], QTimer] = {}

    def follow(self, slot: Callable[..., Any], *signals: SignalInstance) -> None:
        for signal in signals:
            signal.connect(slot, check_nargs=False)
            self._subscriptions.append((signal, slot))

    def follow_at_rest(self, slot: Callable[[], None], *signals: SignalInstance) -> None:
        """Redraw once the signals pause, so that this panel does not hold up the pictures."""
        timer = self._timers[slot] = QTimer(self)
        timer.setSingleShot(True)
        timer.timeout.connect(slot)
        self.follow(lambda: timer.start(_REST_MS), *signals)
        timer.start(0)

    def release(self) -> None:
        for panel in (self, *self.findChildren(Panel)):
            for signal, slot in panel._subscriptions:
                signal.disconnect(slot)
            for timer in panel._timers.values():
                timer.stop()
            panel._subscriptions, panel._timers = [], {}


class Line(QWidget):
    """Text that is cut short to fit, and whose changes never move its neighbours."""

    def __init__(
        self,
        text: str = "",
        role: str = "",
        align: Qt.AlignmentFlag = Qt.AlignmentFlag.AlignLeft,
        lines: int = 1,
    ) -> None:
        super().__init__()
        self.setProperty("role", role)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.cut = Qt.TextElideMode.ElideRight
        self._text, self._align, self._lines = text, align | Qt.AlignmentFlag.AlignVCenter, lines

    def text(self) -> str:
        return self._text

    def set_text(self, text: str) -> None:
        if text != self._text:
            self._text = text
            self.setAccessibleName(text)
            self.update()

    def sizeHint(self) -> QSize:
        return QSize(0, self._lines * self.fontMetrics().height() + 2)

    def paintEvent(self, event: QPaintEvent | None) -> None:
        shown, flow = self._text, Qt.TextFlag.TextWordWrap
        if self._lines == 1:
            shown = self.fontMetrics().elidedText(shown, self.cut, self.width())
            flow = Qt.TextFlag.TextSingleLine
        with QPainter(self) as painter:
            painter.drawText(self.rect(), self._align | flow, shown)


def paint_alone(widget: QWidget) -> None:
    """For what changes at each step of a drag: spare Qt from repainting the panels behind it."""
    widget.setBackgroundRole(QPalette.ColorRole.Base)
    widget.setForegroundRole(QPalette.ColorRole.WindowText)
    widget.setAutoFillBackground(True)


def label(text: str = "", role: str = "", *, wrap: bool = False) -> QLabel:
    widget = QLabel(text)
    widget.setTextFormat(Qt.TextFormat.PlainText)
    widget.setProperty("role", role)
    widget.setWordWrap(wrap)
    return widget


def button(
    text: str, action: Callable[[], Any] | None = None, tip: str = "", role: str = ""
) -> QPushButton:
    widget = QPushButton(caption(text))
    widget.setProperty("role", role)
    widget.setToolTip(tooltip(tip))
    widget.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    widget.setAutoDefault(False)
    if action:
        widget.clicked.connect(lambda: action())
    return widget


def image_of(pixels: Any) -> QImage:
    """From uint8 RGB or RGBA of shape (height, width, channels)."""
    height, width, depth = pixels.shape
    form = QImage.Format.Format_RGB888 if depth == 3 else QImage.Format.Format_RGBA8888
    return QImage(pixels.tobytes(), width, height, width * depth, form).copy()


def caption(text: str) -> str:
    """For buttons and menus, where an ampersand would mark a shortcut."""
    return text.replace("&", "&&")


def tooltip(text: str) -> str:
    """Qt guesses whether a tooltip is HTML, so make it HTML that holds only this text."""
    return f"<p style='white-space:pre-wrap'>{html.escape(text)}</p>" if text else ""


def row(*items: QWidget | QLayout | None, margin: int = 0, spacing: int = 6) -> QBoxLayout:
    return _box(QBoxLayout.Direction.LeftToRight, items, margin, spacing)


def column(*items: QWidget | QLayout | None, margin: int = 0, spacing: int = 6) -> QBoxLayout:
    return _box(QBoxLayout.Direction.TopToBottom, items, margin, spacing)


def _box(
    direction: QBoxLayout.Direction,
    items: tuple[QWidget | QLayout | None, ...],
    margin: int,
    spacing: int,
) -> QBoxLayout:
    box = QBoxLayout(direction)
    box.setContentsMargins(margin, margin, margin, margin)
    box.setSpacing(spacing)
    for item in items:
        if item is STRETCH:
            box.addStretch()
        elif isinstance(item, QLayout):
            box.addLayout(item)
        else:
            box.addWidget(
                item, int(isinstance(item, Line) and direction == QBoxLayout.Direction.LeftToRight)
            )
    return box
