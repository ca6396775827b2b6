"""A few small pictures side by side, each with a title above and details below."""

from collections.abc import Sequence

from PyQt6.QtCore import QRectF, QSizeF, Qt
from PyQt6.QtGui import QPainter, QPaintEvent
from PyQt6.QtWidgets import QSizePolicy

from quantscope.view.recipe_draft import StagePicture
from quantscope.widgets.parts import Panel, image_of

_Align = Qt.AlignmentFlag


class Strip(Panel):
    def __init__(self, *, smooth: bool) -> None:
        super().__init__()
        self.pictures: Sequence[StagePicture] = ()
        self._smooth, self._faded = smooth, False
        self.setMinimumHeight(200)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)

    def show_pictures(self, pictures: Sequence[StagePicture], *, faded: bool) -> None:
        self.pictures, self._faded = pictures, faded
        self.update()

    def paintEvent(self, event: QPaintEvent | None) -> None:
        line = self.fontMetrics().height()
        across = (self.width() - 8) / max(len(self.pictures), 1)
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform, self._smooth)
            painter.setOpacity(0.35 if self._faded else 1)
            for place, shown in enumerate(self.pictures):
                cell = QRectF(8 + place * across, 6, across - 8, self.height() - 12)
                room, picture = cell.adjusted(0, line + 4, 0, -2 * line - 4), image_of(shown.pixels)
                size = QSizeF(picture.size()).scaled(
                    room.size(), Qt.AspectRatioMode.KeepAspectRatio
                )
                frame = QRectF(room.topLeft(), size)
                frame.moveCenter(room.center())
                painter.drawImage(frame, picture)
                painter.drawText(cell, _Align.AlignHCenter | _Align.AlignTop, shown.title)
                painter.drawText(cell, _Align.AlignHCenter | _Align.AlignBottom, shown.details)
