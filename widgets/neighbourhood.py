"""The selected tensor among its neighbours, as boxes to click through."""

from PyQt6.QtCore import QPointF, QRectF, Qt
from PyQt6.QtGui import QColor, QMouseEvent, QPainter, QPainterPath, QPaintEvent, QPen

from quantscope.compare.rows import Row
from quantscope.view import text
from quantscope.view.focus import Focus
from quantscope.view.neighbours import Neighbourhood
from quantscope.widgets.parts import Panel
from quantscope.widgets.theme import Theme

_MARGIN, _GAP, _WIDEST = 8, 14, 190


class NeighbourhoodPanel(Panel):
    def __init__(self, focus: Focus, theme: Theme) -> None:
        super().__init__("")
        self._focus, self._theme = focus, theme
        self._around = Neighbourhood([], [], 0)
        self.setToolTip("Click a tensor, or walk with Alt+Up and Alt+Down")
        self.follow_at_rest(self._gather, focus.selected)

    def boxes(self) -> dict[Row, QRectF]:
        levels, boxes = self._around.levels, {}
        room = (self.height() - 2 * _MARGIN + _GAP) / max(len(levels), 1)
        pitch = min(room, 2 * self.fontMetrics().height() + 8 + 2 * _GAP)
        height = min(2 * self.fontMetrics().height() + 8, pitch - _GAP / 2)
        top = (self.height() - pitch * (len(levels) - 1) - height) / 2
        for depth, level in enumerate(levels):
            across = min(_WIDEST, (self.width() - 2 * _MARGIN - _GAP) / len(level))
            left = (self.width() - across * len(level)) / 2
            for place, member in enumerate(level):
                boxes[member] = QRectF(
                    left + place * across + 3, top + depth * pitch, across - 6, height
                )
        return boxes

    def paintEvent(self, event: QPaintEvent | None) -> None:
        boxes = self.boxes()
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(QColor(self._theme.faint))
            if not boxes:
                words = "Select a tensor of the network to see its neighbours."
                painter.drawText(
                    self.rect(), Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap, words
                )
            if hidden := self._around.hidden:
                painter.drawText(QPointF(_MARGIN, self.height() - _MARGIN), f"+{hidden} more")
            for source, target in self._around.edges:
                self._draw_edge(painter, boxes[source], boxes[target])
            for member, box in boxes.items():
                self._draw_box(painter, member, box)

    def mousePressEvent(self, event: QMouseEvent | None) -> None:
        for member, box in self.boxes().items():
            if event and box.contains(event.position()):
                self._focus.select(member.pair)

    def _gather(self) -> None:
        focus = self._focus
        inside = focus.row is not None and focus.pair.kind not in ("stage", "weight")
        self._around = (
            focus.snapshot.network.around(focus.row)
            if focus.row and inside
            else Neighbourhood([], [], 0)
        )
        self.update()

    def _draw_edge(self, painter: QPainter, source: QRectF, target: QRectF) -> None:
        start, end = (
            QPointF(source.center().x(), source.bottom()),
            QPointF(target.center().x(), target.top()),
        )
        bend = QPointF(0, (end.y() - start.y()) / 2)
        if not 0 < end.y() - start.y() < source.height():
            # A skip connection goes round the boxes between.
            start, end = (QPointF(box.right(), box.center().y()) for box in (source, target))
            path = QPainterPath(start)
            path.cubicTo(start + QPointF(44, 0), end + QPointF(44, 0), end)
        else:
            path = QPainterPath(start)
            path.cubicTo(start + bend, end - bend, end)
        painter.strokePath(path, QPen(QColor(self._theme.faint), 1.2))

    def _draw_box(self, painter: QPainter, member: Row, box: QRectF) -> None:
        theme, chosen = self._theme, member.pair == self._focus.pair
        painter.setPen(QColor(theme.accent if chosen else theme.line))
        painter.setBrush(QColor(theme.selection if chosen else theme.well))
        painter.drawRoundedRect(box, 5, 5)
        figure = text.decibels(member.sqnr_db, " dB")
        lines = [
            (text.short_name(member.pair.reference), theme.text),
            (f"{member.pair.op or 'input'} · {figure}", theme.faint),
        ]
        for place, (words, colour) in enumerate(lines):
            half = QRectF(
                box.x(),
                box.y() + 2 + place * (box.height() / 2 - 2),
                box.width(),
                box.height() / 2 - 2,
            )
            painter.setPen(QColor(colour))
            shown = self.fontMetrics().elidedText(
                words, Qt.TextElideMode.ElideLeft, int(box.width()) - 8
            )
            painter.drawText(half, Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextDontClip, shown)
