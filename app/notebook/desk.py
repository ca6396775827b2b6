"""The state behind a widget, and the gestures that change it. Use it from one thread."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

from psygnal import Signal

from quantscope.cancel import Cancel
from quantscope.diagnose import Finding
from quantscope.report.markup import Keys
from quantscope.view import charts, digest, work
from quantscope.view.focus import Focus
from quantscope.view.gallery import Gallery
from quantscope.view.history import History
from quantscope.view.jobs import Deliver, Jobs
from quantscope.view.listing import Contents, Listing
from quantscope.view.measured import MeasuredBench
from quantscope.view.question import Measured, Phases
from quantscope.view.scales import Scales
from quantscope.view.scene import Metric
from quantscope.view.verdict import Remark

Diagnose: TypeAlias = Callable[[Phases, Cancel], list[Finding]]

_MOST_IMAGES_LISTED = 200


class Desk:
    """`stale` names the sections of the page that no longer show the state."""

    stale = Signal(tuple)
    diagnosed = Signal()

    def __init__(self, measured: Measured, diagnose: Diagnose, deliver: Deliver) -> None:
        self.jobs = Jobs(deliver, urgent_lanes=frozenset({"inspect"}))
        self.bench = MeasuredBench(self.jobs, measured)
        self.focus = Focus(self.bench)
        self.listing, self.scales = Listing(self.focus), Scales(self.focus)
        self.gallery, self.key = Gallery(self.bench), Keys()
        self.findings: list[Finding] | None = None
        self.problem, self.diagnosing, self._diagnose = "", False, diagnose
        self._axis, self._ends = charts.Axis(0, 1), [0.0, 0.0]
        self._connect()
        self.gallery.sort()

    def start(self) -> None:
        self.bench.start()
        self.scales.refresh()
        self.diagnose()

    def diagnose(self) -> None:
        find = partial(work.diagnose, self._diagnose, self._take_findings)
        self.diagnosing = True
        self.jobs.start("diagnose", "Diagnosing", find, self._diagnosis_failed)
        self.stale.emit(("findings",))

    @property
    def images(self) -> list[int]:
        """The worst, and the one on show."""
        return list(dict.fromkeys([*self.gallery.order[:_MOST_IMAGES_LISTED], self.bench.image]))

    @property
    def remarks(self) -> list[Remark]:
        return digest.remarks(self.bench.result) if self.bench.result else []

    def histogram(self) -> charts.Histogram | None:
        study, quantization = self.scales.study, self.scales.quantization
        if study is None:
            return None
        # The axis keeps still under a handle that is being dragged.
        if not self.focus.dragging:
            self._axis = charts.histogram_axis(study, quantization)
        return charts.histogram(study, quantization, self._axis)

    def act(self, gesture: str, value: Any = None) -> None:
        focus, scales, bench = self.focus, self.scales, self.bench
        gestures: dict[str, Callable[[], object]] = {
            "select": lambda: focus.select(self.key.pair(int(value))),
            "image": lambda: bench.show_image(int(value)),
            "step-image": lambda: self.gallery.step(int(value)),
            "channel": lambda: focus.show_channel(self._channel(value)),
            "step-channel": lambda: focus.step_channel(int(value)),
            "metric": lambda: focus.set(metric=Metric(value)),
            "all-channels": lambda: focus.toggle_mode("All channels"),
            "worst": focus.go_to_worst_element,
            "hover": lambda: focus.hover(value and focus.scene.index(value["y"], value["x"])),
            "contents": lambda: self.listing.set(contents=Contents(value)),
            "scope": lambda: self.listing.set(all_images=value == "all"),
            "drag": lambda: self._drag(**value),
            "drop": scales.commit,
            "type": lambda: scales.choose_type(value),
            "symmetric": lambda: scales.choose_symmetric(bool(value)),
            "suggest": lambda: scales.suggest(value),
            "undo": lambda: bench.edit(History.undo),
            "redo": lambda: bench.edit(History.redo),
            "show": lambda: self._show(self._finding(value)),
            "apply": lambda: bench.apply(*self._finding(value).edits),
            "diagnose": self.diagnose,
            "stop": self.jobs.cancel,
        }
        if gesture != "hover":
            self.complain("")
        gestures[gesture]()

    def complain(self, problem: str) -> None:
        self.problem = problem
        self.stale.emit(("status",))

    def _connect(self) -> None:
        bench, focus, scales = self.bench, self.focus, self.scales
        for signal, sections in (
            (self.jobs.changed, ("status",)),
            (bench.outcome_changed, ("outputs",)),
            (bench.edits_changed, ("findings",)),
            (bench.figures_changed, ("findings", "images")),
            (bench.snapshot_changed, ("strip", "findings", "images")),
            (focus.selected, ("selected",)),
            (focus.scene_changed, ("controls", "pictures")),
            (focus.pointed, ("readout",)),
            (self.listing.changed, ("tabs", "table", "network")),
            (scales.changed, ("histogram", "scale")),
        ):
            signal.connect(partial(self.stale.emit, sections))
        focus.selected.connect(scales.refresh)
        bench.figures_changed.connect(self.gallery.sort)
        for problem in (self.jobs.failed, focus.missed):
            problem.connect(self.complain)

    def _channel(self, typed: str) -> int | None:
        if typed == "":
            return None if self.focus.is_photograph else self.focus.channel
        return min(max(int(float(typed)), 0), self.focus.arrangement.channels - 1)

    def _drag(self, end: int, at: float) -> None:
        """One end of the range has moved to `at`, in percent of the histogram's width."""
        if not (now := self.scales.quantization):
            return
        if not self.focus.dragging:
            # The zero point rounds the range, so the other end would creep if read afresh.
            self._ends = list(now.real_range)
        self._ends[end] = value = self._axis.value(at)
        self.scales.drag(*((-abs(value), abs(value)) if self.scales.symmetric else self._ends))

    def _finding(self, number: str) -> Finding:
        assert self.findings is not None
        return self.findings[int(number)]

    def _show(self, finding: Finding) -> None:
        self.focus.select_named("activation", finding.tensor or "", finding.channel)

    def _diagnosis_failed(self, error: Exception) -> None:
        self.diagnosing = False
        self.stale.emit(("findings",))
        self.jobs.report_error(error)

    def _take_findings(self, findings: list[Finding]) -> None:
        self.findings, self.diagnosing = findings, False
        self.stale.emit(("findings",))
        self.diagnosed.emit()
