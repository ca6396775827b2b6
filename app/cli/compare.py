"""quantscope compare: every tensor against its reference."""

import secrets
import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from quantscope.cancel import Cancel
from quantscope.cli import options, run_options
from quantscope.compare.settings import Settings

if TYPE_CHECKING:
    from quantscope.compare.edits import Edit
    from quantscope.compare.limits import Limits
    from quantscope.compare.result import Result
    from quantscope.compare.sets import Spread

LIMIT_MISSED = 1


def compare(
    reference: options.Reference,
    candidate: options.Candidate = None,
    images: options.Images = None,
    recipe: options.Recipe = None,
    candidate_recipe: options.CandidateRecipe = None,
    limit: options.Limit = None,
    provider: options.Provider = "cpu",
    provider_option: options.ProviderOptions = None,
    precision: options.PrecisionOption = None,
    inputs: options.Inputs = None,
    labels: options.Labels = None,
    classes: options.Classes = None,
    task: options.Task = None,
    decoder: options.Decoder = None,
    dump: options.DumpHints = None,
    scales: options.Scales = None,
    simulation: options.Simulation = None,
    json: options.Json = None,
    per_channel: Annotated[
        bool, typer.Option("--per-channel", help="Put each channel's figures in the JSON.")
    ] = False,
    everything: Annotated[bool, typer.Option("--all", help="Print every tensor.")] = False,
    workers: run_options.Workers = None,
    scheduler: run_options.Scheduler = None,
    resume: run_options.Resume = None,
    min_sqnr: run_options.MinSqnr = None,
    min_agreement: run_options.MinAgreement = None,
    max_steps: run_options.MaxSteps = None,
    no_nan: run_options.NoNan = False,
    no_fallback: run_options.NoFallback = False,
    baseline: run_options.Baseline = None,
    tolerance: run_options.Tolerance = 0.5,
    trust_project: run_options.TrustProject = False,
) -> None:
    """Measure every tensor of the candidate against its CPU reference."""
    settings = options.settings(locals())

    from quantscope.compare.limits import Limits
    from quantscope.compare.sets import Spread

    settings, edits, project = run_options.with_project(settings, trusted=trust_project)
    run_comparison(
        settings,
        edits=edits,
        limit=limit,
        json=json,
        per_channel=per_channel,
        everything=everything,
        spread=Spread(workers, scheduler, resume),
        limits=Limits(min_sqnr, min_agreement, max_steps, no_nan, no_fallback, baseline, tolerance),
        also_read=[path for path in (project, baseline) if path],
    )


def run_comparison(
    settings: Settings,
    *,
    edits: Sequence["Edit"] = (),
    limit: int | None = None,
    json: Path | None = None,
    per_channel: bool = False,
    everything: bool = False,
    spread: "Spread | None" = None,
    limits: "Limits | None" = None,
    also_read: Sequence[Path] = (),
) -> "Result":
    from quantscope.cli.progress import progress_bar
    from quantscope.cli.summary import print_result
    from quantscope.compare.document import as_json
    from quantscope.compare.given import list_images
    from quantscope.compare.sets import Spread
    from quantscope.files import check_destination, replacing

    spread = spread or Spread()
    state = spread.resume or _spare_state_file()
    with progress_bar("Comparing") as advance:
        images = list_images(settings.images)
        task = settings.task_choice()
        comparison = settings.comparison().edited(edits)
        files = [image for image in images if isinstance(image, Path)]
        read = [*comparison.files, *settings.side_files(), *files, *also_read]
        if json:
            check_destination(json, read)
        with _stopped_by_interrupt() as cancel:
            result = comparison.measure(
                images,
                labels=settings.labels,
                class_names=settings.class_names(),
                task=task,
                limit=limit,
                workers=spread.workers,
                scheduler=spread.scheduler,
                resume=state,
                progress=lambda score, total: advance(total, score.sample.index + 1),
                cancel=cancel,
            )
    if json:
        with replacing(json, read) as stream:
            stream.write(as_json(result, per_channel=per_channel))
    print_result(result, everything=everything)
    _conclude(result, limits, state)
    return result


def _conclude(result: "Result", limits: "Limits | None", state: Path | None) -> None:
    from quantscope.cli.terminal import console, plain

    if not result.complete:
        if state:
            console.print(
                plain(f"To go on, repeat the command with --resume {state}"), soft_wrap=True
            )
        raise typer.Exit(options.INTERRUPTED)
    if limits and limits.any:
        missed = limits.missed(result)
        for sentence in missed:
            console.print(plain("Missed: ", "bold red") + plain(sentence), soft_wrap=True)
        if missed:
            raise typer.Exit(LIMIT_MISSED)
        console.print(plain("Every limit is met.", "green"))


def _spare_state_file() -> Path | None:
    """Where the sums go if the run is stopped and the user has named no file for them."""
    from platformdirs import user_cache_path

    try:
        return (
            user_cache_path("quantscope", ensure_exists=True) / f"run-{secrets.token_hex(4)}.state"
        )
    except OSError:
        return None


@contextmanager
def _stopped_by_interrupt() -> Iterator[Cancel]:
    """Ctrl-C ends the run between two images, so that the sums so far can be reported."""
    cancel = Cancel()
    before = signal.signal(signal.SIGINT, lambda *_: cancel.request())
    try:
        yield cancel
    finally:
        signal.signal(signal.SIGINT, before)
