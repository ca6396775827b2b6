"""The command line. Each command imports what it needs when it runs, so that --help is quick."""

import sys

import typer

from quantscope.cli.bake import bake
from quantscope.cli.compare import compare
from quantscope.cli.decode import decode
from quantscope.cli.doctor import doctor
from quantscope.cli.fix import fix
from quantscope.cli.identify import identify
from quantscope.cli.options import INTERRUPTED, UNUSABLE_INPUT
from quantscope.cli.preprocess import preprocess
from quantscope.cli.profile import profile
from quantscope.cli.window import demo, open_window
from quantscope.errors import Cancelled, QuantscopeError

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command("open")(open_window)
app.command()(demo)
app.command()(compare)
app.command("diagnose", help="Compare, then find the causes by undoing each in turn.")(compare)
app.command()(fix)
app.command()(preprocess)
app.command()(identify)
app.command()(decode)
app.command()(bake)
app.command()(profile)
app.command()(doctor)


@app.callback(invoke_without_command=True)
def _window_by_default(context: typer.Context) -> None:
    """See where a vision model's numbers go wrong. With no command, open the window."""
    if context.invoked_subcommand is None:
        open_window()


def main(arguments: list[str] | None = None) -> None:
    try:
        app(arguments, prog_name="quantscope")
    except QuantscopeError as error:
        from quantscope.cli.terminal import errors, plain

        errors.print(plain("Error: ", "bold red") + plain(error), soft_wrap=True)
        sys.exit(UNUSABLE_INPUT)
    except Cancelled:
        sys.exit(INTERRUPTED)
