"""quantscope compare: every tensor against its reference."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from quantscope.cancel import Cancel
from quantscope.cli import options
from quantscope.compare.settings import Settings

if TYPE_CHECKING:
    from quantscope.compare.result import Result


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
) -> None:
    """Measure every tensor of the candidate against its CPU reference."""
    settings = options.settings(locals())
    run_comparison(settings, limit=limit, json=json, per_channel=per_channel, everything=everything)


def run_comparison(
    settings: Settings,
    *,
    limit: int | None = None,
    json: Path | None = None,
    per_channel: bool = False,
    everything: bool = False,
) -> "Result":
    from quantscope.cli.progress import progress_bar
    from quantscope.cli.summary import print_result
    from quantscope.compare.document import as_json
    from quantscope.compare.given import list_images
    from quantscope.files import check_destination, replacing

    with progress_bar("Comparing") as advance:
        images = list_images(settings.images)
        task = settings.task_choice()
        comparison = settings.comparison()
        read = [
            *comparison.files,
            *settings.side_files(),
            *(i for i in images if isinstance(i, Path)),
        ]
        if json:
            check_destination(json, read)
        with _stopped_by_interrupt() as cancel:
            result = comparison.measure(
                images,
                labels=settings.labels,
                class_names=settings.class_names(),
                task=task,
                limit=limit,
                progress=lambda _, total: advance(total),
                cancel=cancel,
            )
    if json:
        with replacing(json, read) as stream:
            stream.write(as_json(result, per_channel=per_channel))
    print_result(result, everything=everything)
    if not result.complete:
        raise typer.Exit(options.INTERRUPTED)
    return result


@contextmanager
def _stopped_by_interrupt() -> Iterator[Cancel]:
    """Ctrl-C ends the run between two images, so that the sums so far can be reported."""
    cancel = Cancel()
    before = signal.signal(signal.SIGINT, lambda *_: cancel.request())
    try:
        yield cancel
    finally:
        signal.signal(signal.SIGINT, before)
