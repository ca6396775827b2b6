"""All the panels of an open comparison, and where they sit."""

from collections.abc import Callable
from functools import partial

from PyQt6.QtCore import QSettings, Qt
from PyQt6.QtWidgets import QSplitter, QTabWidget, QWidget

from quantscope.view.views import Views
from quantscope.widgets.channels import ChannelPanel
from quantscope.widgets.chart import Chart
from quantscope.widgets.commands import EXPORT, QUANTIZE
from quantscope.widgets.edits import EditsPanel
from quantscope.widgets.findings import FindingsPanel
from quantscope.widgets.image_list import ImageList
from quantscope.widgets.neighbourhood import NeighbourhoodPanel
from quantscope.widgets.output_panel import OutputPanel
from quantscope.widgets.parts import Line, Panel, column
from quantscope.widgets.scale_panel import ScalePanel
from quantscope.widgets.table import Table
from quantscope.widgets.theme import Theme
from quantscope.widgets.viewer import Viewer


class Workbench(Panel):
    """`run` runs a command by its title."""

    def __init__(
        self, views: Views, theme: Theme, readout: Line, run: Callable[[str], None]
    ) -> None:
        super().__init__("")
        self.views, self._readout = views, readout
        focus, listing = views.focus, views.listing
        self.images, self.viewer = ImageList(focus, views.gallery, theme), Viewer(focus, theme)
        self.chart, self.table = Chart(focus, listing, theme), Table(focus, listing, theme)
        self.output: OutputPanel = OutputPanel(focus.bench, theme)
        self.scale = ScalePanel(focus, views.scales, theme)
        self.channels, self.graph = ChannelPanel(focus, theme), NeighbourhoodPanel(focus, theme)
        self.findings, self.edits = (
            FindingsPanel(focus, listing, views.causes, partial(run, QUANTIZE)),
            EditsPanel(focus, partial(run, EXPORT)),
        )
        self.details = _tabs({"Scale": self.scale, "Channels": self.channels, "Graph": self.graph})
        self.notes = _tabs({"Findings": self.findings, "Edits": self.edits})
        vertical, horizontal = Qt.Orientation.Vertical, Qt.Orientation.Horizontal
        middle = _split(vertical, {self.viewer: 365, self.chart: 110, self.table: 190})
        right = _split(
            vertical, {self.output: 175, _framed(self.details): 330, _framed(self.notes): 160}
        )
        across = _split(horizontal, {self.images: 215, middle: 820, right: 315})
        self._splitters = {"middle": middle, "right": right, "across": across}
        self.setLayout(column(across))
        self.follow(self._draw_readout, focus.pointed)
        self.follow(self._count_edits, focus.bench.edits_changed)
        self._count_edits()

    def remember(self, store: QSettings) -> None:
        for name, splitter in self._splitters.items():
            store.setValue(f"layout/{name}", splitter.saveState())
        store.setValue("layout/details", self.details.currentIndex())

    def recall(self, store: QSettings) -> None:
        self.details.setCurrentIndex(store.value("layout/details", 0, int))
        for name, splitter in self._splitters.items():
            if state := store.value(f"layout/{name}"):
                splitter.restoreState(state)

    def _draw_readout(self) -> None:
        self._readout.set_text(self.views.focus.readout)

    def _count_edits(self) -> None:
        count = len(self.views.focus.bench.history.edits)
        self.notes.setTabText(1, f"Edits {count}" if count else "Edits")


def _tabs(pages: dict[str, QWidget]) -> QTabWidget:
    tabs = QTabWidget()
    tabs.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    for title, page in pages.items():
        tabs.addTab(page, title)
    return tabs


def _framed(widget: QWidget) -> Panel:
    frame = Panel()
    frame.setLayout(column(widget, margin=2))
    return frame


def _split(orientation: Qt.Orientation, sizes: dict[QWidget, int]) -> QSplitter:
    splitter = QSplitter(orientation)
    splitter.setHandleWidth(6)
    for place, widget in enumerate(sizes):
        splitter.addWidget(widget)
        splitter.setStretchFactor(place, 1)
    splitter.setSizes(list(sizes.values()))
    return splitter
