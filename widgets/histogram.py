"""A histogram whose tails change colour at each step of a drag, at little cost."""

from itertools import pairwise
from typing import Any

import numpy as np
from PyQt6 import sip
from PyQt6.QtCore import QRectF, Qt
from PyQt6.QtGui import QColor, QPainter
from PyQt6.QtWidgets import QGraphicsItem


class Bars(QGraphicsItem):
    def __init__(self, colour: str, tail_colour: str) -> None:
        super().__init__()
        self._colours = QColor(tail_colour), QColor(colour), QColor(tail_colour)
        self._bars: Any = []
        self._bounds, self._inside = QRectF(), (0, 0)

    def show_bars(self, edges: np.ndarray, heights: np.ndarray) -> None:
        self.prepareGeometryChange()
        # Qt takes a slice of such an array as it is; a list it would copy at every redraw.
        self._bars = sip.array(QRectF, len(heights))  # type: ignore[call-arg]
        for bar, (left, right), height in zip(self._bars, pairwise(edges), heights, strict=True):
            bar.setCoords(left, 0, right, height)
        self._bounds = QRectF(edges[0], 0, edges[-1] - edges[0], heights.max())
        self._inside = 0, len(self._bars)
        self.update()

    def show_tails(self, inside: tuple[int, int]) -> None:
        """Bars before the first index, and from the second on, are the tails."""
        if inside != self._inside:
            self._inside = inside
            self.update()

    def boundingRect(self) -> QRectF:
        return self._bounds

    def paint(self, painter: QPainter | None, option: object, widget: object = None) -> None:
        assert painter is not None
        first, end = self._inside
        parts = self._bars[:first], self._bars[first:end], self._bars[end:]
        painter.setPen(Qt.PenStyle.NoPen)
        for bars, colour in zip(parts, self._colours, strict=True):
            if len(bars):
                painter.setBrush(colour)
                painter.drawRects(bars)
