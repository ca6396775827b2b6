from dataclasses import replace

import numpy as np
import pytest
from PyQt6.QtCore import QEvent, QObject
from PyQt6.QtWidgets import QPushButton

from quantscope.compare.settings import Settings
from quantscope.view.project import Project, load_unsaved, save_project
from quantscope.widgets.recipe_editor import RecipeEditor
from tests.widgets.user import Button

DECODER = """
from pathlib import Path
with Path(__file__).with_name("ran").open("a") as runs:
    runs.write("ran")

def decode(outputs):
    return {"boxes": [[1, 1, 9, 9]], "scores": [0.9]}
"""


class Shown(QObject):
    def __init__(self):
        super().__init__()
        self.windows = []

    def eventFilter(self, target, event):
        if event.type() == QEvent.Type.Show and target.isWidgetType() and target.isWindow():
            self.windows.append(type(target).__name__)
        return False


def welcome_button(user, title):
    buttons = user.window.welcome.choices.findChildren(QPushButton)
    return next(button for button in buttons if button.text() == title)


def test_files_dropped_one_by_one_with_no_stray_window(start, tiny, qapp):
    shown = Shown()
    qapp.installEventFilter(shown)
    user = start()
    user.drop(tiny.candidate)
    user.drop(tiny.reference)
    assert user.window.welcome.title.text() == "Now drop some images"
    user.drop(*tiny.images)
    assert user.window.welcome.title.text() == "How are this model's images prepared?"
    user.click(welcome_button(user, "unit"))
    user.settle()
    qapp.removeEventFilter(shown)
    assert user.bench.opened.settings == tiny
    assert shown.windows == ["Window"]


def test_the_theme_and_what_was_open_are_remembered(start, tiny):
    first = start().open(replace(tiny, candidate=None, precision="fp16"))
    first.window.set_theme("dark")
    first.panels.details.setCurrentIndex(2)
    first.window.close()
    user = start()
    user.click(welcome_button(user, "float.onnx"))
    user.settle()
    assert user.bench.opened.settings.precision == "fp16"
    assert (user.window.theme, user.panels.details.currentIndex()) == (first.window.theme, 2)


def test_a_first_failure_is_shown_and_can_be_put_right(user, tiny, tmp_path):
    user.open(replace(tiny, provider="no-such"))
    assert "no-such" in user.notice
    user.choose(user.window.sources.provider, "CPU")
    assert user.bench and not user.notice
    (tmp_path / "broken.onnx").write_text("<b>not a model</b>")
    user.drop(tmp_path / "broken.onnx")
    assert "broken.onnx" in user.notice
    assert user.window.workspace.settings.candidate == tiny.candidate


def test_unreadable_images_are_listed_last(user, tiny):
    (tiny.images[0] / "0.png").write_bytes(b"")
    user.open(tiny)
    gallery, shown = user.window.views.gallery, user.bench.image
    assert gallery.order[-1] == 0 and gallery.lines(0)[1] == "skipped"
    user.click_line(user.panels.images.view, 2)
    assert "0.png" in user.notice
    assert user.bench.image == user.bench.snapshot.inspection.sample.index == shown


def test_a_tensor_in_place_of_images(user, tiny, tmp_path):
    np.save(tmp_path / "x.npy", np.ones((1, 3, 16, 16), np.float32))
    user.open(Settings(tiny.reference, tiny.candidate, inputs={"image": str(tmp_path / "x.npy")}))
    user.select("image")
    user.press("P", "3", "R")
    assert user.bench.snapshot.edits
    assert "no recipe to edit" in user.notice


def test_choosing_the_task_a_decoder_and_the_candidates_recipe(user, tiny, pick, tmp_path):
    sources = user.open(tiny).window.sources
    user.choose(sources.task, "none")
    assert user.bench.outcome.answers is None
    user.choose(sources.task, "masks")
    assert "cannot be read as the task" in user.notice
    pick(tmp_path / "head.py").write_text(DECODER)
    user.choose(sources.task, "A decoder in Python…")
    assert [len(frame.boxes) for frame in user.panels.output.picture.sides.frames] == [1, 1]
    assert user.window.views.causes.findings and (tmp_path / "ran").read_text() == "ran"
    user.choose(sources.recipe, "For the candidate", "inception")
    assert "dB" in [b.text() for b in user.panels.viewer.strip.buttons.values()][-2]


@pytest.mark.parametrize("answer", [Button.No, Button.Yes])
def test_a_projects_decoder_runs_only_with_consent(user, tiny, tmp_path, answer):
    (tmp_path / "head.py").write_text(DECODER)
    project = Project(replace(tiny, task=f"{tmp_path / 'head.py'}:decode"))
    save_project(project, tmp_path / "theirs.quantscope")
    user.answers = [answer]
    user.drop(tmp_path / "theirs.quantscope")
    assert "head.py:decode" in user.asked[0] and user.bench.result.images == 3
    assert (tmp_path / "ran").exists() == (answer == Button.Yes)


def test_the_recipe_editor_previews_and_applies(user, tiny, tmp_path):
    user.open(tiny).press("R")
    editor = user.window.findChild(RecipeEditor)
    editor.steps.setCurrentRow(editor.steps.count() - 1)
    user.settle()
    user.type(editor.editors["divisor"], "none")
    user.settle()
    assert not editor.use.isEnabled() and "divisor" in editor.problem.text()
    user.type(editor.editors["divisor"], "1")
    user.settle()
    assert editor.draft.stages[-1].details.endswith("to 255")
    user.click(editor.use)
    user.settle()
    assert user.bench.snapshot.inspection["image"].reference.data.max() == 255
    (kept,) = (tmp_path / "unsaved").glob("*.unsaved")
    assert load_unsaved(kept).project.settings.recipe.steps[-1].divisor == 1
