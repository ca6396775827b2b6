"""The templates, styles and scripts that the report and the notebook share."""

import re
from collections.abc import Callable
from functools import cache
from importlib import resources

import jinja2
from markupsafe import Markup

from quantscope.compare.pairs import Pair
from quantscope.view import charts, device, digest, panes, tables, text


class Keys:
    """A number for each pair, by which a page refers to it."""

    def __init__(self) -> None:
        self._numbers: dict[Pair, int] = {}

    def __call__(self, pair: Pair) -> int:
        return self._numbers.setdefault(pair, len(self._numbers))

    def pair(self, number: int) -> Pair:
        return list(self._numbers)[number]


@cache
def asset(name: str) -> str:
    return (resources.files("quantscope.resources") / "web" / name).read_text(encoding="utf-8")


def templates(reword: Callable[[str], str] = str) -> jinja2.Environment:
    """Every piece of text goes through `reword`, and is then escaped."""

    def finalize(value: object) -> object:
        if isinstance(value, panes.Encoded):
            return Markup(value.url)
        if isinstance(value, str) and not isinstance(value, Markup):
            # A file name that is not UTF-8 holds surrogates, which cannot be sent or written.
            return reword(value).encode(errors="replace").decode()
        return value

    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(asset),
        autoescape=True,
        finalize=finalize,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        text=text, tables=tables, charts=charts, digest=digest, panes=panes, device=device
    )
    environment.filters["split_commands"] = re.compile(r"`((?:quantscope |--)[^`]*)`").split
    return environment
