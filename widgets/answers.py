"""A model's answers, drawn: bars for classes; boxes and masks on the photograph."""

import math

import numpy as np
from PyQt6.QtCore import QPointF, QRectF, QSizeF, Qt
from PyQt6.QtGui import QColor, QPainter, QPaintEvent, QPen
from PyQt6.QtWidgets import QWidget

from quantscope.compare.tasks.sides import Rectangle
from quantscope.view.answers import DrawnBox
from quantscope.view.outputs import Frame, Sides, sides_of
from quantscope.view.snapshot import Outcome, Photograph
from quantscope.widgets.canvas import ink_on
from quantscope.widgets.parts import image_of
from quantscope.widgets.theme import Theme, faded

_LINES = {
    "solid": Qt.PenStyle.SolidLine,
    "dash": Qt.PenStyle.DashLine,
    "dot": Qt.PenStyle.DotLine,
    "dashdot": Qt.PenStyle.DashDotLine,
}
_GAP, _LABELS_FROM_PIXELS = 6, 260
_LEFT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter
_RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter


class AnswerPicture(QWidget):
    def __init__(self, theme: Theme) -> None:
        super().__init__()
        self._theme = theme
        self.sides = Sides([], [], [])
        self._photograph: Photograph | None = None

    def show_outcome(self, outcome: Outcome, unedited: Outcome | None) -> None:
        self.sides, self._photograph = sides_of(outcome, unedited), outcome.photograph
        self.update()

    def paintEvent(self, event: QPaintEvent | None) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
            if self._photograph and self.sides.frames:
                self._draw_frames(painter, self._photograph)
            elif self.sides.lines:
                self._draw_lines(painter)

    def _write(
        self, painter: QPainter, place: QRectF, words: str, colour: str, align: Qt.AlignmentFlag
    ) -> None:
        painter.setPen(QColor(colour))
        shown = painter.fontMetrics().elidedText(
            words, Qt.TextElideMode.ElideRight, int(place.width())
        )
        painter.drawText(place, align, shown)

    def _draw_lines(self, painter: QPainter) -> None:
        theme, titles = self._theme, self.sides.titles
        height = self.fontMetrics().height() + 3
        across = min(self.width() * 0.64 / len(titles), 160)
        left = self.width() - across * len(titles)
        for place, title in enumerate(titles):
            self._write(
                painter,
                QRectF(left + place * across, 0, across - 3, height),
                title,
                theme.faint,
                _RIGHT,
            )
        for order, (name, cells) in enumerate(self.sides.lines[: self.height() // height - 1], 1):
            self._write(
                painter, QRectF(0, order * height, left - 4, height), name, theme.text, _LEFT
            )
            for place, (words, share) in enumerate(cells):
                cell = QRectF(left + place * across + 3, order * height + 1, across - 3, height - 2)
                if share is not None and not math.isnan(share):
                    bar = QRectF(cell.topLeft(), QSizeF(cell.width() * share, cell.height()))
                    painter.fillRect(cell, QColor(theme.well))
                    painter.fillRect(bar, faded(theme.candidate if place else theme.reference, 0.5))
                self._write(painter, cell.adjusted(0, 0, -3, 0), words, theme.text, _RIGHT)

    def _draw_frames(self, painter: QPainter, photograph: Photograph) -> None:
        frames, line = self.sides.frames, self.fontMetrics().height() + 2
        height, width = photograph.size
        across = (self.width() - _GAP * (len(frames) - 1)) / len(frames)
        zoom = max(min(across / width, (self.height() - line) / height), 1e-6)
        top = (self.height() - line - height * zoom) / 2
        for place, frame in enumerate(frames):
            left = place * (across + _GAP)
            self._write(
                painter,
                QRectF(left, top, across, line),
                frame.title,
                self._theme.faint,
                Qt.AlignmentFlag.AlignCenter,
            )
            area = QRectF(
                left + (across - width * zoom) / 2, top + line, width * zoom, height * zoom
            )
            painter.drawImage(area, image_of(photograph.pixels))
            _draw_frame(painter, frame, area, zoom)


def _draw_frame(painter: QPainter, frame: Frame, area: QRectF, zoom: float) -> None:
    def placed(box: Rectangle) -> QRectF:
        corners = QPointF(box.left, box.top), QPointF(box.right, box.bottom)
        return QRectF(*(area.topLeft() + corner * zoom for corner in corners))

    painter.save()
    painter.setClipRect(area)
    if frame.overlay is not None and frame.extent:
        painter.drawImage(placed(frame.extent), image_of(frame.overlay))
    large = area.width() >= _LABELS_FROM_PIXELS
    for box in frame.boxes:
        inner = QPen(QColor(*box.style.colour), 1 + large, _LINES[box.style.line])
        for pen in (QPen(QColor(0, 0, 0, 150), 2 + large), inner):
            painter.setPen(pen)
            painter.drawRect(placed(box.rectangle).toRect())
    tags: list[QRectF] = []
    for box in frame.boxes if large else ():
        tags.append(_draw_label(painter, box, placed(box.rectangle), area, tags))
    painter.restore()


def _draw_label(
    painter: QPainter, box: DrawnBox, place: QRectF, area: QRectF, taken: list[QRectF]
) -> QRectF:
    """Above its box, or lower down its side where another label is in the way."""
    tag = QRectF(painter.fontMetrics().boundingRect(box.label)).adjusted(0, 0, 6, 0)
    tag.moveLeft(min(place.left(), area.right() - tag.width()))
    tag.moveBottom(max(place.top(), area.top() + tag.height()))
    while tag.bottom() < place.bottom() and any(map(tag.intersects, taken)):
        tag.translate(0, tag.height() / 2)
    painter.fillRect(tag, QColor(*box.style.colour))
    painter.setPen(ink_on(np.array(box.style.colour)))
    painter.drawText(tag, Qt.AlignmentFlag.AlignCenter, box.label)
    return tag
