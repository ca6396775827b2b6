"""The middle of the window: the stage strip, the selected tensor's controls and its pictures."""

from functools import partial

from PyQt6.QtCore import Qt
from PyQt6.QtWidgets import QComboBox, QPushButton, QSizePolicy, QSpinBox

from quantscope.compare.pairs import Observed, Pair
from quantscope.view import text
from quantscope.view.focus import Focus, Mode
from quantscope.view.scene import Metric
from quantscope.widgets.parts import Line, Panel, button, caption, column, label, row, tooltip
from quantscope.widgets.pictures import Pictures
from quantscope.widgets.theme import Theme


class StageStrip(Panel):
    """Preprocessing as a row of buttons. One whose sides differ says by how much."""

    def __init__(self, focus: Focus) -> None:
        super().__init__("")
        self._focus = focus
        self.buttons: dict[Pair, QPushButton] = {}
        self._row = row(spacing=3)
        self.setLayout(self._row)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.follow(self._fill, focus.bench.snapshot_changed)
        self.follow(self._check, focus.selected)
        self._fill()

    def _fill(self) -> None:
        stages = self._focus.snapshot.strip
        if [stage.pair for stage in stages] != list(self.buttons):
            self._rebuild(stages)
        for stage in stages:
            figure = "" if stage.identical else self._figure(stage)
            name = stage.pair.reference if stage.pair.kind == "stage" else "quantized"
            self.buttons[stage.pair].setText(caption(name + figure))
            about = f"{stage.pair.op or 'By the model itself'}\n{text.shape(stage.found.shape)}"
            self.buttons[stage.pair].setToolTip(
                tooltip(about + "\nThe same on both sides" * stage.identical)
            )
        self._check()

    def _figure(self, stage: Observed) -> str:
        found = self._focus.snapshot.row(stage.pair)
        return f" {text.decibels(found.sqnr_db, ' dB', 0) if found else 'differs'}"

    def _rebuild(self, stages: list[Observed]) -> None:
        while item := self._row.takeAt(0):
            if widget := item.widget():
                widget.hide()
                widget.deleteLater()
        self.buttons = {}
        for stage in stages:
            if self.buttons:
                self._row.addWidget(label("›", "faint"))
            self.buttons[stage.pair] = button(
                "", partial(self._focus.select, stage.pair), role="stage"
            )
            self.buttons[stage.pair].setCheckable(True)
            self._row.addWidget(self.buttons[stage.pair])
        self._row.addStretch()

    def _check(self) -> None:
        for pair, each in self.buttons.items():
            each.setChecked(pair == self._focus.pair)


class Viewer(Panel):
    def __init__(self, focus: Focus, theme: Theme) -> None:
        super().__init__()
        self._focus = focus
        self.strip, self.pictures = StageStrip(focus), Pictures(focus, theme)
        self.title = Line(role="heading")
        self.channel = QSpinBox()
        self.channel.setKeyboardTracking(False)
        self.channel.setFixedWidth(self.fontMetrics().horizontalAdvance("channel 0000") + 26)
        self.channel.setPrefix("channel ")
        self.channel.editingFinished.connect(self.channel.clearFocus)
        self.channel.valueChanged.connect(self._choose_channel)
        self.mode, self.error_metric = self._choice(Mode, "mode"), self._choice(Metric, "metric")
        self.on_photo = button(
            "On photo", self._toggle_photo, "Lay the error over the photograph (P)"
        )
        self.on_photo.setCheckable(True)
        worst = button("Worst", focus.go_to_worst_element, "Go to the worst element (W)")
        controls = row(
            self.title, self.channel, self.mode, self.error_metric, self.on_photo, worst, spacing=4
        )
        self.setLayout(column(self.strip, controls, self.pictures, margin=6, spacing=5))
        self.follow(self._draw_title, focus.selected)
        self.follow_at_rest(self._draw_controls, focus.scene_changed)
        self._draw_title()

    def _choice(self, options: type[Mode] | type[Metric], setting: str) -> QComboBox:
        box = QComboBox()
        box.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        box.addItems([option.value for option in options])
        box.textActivated.connect(lambda value: self._focus.set(**{setting: options(value)}))
        return box

    def _draw_title(self) -> None:
        pair = self._focus.pair
        name = text.short_name(pair.reference)
        self.title.set_text(name if pair.op in name else f"{name} · {pair.op}")
        # A path of modules tells most at its end, and a stage's description at its start.
        cut = Qt.TextElideMode
        self.title.cut = cut.ElideRight if pair.kind == "stage" else cut.ElideLeft
        self.title.setToolTip(
            tooltip(f"Reference: {pair.reference}\nCandidate: {pair.candidate}\n{pair.op}")
        )

    def _draw_controls(self) -> None:
        focus = self._focus
        self.channel.blockSignals(True)
        single = "all in one" * (focus.arrangement.channels == 1)
        self.channel.setSpecialValueText("colour" if focus.is_photograph else single)
        self.channel.setRange(-focus.is_photograph, focus.arrangement.channels - 1)
        self.channel.setValue(-1 if focus.channel is None else focus.channel)
        self.channel.blockSignals(False)
        self.channel.setEnabled(focus.arrangement.channels > 1)
        self.mode.setCurrentText(focus.mode.value)
        self.error_metric.setCurrentText(focus.metric.value)
        self.on_photo.setChecked(focus.on_photo)
        self.on_photo.setEnabled(focus.covers_photograph)

    def _choose_channel(self, channel: int) -> None:
        self._focus.show_channel(None if channel < 0 else channel)

    def _toggle_photo(self) -> None:
        self._focus.set(on_photo=not self._focus.on_photo)
