"""An open comparison: the image on show, the edits, and the results so far."""

from collections.abc import Callable
from functools import partial

from psygnal import Signal

from quantscope.compare.edits import Edit
from quantscope.compare.measuring import ImageScore
from quantscope.compare.pairs import Pair
from quantscope.compare.result import Result
from quantscope.errors import Cancelled
from quantscope.view import text, work
from quantscope.view.history import History
from quantscope.view.jobs import Jobs, message_of
from quantscope.view.project import Selection
from quantscope.view.question import Measured
from quantscope.view.snapshot import Opened, Outcome, Snapshot


class Bench:
    """With edits, `unedited` and `unedited_result` hold the same figures without them.

    `image` and `history` change at once; the rest follows when the network has answered.
    `outcome` and `unedited_outcome` come first, so they may be ahead of the snapshots.
    """

    opened_changed = Signal()
    outcome_changed = Signal()
    snapshot_changed = Signal()
    figures_changed = Signal()
    scores_changed = Signal()
    edits_changed = Signal()

    image: int
    scores: dict[int, ImageScore]

    def __init__(
        self,
        jobs: Jobs,
        opened: Opened,
        first: Snapshot,
        history: History,
        selection: Selection | None = None,
    ) -> None:
        self.jobs, self.history, self.first_selection = jobs, history, selection
        self._reset(opened, first)

    @property
    def result(self) -> Result | None:
        return self.measured.result if self.measured else None

    def start(self) -> None:
        if self.history.edits:
            sort = partial(work.sort_edits, self.opened, self.history.edits, self._take_usable)
            self.jobs.start("inspect", "Applying the edits", sort, self._inspect_failed)
        else:
            self._start_background()

    def stop(self) -> None:
        self.jobs.stop("inspect", "own", "measure", "study", "thumbnails", "diagnose")

    def replace(self, opened: Opened, first: Snapshot) -> None:
        """Take a reloaded or differently run pair of the same models."""
        self.stop()
        self._reset(opened, first)
        self.opened_changed.emit()
        self.snapshot_changed.emit()
        self.outcome_changed.emit()
        self.start()

    def show_image(self, index: int) -> None:
        if 0 <= index < len(self.opened.samples) and index != self.image:
            self.image = index
            self.scores_changed.emit()
            self._inspect()

    def edit(self, change: Callable[[History], None]) -> None:
        """Change the history, such as with `History.undo`, and rerun the network."""
        before = self.history.edits
        change(self.history)
        self.edits_changed.emit()
        if self.history.edits != before:
            self.jobs.stop("measure")
            self._inspect()

    def apply(self, *edits: Edit) -> None:
        self.edit(lambda history: history.add(*edits))

    def measure(self) -> None:
        self.scores = {}
        self.scores_changed.emit()
        receivers = self._take_score, self._take_measured
        measure = partial(work.measure_all, self.opened, self.snapshot.comparison, *receivers)
        self.jobs.start("measure", work.MEASURING, measure)

    def _reset(self, opened: Opened, first: Snapshot) -> None:
        self.opened, self.snapshot, self.outcome = opened, first, first.outcome
        self.image = first.inspection.sample.index
        self.unedited: Snapshot | None = None
        self.unedited_outcome: Outcome | None = None
        self.measured: Measured | None = None
        self.unedited_result: Result | None = None
        self.own: dict[Pair, float] = {}
        # Until these models have run with the edits that came with them.
        self._reapplying = self.history.edits != first.edits
        self.scores = {}

    def _start_background(self) -> None:
        if self.result is None and "measure" not in self.jobs.current:
            self.measure()
        if not self.opened.comparison.obstacle("A layer's own error"):
            self.jobs.start("own", "", partial(work.own_errors_of, self.snapshot, self._take_own))

    def _inspect(self) -> None:
        self.jobs.stop("own")
        request = self.opened, self.image, self.history.edits, (self.snapshot, self.unedited)
        inspect = partial(work.inspect_image, *request, self._take_outcome, self._take_snapshot)
        self.jobs.start("inspect", "Running", inspect, self._inspect_failed)

    def _take_usable(self, usable: tuple[Edit, ...], reasons: list[str]) -> None:
        """The models may have changed since the edits were made."""
        if reasons:
            self.history.return_to(usable, withhold=True)
            self.edits_changed.emit()
            count = text.counted(len(reasons), "edit")
            self.jobs.failed.emit(f"Set aside {count} that these models do not take. {reasons[0]}")
        self._inspect()

    def _inspect_failed(self, error: Exception) -> None:
        """Go back to what is on show, so that no figure stands beside the wrong image or edit."""
        taken_back = self.history.edits != self.snapshot.edits
        if taken_back:
            self.history.return_to(self.snapshot.edits, withhold=self._reapplying)
        self.image = self.snapshot.inspection.sample.index
        self._take_outcome(self.snapshot.outcome, self.unedited)
        for signal in (self.edits_changed, self.scores_changed, self.snapshot_changed):
            signal.emit()
        if not isinstance(error, Cancelled):
            self.jobs.failed.emit(message_of(error) + " The change was taken back." * taken_back)
            self._start_background()
        elif taken_back:
            self.jobs.failed.emit("Stopped, and took back the change. Undo and Redo still hold it.")

    def _take_outcome(self, outcome: Outcome, unedited: Snapshot | None) -> None:
        self.outcome, self.unedited_outcome = outcome, unedited.outcome if unedited else None
        self.outcome_changed.emit()

    def _take_snapshot(self, snapshot: Snapshot, unedited: Snapshot | None) -> None:
        if snapshot.comparison is not self.snapshot.comparison:
            self.jobs.stop("measure")
            self.measured = None
        self.snapshot, self.unedited, self.own = snapshot, unedited, {}
        self._reapplying = False
        self._take_outcome(snapshot.outcome, unedited)
        self.snapshot_changed.emit()
        self._start_background()

    def _take_own(self, own: dict[Pair, float]) -> None:
        self.own = own
        self.figures_changed.emit()

    def _take_score(self, score: ImageScore) -> None:
        self.scores[score.sample.index] = score
        self.scores_changed.emit()

    def _take_measured(self, measured: Measured) -> None:
        self.measured = measured
        if not self.snapshot.edits:
            self.unedited_result = measured.result
        self.figures_changed.emit()
