"""One run of `compare` or `diagnose`: measuring, writing what was asked for, and the exit code."""

import os
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import platformdirs
import typer

from quantscope.cli.findings import print_findings
from quantscope.cli.options import INTERRUPTED
from quantscope.cli.progress import progress_bar, stopped_by_interrupt
from quantscope.cli.summary import print_result
from quantscope.cli.terminal import console, plain
from quantscope.compare.comparison import Comparison
from quantscope.compare.document import as_json
from quantscope.compare.edits import Edit
from quantscope.compare.given import list_images
from quantscope.compare.limits import Limits
from quantscope.compare.measuring import ImageScore
from quantscope.compare.result import Result
from quantscope.compare.sets import Spread
from quantscope.compare.settings import Settings
from quantscope.errors import OutputError
from quantscope.files import check_destination, replacing
from quantscope.images import ImageSource

if TYPE_CHECKING:
    from quantscope.diagnose import Finding

LIMIT_MISSED = 1


@dataclass(frozen=True)
class Wanted:
    json: Path | None = None
    per_channel: bool = False
    html: Path | None = None
    photographs: bool = True
    everything: bool = False
    findings: bool = False

    def check(self, inputs: Sequence[Path], state: Path | None) -> None:
        """Before the long work, and not after it."""
        paths = [path for path in (self.json, self.html, state) if path]
        if len({path.resolve() for path in paths}) < len(paths):
            raise OutputError("Two results would go to one file. Give each its own name.")
        for path in paths:
            check_destination(path, inputs)


def run_comparison(
    settings: Settings,
    wanted: Wanted,
    *,
    edits: Sequence[Edit] = (),
    limit: int | None = None,
    spread: Spread | None = None,
    limits: Limits | None = None,
    also_read: Sequence[Path] = (),
) -> None:
    spread = spread or Spread()
    state = spread.resume or _spare_state_file()
    scores: list[ImageScore] = []

    def note(score: ImageScore, total: int) -> None:
        if wanted.html:
            scores.append(score)
        advance(total, score.sample.index + 1)

    with progress_bar("Comparing") as advance:
        images = list_images(settings.images)
        task, names = settings.task_choice(), settings.class_names()
        comparison = settings.comparison().edited(edits)
        files = [image for image in images if isinstance(image, Path)]
        read = [*comparison.files, *settings.side_files(), *files, *also_read]
        wanted.check(read, state)
        with stopped_by_interrupt() as cancel:
            result = comparison.measure(
                images,
                labels=settings.labels,
                class_names=names,
                task=task,
                limit=limit,
                workers=spread.workers,
                scheduler=spread.scheduler,
                resume=state,
                progress=note,
                cancel=cancel,
            )
    findings: list[Finding] = []
    try:
        if wanted.findings and result.complete:
            findings = _diagnose(comparison, images, result)
    finally:
        # What was measured is kept, whatever becomes of the diagnosis.
        if wanted.json:
            with replacing(wanted.json, read) as stream:
                documents = [finding.as_document() for finding in findings]
                stream.write(as_json(result, per_channel=wanted.per_channel, findings=documents))
        print_result(result, everything=wanted.everything)
    print_findings(findings)
    if wanted.html:
        from quantscope.report import write_report

        write_report(
            wanted.html,
            comparison,
            result,
            images=images,
            findings=findings,
            photographs=wanted.photographs,
            inputs=read,
            scores=scores,
            class_names=names,
            task=task,
        )
    _conclude(result, limits or Limits(), state)


def _diagnose(comparison: Comparison, images: list[ImageSource], result: Result) -> "list[Finding]":
    from quantscope.diagnose import diagnose

    with progress_bar("Diagnosing") as advance, stopped_by_interrupt() as cancel:
        return diagnose(
            comparison,
            images,
            result=result,
            progress=lambda _, done, total: advance(total, done),
            cancel=cancel,
        )


def _conclude(result: Result, limits: Limits, state: Path | None) -> None:
    if not result.complete:
        if state:
            console.print(
                plain(f"To go on, repeat the command with --resume {state}"), soft_wrap=True
            )
        raise typer.Exit(INTERRUPTED)
    missed = limits.missed(result)
    for sentence in missed:
        console.print(plain("Missed: ", "bold red") + plain(sentence), soft_wrap=True)
    if missed:
        raise typer.Exit(LIMIT_MISSED)
    if limits.any:
        console.print(plain("Every limit is met.", "green"))


def _spare_state_file() -> Path | None:
    """Where the sums go if the run is stopped and the user has named no file for them."""
    folder = platformdirs.user_cache_path("quantscope")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return None
    return folder / f"run-{secrets.token_hex(4)}.state" if os.access(folder, os.W_OK) else None
