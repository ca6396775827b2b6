"""The one selection that drives every panel, and how it is pictured."""

from enum import Enum
from typing import Any, Literal

import numpy as np
from psygnal import Signal

from quantscope.compare.edits import Edit
from quantscope.compare.metrics import worst_first
from quantscope.compare.pairs import Observed, Pair
from quantscope.compare.rows import Row
from quantscope.kernels.arrays import to_host
from quantscope.view.arrangement import Arrangement, Index
from quantscope.view.bench import Bench
from quantscope.view.project import Selection
from quantscope.view.readout import readout
from quantscope.view.scene import Metric, Scene, colour_order, telling_channel, worst_element
from quantscope.view.snapshot import Snapshot
from quantscope.view.verdict import absence

# Elements. More would hold up the window for seconds, and be too small to see.
_MOST_TILED = 2**24


class Mode(Enum):
    SIDE_BY_SIDE = "Side by side"
    WIPE = "Wipe"
    CHANNELS = "All channels"


class Focus:
    """A channel of None shows a photograph's three in colour.

    `draft` is an edit that is being dragged, or that the network has not yet answered.
    `dragging` tells the two apart. `missed` says why a tensor is not there for this image.
    """

    selected = Signal()
    scene_changed = Signal()
    pointed = Signal()
    revealed = Signal()
    missed = Signal(str)

    def __init__(self, bench: Bench) -> None:
        self.bench = bench
        self.metric, self.mode, self.on_photo = Metric.DIFFERENCE, Mode.SIDE_BY_SIDE, False
        self.flash: Literal["reference", "candidate"] | None = None
        self.draft: Edit | None = None
        self.dragging = False
        self.channel: int | None = 0
        self.index: Index | None = None
        self.hovered: Index | None = None
        self._seeking = False
        self.snapshot: Snapshot = bench.snapshot
        stored = bench.first_selection
        if not (stored and self.select_named(stored.kind, stored.tensor, stored.channel)):
            self.go_to_first_bad()
        bench.snapshot_changed.connect(self._follow_snapshot)

    def close(self) -> None:
        self.bench.snapshot_changed.disconnect(self._follow_snapshot)

    @property
    def pair(self) -> Pair:
        return self.observed.pair

    @property
    def selection(self) -> Selection:
        return Selection(self.bench.image, self.pair.kind, self.pair.reference, self.channel)

    @property
    def is_photograph(self) -> bool:
        return self._colours is not None

    @property
    def covers_photograph(self) -> bool:
        """Whether the picture's grid has the proportions of the model's input, give or take."""
        stages, grid = self.snapshot.inspection.stages, self.arrangement.grid
        if not stages or not grid or self.pair.kind == "weight" or self.mode is Mode.CHANNELS:
            return False
        height, width = Arrangement.of(stages[-1].reference).size
        skew = abs(grid[0] * width - grid[1] * height)
        return self.pair.kind == "stage" or skew <= 2 * max(height, width)

    @property
    def readout(self) -> str:
        index = self.index if self.hovered is None else self.hovered
        return "" if index is None else readout(self.observed, index)

    def select(self, pair: Pair, channel: int | None = None) -> None:
        """Without a channel, the worst is shown; a photograph is shown in colour."""
        observed = self.snapshot.observe(pair)
        if observed is None:
            self.missed.emit(absence(pair, self.snapshot.inspection))
            return
        self.observed: Observed = observed
        self.row: Row | None = self.snapshot.row(pair)
        grids = None if pair.kind == "weight" else self.snapshot.grids
        self.arrangement = Arrangement.of(observed.reference, grids)
        self._colours = colour_order(observed, self.snapshot.inspection.stages)
        self.draft = self.index = self.hovered = None
        if channel is None and not self.is_photograph:
            channel = telling_channel(self.row, self.arrangement) if self.row else 0
        self.channel = (
            channel if channel is None else max(0, min(channel, self.arrangement.channels - 1))
        )
        self._compose()
        self.selected.emit()
        self.pointed.emit()

    def select_named(self, kind: str, name: str, channel: int | None = None) -> bool:
        """By its name in the reference, which survives edits and reloads."""
        named = [pair for pair in self.snapshot.pairs if pair.reference == name]
        if named:
            self.select(next((pair for pair in named if pair.kind == kind), named[0]), channel)
        return bool(named)

    def select_uneven(self, name: str) -> None:
        """A tensor whose sides differ in shape, by its name in the candidate."""
        for observed in self.snapshot.inspection.tensors:
            if observed.pair.candidate == name and not observed.comparable:
                self.select(observed.pair)

    def go_to_first_bad(self) -> None:
        outputs, *places = self.snapshot.overview.verdict
        remark = places[0] if places else outputs
        self.select(remark.row.pair if remark.row else self.snapshot.pairs[0], remark.channel)

    def visit_image(self, index: int) -> None:
        """Show an image at the tensor where it first goes bad."""
        self._seeking = index != self.bench.image
        if self._seeking:
            self.bench.show_image(index)
        else:
            self.go_to_first_bad()

    def walk(self, *, downstream: bool) -> None:
        network = self.snapshot.network
        if near := (network.children if downstream else network.parents)[self.pair]:
            self.select(min(near, key=lambda row: row.rank).pair)

    def step_channel(self, step: int) -> None:
        choices = [None] * self.is_photograph + [*range(self.arrangement.channels)]
        if len(choices) > 1:
            self.show_channel(choices[(choices.index(self.channel) + step) % len(choices)])

    def show_channel(self, channel: int | None) -> None:
        if channel is not None and self.arrangement.axis is None:
            # Channels of one number each share a picture: point at this one.
            layout = self.observed.reference.layout
            if "C" in layout and self.arrangement.count:
                self.point(tuple(channel * (axis == "C") for axis in layout))
            return
        if channel is not None and self.index is not None:
            self.index = self.arrangement.index(channel, *self.arrangement.place(self.index)[1:])
        self.hovered = None
        self.set(
            channel=channel, mode=Mode.SIDE_BY_SIDE if self.mode is Mode.CHANNELS else self.mode
        )
        self.pointed.emit()

    def step_metric(self, step: int) -> None:
        metrics = list(Metric)
        self.set(metric=metrics[(metrics.index(self.metric) + step) % len(metrics)])

    def toggle_mode(self, name: str) -> None:
        self.set(mode=Mode.SIDE_BY_SIDE if self.mode is Mode(name) else Mode(name))

    def set(self, **settings: Any) -> None:
        """Any of channel, metric, mode, on_photo, flash and draft."""
        if any(getattr(self, name) != value for name, value in settings.items()):
            vars(self).update(settings)
            self._compose(keep_planes=settings.keys() <= {"draft", "flash", "on_photo"})

    def point(self, index: Index | None) -> None:
        self.index = index
        self.pointed.emit()

    def hover(self, index: Index | None) -> None:
        self.hovered = index
        self.pointed.emit()

    def go_to_worst_element(self) -> None:
        if (index := worst_element(self.observed, self.row)) is not None:
            self.show_channel(self.arrangement.place(index)[0])
            self.point(index)
            self.revealed.emit()

    def photograph(self) -> np.ndarray | None:
        """The grey picture that the selected tensor covers, where it covers one."""
        stages = self.snapshot.inspection.stages
        if not self.covers_photograph:
            return None
        if self.observed in stages:
            stages = stages[: stages.index(self.observed) + 1]
        for tensor in (stage.reference for stage in reversed(stages)):
            if tensor.layout == "HWC" and tensor.dtype == "uint8":
                return np.ascontiguousarray(to_host(tensor.data)[..., min(1, tensor.shape[2] - 1)])
        return None

    def _compose(self, *, keep_planes: bool = False) -> None:
        if not keep_planes:
            in_colour = self.channel is None and self.mode is not Mode.CHANNELS
            self._measured = Scene.of(
                self.observed,
                self._channels(),
                self.metric,
                in_colour=in_colour,
                grids=self.arrangement.grids,
            )
        self.scene: Scene = self._measured.through(self.draft) if self.draft else self._measured
        self.scene_changed.emit()

    def _channels(self) -> list[int]:
        count = self.arrangement.channels
        if self.mode is not Mode.CHANNELS:
            return (self._colours or [0]) if self.channel is None else [self.channel]
        most = max(1, _MOST_TILED // max(self.arrangement.count, 1))
        if self.row is None or self.row.statistics.channels != count:
            return list(range(min(count, most)))
        sqnr = self.row.channels.sqnr_db
        return np.argsort(worst_first(np.where(np.isneginf(sqnr), 1e300, sqnr)), kind="stable")[
            :most
        ].tolist()

    def _follow_snapshot(self) -> None:
        self.snapshot, index, shape = self.bench.snapshot, self.index, self.observed.reference.shape
        seeking, self._seeking = self._seeking, False
        name, draft = self.pair.reference, self.draft
        if not seeking and self.pair in self.snapshot.pairs:
            self.select(self.pair, self.channel)
        elif seeking:
            self.go_to_first_bad()
        elif not self.select_named(self.pair.kind, name, self.channel):
            self.missed.emit(absence(self.pair, self.snapshot.inspection))
            self.go_to_first_bad()
        if not seeking and self.observed.reference.shape == shape:
            self.point(index)
        # The answer to one drag often comes in the middle of the next.
        if self.dragging and self.pair.reference == name:
            self.set(draft=draft)
