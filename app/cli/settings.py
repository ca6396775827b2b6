"""The options that say what to compare, written once for every command that takes them all."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any

from quantscope.cli import options


def _shared(
    candidate: options.Candidate = None,
    images: options.Images = None,
    recipe: options.Recipe = None,
    candidate_recipe: options.CandidateRecipe = None,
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
) -> None:
    """Typer reads a command's options from a signature."""


def taking_settings(command: Callable[..., None]) -> Callable[..., None]:
    """Put those options in place of the keyword `settings`, which gets them with `reference`."""
    own, shared = (inspect.signature(each).parameters for each in (command, _shared))
    parameters = [
        parameter.replace(kind=parameter.KEYWORD_ONLY)
        for name in own
        for parameter in (shared.values() if name == "settings" else [own[name]])
    ]
    signature = inspect.Signature(parameters, return_annotation=None)

    @wraps(command)
    def run(**stated: Any) -> None:
        given = {each.name: each.default for each in parameters} | stated
        rest = {name: given[name] for name in own if name != "settings"}
        command(settings=options.settings(given), **rest)

    run.__signature__ = signature  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run
