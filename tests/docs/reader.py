"""Someone who works through a page from the top, in the current folder."""

import json
import re
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from itertools import takewhile
from pathlib import Path

from quantscope.preprocess import parse_recipe
from quantscope.view.project import load_project
from tests.docs.manual import blocks
from tests.providers import command, obstacle

_WRITING = {"--out", "--json", "--html", "--stages", "--save-recipe", "--balanced"}
_WRITING |= {"--tensorrt-cache", "--aimet-encodings"}
_GPUS = ("cuda", "tensorrt", "webgpu")
_RANK = re.compile(r"^\d+\. ", re.MULTILINE)


def lacking(line):
    """What a `quantscope` line needs and the tests do not have, or an empty string."""
    if line.words[1:3] == ["demo", "mobilenetv3"]:
        return "the network"
    if line.values_of("--scheduler"):
        return "a cluster"
    for provider in line.values_of("--provider", "--device"):
        if provider in _GPUS and obstacle(provider):
            return provider
    return ""


class Reader:
    """`names` are what the page's Python has defined, and `printed` what its commands said."""

    def __init__(self, page):
        self.page, self.names, self.printed = page, {}, []

    def read(self):
        for block in blocks(self.page):
            try:
                self._follow(block)
            except BaseException as error:
                error.add_note(f"In the example at {self.page.name}, line {block.line_number}")
                raise
        return self

    def _follow(self, block):
        if block.file:
            Path(block.file).write_text(block.text, encoding="utf-8")
        match block.language:
            case "python":
                self._execute(block)
            case "toml":
                parse_recipe(block.text, self.page.name)
            case "json" if "reference" in json.loads(block.text):
                Path("shown.quantscope").write_text(block.text, encoding="utf-8")
                load_project(Path("shown.quantscope"))
            case language:
                assert language in ("sh", "console", "json", "text", ""), f"{language} is not run"
        for line in block.lines:
            if line.words[0] == "quantscope" and not lacking(line):
                self.printed.append(run(line))

    def _execute(self, block):
        known = set(self.names)
        # With blank lines in front, a traceback points into the page.
        source = "\n" * (block.line_number - 1) + block.text
        exec(compile(source, str(self.page), "exec"), self.names)
        for name in self.names.keys() - known:
            if name.startswith("test_"):
                self.names[name]()


def run(line):
    """What a `quantscope` line prints, if it ends as the page says."""
    in_haste = ["--seconds", "0"] * ("profile" in line.words)
    with redirect_stdout(stream := StringIO()), redirect_stderr(stream):
        code = command(*line.words[1:], *in_haste)
    printed = stream.getvalue()
    assert code == line.code, f"{line} exited with {code}:\n{printed}"
    for path in line.values_of(*_WRITING):
        assert Path(path).exists(), f"{line} did not write {path}"
    # What `doctor` finds depends on the machine.
    for shown in () if "doctor" in line.words else line.shown:
        start, said = _wording(shown), _RANK.sub("", printed)
        assert f"\n{start}" in f"\n{said}", f"{line} no longer says '{start}':\n{printed}"
    return printed


def _wording(shown):
    """A line's start, up to its first figure, name or column, which a stand-in would change."""
    words = _RANK.sub("", shown).partition("  ")[0].split()
    return " ".join(takewhile(re.compile(r"[A-Za-z·]").match, words))
