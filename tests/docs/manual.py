"""The README and the pages under docs/, read as text, fenced blocks and shell lines."""

import re
import shlex
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import typer

from quantscope.cli import app

ROOT = Path(__file__).resolve().parents[2]
PAGES = {p.name: p for p in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}
PROGRAM = typer.main.get_command(app)

_BLOCK = re.compile(r"^( *)(```|~~~)(.*)\n((?:.*\n)*?)\1\2 *$", re.MULTILINE)
_SAVED_AS = re.compile(r"Save [^`\n]*as `([^`]+)`:\s*\Z")


@dataclass(frozen=True)
class Line:
    """One shell command. A comment "# exits with 1" gives its `code`; `shown` is what it prints."""

    words: list[str]
    code: int
    shown: list[str]

    def __str__(self):
        return shlex.join(self.words)

    def values_of(self, *options):
        return [value for option, value in pairwise(self.words) if option in options]


@dataclass(frozen=True)
class Block:
    """`file` is set where the sentence before the block ends with "Save … as `file`:"."""

    language: str
    text: str
    line_number: int
    file: str | None

    @property
    def lines(self):
        """The commands of a shell block. A block without a language may also be plain output."""
        if self.language not in ("sh", "console", "text", ""):
            return []
        found = []
        for text in self.text.replace("\\\n", " ").splitlines():
            is_command = self.language == "sh" or re.match(r"\$ |quantscope( |$)", text)
            if is_command and (words := shlex.split(text.removeprefix("$ "), comments=True)):
                code = re.search(r"# exits with (\d+)", text)
                found.append(Line(words, int(code[1]) if code else 0, []))
            elif found and not is_command:
                found[-1].shown.append(text)
        return found


def text_of(page):
    return page.read_text(encoding="utf-8")


def blocks(page):
    text = text_of(page)
    return [
        Block(
            language=found[3].strip(),
            text=re.sub(f"(?m)^{found[1]}", "", found[4]),
            line_number=text.count("\n", 0, found.start(4)) + 1,
            file=(saved := _SAVED_AS.search(text, 0, found.start())) and saved[1],
        )
        for found in _BLOCK.finditer(text)
    ]


def prose(page):
    return _BLOCK.sub("", text_of(page))


def options_of(command):
    """Each long option's name, with the option."""
    return {name: each for each in command.params for name in each.opts if name.startswith("--")}
