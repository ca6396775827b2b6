"""quantscope compare and quantscope diagnose, which take the same arguments."""

from pathlib import Path
from typing import Annotated

import typer

from quantscope.cli import options, run_options
from quantscope.cli.settings import taking_settings
from quantscope.compare.settings import Settings


@taking_settings
def compare(
    context: typer.Context,
    reference: Annotated[
        Path,
        typer.Argument(
            metavar="REFERENCE", help="The float model, ONNX or TFLite, a dump or a project."
        ),
    ],
    *,
    settings: Settings,
    limit: options.Limit = None,
    json: options.Json = None,
    per_channel: Annotated[
        bool, typer.Option("--per-channel", help="Put each channel's figures in the JSON.")
    ] = False,
    everything: Annotated[bool, typer.Option("--all", help="Print every tensor.")] = False,
    html: options.Html = None,
    no_photographs: Annotated[
        bool, typer.Option("--no-photographs", help="Keep pictures and image names out of it.")
    ] = False,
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
    from quantscope.cli.running import Wanted, run_comparison
    from quantscope.compare.limits import Limits
    from quantscope.compare.sets import Spread

    diagnosing = context.info_name == "diagnose"
    settings, edits, project = run_options.with_project(settings, trusted=trust_project)
    run_comparison(
        settings,
        Wanted(json, per_channel, html, not no_photographs, everything, diagnosing),
        edits=edits,
        limit=limit,
        spread=Spread(workers, scheduler, resume),
        limits=Limits(min_sqnr, min_agreement, max_steps, no_nan, no_fallback, baseline, tolerance),
        also_read=[path for path in (project, baseline) if path],
    )
