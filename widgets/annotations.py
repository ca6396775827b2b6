"""What is drawn over and under a tensor's picture: values, channel numbers, marks and scales."""

from functools import cache

import numpy as np
from PyQt6.QtCore import QPointF, QRect, QRectF, QSize, Qt
from PyQt6.QtGui import QColor, QImage, QPainter, QPaintEvent, QPen
from PyQt6.QtWidgets import QSizePolicy, QWidget

from quantscope.view import text
from quantscope.view.arrangement import Sheet
from quantscope.view.colours import BLANK, NON_FINITE, SHADES, Ramp, colour_table
from quantscope.view.scene import Picture
from quantscope.widgets.canvas import Canvas, ink_on
from quantscope.widgets.parts import paint_alone

_VALUES_FROM_PIXELS = 50
_LABELS_FROM_PIXELS = 30
_CENTRED = Qt.AlignmentFlag.AlignCenter


def shows_values(canvas: Canvas) -> bool:
    return canvas.zoom >= _VALUES_FROM_PIXELS


def draw_values(painter: QPainter, canvas: Canvas, picture: Picture, planes: np.ndarray) -> None:
    """`planes` is (lines, height, width): a colour picture has three numbers in each pixel."""
    font = painter.font()
    font.setPixelSize(int(min(13, canvas.zoom / 5.4)))
    painter.setFont(font)
    rows, columns = canvas.visible(*planes.shape[1:])
    for y in rows:
        for x in columns:
            shade = picture.pixels[y, x]
            if picture.ramp and shade == BLANK:
                continue
            painter.setPen(ink_on(colour_table(picture.ramp)[shade] if picture.ramp else shade))
            numbers = "\n".join(f"{value:.3g}" for value in planes[:, y, x])
            painter.drawText(canvas.on_screen(x, y), _CENTRED, numbers)


def draw_channel_numbers(painter: QPainter, canvas: Canvas, sheet: Sheet) -> None:
    height, width = sheet.pitch
    if len(sheet.channels) == 1 or width * canvas.zoom < _LABELS_FROM_PIXELS:
        return
    font = painter.font()
    font.setPixelSize(10)
    painter.setFont(font)
    painter.setPen(QColor("white"))
    for tile, channel in enumerate(sheet.channels):
        row, column = divmod(tile, sheet.grid[1])
        place = canvas.on_screen(column * width, row * height, width, height)
        if place.intersects(QRectF(canvas.rect())):
            place.setSize(QRectF(0, 0, 6 * len(str(channel)) + 5, 12).size())
            painter.fillRect(place, QColor(0, 0, 0, 170))
            painter.drawText(place, _CENTRED, str(channel))


def draw_mark(painter: QPainter, canvas: Canvas, y: int, x: int) -> None:
    """A frame in black and white, which shows on any colour and at any zoom."""
    place = canvas.on_screen(x, y)
    grow = max(0.0, 5 - place.width() / 2)
    painter.setBrush(Qt.BrushStyle.NoBrush)
    for colour, width in (("black", 3), ("white", 1)):
        painter.setPen(QPen(QColor(colour), width))
        painter.drawRect(place.adjusted(-grow, -grow, grow, grow))


class ColourScale(QWidget):
    """A ramp between two labelled ends, and a key to values that are not finite."""

    def __init__(self) -> None:
        super().__init__()
        self.setProperty("role", "faint")
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        paint_alone(self)
        self.ends = ("", "")
        self._ramp: Ramp | None = None
        self._finite = True

    def show_scale(
        self, ramp: Ramp | None, low: float, high: float, finite: bool, unit: str = ""
    ) -> None:
        ends = text.number(low + 0.0), text.number(high + 0.0) + unit
        if (ramp, finite, ends) != (self._ramp, self._finite, self.ends):
            self._ramp, self._finite, self.ends = ramp, finite, ends
            self.update()

    def sizeHint(self) -> QSize:
        return QSize(0, self.fontMetrics().height())

    def paintEvent(self, event: QPaintEvent | None) -> None:
        metrics, middle = self.fontMetrics(), self.height() // 2
        baseline = middle + (metrics.ascent() - metrics.descent()) / 2
        keys = {} if self._finite else NON_FINITE
        words = sum(metrics.horizontalAdvance(word) + 8 for word in (*self.ends, *keys))
        words += 14 * len(keys)
        length = max(16, min(220, self.width() - words))
        x = max(0, (self.width() - words - length) // 2)
        with QPainter(self) as painter:

            def write(word: str) -> int:
                painter.drawText(QPointF(x + 4, baseline), word)
                return metrics.horizontalAdvance(word) + 8

            x += write(self.ends[0])
            painter.drawImage(QRect(x, middle - 4, length, 8), _ramp_image(self._ramp))
            x += length
            x += write(self.ends[1])
            for word, shade in keys.items():
                painter.fillRect(
                    x + 4, middle - 5, 10, 10, QColor(*colour_table("values")[shade].tolist())
                )
                x += 14
                x += write(word)


@cache
def _ramp_image(ramp: Ramp | None) -> QImage:
    if ramp is None:
        return QImage(bytes(range(256)), 256, 1, QImage.Format.Format_Grayscale8).copy()
    return QImage(colour_table(ramp).tobytes(), SHADES, 1, QImage.Format.Format_RGBA8888).copy()
