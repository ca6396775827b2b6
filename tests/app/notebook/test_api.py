import csv
import sys
from pathlib import Path

import numpy as np
import pandas
import pytest
from PIL import Image

from quantscope import Edit, QuantscopeError, assert_within, compare_models
from quantscope.api import window
from quantscope.compare.labels import read_labels
from quantscope.view.question import Question
from tests import pages
from tests.pages import FORMULA, PICTURES, TAG


@pytest.fixture(scope="module")
def compared():
    return compare_models(*pages.models(), PICTURES, recipe="unit")


def test_files_pillow_images_and_arrays_agree_with_numpy(compared, tmp_path):
    exact, rounded = np.array([pages.doubled(image) for image in range(3)], float).swapaxes(0, 1)
    expected = 10 * np.log10(np.sum(exact**2) / np.sum((rounded - exact) ** 2))
    for each in (
        compared,
        compare_models(*pages.files(tmp_path), recipe="unit"),
        compare_models(*pages.models(), map(Image.fromarray, PICTURES), recipe="unit"),
    ):
        table = pandas.DataFrame(each.table()).set_index("reference")
        assert table.sqnr_db[TAG] == pytest.approx(expected, abs=1e-3)
        assert table.scale[TAG] == pages.STEP and table.sqnr_db["image"] == np.inf


def test_arrays_are_real_values_that_may_be_changed(compared):
    for found, expected in zip(compared.arrays(TAG, -1), pages.doubled(2), strict=True):
        np.testing.assert_array_equal(found, expected)
    np.testing.assert_array_equal(compared.arrays("decoded", "image 1").reference, PICTURES[1])
    compared.arrays("fc").reference[:] = 0
    assert compared.arrays("fc").reference.all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda compared: compared.arrays("nothing"), "no paired tensor"),
        (lambda compared: compared.arrays(TAG, 3), "from 0 to 2"),
        (lambda compared: compared.table("layers"), "tensors, weights, stages"),
        (lambda compared: compared.open_window(), "no display"),
        (lambda compared: compared.report("no/such/folder.html"), "no folder"),
        (lambda compared: compared.edited(compared.findings), r"findings\[0\].edits"),
        (lambda compared: compared.comparison.edited(compared.findings[0]), "take Finding"),
        (lambda compared: assert_within(compared.comparison, no_nan=True), "take Comparison"),
    ],
)
def test_mistakes_are_explained(compared, call, message):
    with pytest.raises(QuantscopeError, match=message):
        call(compared)


@pytest.mark.parametrize(
    "name",
    [
        "reference",
        "candidate",
        "images",
        "recipe",
        "provider",
        "inputs",
        "labels",
        "classes",
        "task",
        "limit",
    ],
)
def test_an_argument_of_the_wrong_type_is_explained(name):
    reference, candidate = pages.models()
    sound = {"reference": reference, "candidate": candidate, "images": PICTURES, "recipe": "unit"}
    with pytest.raises(QuantscopeError, match=r"cannot .* object\. Give"):
        compare_models(**sound | {name: object()})


def test_limits_apply_to_what_compare_models_returns(compared):
    assert_within(compared, no_nan=True)
    with pytest.raises(AssertionError, match="least allowed is 200"):
        assert_within(compared, min_sqnr_db=200)


def test_the_window_gets_labels_that_were_a_dict(compared, tmp_path):
    images = [tmp_path / "a.png", tmp_path / "b.png"]
    settings = window.settings_of(compared.comparison, Question(images, {"b.png": 4}), tmp_path)
    assert read_labels(settings.labels, images) == {images[1]: 4}


def test_a_saved_table_holds_no_formula(compared, tmp_path):
    compared.save_table(path := tmp_path / "table.csv")
    rows = csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines())
    assert {TAG, f"'{FORMULA}"} <= {row["Tensor"] for row in rows}


def test_a_findings_edits_cure_it(compared):
    assert compared.findings[0].tensor == TAG and compared.findings[0].message in repr(compared)
    repaired = compared.edited(compared.findings[0].edits)
    assert repaired.result["logits"].sqnr_db > compared.result["logits"].sqnr_db + 10


def test_the_window_gets_the_same_comparison(compared, tmp_path):
    edited = compared.edited([Edit(TAG, "uint8", 0.1)])
    names = list("abcdefghij")
    settings = window.settings_of(edited.comparison, Question(PICTURES, [4, 0, 9], names), tmp_path)
    result = settings.comparison().measure(settings.images, labels=settings.labels)
    assert result["logits"].sqnr_db == pytest.approx(edited.result["logits"].sqnr_db, abs=0.01)
    assert result.accuracy.labelled == 3 and settings.class_names() == names


# The real entry point, with a window that says what it shows and closes, once it is let go.
CHILD = """
from PyQt6.QtCore import QTimer
from quantscope.api.window import serve
from quantscope.widgets import launch
from quantscope.widgets.window import Window

def look():
    for each in qt.topLevelWidgets():
        if isinstance(each, Window) and (bench := each.workspace.bench) and bench.result:
            print(bench.result["logits"].sqnr_db, bench.opened.settings.reference, flush=True)
            timer.stop()
            each.close()

qt, timer = launch.application(), QTimer()
timer.timeout.connect(look)
timer.start(20)
serve()
"""


def test_the_window_opens_in_a_process_of_its_own(compared, monkeypatch, tmp_path, capfd):
    monkeypatch.setattr(window, "has_display", lambda: True)
    monkeypatch.setattr(window, "_CHILD", (sys.executable, "-c", CHILD))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    child = compared.open_window()
    try:
        assert child.poll() is None and child.wait(90) == 0
    finally:
        child.kill()
    sqnr, reference = capfd.readouterr().out.strip().split(maxsplit=1)
    assert float(sqnr) == pytest.approx(compared.result["logits"].sqnr_db, abs=0.01)
    assert not Path(reference).parent.exists()
