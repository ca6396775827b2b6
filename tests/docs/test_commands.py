"""docs/commands.md lists exactly what the command line takes, and no page invents anything."""

import re

import pytest

from quantscope.cli import options
from tests.docs.manual import PAGES, PROGRAM, options_of, prose

REFERENCE = prose(PAGES["commands.md"])
OPENING, *SECTIONS = REFERENCE.split("\n## ")
# Options of vendors' tools that the manual speaks of, and the one that Typer adds.
FOREIGN = {"--exportOutput", "--save-outputs", "--save-inputs", "--help"}


def rows(text):
    return [line.strip("| ").split(" | ") for line in text.splitlines() if line.startswith("| ")][
        1:
    ]


def documented(name):
    """From the sections named after the command: each option's value, dots and meaning."""
    found = [
        (option, (value, bool(dots), meaning))
        for section in SECTIONS
        if f"`{name}`" in section.partition("\n")[0]
        for listed, meaning in rows(section)
        for option, value, dots in re.findall(r"`(--[\w-]+) ?([^`]*)`( …)?", listed)
    ]
    assert len(found) == len(dict(found)), "An option stands twice"
    return dict(found)


def test_every_command_is_listed():
    assert [re.search("`(.*)`", row[0])[1] for row in rows(OPENING)] == list(PROGRAM.commands)
    assert all(f"`quantscope {option}`" in OPENING for option in options_of(PROGRAM))


@pytest.mark.parametrize("name", PROGRAM.commands)
def test_arguments(name):
    arguments = [each for each in PROGRAM.commands[name].params if each.opts[0][0] != "-"]
    words = [(each.metavar or each.name).upper().strip(".") for each in arguments]
    usage = [
        (word if each.required else f"[{word}]") + "…" * (each.nargs == -1)
        for word, each in zip(words, arguments, strict=True)
    ]
    assert f"`{' '.join(['quantscope', name, *usage])}`" in REFERENCE


@pytest.mark.parametrize("name", PROGRAM.commands)
def test_options(name):
    real, listed = options_of(PROGRAM.commands[name]), documented(name)
    assert set(listed) == set(real)
    for option, (value, repeats, meaning) in listed.items():
        each = real[option]
        assert bool(value) != each.is_flag and repeats == each.multiple, option
        assert meaning.startswith("Required.") == each.required, option
        default = None if each.is_flag or each.required else each.default
        default = f"{default:g}" if isinstance(default, int | float) else default
        stated = re.search(r"Default: `?(.*?)`?\.$", meaning)
        assert (stated and stated[1]) == (default or None), option


def test_exit_codes():
    (section,) = (each for each in SECTIONS if each.startswith("Exit codes"))
    real = {code for name, code in vars(options).items() if name.isupper() and type(code) is int}
    assert {int(code) for code, _ in rows(section)} == {0, *real}


@pytest.mark.parametrize("name", PAGES)
def test_sentences_name_real_commands_and_options(name):
    anywhere = {option for each in PROGRAM.commands.values() for option in options_of(each)}
    for quoted in re.findall(r"`([^`]+)`", prose(PAGES[name])):
        first, *rest = quoted.removeprefix("quantscope ").split()
        named = {word for word in [first, *rest] if re.fullmatch(r"--[\w-]+", word)} - FOREIGN
        if first.startswith("--"):
            assert named <= anywhere | set(options_of(PROGRAM)), quoted
        elif first in PROGRAM.commands or quoted.startswith("quantscope "):
            assert first in PROGRAM.commands, quoted
            assert named <= set(options_of(PROGRAM.commands[first])), quoted
