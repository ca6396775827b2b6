"""One run of `compare` or `diagnose`: measuring, writing what was asked for, and the exit code."""

import os
import secrets
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import platformdirs
import typer

from quantscope.cli.findings import print_findings
from quantscope.cli.options import INTERRUPTED, LIMIT_MISSED
from quantscope.cli.progress import progress_bar, stopped_by_interrupt
from quantscope.cli.summary import print_result
from quantscope.cli.terminal import console, plain, say
from quantscope.compare.comparison import Comparison
from quantscope.compare.document import as_json
from quantscope.compare.edits import Edit
from quantscope.compare.given import list_images
from quantscope.compare.limits import Limits
from quantscope.compare.measuring import ImageScore
from quantscope.compare.result import Result
from quantscope.compare.sets import Spread
from quantscope.compare.settings import Settings
from quantscope.files import check_destinations, write_file
from quantscope.images import ImageSource

if TYPE_CHECKING:
    from quantscope.diagnose import Finding


@dataclass(frozen=True)
class Wanted:
    json: Path | None = None
    per_channel: bool = False
    html: Path | None = None
    photographs: bool = True
    everything: bool = False
    findings: bool = False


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
    written = wanted.json, wanted.html, spread.resume
    check_destinations(written)
    scores: list[ImageScore] = []
    findings: list[Finding] = []

    def note(score: ImageScore, total: int) -> None:
        if wanted.html:
            scores.append(score)
        advance(total, score.sample.index + 1)

    def write_json(path: Path) -> None:
        documents = [finding.as_document() for finding in findings]
        write_file(path, as_json(result, per_channel=wanted.per_channel, findings=documents), read)

    def write_html(path: Path) -> None:
        from quantscope.report import write_report

        write_report(
            path,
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

    with _state_file(spread.resume) as state, ExitStack() as writing:
        with progress_bar("Comparing") as advance:
            images = list_images(settings.images)
            task, names = settings.task_choice(), settings.class_names()
            comparison = settings.comparison().edited(edits)
            files = [image for image in images if isinstance(image, Path)]
            read = [*comparison.files, *settings.side_files(), *files, *also_read]
            check_destinations(written, read)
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
        # What was measured is kept, whatever becomes of the diagnosis or of another file.
        for path, write in ((wanted.html, write_html), (wanted.json, write_json)):
            if path:
                writing.callback(write, path)
        print_result(result, everything=wanted.everything)
        if wanted.findings and result.complete:
            findings += _diagnose(comparison, images, result)
        print_findings(findings)
    if not result.complete:
        raise typer.Exit(INTERRUPTED)
    _judge(result, limits or Limits())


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


def _judge(result: Result, limits: Limits) -> None:
    missed = limits.missed(result)
    for sentence in missed:
        console.print(plain("Missed: ", "bold red") + plain(sentence), soft_wrap=True)
    if missed:
        raise typer.Exit(LIMIT_MISSED)
    if limits.any:
        say("Every limit is met.", "green")


@contextmanager
def _state_file(named: Path | None) -> Iterator[Path | None]:
    """Where the sums are kept. However the run ends, the user hears of any that it has left."""
    state = named or _spare_state_file()

    def stamp() -> int | None:
        return state.stat().st_mtime_ns if state and state.is_file() else None

    before = stamp()
    try:
        yield state
    finally:
        if stamp() not in (None, before):
            say(f"To go on, repeat the command with --resume {state}", whole=True)


def _spare_state_file() -> Path | None:
    folder = platformdirs.user_cache_path("quantscope")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return None
    return folder / f"run-{secrets.token_hex(4)}.state" if os.access(folder, os.W_OK) else None
