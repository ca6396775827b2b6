"""What a bench's jobs do. Each runs on a worker, and posts its results to the given receivers."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import get_args

from quantscope.compare.comparison import Comparison
from quantscope.compare.edits import Edit
from quantscope.compare.feeding import Sample
from quantscope.compare.inspection import Inspection
from quantscope.compare.measuring import ImageScore
from quantscope.compare.own_error import own_errors
from quantscope.compare.settings import Settings
from quantscope.compare.tasks import choose_task
from quantscope.errors import ImageError, InputError, QuantscopeError
from quantscope.files import check_destination
from quantscope.graph.save import save_model
from quantscope.repair import plain
from quantscope.runtimes.onnx_source import OnnxSource
from quantscope.view.colours import Ramp, colour_table
from quantscope.view.jobs import Job
from quantscope.view.snapshot import Opened, Outcome, Snapshot, worked_out

Receiver = Callable[..., None]

MEASURING = "Measuring all images"


def open_all(settings: Settings, image: int, job: Job) -> tuple[Opened, Snapshot]:
    comparison = settings.comparison()
    samples, names = comparison.samples(settings.images), settings.class_names()
    job.report("Running")
    inspection = _first_readable(job, comparison, [*samples[image:], *samples[:image]])
    task = choose_task(
        inspection, names, comparison.reference.model.metadata, settings.task_choice()
    )
    # The colour maps take a while to import, which must not happen on the interface thread.
    for ramp in get_args(Ramp):
        colour_table(ramp)
    first = Snapshot.of(comparison, inspection, task)
    return Opened(settings, comparison, samples, names, task), first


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
    result = comparison.measure(
        opened.images,
        labels=opened.settings.labels,
        class_names=opened.class_names,
        task=opened.settings.task_choice(),
        progress=on_image,
        cancel=job.cancel,
    )
    worked_out([*result.stages, *result.tensors])
    job.post(receive, result)


def export_model(
    opened: Opened, edits: Sequence[Edit], path: Path, done: Receiver, job: Job
) -> None:
    check_destination(path, opened.files)
    opened.comparison.edited(edits).export(path)
    job.post(done)


def quantize(opened: Opened, path: Path, done: Receiver, job: Job) -> None:
    check_destination(path, opened.files)
    if not isinstance(opened.comparison.reference, OnnxSource):
        raise InputError(opened.comparison.obstacle("Quantizing"))
    progress = partial(job.report, "Calibrating")
    save_model(
        plain.quantize(opened.comparison, opened.images, progress, job.cancel), path, opened.files
    )
    job.post(done)
