"""A bench that starts from figures that have been measured already."""

from quantscope.compare.settings import Settings
from quantscope.view import digest
from quantscope.view.bench import Bench
from quantscope.view.history import History
from quantscope.view.jobs import Jobs
from quantscope.view.question import Measured
from quantscope.view.snapshot import Opened, Snapshot


class MeasuredBench(Bench):
    """Opens on the worst image. Only an edit makes it measure the images again."""

    def __init__(self, jobs: Jobs, measured: Measured) -> None:
        self._given = measured
        comparison, question = measured.comparison, measured.question
        inspection = comparison.inspect(digest.worst_images(measured.scores)[0].sample)
        task = question.task_in(comparison, inspection)
        opened = Opened(Settings(), comparison.edited(()), measured.samples, question, task)
        first = Snapshot.of(comparison, inspection, task)
        super().__init__(jobs, opened, first, History(comparison.edits))
        self.measure()

    def measure(self) -> None:
        if self.snapshot.edits != self._given.comparison.edits:
            super().measure()
            return
        self.scores = {score.sample.index: score for score in self._given.scores}
        self.scores_changed.emit()
        self._take_measured(self._given)
