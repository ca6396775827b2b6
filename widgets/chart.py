"""Error along the network: what has piled up, beside what each layer adds."""

import numpy as np
import pyqtgraph as pg
from PyQt6.QtCore import QPointF, Qt
from PyQt6.QtWidgets import QLabel

from quantscope.view.focus import Focus
from quantscope.view.listing import Listing
from quantscope.widgets import plots
from quantscope.widgets.parts import STRETCH, Panel, column, label, row
from quantscope.widgets.theme import Theme, faded

_FLOOR_DB, _CEILING_DB = -30.0, 90.0
# More would run together, and Qt draws a wide line slowly.
_MOST_DRAWN_BOLD = 300


class Chart(Panel):
    def __init__(self, focus: Focus, listing: Listing, theme: Theme) -> None:
        super().__init__()
        self._focus, self._listing = focus, listing
        self.plot = plots.plot(theme, axes=("left",), zoomable=True)
        self.plot.setMinimumHeight(50)
        self.setToolTip("Click to select. What is exact, or above the scale, lies along the top.")
        self.own = pg.BarGraphItem(
            x=[0], height=[0], width=0.7, pen=None, brush=faded(theme.candidate, 0.6)
        )
        self.before = pg.PlotCurveItem(
            pen=pg.mkPen(theme.faint, style=Qt.PenStyle.DashLine), antialias=True
        )
        self.accumulated = pg.PlotCurveItem(antialias=True)
        self._theme = theme
        self.broken = pg.ScatterPlotItem(symbol="x", size=8, pen=None, brush=theme.alarm)
        self.cursor_line = plots.marker(theme.text)
        for item in (self.own, self.before, self.accumulated, self.broken, self.cursor_line):
            self.plot.addItem(item)
        # Moving the cursor must not draw thousands of tensors again.
        for item in (self.own, self.before, self.accumulated):
            item.setCacheMode(item.CacheMode.DeviceCoordinateCache)
        plots.on_click(self.plot, self._select)
        self._keys = {
            "accumulated": _key("━ accumulated", theme.reference),
            "own": _key("▮ the layer alone", theme.candidate),
            "before": _key("╌ unedited", theme.faint),
            "broken": _key("✕ NaN or infinity", theme.alarm),
        }
        heading = row(
            label("SQNR along the network, dB", "faint"), STRETCH, *self._keys.values(), spacing=12
        )
        self.setLayout(column(heading, self.plot, margin=6, spacing=0))
        self._count = 0
        self.follow_at_rest(self._draw, listing.figures_changed)
        self.follow_at_rest(self._mark, focus.selected)

    def _draw(self) -> None:
        lines = self._listing.network
        figures = [(line.row.sqnr_db, line.own_db, line.before_db) for line in lines]
        now, own, before = np.array(figures, float).reshape(-1, 3).T
        finite = np.concatenate([now, own, before])
        # What is all but exact, such as float rounding or an input, must not flatten the rest.
        finite = finite[np.isfinite(finite) & (finite < _CEILING_DB)].clip(_FLOOR_DB)
        top = max(np.percentile(finite, 92) + 6, 20) if finite.size else _CEILING_DB
        bottom = min(finite.min(initial=0), 0) - 3
        places = np.arange(len(lines))
        crowded = len(lines) > _MOST_DRAWN_BOLD
        self.accumulated.setPen(self._theme.reference, width=1 if crowded else 2)
        self.accumulated.setData(places, now.clip(bottom, top), connect="finite")
        self.before.setData(places, before.clip(bottom, top), connect="finite")
        # Bars hang from the top, so that the longest is the layer that does most harm.
        depth = top - np.where(np.isnan(own), top, own.clip(bottom, top))
        # Qt skips a bar that is narrower than a pixel, unless it has an outline.
        outline = pg.mkPen(faded(self._theme.candidate, 0.4) if crowded else None)
        self.own.setOpts(x=places, y0=top - depth, height=depth, pen=outline)
        broken = places[np.isnan(now)]
        self.broken.setData(broken, np.full(len(broken), bottom + 2))
        shown = {"own": ~np.isnan(own), "before": ~np.isnan(before), "broken": np.isnan(now)}
        for name, present in shown.items():
            self._keys[name].setVisible(bool(present.any()))
        self.plot.setYRange(bottom, top, padding=0.03)
        if len(lines) != self._count:
            self._count = len(lines)
            self.plot.setLimits(xMin=-1, xMax=len(lines))
            self.plot.setXRange(-1, len(lines), padding=0)
        self._mark()

    def _mark(self) -> None:
        line = next(
            (each for each in self._listing.network if each.row.pair == self._focus.pair), None
        )
        self.cursor_line.setVisible(line is not None)
        self.cursor_line.setValue(line.order if line else 0)

    def _select(self, place: QPointF) -> None:
        if lines := self._listing.network:
            self._focus.select(lines[min(max(round(place.x()), 0), len(lines) - 1)].row.pair)


def _key(words: str, colour: str) -> QLabel:
    key = label(words)
    key.setStyleSheet(f"color: {colour}")
    return key
