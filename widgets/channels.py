"""Each channel's range against what the quantizer can hold."""

import numpy as np
import pyqtgraph as pg
from PyQt6.QtCore import QPointF

from quantscope.view.channels import channel_ranges
from quantscope.view.focus import Focus
from quantscope.widgets import plots
from quantscope.widgets.parts import Line, Panel, column, label
from quantscope.widgets.theme import Theme


class ChannelPanel(Panel):
    def __init__(self, focus: Focus, theme: Theme) -> None:
        super().__init__("")
        self._focus = focus
        self.plot = plots.plot(theme, zoomable=True)
        self.bars = pg.BarGraphItem(
            x=[0], height=[0], width=0.8, pen=pg.mkPen(theme.reference), brush=theme.reference
        )
        self._limits = [plots.steps(pen=pg.mkPen(theme.candidate, width=2)) for _ in range(2)]
        self._cursor = plots.marker(theme.faint)
        for item in (self._cursor, *self._limits, self.bars):
            self.plot.addItem(item)
        plots.on_click(self.plot, self._select)
        self.summary = label(wrap=True)
        title = Line("Each channel's values, and the range", "faint")
        self.setLayout(column(title, self.plot, self.summary, margin=6, spacing=2))
        self._drawn: object = None
        self.follow_at_rest(self._draw, focus.scene_changed)

    def _draw(self) -> None:
        focus = self._focus
        channel = None if focus.arrangement.axis is None else focus.channel
        ranges = channel_ranges(focus.observed, focus.row, channel, focus.draft)
        count = len(ranges.lows)
        self.bars.setOpts(x=np.arange(count), y0=ranges.lows, height=ranges.highs - ranges.lows)
        for curve, limit in zip(self._limits, ranges.limits or (None, None), strict=True):
            curve.setVisible(limit is not None)
            if limit is not None:
                curve.setData(np.arange(count + 1) - 0.5, limit)
        ends = np.concatenate([ranges.lows, ranges.highs, *(ranges.limits or ())])
        self.plot.setYRange(ends.min(), ends.max(), padding=0.05)
        if focus.pair != self._drawn:
            self._drawn = focus.pair
            self.plot.setLimits(xMin=-1, xMax=count)
            self.plot.setXRange(-1, count, padding=0)
        self._cursor.setValue(-9 if channel is None else channel)
        self.summary.setText(ranges.summary)

    def _select(self, place: QPointF) -> None:
        count = self._focus.row.statistics.channels if self._focus.row else 1
        self._focus.show_channel(min(max(round(place.x()), 0), count - 1))
