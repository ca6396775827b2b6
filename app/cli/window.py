"""quantscope open and quantscope demo: the commands that lead to the window."""

from pathlib import Path
from typing import Annotated

import typer

from quantscope.cli import options
from quantscope.cli.settings import taking_settings
from quantscope.compare.settings import Settings
from quantscope.errors import InputError
from quantscope.widgets.system import has_display, missing_libraries_advice


@taking_settings
def open_window(
    reference: Annotated[
        Path | None,
        typer.Argument(metavar="REFERENCE", help="The float model, a dump, or a project."),
    ] = None,
    *,
    settings: Settings,
) -> None:
    """Open the window."""
    if not has_display():
        raise InputError(
            "There is no display to open a window on. Use `quantscope compare` here, "
            "or see `quantscope --help`."
        )
    _launch(settings)


def demo(
    name: Annotated[
        str, typer.Argument(metavar="NAME", help="detector or mobilenetv3.")
    ] = "detector",
    images: options.Images = None,
    printed: Annotated[bool, typer.Option("--print", help="Print it, with no window.")] = False,
) -> None:
    """An example: in the window, or printed where there is no display."""
    from quantscope.cli.running import Wanted, run_comparison
    from quantscope.cli.terminal import errors, plain, say
    from quantscope.images import find_images
    from quantscope.view.examples import example

    photographs = find_images(images) if images else []
    settings, story = example(name, photographs, lambda step: errors.print(plain(step, "dim")))
    say(story)
    say()
    if printed or not has_display():
        run_comparison(settings, Wanted(findings=True))
    else:
        _launch(settings)


def _launch(settings: Settings) -> None:
    if advice := missing_libraries_advice():
        raise InputError(advice)
    from quantscope.widgets.launch import launch

    launch(settings)
