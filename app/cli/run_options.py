"""The options of a run in continuous integration or over a large set."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from quantscope.compare.settings import Settings
from quantscope.errors import InputError

if TYPE_CHECKING:
    from quantscope.compare.edits import Edit

Workers = Annotated[
    int | None, typer.Option(metavar="N", help="Share the images among N processes.")
]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Share them among a Dask cluster's workers.")
]
Resume = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Keep the sums here, and go on from them.")
]
MinSqnr = Annotated[
    float | None, typer.Option(metavar="DB", help="Limit: each output's least SQNR.")
]
MinAgreement = Annotated[
    float | None,
    typer.Option(metavar="PERCENT", help="Limit: answers that agree with the reference."),
]
MaxSteps = Annotated[
    float | None, typer.Option(metavar="STEPS", help="Limit: each output's largest error.")
]
NoNan = Annotated[bool, typer.Option("--no-nan", help="Limit: no tensor holds NaN or overflows.")]
NoFallback = Annotated[bool, typer.Option("--no-fallback", help="Limit: no node runs on the CPU.")]
Baseline = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Limit: no worse than this earlier --json.")
]
Tolerance = Annotated[
    float, typer.Option(metavar="DB", min=0, help="How far below --baseline is fine.")
]
TrustProject = Annotated[
    bool, typer.Option("--trust-project", help="Let a project run its decoder or load its plugin.")
]


def with_project(
    given: Settings, *, trusted: bool
) -> tuple[Settings, tuple["Edit", ...], Path | None]:
    """Where the reference is a project: its settings under those given, its edits, and its file."""
    from quantscope.view.project import load_project
    from quantscope.view.workspace import PROJECT_SUFFIX

    path = given.reference
    if path is None or path.suffix.lower() != PROJECT_SUFFIX:
        return given, (), None
    project = load_project(path)
    if project.risks and not trusted:
        raise InputError(
            f"{path} wants to {' and '.join(project.risks)}. If you trust it, add --trust-project."
        )
    return project.under(given).settings, project.edits, path
