"""Long jobs that end in a file: the report, and a better model."""

from functools import partial
from typing import TYPE_CHECKING

from quantscope.errors import InputError
from quantscope.files import check_destination
from quantscope.view.jobs import Job

if TYPE_CHECKING:
    from quantscope.widgets.window import Window


def write_report(window: "Window", *, photographs: bool) -> None:
    bench, findings = window.focus.bench, window.views.causes.findings
    opened, comparison, result = bench.opened, bench.snapshot.comparison, bench.result
    if result is None:
        raise InputError(
            "The images are still being measured. Wait, or cancel to report those done."
        )
    path = window.files.ask_to_save("Write the report", "report.html", "Web pages (*.html)")
    if path is None:
        return
    scores = list(bench.scores.values())

    def work(job: Job) -> None:
        from quantscope import report

        report.write_report(
            path,
            comparison,
            result,
            images=opened.images,
            findings=findings,
            photographs=photographs,
            inputs=opened.files,
            scores=scores,
            class_names=opened.class_names,
            task=opened.settings.task_choice(),
            cancel=job.cancel,
        )
        job.post(window.workspace.informed.emit, f"Wrote {path.name}")

    bench.jobs.start("report", "Writing the report", work)


def fix_reference(window: "Window") -> None:
    """Write the best int8 model that can be made of the reference, and open it as the candidate."""
    bench, opened = window.focus.bench, window.focus.bench.opened
    path = window.files.ask_to_save("Save the int8 model", "fixed.onnx", "ONNX models (*.onnx)")
    if path is None:
        return
    check_destination(path, opened.files)

    def work(job: Job) -> None:
        from quantscope.repair.fix import fix

        task, names = opened.settings.task_choice(), opened.class_names
        fixed = fix(
            opened.comparison,
            opened.images,
            task=task,
            class_names=names,
            progress=job.report,
            cancel=job.cancel,
        )
        fixed.save(path)
        job.post(partial(window.files.change, candidate=path, precision=None))

    bench.jobs.start("quantize", "Fixing", work)
