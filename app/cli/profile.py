"""quantscope profile: where nodes run and where time goes."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from quantscope.cli import options

if TYPE_CHECKING:
    from quantscope.runtimes.profiling import Profile


def profile(
    models: Annotated[
        list[Path],
        typer.Argument(metavar="MODEL", help="An ONNX model, or a float and an int8 one."),
    ],
    provider: Annotated[
        list[str] | None,
        typer.Option(metavar="P", help="cpu, cuda, tensorrt, webgpu… Can be repeated."),
    ] = None,
    provider_option: options.ProviderOptions = None,
    precision: Annotated[
        options.Precision | None,
        typer.Option(case_sensitive=False, help="For the providers other than the CPU."),
    ] = None,
    shape: Annotated[
        list[str] | None,
        typer.Option(
            metavar="SHAPE", help="1x3x320x320, or NAME:1x3x320x320,OTHER:1x2. Can be repeated."
        ),
    ] = None,
    inputs: options.Inputs = None,
    seconds: Annotated[
        float,
        typer.Option(
            metavar="S", min=0, max=3600, help="How long to time the steady runs of each."
        ),
    ] = 1.0,
    threads: Annotated[
        int, typer.Option(metavar="N", min=0, max=1024, help="CPU threads. 0: one for each core.")
    ] = 0,
    nodes: Annotated[
        int, typer.Option(metavar="N", min=0, help="List this many of the slowest nodes.")
    ] = 5,
    json: options.Json = None,
) -> None:
    """Time a model on each provider, and say why it is no faster."""
    from quantscope.cli.progress import progress_bar
    from quantscope.compare.given import load_tensor
    from quantscope.files import check_destinations, write_file
    from quantscope.graph.load import load_model
    from quantscope.runtimes import profiling
    from quantscope.view.profile import as_json

    loaded = [load_model(path) for path in models]
    tensors = options.assignments(inputs, "--input")
    read = [*(file for model in loaded for file in model.files), *map(Path, tensors.values())]
    check_destinations([json], read)
    with progress_bar("Profiling") as advance:
        result = profiling.profile(
            loaded,
            provider or ["cpu"],
            options=options.assignments(provider_option, "--provider-option"),
            precision=precision.value if precision else None,
            shapes=shape or (),
            inputs={name: load_tensor(path) for name, path in tensors.items()},
            seconds=seconds,
            threads=threads,
            progress=lambda done, total: advance(total) if done else None,
        )
    try:
        _print(result, nodes)
    finally:
        if json:
            write_file(json, as_json(result), read)
    if result.failures or not result.complete:
        raise typer.Exit(options.UNUSABLE_INPUT if result.complete else options.INTERRUPTED)


def _print(result: "Profile", nodes: int) -> None:
    from quantscope.cli.terminal import complain, print_table, say
    from quantscope.view import profile as view

    for timing in result.timings:
        say(view.title(timing), "bold")
        for label, line in view.details(timing):
            say(f"{label:<11}{line}")
        if nodes:
            slowest = view.slowest_nodes(timing, nodes)
            print_table(slowest.headings, slowest.rows, slowest.numeric)
        say()
    times = view.times(result.timings)
    print_table(times.headings, times.rows, times.numeric)
    say()
    for failure in result.failures:
        complain(failure)
    if not result.complete:
        say("Stopped before everything was timed.", "yellow")
    for sentence in view.sentences(result):
        say(sentence, "bold")
