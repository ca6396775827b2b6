"""From a broken model to a named cause, a working model and a report."""

import numpy as np

from quantscope import Comparison


def test_one_click_cures_the_demo(user, pick, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    user.window.files.open_example("detector")
    user.settle()
    causes, settings = user.panels.views.causes, user.bench.opened.settings
    assert user.bench.result.task.figures.candidate_boxes == 0
    assert (causes.findings[0].kind, causes.findings[0].confirmed) == ("shared-scale", True)

    user.select("images")
    user.click(user.panels.findings.cards[0])
    assert user.focus.pair.reference == "output0" and user.focus.channel >= 4

    report = pick(tmp_path / "report.html")
    user.window.menus.actions["A report…"].trigger()
    user.settle()
    assert "shared-scale" in report.read_text(encoding="utf-8")

    user.click(user.panels.findings.apply_buttons[0])
    user.settle()
    assert causes.findings == []
    cured = pick(tmp_path / "cured.onnx")
    user.press("Ctrl+E")
    result = Comparison(settings.reference, cured, recipe="yolo").measure(settings.images)
    assert result.task.figures.matched == result.task.figures.reference_boxes > 0

    user.press("Ctrl+Z", "D")
    assert causes.findings[0].kind == "shared-scale"


def test_fix_writes_a_model_and_opens_it(user, tiny, pick, tmp_path):
    user.open(tiny)
    fixed = pick(tmp_path / "fixed.onnx")
    user.window.menus.actions["Fix: make an accurate int8 model…"].trigger()
    user.settle()
    assert user.bench.opened.settings.candidate == fixed
    assert 20 < user.bench.outcome.outputs[0].sqnr_db < np.inf
