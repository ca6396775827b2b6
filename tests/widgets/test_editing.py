"""Edits are never lost, and never stand beside figures that are not theirs."""

import threading
from dataclasses import replace

import numpy as np
import pytest

from quantscope.compare.comparison import Comparison
from quantscope.compare.edits import Edit
from quantscope.view.project import Project, save_project
from tests import graphs
from tests.widgets.user import Button


@pytest.fixture
def edited(user, tiny):
    user.open(tiny).select("joined")
    user.press("3")
    assert len(user.bench.history.edits) == 1
    return user


@pytest.fixture
def gate(monkeypatch):
    """While this is clear, the models do not run."""
    gate, inspect = threading.Event(), Comparison.inspect
    gate.set()

    def held(*arguments, **options):
        assert threading.current_thread() is not threading.main_thread()
        gate.wait(30)
        return inspect(*arguments, **options)

    monkeypatch.setattr(Comparison, "inspect", held)
    yield gate
    gate.set()


def test_the_picture_follows_a_drag_even_when_an_earlier_answer_arrives(user, tiny, gate):
    user.open(tiny).select("joined")
    gate.clear()
    user.press("2", settle=False)
    high = user.window.views.scales.study.high

    def look():
        gate.set()
        user.settle()
        assert user.panels.scale.region.isVisible()
        assert user.focus.scene.candidate.values.max() <= high * 0.3
        assert user.window.pictures.captions[1].text().startswith("Preview")

    user.drag_upper_end(high / 4, look)
    user.settle()
    assert user.focus.draft is None
    assert user.focus.row.quantization.real_range[1] == pytest.approx(high / 4, rel=0.2)


def test_typing_a_scale_and_then_undoing_it(user, tiny):
    user.open(tiny).select("joined")
    user.type(user.panels.scale.scale, "-1")
    user.press("Return")
    assert "cannot be used" in user.notice
    user.type(user.panels.scale.scale, "0,25")
    user.press("Return")
    assert user.focus.observed.candidate.quantization.scale == 0.25
    assert user.window.views.scales.curve[0][-1] > user.panels.scale.region.getRegion()[1]
    user.press("Ctrl+Z")
    assert user.bench.snapshot.edits == ()


def test_a_stage_stands_for_the_input(user, tiny):
    user.open(tiny).select("normalised")
    user.panels.scale.dtype.textActivated.emit("int16")
    user.settle()
    assert [(e.tensor, e.dtype) for e in user.bench.snapshot.edits] == [("image", "int16")]
    assert user.panels.scale.dtype.currentText() == "int16"


def test_a_refused_edit_is_taken_back(edited):
    kept, title = edited.bench.history.edits, edited.panels.output.title.text()
    edited.bench.apply(Edit("absent", "float32"))
    edited.settle()
    assert "Cannot edit 'absent'" in edited.notice
    assert edited.bench.history.edits == edited.bench.snapshot.edits == kept
    assert edited.panels.output.title.text() == title
    assert edited.bench.result.images == 3


def test_a_cancelled_edit_is_taken_back_and_can_be_redone(edited, gate):
    kept, title = edited.bench.history.edits, edited.panels.output.title.text()
    gate.clear()
    edited.press("0", settle=False)
    edited.wait(edited.window.status.cancel.isVisible)
    edited.click(edited.window.status.cancel)
    gate.set()
    edited.settle()
    assert (edited.bench.history.edits, edited.focus.draft) == (kept, None)
    assert edited.panels.output.title.text() == title
    edited.press("Ctrl+Y")
    assert edited.bench.snapshot.edits == (Edit("joined", "float32"),)


def test_a_half_written_model_and_a_new_theme_keep_edits_and_selection(edited, tiny):
    edits, opened, whole = (
        edited.bench.history.edits,
        edited.bench.opened,
        tiny.candidate.read_bytes(),
    )
    tiny.candidate.write_bytes(whole[:900])
    edited.wait(lambda: "int8.onnx" in edited.notice)
    assert edited.bench.opened is opened
    edited.window.set_theme("dark")
    tiny.candidate.write_bytes(whole)
    edited.wait(lambda: edited.bench.opened is not opened)
    edited.settle()
    assert (edited.bench.snapshot.edits, edited.focus.pair.reference) == (edits, "joined")
    assert not edited.notice and edited.window.isWindowModified()


def test_a_project_keeps_the_edits_that_still_apply(user, tiny, tmp_path):
    edits = Edit("renamed", "float32"), Edit("joined", "float32")
    save_project(Project(tiny, edits), tmp_path / "old.quantscope")
    user.drop(tmp_path / "old.quantscope")
    assert "Set aside 1 edit" in user.notice and "'renamed'" in user.notice
    assert user.bench.history.edits == user.bench.snapshot.edits == edits[1:]
    assert user.bench.result.images == 3


def test_leaving_edits_asks_once(edited, tiny, pick, tmp_path, gate):
    other = replace(tiny, reference=graphs.saved(graphs.classifier(1), tmp_path / "other.onnx"))
    edited.open(replace(tiny, recipe="inception"))
    assert not edited.asked and edited.bench.snapshot.edits
    assert not edited.window.close()
    edited.answers = [Button.Discard]
    edited.open(replace(tiny, candidate=tmp_path / "absent.onnx"))
    assert len(edited.asked) == 2 and "absent.onnx" in edited.notice
    assert edited.window.isWindowModified() and edited.panels.isEnabled()

    project, edited.answers = pick(tmp_path / "kept.quantscope"), [Button.Save]
    gate.clear()
    edited.window.files.open(replace(other, candidate=None))
    assert not edited.panels.isEnabled()
    edited.window.files.change(recipe="winml")
    gate.set()
    edited.settle()
    assert len(edited.asked) == 3 and "joined" in project.read_text()
    assert edited.bench.history.edits == ()


def test_a_float_model_alone_is_quantized_from_the_window(user, tiny, pick, tmp_path):
    user.open(replace(tiny, candidate=None))
    made = pick(tmp_path / "made.onnx")
    user.click(user.panels.findings.quantize)
    user.settle()
    assert user.bench.opened.settings.candidate == made
    assert 10 < user.bench.outcome.outputs[0].sqnr_db < np.inf


def test_an_export_never_replaces_an_input(edited, tiny, pick):
    before = pick(tiny.candidate).read_bytes()
    for keys in ("Ctrl+E", "Ctrl+S"):
        edited.press("Escape", keys)
        assert "is one of the inputs" in edited.notice
    assert tiny.candidate.read_bytes() == before


def test_closing_in_the_middle_of_a_run(user, tiny, gate):
    user.open(tiny)
    gate.clear()
    user.bench.measure()
    user.bench.show_image(1)
    release = threading.Timer(0.05, gate.set)
    release.start()
    assert user.window.close()
    release.join()
    assert not [each for each in threading.enumerate() if each.name.startswith("quantscope")]
