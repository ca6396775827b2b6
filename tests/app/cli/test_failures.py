"""Whatever ends a command, the user gets a sentence and an exit code, and keeps what was done."""

import errno
import json
import os
import signal
import subprocess
import sys
from contextlib import nullcontext

import numpy as np
import pytest
from PIL import Image

from quantscope.cli import main, process, progress, running
from quantscope.cli.globs import with_each_image_named
from quantscope.compare.comparison import Comparison
from quantscope.errors import OutputError
from tests import graphs

HOSTILE = "[red]x[/]\x1b]0;t\x07\u202e\nEvery limit is met.\r:smile:"
COMPARE = ["compare", "float.onnx", "--precision", "fp16", "--recipe", "unit"]
WITH_IMAGES = [*COMPARE, "--images", "photos"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "photos").mkdir()
    for index, picture in enumerate(graphs.pictures(12)):
        Image.fromarray(picture).save(tmp_path / "photos" / f"{index}.png")
    net = graphs.Net()
    model = net.model(net.node("Relu", net.conv(net.input(), 3, 4), name=HOSTILE))
    graphs.saved(model, tmp_path / "float.onnx")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(running.platformdirs, "user_cache_path", lambda name: tmp_path / "cache")
    return tmp_path


@pytest.fixture
def run(capsys):
    def run(*words):
        with pytest.raises(SystemExit) as stop:
            main(list(words))
        return stop.value.code, "".join(capsys.readouterr())

    return run


def raising(error):
    def fail(*_, **__):
        raise error

    return fail


def started(*words, **options):
    program = [sys.executable, "-c", "from quantscope.cli import main; main()"]
    return subprocess.Popen([*program, *words], stdout=subprocess.PIPE, **options)


def test_a_name_stays_one_line_of_text(run):
    code, printed = run("diagnose", *WITH_IMAGES[1:], "--all", "--min-sqnr", "500")
    assert code == 1 and " \n" not in printed
    assert r"[red]x[/]\x1b]0;t\x07\u202e\nEvery limit is met.\r:smile:" in printed
    assert all(line.isprintable() and not line.startswith("Every") for line in printed.split("\n"))


# As CuPy defines it.
OutOfMemoryError = type("OutOfMemoryError", (MemoryError,), {"__module__": "cupy.cuda.memory"})


def too_much():
    try:
        np.empty(2**60, np.uint8)
    except MemoryError as error:
        return error


def interrupted_import():
    error = ImportError("initialization failed")
    error.__context__ = KeyboardInterrupt()
    return error


@pytest.mark.parametrize(
    ("error", "code", "words"),
    [
        (too_much(), 2, "not enough memory on this machine (Unable to allocate 1.00 EiB"),
        (OutOfMemoryError("Out of memory allocating 9 bytes."), 2, "not enough memory on the GPU"),
        (RuntimeError("can't start new thread"), 2, "not enough memory"),
        (OSError(errno.ENOSPC, "No space left", "/tmp/x"), 2, "Cannot use /tmp/x: No space left."),
        (KeyboardInterrupt(), 130, ""),
        (interrupted_import(), 130, ""),
    ],
)
def test_the_machine_s_failures_get_a_sentence(run, monkeypatch, error, code, words):
    monkeypatch.setattr(Comparison, "inspect", raising(error))
    found, printed = run(*WITH_IMAGES)
    assert found == code and words in printed and printed.count("\n") <= 1


@pytest.mark.parametrize("kind", [TypeError, EOFError])
def test_a_fault_of_its_own_is_not_taken_for_a_missed_limit(monkeypatch, capsys, kind):
    monkeypatch.setattr(Comparison, "inspect", raising(kind("odd")))
    monkeypatch.setattr(process, "prepare", lambda: None)
    monkeypatch.setattr(sys, "argv", ["quantscope", *WITH_IMAGES])
    for wanted in ("", "1"):
        monkeypatch.setenv("QUANTSCOPE_TRACEBACK", wanted)
        with pytest.raises(SystemExit, match="3"):
            main()
        printed = capsys.readouterr().err
        assert kind.__name__ in printed and "odd" in printed
        assert ("Traceback" in printed) == bool(wanted)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--json", "absent/r.json"], "there is no folder"),
        (["--html", "photos"], "is a folder"),
        (["--json", "r", "--resume", "photos/../r"], "written twice"),
        (["--html", "photos/3.png"], "would be lost"),
        (["--resume", "float.onnx"], "one of the inputs"),
    ],
)
def test_a_bad_destination_is_refused_before_any_image_runs(run, monkeypatch, options, words):
    monkeypatch.setattr(Comparison, "inspect", pytest.fail)
    code, printed = run(*WITH_IMAGES, *options)
    assert code == 2 and words in printed


def test_a_file_that_cannot_be_written_costs_nothing_else(run, folder, monkeypatch):
    monkeypatch.setattr(running, "write_file", raising(OutputError("The disk is full.")))
    code, printed = run(*WITH_IMAGES, "--limit", "1", "--json", "r.json", "--html", "r.html")
    assert code == 2 and "SQNR" in printed and printed.endswith("The disk is full.\n")
    assert (folder / "r.html").is_file()


def test_ctrl_c_reports_and_says_how_to_go_on(run, folder, monkeypatch):
    presses = [signal.SIGINT]

    def advance(total, done):
        if done == 2 and presses:
            signal.raise_signal(presses.pop())

    monkeypatch.setattr(running, "progress_bar", lambda title: nullcontext(advance))
    code, printed = run(*WITH_IMAGES)
    state = printed.rpartition("--resume ")[2].strip()
    assert code == 130 and "SQNR" in printed and list((folder / "cache").iterdir())
    code, printed = run(*WITH_IMAGES, "--resume", state)
    assert code == 0 and "12 images" in printed and "--resume" not in printed
    assert not list((folder / "cache").iterdir())


def test_only_a_later_ctrl_c_insists(monkeypatch):
    monkeypatch.setattr(progress, "_INSISTING_SECONDS", 1000)
    with progress.stopped_by_interrupt() as cancel:
        signal.raise_signal(signal.SIGINT)
        signal.raise_signal(signal.SIGINT)
        assert cancel.requested
        monkeypatch.setattr(progress, "_INSISTING_SECONDS", -1)
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)


def test_a_glob_that_the_shell_has_expanded(run):
    files = [f"photos/{index}.png" for index in range(3)]
    before = run("compare", "--images", *files, *COMPARE[1:])
    assert (
        before == run(*COMPARE, "--images", *files) == run(*COMPARE, "--images", "photos/[0-2].*")
    )
    assert "3 images" in before[1]
    typed = ["--images", "a", "b.onnx", "--images", "10.JPG", "2.jpg", "c.onnx", "--all"]
    meant = ["--images", "a", "b.onnx", "--images=2.jpg", "--images=10.JPG", "c.onnx", "--all"]
    assert with_each_image_named(typed) == meant


def test_a_closed_pipe_and_a_legacy_code_page(folder):
    unread = started(*WITH_IMAGES, "--json", "r.json", "--min-sqnr", "1", stderr=subprocess.PIPE)
    unread.stdout.close()
    legacy = started(*WITH_IMAGES, env={**os.environ, "PYTHONIOENCODING": "ascii"})
    with unread, legacy:
        assert (unread.stderr.read(), unread.wait()) == (b"", 0)
        assert b"float.onnx | CPU" in legacy.stdout.read() and legacy.wait() == 0
    assert json.loads((folder / "r.json").read_bytes())["images"] == 12


def test_help_loads_no_library_for_arrays():
    ask = (
        "import sys, contextlib\n"
        "from quantscope.cli import app, main\n"
        "for command in app.registered_commands:\n"
        "    with contextlib.suppress(SystemExit):\n"
        "        main([command.name or command.callback.__name__, '--help'])\n"
        "print({'numpy', 'PIL', 'PyQt6'} & sys.modules.keys())"
    )
    printed = subprocess.check_output([sys.executable, "-c", ask]).decode("utf-8", "replace")
    assert printed.count("Usage: quantscope") >= 11 and printed.split()[-1] == "set()"


@pytest.mark.parametrize(
    ("line", "cure"),
    [
        ("compare float.onnx int8.onnx photos", "write --images photos"),
        ("fix float.onnx photos --out o.onnx", "write --images photos"),
        ("fix float.onnx int8.onnx --out o.onnx", "takes one model"),
        ("doctor photos", "no place for 'photos'.\n"),
    ],
)
def test_an_extra_argument_gets_a_cure(run, line, cure):
    code, printed = run(*line.split())
    assert code == 2 and cure in printed
