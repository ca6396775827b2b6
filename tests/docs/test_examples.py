"""Every command and example of the manual runs among stand-in files, and ends as it says."""

import re
import sys
import tomllib
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import platformdirs
import pytest

from quantscope.cli.globs import with_each_image_named
from tests import graphs
from tests.docs import stand_ins
from tests.docs.manual import PAGES, PROGRAM, ROOT, blocks, prose
from tests.docs.reader import Reader, lacking, run
from tests.kernels.shim import gpu, shim  # noqa: F401
from tests.providers import pretend_nvidia  # noqa: F401
from tests.real_data import DATA, needs_data
from tests.widgets.conftest import start  # noqa: F401

LINES = [line for page in PAGES.values() for block in blocks(page) for line in block.lines]
OURS = [line for line in LINES if line.words[0] == "quantscope"]


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(platformdirs, "user_cache_path", lambda *_: tmp_path / "cache")
    yield
    for module in tmp_path.glob("*.py"):
        sys.modules.pop(module.stem, None)


@pytest.fixture
def display(start, monkeypatch):  # noqa: F811
    """The window opens offscreen, and is used until it has nothing left to do."""
    opened = []

    def window(*_):
        opened.append(start())
        return opened[-1].window

    def use():
        user = opened[-1]
        user.settle()
        assert not user.notice and not user.asked
        assert user.bench or not user.window.workspace.settings.reference

    monkeypatch.setattr("quantscope.cli.window.has_display", lambda: True)
    monkeypatch.setattr("quantscope.widgets.launch.Window", window)
    monkeypatch.setattr("quantscope.widgets.launch.application", lambda: SimpleNamespace(exec=use))


@pytest.mark.parametrize("name", [name for name, page in PAGES.items() if blocks(page)])
def test_the_page_can_be_followed(name, request):
    examples = "\n".join(block.text for block in blocks(PAGES[name]))
    if re.search(r"\bquantscope( +(open|demo|#)|$)", examples, re.MULTILINE):
        request.getfixturevalue("display")
    if re.search(r"cupy|to_device", examples):
        request.getfixturevalue("gpu")
    stand_ins.provide(name, examples)
    Reader(PAGES[name]).read()


def can_pretend(line):
    """`doctor` tries a provider in another process, where nothing is pretended."""
    return lacking(line) in ("cuda", "tensorrt") and "doctor" not in line.words


@pytest.mark.parametrize("line", list(filter(can_pretend, OURS)), ids=str)
def test_on_the_cpu_under_a_gpus_name(line, pretend_nvidia):  # noqa: F811
    stand_ins.provide("", str(line))
    run(line)


def test_the_other_lines_are_parsed():
    parsed = []
    for line in (line for line in OURS if lacking(line) and not can_pretend(line)):
        name, *arguments = with_each_image_named(line.words[1:])
        PROGRAM.commands[name].make_context(name, arguments)
        parsed.append(f"\n  {line}  (needs {lacking(line)})")
    pretended = sum(map(can_pretend, OURS))
    pytest.skip(
        f"Of the manual's {len(OURS)} commands, {pretended} ran on the CPU under a GPU's name, "
        f"and these were only parsed:{''.join(parsed)}"
    )


def test_other_programs_are_given_files_and_extras_that_exist():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    for line in (str(line) for line in LINES if line not in OURS):
        assert "quantscope " not in line, f"Give quantscope a line of its own: {line}"
        modules = re.findall(r"-m (benchmarks\.\w+)", line)
        paths = re.findall(r"\b(?:benchmarks/|tests/|bootstrap)[\w/.]+", line)
        for path in [*paths, *(f"{module.replace('.', '/')}.py" for module in modules)]:
            assert (ROOT / path).exists(), line
    for page in PAGES.values():
        for asked in re.findall(r"""["'](?:quantscope|\.)\[([\w,]+)\]""", page.read_text("utf-8")):
            assert set(asked.split(",")) <= set(project["optional-dependencies"]), page.name


@pytest.mark.parametrize("name", PAGES)
def test_no_example_stands_outside_a_block(name):
    assert not re.findall(
        r"```|~~~|^ {4,}(?:\$|quantscope|import|from) .*", prose(PAGES[name]), re.M
    )


@pytest.mark.parametrize(
    ("block", "complaint"),
    [
        ("sh\nquantscope preprocess absent.jpg --recipe timm", "absent.jpg"),
        ("\nquantscope bake --no-such-option", "No such option"),
        ("sh\nquantscope --version  # exits with 2", "exited with 0"),
        ("console\n$ quantscope --version\nRelease 1", "no longer says 'Release'"),
        ("python\nprint(undefined)", "undefined"),
        ("python\ndef test_it():\n    assert not 'run', 'was run'", "was run"),
        ("sh\nquantscope profile absent.onnx --provider cdua", "exited with 2"),
        ("py\nprint()", "py is not run"),
    ],
)
def test_a_wrong_example_fails(block, complaint):
    Path("page.md").write_text(f"# Page\n\n```{block}\n```\n")
    with pytest.raises((AssertionError, NameError), match=complaint):
        Reader(Path("page.md")).read()


@needs_data
def test_the_decoder_reads_the_real_fastestdet():
    for name in ("models/FastestDet.onnx", "models/coco.names", "scenes"):
        Path(Path(name).name).symlink_to(DATA / name)
    scenes = [cv2.imread(f"scenes/{index}.jpg") for index in range(5)]
    small = [cv2.resize(scene, (352, 352), interpolation=cv2.INTER_AREA) for scene in scenes]
    feeds = [{"input.1": s.transpose(2, 0, 1)[None] / np.float32(255)} for s in small]
    graphs.quantized("FastestDet.onnx", "FastestDet_int8.onnx", feeds)

    reader = Reader(PAGES["tasks.md"]).read()
    found = re.search(r"reference finds (\d+) objects in 5 images", reader.printed[-1])
    assert int(found[1]) >= 12 and reader.names["figures"].matched >= 8
    # The four players of this scene, and the one who stands on the left.
    names, answers = reader.names["names"], reader.names["answers"]
    people = [each.box for each in answers.reference if names[each.class_index] == "person"]
    assert len(people) == 4
    assert min(people) == pytest.approx((40, 62, 177, 293), abs=5)
