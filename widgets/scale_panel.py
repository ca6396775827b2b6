"""The selected tensor's histogram with its range over it, to drag or to type."""

from functools import partial

import numpy as np
import pyqtgraph as pg
from PyQt6.QtCore import Qt
from PyQt6.QtWidgets import QCheckBox, QComboBox, QGraphicsLineItem, QLineEdit, QSizePolicy, QWidget

from quantscope.compare.ranges import Method
from quantscope.errors import InputError
from quantscope.view.focus import Focus
from quantscope.view.scales import TYPES, Scales
from quantscope.widgets import plots
from quantscope.widgets.histogram import Bars
from quantscope.widgets.parts import STRETCH, Line, Panel, button, column, label, paint_alone, row
from quantscope.widgets.theme import Theme, faded

_METHODS: dict[Method, str] = {
    "min-max": "Hold every value of the images measured",
    "percentile": "Hold 99.99% of this image's values",
    "least-error": "The range with the least squared error on this image",
}


class ScalePanel(Panel):
    def __init__(self, focus: Focus, scales: Scales, theme: Theme) -> None:
        super().__init__("")
        self._focus, self._scales = focus, scales
        self._drawing = False
        self._framed: object = None
        self._typed_for: str | None = None
        self._make_plots(theme)
        self._make_controls()
        self.summary = Line(lines=2)
        paint_alone(self.summary)
        self.obstacle = label(role="faint", wrap=True)
        self.obstacle.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.log = QCheckBox("Log")
        self.log.setChecked(True)
        self.log.toggled.connect(self._draw_counts)
        layout = column(
            row(Line("Reference values, and the range", "faint"), self.log),
            self.histogram,
            self._curve_title,
            self.curve_plot,
            self.summary,
            self.obstacle,
            self.controls,
            margin=6,
            spacing=2,
        )
        layout.setStretchFactor(self.histogram, 4)
        layout.setStretchFactor(self.curve_plot, 2)
        self.setLayout(layout)
        self.follow_at_rest(scales.refresh, focus.selected)
        self.follow(self._draw_study, scales.studied)
        self.follow(self._draw_range, scales.changed)
        self.follow_at_rest(self._draw_controls, scales.changed)
        self._draw_study()

    def _make_plots(self, theme: Theme) -> None:
        self.histogram = plots.plot(theme, axes=("bottom",), zoomable=True)
        self.histogram.setMinimumHeight(70)
        self._bars = Bars(theme.reference, theme.alarm)
        self.region = pg.LinearRegionItem(
            brush=faded(theme.candidate, 0.13),
            hoverBrush=faded(theme.candidate, 0.2),
            pen=pg.mkPen(theme.candidate, width=2),
            hoverPen=pg.mkPen(theme.text, width=3),
            swapMode="block",
        )
        self._knobs = [plots.Dot(theme.candidate, 4) for _ in range(2)]
        for handle, knob in zip(self.region.lines, self._knobs, strict=True):
            # The marker widens the grip, and the knob is drawn in its place.
            handle.addMarker("o", size=5)
            handle.markers.clear()
            knob.setParentItem(handle)
            handle.setCursor(Qt.CursorShape.SizeHorCursor)
        self.region.sigRegionChanged.connect(self._drag)
        self.region.sigRegionChangeFinished.connect(self._drop)
        for item in (self._bars, self.region):
            self.histogram.getViewBox().addItem(item, ignoreBounds=True)
        self._curve_title = Line("", "faint")
        self.curve_plot = plots.plot(theme, axes=())
        self.curve_plot.setMinimumHeight(26)
        self.curve_plot.setXLink(self.histogram)
        self._curve = pg.PlotCurveItem(pen=pg.mkPen(theme.reference, width=1.5), antialias=True)
        self._curve.setCacheMode(self._curve.CacheMode.DeviceCoordinateCache)
        self._best = plots.Dot(theme.reference, 3.5)
        self._end = QGraphicsLineItem(0, -500, 0, 500)
        self._end.setPen(pg.mkPen(theme.candidate))
        self._best.setParentItem(self._curve)
        for item in (self._curve, self._end):
            self.curve_plot.addItem(item, ignoreBounds=True)

    def _make_controls(self) -> None:
        self.dtype, self.symmetric = QComboBox(), QCheckBox("Symmetric")
        self.dtype.addItems(TYPES)
        self.dtype.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.dtype.textActivated.connect(self._scales.choose_type)
        self.symmetric.clicked.connect(self._scales.choose_symmetric)
        self.scale, self.zero_point = QLineEdit(), QLineEdit()
        self.zero_point.setMaximumWidth(56)
        for field in (self.scale, self.zero_point):
            field.editingFinished.connect(self._type_in)
            # Otherwise the field would keep Undo and the other keys for itself.
            field.returnPressed.connect(field.clearFocus)
        self.methods = {
            method: button(
                method.capitalize().replace("t-e", "t e"),
                partial(self._scales.suggest, method),
                tip,
            )
            for method, tip in _METHODS.items()
        }
        self.controls = QWidget()
        self.controls.setLayout(
            column(
                row(self.dtype, self.symmetric, STRETCH),
                row(
                    label("Scale", "faint"),
                    self.scale,
                    label("Zero point", "faint"),
                    self.zero_point,
                ),
                row(*self.methods.values(), spacing=4),
                spacing=3,
            )
        )

    def _draw_study(self) -> None:
        study, curve = self._scales.study, self._scales.curve
        if study is None or curve is None:
            self._draw_range()
            return
        ends, sqnr = (each[np.isfinite(curve[1])] for each in curve)
        self._curve.setData(ends, sqnr)
        self._curve_title.set_text("")
        self._best.setVisible(bool(sqnr.size))
        if sqnr.size and self._scales.target:
            best = int(sqnr.argmax())
            self._best.setPos(ends[best], sqnr[best])
            self._curve_title.set_text(
                f"SQNR by upper end: best {sqnr[best]:.1f} dB at {ends[best]:.3g}"
            )
            self.curve_plot.setYRange(max(sqnr.min(), sqnr[best] - 24), sqnr[best], padding=0.2)
        quantization = self._scales.quantization
        span = [study.edges[0], study.edges[-1]]
        if quantization and quantization.bits <= 16:
            span += quantization.real_range
        left, right = self.histogram.viewRange()[0]
        in_view = left <= min(span[2:], default=left) and max(span[2:], default=right) <= right
        # The axis keeps still from one drag to the next.
        if study is not self._framed or not (in_view or self._focus.dragging):
            self._framed = study
            self.histogram.setXRange(min(span), max(span), padding=0.08)
        self._draw_counts()

    def _draw_counts(self) -> None:
        if study := self._scales.study:
            heights = np.log1p(study.counts) if self.log.isChecked() else study.counts
            self._bars.show_bars(study.edges, heights)
            top = max(heights.max(), 1) * 1.04
            self.histogram.setYRange(0, top, padding=0)
            for knob in self._knobs:
                knob.setX(0.88 * top)
            self._draw_range()

    def _draw_range(self) -> None:
        scales, study, quantization = self._scales, self._scales.study, self._scales.quantization
        ranged = study is not None and quantization is not None and quantization.per_tensor
        for item in (self.region, self._end):
            item.setVisible(ranged)
        self._bars.setVisible(study is not None)
        self._curve.setVisible(study is not None and scales.target is not None)
        self.summary.set_text(scales.summary)
        self._bars.show_tails(scales.bins_held)
        if quantization is None or not ranged:
            return
        low, high = quantization.real_range
        self._end.setX(high)
        if self.region.movable != (scales.target is not None):
            self.region.setMovable(scales.target is not None)
        if not self._focus.dragging:
            self._drawing = True
            self.region.setRegion((low, high))
            self._drawing = False

    def _draw_controls(self) -> None:
        scales, quantization = self._scales, self._scales.quantization
        self.controls.setEnabled(scales.target is not None)
        self.obstacle.setText(scales.obstacle)
        self.obstacle.setVisible(scales.target is None)
        for part in (self._curve_title, self.curve_plot, self.summary):
            part.setVisible(scales.target is not None)
        self.dtype.setPlaceholderText(scales.dtype)
        self.dtype.setCurrentIndex(self.dtype.findText(scales.dtype))
        self.symmetric.setChecked(scales.symmetric)
        for method, each in self.methods.items():
            each.setEnabled(method in scales.methods)
        typing = self.scale.isModified() or self.zero_point.isModified()
        if typing and scales.target == self._typed_for:
            return
        self._typed_for = scales.target
        single = quantization if quantization and quantization.per_tensor else None
        self.scale.setText(str(single.scale) if single else "")
        self.zero_point.setText(str(single.zero_point) if single else "")

    def _drag(self) -> None:
        if self._drawing:
            return
        low, high = self.region.getRegion()
        if self._scales.symmetric:
            # The handle that moves sets both ends.
            reach = abs(low if self.region.lines[0].moving else high)
            low, high = -reach, reach
            self._drawing = True
            for handle, end in zip(self.region.lines, (low, high), strict=True):
                if not handle.moving:
                    handle.setValue(end)
            self._drawing = False
        self._scales.drag(low, high)

    def _drop(self) -> None:
        if self._focus.dragging and not self._drawing:
            self._scales.commit()
            self._draw_range()

    def _type_in(self) -> None:
        if not (self.scale.isModified() or self.zero_point.isModified()):
            return
        for field in (self.scale, self.zero_point):
            field.setModified(False)
        try:
            self._scales.type_in(self.scale.text(), self.zero_point.text() or "0")
        except InputError as error:
            self._focus.bench.jobs.report_error(error)
