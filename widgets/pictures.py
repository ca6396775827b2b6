"""Reference, candidate and difference side by side, zoomed as one."""

import math
from typing import Any

import pyqtgraph as pg
from PyQt6.QtCore import QPointF, QRectF, Qt, QTimer
from PyQt6.QtGui import QPainter, QPen
from PyQt6.QtWidgets import QGraphicsItem, QGraphicsRectItem, QGridLayout

from quantscope.view import text
from quantscope.view.focus import Focus, Mode
from quantscope.view.scene import Picture, Side
from quantscope.widgets import annotations
from quantscope.widgets.annotations import ColourScale
from quantscope.widgets.canvas import Canvas, PictureItem
from quantscope.widgets.parts import Line, Panel
from quantscope.widgets.theme import Theme

_CENTRED = Qt.AlignmentFlag.AlignHCenter
_ELEMENTS_AROUND_A_FIND = 7


class Pictures(Panel):
    """The view is kept as a part of the picture, so it stays on one place from layer to layer."""

    def __init__(self, focus: Focus, theme: Theme) -> None:
        super().__init__("")
        self._focus = focus
        self.canvases = [Canvas(theme) for _ in range(3)]
        self.captions = [Line(role="faint", align=_CENTRED) for _ in range(3)]
        self.value_scale, self.error_scale = ColourScale(), ColourScale()
        self._shown: dict[Canvas, tuple[Picture | None, Side | None]] = {}
        self._part: QRectF | None = None
        self._size, self._block = (0, 0), 1
        self._lay_out()
        self._add_wipe(theme)
        for canvas in self.canvases:
            canvas.paint_over = self._annotate
            canvas.hovered.connect(self._hover)
            canvas.clicked.connect(self._point)
            canvas.double_clicked.connect(self._open_channel)
            canvas.box.sigRangeChangedManually.connect(lambda _, box=canvas.box: self._follow(box))
        # Once the layout has settled, so that all three have their new size.
        self._resizing = QTimer(self)
        self._resizing.setSingleShot(True)
        self._resizing.timeout.connect(self._aim)
        self.canvases[2].box.sigResized.connect(lambda: self._resizing.start(0))
        self.follow(self._draw, focus.scene_changed)
        self.follow(self._mark, focus.pointed)
        self.follow(self._reveal, focus.revealed)
        self._marked: tuple[int, ...] | None = None
        self._draw()

    def fit(self) -> None:
        self._part = None
        self._aim()

    def zoom_to(self, screen_pixels: float, centre: QPointF | None = None) -> None:
        """Show each element this large."""
        box = self.canvases[2].box
        view = QRectF(0, 0, box.width() / screen_pixels, box.height() / screen_pixels)
        view.moveCenter(centre or box.viewRect().center())
        self._keep(view)

    def zoom_by(self, factor: float) -> None:
        self.zoom_to(self.canvases[2].zoom * factor)

    def _lay_out(self) -> None:
        self._grid = grid = QGridLayout(self)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setHorizontalSpacing(8)
        grid.setVerticalSpacing(3)
        for place, (caption, canvas) in enumerate(zip(self.captions, self.canvases, strict=True)):
            grid.addWidget(caption, 0, place)
            grid.addWidget(canvas, 1, place)
            grid.setColumnStretch(place, 1)
        grid.setRowStretch(1, 1)
        grid.addWidget(self.value_scale, 2, 0, 1, 2)
        grid.addWidget(self.error_scale, 2, 2)

    def _add_wipe(self, theme: Theme) -> None:
        self._curtain, self._wiped = QGraphicsRectItem(), PictureItem()
        self._curtain.setPen(QPen(Qt.PenStyle.NoPen))
        self._curtain.setFlag(QGraphicsItem.GraphicsItemFlag.ItemClipsChildrenToShape)
        self._wiped.setParentItem(self._curtain)
        self.wipe = pg.InfiniteLine(
            movable=True, pen=pg.mkPen("w", width=2), hoverPen=pg.mkPen(theme.accent, width=3)
        )
        self.wipe.addMarker("<|>", size=12)
        self.wipe.sigPositionChanged.connect(self._move_curtain)
        for item in (self._curtain, self.wipe):
            self.canvases[1].box.addItem(item, ignoreBounds=True)

    def _move_curtain(self) -> None:
        self._curtain.setRect(0, 0, self.wipe.value(), self._size[0])

    def _draw(self) -> None:
        focus, scene = self._focus, self._focus.scene
        if scene.size != self._size:
            self._size = scene.size
            self.wipe.setBounds((0, scene.size[1]))
            self.wipe.setValue(scene.size[1] / 2)
            self._move_curtain()
            self._aim(redraw=False)
        wiping = focus.mode is Mode.WIPE
        self._show_wipe(wiping)
        sides = {"reference": scene.reference, "candidate": scene.candidate}
        names: list[str] = [focus.flash or "reference", focus.flash or "candidate"]
        for canvas, item, name in zip(
            self.canvases, (self._wiped if wiping else None, None), names, strict=False
        ):
            picture = scene.picture(sides[name])
            self._shown[canvas] = picture, sides[name]
            (item or canvas.image).show_picture(picture)
        self._draw_error()
        self._label(names, wiping)

    def _show_wipe(self, wiping: bool) -> None:
        for item in (self._curtain, self.wipe):
            item.setVisible(wiping)
        if self.canvases[0].isHidden() != wiping:
            self.canvases[0].setHidden(wiping)
            self.captions[0].setHidden(wiping)
            self._grid.setColumnStretch(0, not wiping)

    def _draw_error(self) -> None:
        focus, canvas = self._focus, self.canvases[2]
        self._block = self._needed_block()
        picture = focus.scene.error_picture(self._block)
        photograph = focus.photograph() if focus.on_photo and picture else None
        self._shown[canvas] = picture, None
        canvas.image.show_picture(picture, see_through=photograph is not None)
        if photograph is None:
            canvas.under.show_picture(None)
        else:
            height, width = focus.arrangement.grid or self._size
            place = QRectF(0, self._size[0] - height, width, height)
            canvas.under.show_picture(Picture(photograph, None), place)

    def _label(self, names: list[str], wiping: bool) -> None:
        focus, scene, observed = self._focus, self._focus.scene, self._focus.observed
        held, count = observed.pair.dtype or observed.candidate.dtype, focus.arrangement.channels
        titles = {
            "reference": f"Reference · {text.shape(observed.expected.shape)}",
            "candidate": "Preview of this range alone" if focus.draft else f"Candidate · {held}",
        }
        left, middle = (titles[name] for name in names)
        right = (
            "Difference in steps"
            if scene.in_steps
            else focus.metric.value.removesuffix(" in steps")
        )
        if scene.error is None:
            right = "The sizes differ"
        elif not focus.arrangement.count:
            right = "The tensor is empty"
        elif scene.error_range == (0, 0, True):
            right = "No difference"
        if focus.mode is Mode.CHANNELS and (tiles := len(scene.sheet.channels)) < count:
            right = f"The worst {tiles:,} of {count:,} channels"
        for caption, title in zip(
            self.captions, (left, f"{left}  |  {middle}" if wiping else middle, right), strict=True
        ):
            caption.set_text(title)
        self.value_scale.show_scale(None if scene.in_colour else "values", *scene.range)
        self.error_scale.show_scale(scene.error_ramp, *scene.error_range, " steps" * scene.in_steps)

    def _needed_block(self) -> int:
        return max(
            1, math.ceil(1 / max(self.canvases[2].zoom * self.devicePixelRatioF(), 1e-3) - 1e-6)
        )

    def _follow(self, box: Any) -> None:
        self._keep(box.viewRect())

    def _keep(self, view: QRectF) -> None:
        height, width = self._size
        self._part = QRectF(
            view.x() / width, view.y() / height, view.width() / width, view.height() / height
        )
        self._aim()

    def _aim(self, *, redraw: bool = True) -> None:
        (height, width), part = self._size, self._part or QRectF(0, 0, 1, 1)
        view = QRectF(
            part.x() * width, part.y() * height, part.width() * width, part.height() * height
        )
        for canvas in self.canvases:
            canvas.box.setRange(view, padding=0)
        if redraw and self._needed_block() != self._block:
            self._draw_error()

    def _reveal(self) -> None:
        index = self._focus.index
        if index is not None and (pixel := self._focus.scene.pixel(index)):
            canvas = self.canvases[2]
            close = min(canvas.width(), canvas.height()) / _ELEMENTS_AROUND_A_FIND
            self.zoom_to(max(close, 52, canvas.zoom), QPointF(pixel[1] + 0.5, pixel[0] + 0.5))

    def _mark(self) -> None:
        if self._focus.index != self._marked:
            self._marked = self._focus.index
            for canvas in self.canvases:
                canvas.viewport().update()

    def _annotate(self, painter: QPainter, canvas: Canvas) -> None:
        focus, scene = self._focus, self._focus.scene
        picture, side = self._shown.get(canvas, (None, None))
        mixed = focus.mode is Mode.WIPE and side is not None
        if picture and picture.block == 1 and annotations.shows_values(canvas) and not mixed:
            annotations.draw_values(painter, canvas, picture, scene.numbers(side))
        annotations.draw_channel_numbers(painter, canvas, scene.sheet)
        if focus.index is not None and (pixel := scene.pixel(focus.index)):
            annotations.draw_mark(painter, canvas, *pixel)

    def _hover(self, place: QPointF | None) -> None:
        self._focus.hover(None if place is None else self._focus.scene.index(place.y(), place.x()))

    def _point(self, place: QPointF) -> None:
        self._focus.point(self._focus.scene.index(place.y(), place.x()))

    def _open_channel(self, place: QPointF) -> None:
        focus = self._focus
        index = focus.scene.index(place.y(), place.x())
        if focus.mode is Mode.CHANNELS and index is not None:
            focus.show_channel(focus.arrangement.place(index)[0])
        self.fit()
