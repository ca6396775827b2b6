"""The diagnosis of what is on show. It holds only for the edits under which it was made."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from psygnal import Signal

from quantscope.compare.comparison import Comparison
from quantscope.diagnose import Finding
from quantscope.images import ImageSource
from quantscope.runtimes.onnx_source import OnnxSource
from quantscope.view import work
from quantscope.view.digest import worst_images
from quantscope.view.focus import Focus
from quantscope.view.snapshot import Opened

_LANE, _MOST_IMAGES = "diagnose", 16


class Causes:
    """The first diagnosis starts once the images are measured. Later ones are asked for."""

    changed = Signal()

    def __init__(self, focus: Focus) -> None:
        self._focus, self._bench = focus, focus.bench
        self.findings: list[Finding] = []
        self._of: Comparison | None = None
        self._volunteered: Opened | None = None
        self._bench.snapshot_changed.connect(self._forget_if_stale)
        self._bench.figures_changed.connect(self._volunteer)

    def close(self) -> None:
        self._bench.snapshot_changed.disconnect(self._forget_if_stale)
        self._bench.figures_changed.disconnect(self._volunteer)
        self._bench.jobs.stop(_LANE)

    @property
    def running(self) -> bool:
        return _LANE in self._bench.jobs.current

    def start(self) -> None:
        bench = self._bench
        self._of, self.findings = bench.snapshot.comparison, []
        question, result = replace(bench.opened.question, images=self._images()), bench.result
        is_whole = len(question.images) == len(bench.opened.question.images)
        known = bench.measured if result and result.complete and is_whole else None
        find = partial(question.diagnose, self._of, known)
        bench.jobs.start(_LANE, "Diagnosing", partial(work.diagnose, find, self._take))
        self.changed.emit()

    def show(self, finding: Finding) -> None:
        if finding.tensor:
            self._focus.select_named("", finding.tensor, finding.channel)

    def apply(self, finding: Finding) -> None:
        self.show(finding)
        self._bench.apply(*finding.edits)

    def _images(self) -> Sequence[ImageSource]:
        """The worst few. Dumps go with the whole set, so there it is all."""
        bench, comparison = self._bench, self._bench.snapshot.comparison
        if not all(
            isinstance(side, OnnxSource) for side in (comparison.reference, comparison.candidate)
        ):
            return bench.opened.question.images
        worst = worst_images(bench.scores.values())[:_MOST_IMAGES]
        samples = [score.sample for score in worst] or [bench.snapshot.inspection.sample]
        return [s.image for s in sorted(samples, key=lambda s: s.index) if s.image is not None]

    def _take(self, findings: list[Finding]) -> None:
        self.findings = findings
        self.changed.emit()

    def _forget_if_stale(self) -> None:
        if self._of not in (None, self._bench.snapshot.comparison):
            self._of = None
            self._bench.jobs.stop(_LANE)
            self._take([])

    def _volunteer(self) -> None:
        bench, result = self._bench, self._bench.result
        if (
            result
            and result.complete
            and self._of is None
            and self._volunteered is not bench.opened
        ):
            self._volunteered = bench.opened
            if any(row.sqnr_db != math.inf for row in result.outputs):
                self.start()


def title_of(finding: Finding) -> str:
    return finding.kind + (", confirmed" if finding.confirmed else ", suspected") * finding.is_fault
