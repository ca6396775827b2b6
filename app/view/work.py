"""What a bench's jobs do. Each runs on a worker, and posts its results to the given receivers."""

from collections.abc import Callable, Sequence
from typing import get_args

from quantscope.cancel import Cancel
from quantscope.compare.comparison import Comparison
from quantscope.compare.edits import Edit
from quantscope.compare.feeding import Sample
from quantscope.compare.inspection import Inspection
from quantscope.compare.measuring import ImageScore
from quantscope.compare.own_error import own_errors
from quantscope.compare.settings import Settings
from quantscope.errors import ImageError, QuantscopeError
from quantscope.view.colours import Ramp, colour_table
from quantscope.view.jobs import Job
from quantscope.view.question import Phases, Question
from quantscope.view.snapshot import Opened, Outcome, Snapshot, worked_out

Receiver = Callable[..., None]

MEASURING = "Measuring all images"


def open_all(settings: Settings, image: int, job: Job) -> tuple[Opened, Snapshot]:
    comparison = settings.comparison()
    samples = comparison.samples(settings.images)
    images = [sample.image for sample in samples if sample.image is not None]
    question = Question(images, settings.labels, settings.class_names(), settings.task_choice())
    job.report("Running")
    inspection = _first_readable(job, comparison, [*samples[image:], *samples[:image]])
    task = question.task_in(comparison, inspection)
    # The colour maps take a while to import, which must not happen on the interface thread.
    for ramp in get_args(Ramp):
        colour_table(ramp)
    first = Snapshot.of(comparison, inspection, task)
    return Opened(settings, comparison, samples, question, task), first


def _first_readable(job: Job, comparison: Comparison, samples: Sequence[Sample]) -> Inspection:
    failures = []
    for sample in samples:
        try:
            return comparison.inspect(sample, job.cancel)
        except ImageError as error:
            failures.append(error)
    raise failures[0]


def sort_edits(opened: Opened, edits: tuple[Edit, ...], receive: Receiver, job: Job) -> None:
    """Give the edits that these models take, and the reasons why they refuse the others."""

    def refusal(*some: Edit) -> str:
        job.cancel.check()
        try:
            opened.comparison.edited(some)
        except QuantscopeError as error:
            return str(error)
        return ""

    refused = {edit: why for edit in edits if (why := refusal(edit))} if refusal(*edits) else {}
    job.post(receive, tuple(e for e in edits if e not in refused), list(refused.values()))


def inspect_image(
    opened: Opened,
    image: int,
    edits: tuple[Edit, ...],
    known: Sequence[Snapshot | None],
    receive_outcome: Receiver,
    receive: Receiver,
    job: Job,
) -> None:
    """`known` are snapshots whose sessions or tensors may serve again."""
    sample, snapshots = opened.samples[image], [each for each in known if each]
    unedited = next((s for s in snapshots if not s.edits and s.inspection.sample is sample), None)
    if unedited is None:
        unedited = Snapshot.of(
            opened.comparison, opened.comparison.inspect(sample, job.cancel), opened.task
        )
    if not edits:
        job.post(receive, unedited, None)
        return
    edited = next((snapshot.comparison for snapshot in snapshots if snapshot.edits == edits), None)
    if edited is None:
        edited = opened.comparison.edited(edits)
        outputs = edited.inspect_outputs(unedited.inspection, job.cancel)
        job.post(
            receive_outcome, Outcome.of_outputs(outputs, unedited.inspection, opened.task), unedited
        )
    inspection = edited.inspect(sample, job.cancel, like=unedited.inspection)
    job.post(receive, Snapshot.of(edited, inspection, opened.task), unedited)


def own_errors_of(snapshot: Snapshot, receive: Receiver, job: Job) -> None:
    job.give_way()
    job.post(receive, own_errors(snapshot.comparison, snapshot.inspection, job.cancel))


def measure_all(
    opened: Opened, comparison: Comparison, receive_score: Receiver, receive: Receiver, job: Job
) -> None:
    def on_image(score: ImageScore, total: int) -> None:
        job.post(receive_score, score)
        job.report(MEASURING, score.sample.index + 1, total)
        job.give_way()

    job.give_way()
    measured = opened.question.answer(comparison, on_image, job.cancel)
    worked_out([*measured.result.stages, *measured.result.tensors])
    _ = measured.overview
    job.post(receive, measured)


def diagnose(find: Callable[[Phases, Cancel], object], receive: Receiver, job: Job) -> None:
    def progress(phase: str, done: int, total: int) -> None:
        job.report(f"Diagnosing: {phase.lower()}", done, total)
        job.give_way()

    job.post(receive, find(progress, job.cancel))
