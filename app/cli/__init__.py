"""The command line. Each command imports what it needs when it runs, so that --help is quick."""

import sys
from functools import partial
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

import quantscope
from quantscope.cli import process
from quantscope.cli.bake import bake
from quantscope.cli.compare import compare
from quantscope.cli.decode import decode
from quantscope.cli.doctor import doctor
from quantscope.cli.extras import ExplainingExtras
from quantscope.cli.fix import fix
from quantscope.cli.globs import with_each_image_named
from quantscope.cli.identify import identify
from quantscope.cli.preprocess import preprocess
from quantscope.cli.profile import profile
from quantscope.cli.window import demo, open_window


class _Commands(TyperGroup):
    def invoke(self, context: Any) -> Any:
        try:
            return super().invoke(context)
        except EOFError as cause:
            # Typer would take this for the end of a prompt, and exit with 1 as for a missed limit.
            raise RuntimeError(repr(cause)) from cause


app = typer.Typer(
    cls=_Commands,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["--help", "-h"]},
)
_command = partial(app.command, cls=ExplainingExtras)
_command("open", short_help="Open the window.")(open_window)
_command(short_help="See an example.")(demo)
_command(short_help="Measure every tensor against its reference.")(compare)
_command(
    "diagnose",
    short_help="Compare, and find the causes.",
    help="Compare, then find the causes by undoing each in turn.",
)(compare)
_command(short_help="Make a quantized model that works.")(fix)
_command(short_help="Turn an image into a model's input.")(preprocess)
_command(short_help="Find the recipe that made a dumped input.")(identify)
_command(short_help="Read a dump as real values.")(decode)
_command(short_help="Put the preprocessing into a model.")(bake)
_command(short_help="See where nodes run and where time goes.")(profile)
_command(short_help="Find why a GPU or a provider is not usable.")(doctor)


@app.callback(invoke_without_command=True)
def _window_by_default(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the release.")] = False,
) -> None:
    """See where a vision model's numbers go wrong. With no command, open the window."""
    if version:
        typer.echo(f"quantscope {quantscope.__version__}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        open_window()


def main(arguments: list[str] | None = None) -> None:
    """Run a command and exit. Given no arguments, this is the whole process."""
    if arguments is not None:
        return _run(arguments)
    process.prepare()
    try:
        # Left to read these itself on Windows, Typer would expand even a quoted glob.
        _run(sys.argv[1:])
    except Exception as error:
        sys.exit(process.report_own_fault(error))


def _run(arguments: list[str]) -> None:
    try:
        app(with_each_image_named(arguments), prog_name="quantscope")
    except (Exception, KeyboardInterrupt) as error:
        if code := process.report(error):
            sys.exit(code)
        raise
