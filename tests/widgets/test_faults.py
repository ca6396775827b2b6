"""A crash, a full disk or a long day costs the user nothing."""

import errno
import gc
import shutil
import subprocess
import sys
import threading
import weakref
from dataclasses import replace
from pathlib import Path

import pytest
from PyQt6.QtCore import QCoreApplication, QEvent, QObject

from quantscope.compare.comparison import Comparison
from quantscope.compare.edits import Edit
from quantscope.view.project import load_project
from quantscope.widgets.commands import COMMANDS
from tests.mistaken import OTHER_KINDS, STAND_INS
from tests.widgets.user import Button

FIRST, FATAL = Edit("joined", "uint8", 0.05, 3), Edit("image", "float32")
# The first edit is answered. While the second runs, the process waits to be killed.
DOOMED = """
import sys, time
from pathlib import Path
from PyQt6.QtCore import QSettings
from quantscope import Comparison, Edit
from quantscope.compare.settings import Settings
from quantscope.widgets.launch import application
from quantscope.widgets.window import Window

def hang(*_):
    print("running", flush=True)
    time.sleep(100)

def until(condition):
    while not condition():
        qt.processEvents()
        time.sleep(0.002)

qt, work = application(), Path(sys.argv[1])
window = Window(QSettings(str(work / "s.ini"), QSettings.Format.IniFormat), work.parent / "unsaved")
window.workspace.open(Settings(work / "float.onnx", work / "int8.onnx", (work / "images",), "unit"))
until(lambda: window.workbench)
bench = window.workspace.bench
window.focus.select_named("", "pooled")
bench.apply(Edit("joined", "uint8", 0.05, 3))
until(lambda: bench.snapshot.edits)
Comparison.inspect_outputs = hang
bench.apply(Edit("image", "float32"))
time.sleep(100)
"""


def test_edits_outlive_a_kill(start, tiny, tmp_path, pick):
    command = [sys.executable, "-c", DOOMED, tiny.reference.parent]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as doomed:
        try:
            assert doomed.stdout.readline() == "running\n"
            assert start().window.recovery.isHidden(), "a live window's work is its own"
        finally:
            doomed.kill()
    (left,) = (tmp_path / "unsaved").glob("*.unsaved")
    shutil.copy(left, left.with_stem("twin"))

    user = start()
    offer = user.window.recovery
    assert "2 edits to int8.onnx" in offer.message.text()
    saved = pick(tmp_path / "rescued.quantscope")
    user.click(offer.buttons["Save as a project…"])
    assert load_project(saved).edits == (FIRST, FATAL) and user.bench is None

    hidden = tiny.candidate.rename(tmp_path / "elsewhere.onnx")
    user.click(offer.buttons["Restore"])
    user.settle()
    assert "int8.onnx" in user.notice and offer.isVisible() and left.exists()
    hidden.rename(tiny.candidate)
    user.click(offer.buttons["Restore"])
    user.settle()
    assert user.bench.snapshot.edits == (FIRST,) and user.focus.pair.reference == "pooled"
    assert "Redo" in user.notice and offer.isHidden() and user.window.isWindowModified()
    user.press("Ctrl+Y")
    assert user.bench.snapshot.edits == (FIRST, FATAL)
    assert len(list(left.parent.glob("*.unsaved"))) == 1 and not left.exists()
    user.press("Ctrl+S")
    assert not list(left.parent.iterdir())


def test_a_full_disk_loses_nothing(user, tiny, tmp_path, pick, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    user.open(tiny).select("joined")
    (folder := tmp_path / "out").mkdir()
    pick(folder / "earlier.onnx").write_text("whole")
    monkeypatch.setattr("os.fsync", full)
    user.press("3")
    assert "A crash would lose the edits" in user.notice and user.bench.snapshot.edits
    exports = [command.title for command in COMMANDS if command.menu == "File/Export"]
    for title in ("Save the project", "Export the edited model…", *exports):
        user.press("Escape")
        user.run(title)
        assert "earlier.onnx: No space left" in user.notice, title
        assert [file.read_text() for file in folder.iterdir()] == ["whole"]
    user.answers = [Button.Save]
    assert not user.window.close() and user.window.isWindowModified()


def test_running_out_of_memory_costs_no_earlier_edit(user, tiny, monkeypatch, pick, tmp_path):
    def exhausted(*_):
        raise MemoryError

    user.open(tiny).bench.apply(FIRST)
    user.settle()
    monkeypatch.setattr(Comparison, "inspect_outputs", exhausted)
    user.bench.apply(FATAL)
    user.settle()
    assert "not enough memory" in user.notice
    assert user.bench.history.edits == (FIRST,) and user.bench.history.can_redo

    user.press("F5")
    assert user.bench.snapshot.edits == () and user.window.isWindowModified()
    project = pick(tmp_path / "kept.quantscope")
    user.press("Ctrl+S")
    assert load_project(project).edits == (FIRST,)


def test_a_project_of_the_first_release_opens_whole(user, tiny):
    folder = tiny.reference.parent
    (folder / "classes.txt").write_text("\n".join("abcdefghij"))
    (folder / "labels.csv").write_text("file,label\n0.png,1\n1.png,2\n2.png,3\n")
    user.drop(shutil.copy(Path(__file__).parents[1] / "app/view/saved_by_0.1.0.quantscope", folder))
    bench, focus = user.bench, user.focus
    assert not user.notice and bench.snapshot.edits == (FIRST, FATAL)
    assert (bench.image, focus.pair.reference, focus.channel) == (2, "joined", 1)
    assert bench.result.task.figures.labelled == 3
    assert bench.outcome.answers.classes[0].name in "abcdefghij"
    fed = bench.snapshot.inspection.stages[-1]
    assert fed.candidate.data.min() < 0 <= fed.reference.data.min()


def test_reloads_and_other_models_leave_nothing_behind(user, tiny):
    def census():
        QCoreApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
        ours = {t.name for t in threading.enumerate() if not t.name.startswith("quantscope-")}
        return ours, len(user.window.findChildren(QObject))

    gone, counts = [], []
    for _ in range(2):
        user.open(tiny).select("joined")
        gone.append(weakref.ref(user.bench.opened.comparison))
        user.press("Down", "Up", "F5")
        counts.append(census())
        gone.append(weakref.ref(user.bench.opened.comparison))
        user.bench.measure()
        user.open(replace(tiny, candidate=None))
    census()
    gc.collect()
    assert counts[0] == counts[1] and not any(each() for each in gone)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("model.pt", OTHER_KINDS["PyTorch checkpoint"], "PyTorch checkpoint"),
        ("model.onnx", STAND_INS["Git LFS pointer"], "Git LFS pointer"),
        ("model.engine", b"ftrt" + bytes(99), "TensorRT engine"),
        ("labels.xlsx", STAND_INS["workbook"], "workbook"),
        ("labels.csv", b"", "empty"),
        ("photo.jpg", STAND_INS["web page"], "not an image"),
        ("model.h5", b"\x89HDF" + bytes(99), "no kind that quantscope reads"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistaken_file_is_named_as_it_is_dropped(user, tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    before = user.window.workspace.settings
    user.drop(tmp_path / name)
    assert name in user.notice and cause in user.notice
    assert user.window.workspace.settings == before


def test_strays_among_dropped_files_are_passed_over(user, tiny, tmp_path):
    (tmp_path / "Thumbs.db").write_bytes(b"\xd0\xcf\x11\xe0" + bytes(99))
    user.drop(tmp_path / "Thumbs.db", *tiny.images)
    assert user.window.workspace.settings.images == tiny.images and not user.notice
    assert "Thumbs.db" in user.window.status.activity.text()
