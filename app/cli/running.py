"""One run of `compare` or `diagnose`: measuring, writing what was asked for, and the exit code."""

import os
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import platformdirs
import typer

from quantscope.cli.findings import print_findings
from quantscope.cli.options import INTERRUPTED, LIMIT_MISSED, UNUSABLE_INPUT
from quantscope.cli.progress import Advance, progress_bar, stopped_by_interrupt
from quantscope.cli.summary import print_result
from quantscope.cli.terminal import complain, console, plain, say
from quantscope.compare.document import as_json
from quantscope.compare.edits import Edit
from quantscope.compare.given import list_images
from quantscope.compare.limits import Limits
from quantscope.compare.measuring import ImageScore
from quantscope.compare.result import Result
from quantscope.compare.sets import Spread
from quantscope.compare.settings import Settings
from quantscope.errors import InputError, OutputError
from quantscope.files import check_destinations, write_file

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
    destinations = wanted.json, wanted.html, spread.resume
    check_destinations(destinations)
    with _state_file(spread.resume) as state:
        with progress_bar("Comparing") as advance:
            run = _Run(settings, edits, wanted, also_read)
            check_destinations(destinations, run.inputs)
            result = run.measure(limit, replace(spread, resume=state), advance)
        try:
            print_result(result, everything=wanted.everything, diagnosed=wanted.findings)
            if wanted.findings and result.complete:
                run.diagnose(result)
        finally:
            # What was measured is kept, whatever becomes of the diagnosis or of the terminal.
            all_written = run.write(result)
    if not all_written:
        raise typer.Exit(UNUSABLE_INPUT)
    if not result.complete:
        raise typer.Exit(INTERRUPTED)
    _judge(result, limits or Limits(), _is_alone(settings, edits, result))


class _Run:
    def __init__(
        self, settings: Settings, edits: Sequence[Edit], wanted: Wanted, also_read: Sequence[Path]
    ) -> None:
        self._wanted, self._labels = wanted, settings.labels
        self._images = list_images(settings.images)
        self._task, self._names = settings.task_choice(), settings.class_names()
        self._comparison = settings.comparison().edited(edits)
        self._scores: list[ImageScore] = []
        self._findings: list[Finding] = []
        files = [image for image in self._images if isinstance(image, Path)]
        self.inputs = [*self._comparison.files, *settings.side_files(), *files, *also_read]

    def measure(self, limit: int | None, spread: Spread, advance: Advance) -> Result:
        def note(score: ImageScore, total: int) -> None:
            if self._wanted.html or self._wanted.findings:
                self._scores.append(score)
            advance(total, score.sample.index + 1)

        with stopped_by_interrupt() as cancel:
            return self._comparison.measure(
                self._images,
                labels=self._labels,
                class_names=self._names,
                task=self._task,
                limit=limit,
                workers=spread.workers,
                scheduler=spread.scheduler,
                resume=spread.resume,
                progress=note,
                cancel=cancel,
            )

    def diagnose(self, result: Result) -> None:
        from quantscope.diagnose import diagnose

        with progress_bar("Diagnosing") as advance, stopped_by_interrupt() as cancel:
            self._findings = diagnose(
                self._comparison,
                self._images,
                result=result,
                scores=self._scores,
                progress=lambda _, done, total: advance(total, done),
                cancel=cancel,
            )
        print_findings(self._findings)

    def write(self, result: Result) -> bool:
        """Each file that is wanted, though another has failed. True if none has."""
        all_written = True
        for path, write in ((self._wanted.json, self._json), (self._wanted.html, self._html)):
            try:
                if path:
                    write(path, result)
            except OutputError as error:
                complain(error)
                all_written = False
        return all_written

    def _json(self, path: Path, result: Result) -> None:
        findings = [finding.as_document() for finding in self._findings]
        content = as_json(result, per_channel=self._wanted.per_channel, findings=findings)
        write_file(path, content, self.inputs)

    def _html(self, path: Path, result: Result) -> None:
        from quantscope.report import write_report

        write_report(
            path,
            self._comparison,
            result,
            images=self._images,
            findings=self._findings,
            photographs=self._wanted.photographs,
            inputs=self.inputs,
            scores=self._scores,
            class_names=self._names,
            task=self._task,
        )


def _is_alone(settings: Settings, edits: Sequence[Edit], result: Result) -> bool:
    """Whether nothing sets the candidate apart from the reference."""
    given = (
        settings.candidate,
        settings.scales,
        settings.candidate_recipe,
        settings.provider_options,
    )
    return not (any(given) or edits) and result.reference.label == result.candidate.label


def _judge(result: Result, limits: Limits, alone: bool) -> None:
    if alone:
        remark = (
            f"{result.reference.model} was compared with itself. Give a candidate after it, "
            "or --precision fp16 or a --provider."
        )
        if limits.compares:
            raise InputError(f"No limit can be missed: {remark}")
        say(remark, "yellow")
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
