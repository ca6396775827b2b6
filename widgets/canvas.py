"""One picture to pan, zoom and point at."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pyqtgraph as pg
from PyQt6.QtCore import QEvent, QPointF, QRectF, Qt, pyqtSignal
from PyQt6.QtGui import QColor, QMouseEvent, QPainter
from PyQt6.QtWidgets import QFrame

from quantscope.view.colours import colour_table
from quantscope.view.scene import Picture
from quantscope.widgets.theme import Theme

Paint = Callable[[QPainter, "Canvas"], None]


class Canvas(pg.GraphicsView):
    """Coordinates are in elements, y downwards. `paint_over` draws on top, in screen pixels."""

    hovered = pyqtSignal(object)
    clicked = pyqtSignal(QPointF)
    double_clicked = pyqtSignal(QPointF)

    def __init__(self, theme: Theme) -> None:
        super().__init__(background=theme.well)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self.setMinimumSize(80, 60)
        self.box = pg.ViewBox(lockAspect=True, invertY=True, enableMenu=False, defaultPadding=0)
        self.box.disableAutoRange()
        self.setCentralItem(self.box)
        self.under, self.image = image_item(), image_item()
        self.box.addItem(self.under)
        self.box.addItem(self.image)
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


def image_item() -> Any:
    return pg.ImageItem(axisOrder="row-major", autoDownsample=False)


def show_picture(item: Any, picture: Picture | None, *, see_through: bool = False) -> None:
    item.setVisible(picture is not None)
    if picture is not None:
        table = colour_table(picture.ramp, see_through) if picture.ramp else None
        height, width = picture.pixels.shape[:2]
        show_pixels(
            item, picture.pixels, QRectF(0, 0, width * picture.block, height * picture.block), table
        )


def show_pixels(
    item: Any, pixels: np.ndarray, place: QRectF, table: np.ndarray | None = None
) -> None:
    item.setLookupTable(table, update=False)
    item.setImage(pixels, autoLevels=False, levels=None)
    item.setRect(place)


def ink_on(colour: np.ndarray) -> QColor:
    """Black or white, whichever reads better."""
    bright = 0.299 * colour[0] + 0.587 * colour[1] + 0.114 * colour[2] > 140
    return QColor("black" if bright else "white")
