"""quantscope doctor: why a GPU or provider is not usable, and the cure."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from quantscope.cli import options

if TYPE_CHECKING:
    from quantscope.runtimes.checkup import Check

_STYLES = {"ok": "green", "note": "yellow", "problem": "bold red"}


def doctor(
    provider: Annotated[
        list[str] | None,
        typer.Option(metavar="P", help="Exit with 1 unless this one works. Can be repeated."),
    ] = None,
    json: options.Json = None,
) -> None:
    """Find what stands between this machine and a working GPU."""
    from quantscope.cli.terminal import errors, say
    from quantscope.files import check_destinations, json_bytes, write_file
    from quantscope.runtimes.checkup import judge, usable_providers
    from quantscope.runtimes.machine import examine
    from quantscope.runtimes.providers import label_of

    check_destinations([json])
    wanted = [label_of(name) for name in provider or ()]
    with errors.status("Trying each provider"):
        machine = examine(wanted)
    checks, usable = judge(machine), usable_providers(machine)
    unusable = [name for name in wanted if name not in usable]
    _print(checks)
    say()
    say(f"Usable providers: {', '.join(usable) or 'none'}.", "bold")
    if unusable:
        say(f"Not usable: {', '.join(unusable)}.", "bold")
    if json:
        write_file(json, json_bytes({"checks": checks, "usable": usable, "machine": machine}))
    if unusable:
        raise typer.Exit(options.LIMIT_MISSED)


def _print(checks: Sequence["Check"]) -> None:
    """Lines are left to the terminal to wrap, so that a cure can be copied in one piece."""
    from quantscope.cli.terminal import console, plain, say

    width = max(len(check.subject) for check in checks) + 2
    for check in checks:
        state = plain(f"{check.state:<9}", _STYLES[check.state])
        line = plain("") + state + plain(f"{check.subject:<{width}}{check.finding}")
        console.print(line, soft_wrap=True)
        if check.cure:
            say(f"{'':<9}Cure: {check.cure}", whole=True)
