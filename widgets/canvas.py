"""One picture to pan, zoom and point at."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import pyqtgraph as pg
from PyQt6 import sip
from PyQt6.QtCore import QEvent, QPointF, QRectF, Qt, pyqtSignal
from PyQt6.QtGui import QColor, QImage, QMouseEvent, QPainter, qRgba
from PyQt6.QtWidgets import QGraphicsItem

from quantscope.view.colours import Ramp, colour_table
from quantscope.view.scene import Picture
from quantscope.widgets import plots
from quantscope.widgets.theme import Theme

Paint = Callable[[QPainter, "Canvas"], None]

_SMALL_PIXELS = 256 * 256


class Canvas(pg.GraphicsView):
    """Coordinates are in elements, y downwards. `paint_over` draws on top, in screen pixels."""

    hovered = pyqtSignal(object)
    clicked = pyqtSignal(QPointF)
    double_clicked = pyqtSignal(QPointF)

    def __init__(self, theme: Theme) -> None:
        super().__init__(background=theme.well)
        plots.trim(self)
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self.setMinimumSize(80, 60)
        self.box = pg.ViewBox(lockAspect=True, invertY=True, enableMenu=False, defaultPadding=0)
        self.box.disableAutoRange()
        self.setCentralItem(self.box)
        # The view clips already, and the box draws nothing of its own.
        flags = QGraphicsItem.GraphicsItemFlag
        self.box.setFlag(flags.ItemClipsChildrenToShape, False)
        self.box.setFlag(flags.ItemHasNoContents)
        self.under, self.image = PictureItem(), PictureItem()
        self.box.addItem(self.under, ignoreBounds=True)
        self.box.addItem(self.image, ignoreBounds=True)
        self.paint_over: Paint | None = None
        self._pressed = QPointF()

    @property
    def zoom(self) -> float:
        """Screen pixels to one element."""
        return self.box.width() / max(self.box.viewRect().width(), 1e-9)

    def on_screen(self, x: float, y: float, width: float = 1, height: float = 1) -> QRectF:
        origin, zoom = self.box.viewRect().topLeft(), self.zoom
        return QRectF((x - origin.x()) * zoom, (y - origin.y()) * zoom, width * zoom, height * zoom)

    def visible(self, height: int, width: int) -> tuple[range, range]:
        """The rows and columns of a picture of this size that are in view."""
        view = self.box.viewRect()
        rows = range(max(0, math.floor(view.top())), min(height, math.ceil(view.bottom())))
        return rows, range(max(0, math.floor(view.left())), min(width, math.ceil(view.right())))

    def drawForeground(self, painter: QPainter, rect: QRectF) -> None:
        if self.paint_over:
            painter.save()
            painter.resetTransform()
            self.paint_over(painter, self)
            painter.restore()

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        super().mouseMoveEvent(event)
        self.hovered.emit(self._place(event))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        super().mousePressEvent(event)
        self._pressed = event.position()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        super().mouseReleaseEvent(event)
        if (event.position() - self._pressed).manhattanLength() < 4:
            self.clicked.emit(self._place(event))

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self._pressed = QPointF(-100, -100)
        self.double_clicked.emit(self._place(event))

    def leaveEvent(self, event: QEvent) -> None:
        super().leaveEvent(event)
        self.hovered.emit(None)

    def _place(self, event: QMouseEvent) -> QPointF:
        return self.box.mapSceneToView(self.mapToScene(event.position().toPoint()))


class PictureItem(QGraphicsItem):
    """Draws pixels that are ready. pyqtgraph's own item rebuilds its colour table every time."""

    def __init__(self) -> None:
        super().__init__()
        self.picture: Picture | None = None
        self._image, self._place, self._see_through = QImage(), QRectF(), False

    def show_picture(
        self, picture: Picture | None, place: QRectF | None = None, *, see_through: bool = False
    ) -> None:
        """Without a `place`, it starts at the origin, and each pixel covers its block."""
        if picture is self.picture and see_through == self._see_through and place is None:
            return
        self.picture, self._see_through = picture, see_through
        self._image = _image_of(picture, see_through) if picture else QImage()
        block = picture.block if picture else 0
        place = place or QRectF(0, 0, self._image.width() * block, self._image.height() * block)
        if place != self._place:
            self.prepareGeometryChange()
            self._place = place
        self.update()

    def boundingRect(self) -> QRectF:
        return self._place

    def paint(self, painter: QPainter | None, option: object, widget: object = None) -> None:
        if painter:
            painter.drawImage(self._place, self._image)


def _image_of(picture: Picture, see_through: bool) -> QImage:
    """A large one shares the picture's memory."""
    pixels, form = picture.pixels, QImage.Format
    in_colour = form.Format_RGB888 if pixels.ndim == 3 else form.Format_Grayscale8
    height, width = pixels.shape[:2]
    kind = form.Format_Indexed8 if picture.ramp else in_colour
    memory: Any = sip.voidptr(pixels.ctypes.data)
    image = QImage(memory, width, height, pixels[0].nbytes, kind)
    if picture.ramp:
        image.setColorTable(_colours(picture.ramp, see_through))
    # Qt enlarges its own format several times faster, which repays converting a small picture.
    small = width * height <= _SMALL_PIXELS
    return image.convertToFormat(form.Format_ARGB32_Premultiplied) if small else image


@cache
def _colours(ramp: Ramp, see_through: bool) -> list[int]:
    return [qRgba(*colour) for colour in colour_table(ramp, see_through).tolist()]


def ink_on(colour: np.ndarray) -> QColor:
    """Black or white, whichever reads better."""
    bright = 0.299 * colour[0] + 0.587 * colour[1] + 0.114 * colour[2] > 140
    return QColor("black" if bright else "white")
