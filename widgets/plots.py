"""Plots in the window's colours, with none of pyqtgraph's own menus and buttons."""

from collections.abc import Callable
from typing import Any

import pyqtgraph as pg
from PyQt6.QtCore import QPointF, Qt
from PyQt6.QtGui import QColor, QPen
from PyQt6.QtWidgets import QFrame, QGraphicsEllipseItem, QGraphicsScene

from quantscope.widgets.theme import Theme


def plot(
    theme: Theme, *, axes: tuple[str, ...] = ("left", "bottom"), zoomable: bool = False
) -> Any:
    """A `zoomable` one pans and zooms along x."""
    widget = pg.PlotWidget(background=theme.panel, enableMenu=False)
    trim(widget)
    widget.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    widget.setMouseEnabled(x=zoomable, y=False)
    widget.hideButtons()
    box = widget.getViewBox()
    for holder in (widget.getPlotItem(), box):
        holder.setFlag(box.GraphicsItemFlag.ItemHasNoContents)
    box.setFlag(box.GraphicsItemFlag.ItemClipsChildrenToShape, bool(axes))
    # pyqtgraph makes this menu even when told not to, and gives it no owner.
    menu = widget.getPlotItem().ctrlMenu
    menu.setParent(widget, menu.windowFlags())
    widget.disableAutoRange()
    font = widget.font()
    font.setPixelSize(10)
    for side in ("left", "bottom"):
        axis = widget.getAxis(side)
        axis.setPen(theme.line)
        axis.setTextPen(theme.faint)
        axis.setStyle(tickFont=font, tickLength=3, maxTickLevel=1)
        axis.enableAutoSIPrefix(False)
        axis.setCacheMode(axis.CacheMode.DeviceCoordinateCache)
        widget.showAxis(side, side in axes)
    widget.getAxis("left").setWidth(32 if "left" in axes else 0)
    return widget


def trim(view: Any) -> None:
    """No frame, and no work at each redraw that a few items on a solid background do not need."""
    view.setFrameShape(QFrame.Shape.NoFrame)
    view.viewport().setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
    view.scene().setItemIndexMethod(QGraphicsScene.ItemIndexMethod.NoIndex)


def on_click(widget: Any, receive: Callable[[QPointF], None]) -> None:
    """Call `receive` with the place of each click, in the plot's own units."""
    box = widget.getViewBox()
    widget.scene().sigMouseClicked.connect(
        lambda event: receive(box.mapSceneToView(event.scenePos()))
    )


def marker(colour: str, angle: int = 90, style: Qt.PenStyle = Qt.PenStyle.SolidLine) -> Any:
    return pg.InfiniteLine(angle=angle, pen=pg.mkPen(colour, style=style))


class Dot(QGraphicsEllipseItem):
    """Of a fixed size on the screen, and drawn once. pyqtgraph's markers run Python every time."""

    def __init__(self, colour: str, radius: float) -> None:
        super().__init__(-radius, -radius, 2 * radius, 2 * radius)
        self.setPen(QPen(Qt.PenStyle.NoPen))
        self.setBrush(QColor(colour))
        self.setFlag(self.GraphicsItemFlag.ItemIgnoresTransformations)
        self.setCacheMode(self.CacheMode.DeviceCoordinateCache)

    def paint(self, painter: Any, option: Any, widget: Any = None) -> None:
        painter.setRenderHint(painter.RenderHint.Antialiasing)
        super().paint(painter, option, widget)


def steps(**style: Any) -> Any:
    """A curve that takes n + 1 edges and n heights."""
    return pg.PlotCurveItem([0, 1], [0], stepMode="center", **style)
