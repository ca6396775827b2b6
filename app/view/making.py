"""Jobs that make an int8 model of the open reference."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from quantscope.graph.save import save_model
from quantscope.view.jobs import Job
from quantscope.view.snapshot import Opened


def quantize(opened: Opened, path: Path, done: Callable[..., None], job: Job) -> None:
    from quantscope.repair import plain

    progress, skipped = partial(job.report, "Calibrating"), list[str]()
    model = plain.quantize(
        opened.comparison, opened.question.images, progress, job.cancel, on_skip=skipped.append
    )
    save_model(model, path, opened.files)
    job.post(done, len(skipped))


def fix(opened: Opened, path: Path, done: Callable[..., None], job: Job) -> None:
    from quantscope.repair.fix import fix

    question = opened.question
    fixed = fix(
        opened.comparison,
        question.images,
        task=question.task,
        class_names=question.class_names,
        progress=job.report,
        cancel=job.cancel,
    )
    fixed.save(path)
    job.post(done)
