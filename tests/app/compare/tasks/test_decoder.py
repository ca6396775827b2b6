import sys

import numpy as np
import pytest

from quantscope.compare.settings import Settings
from quantscope.compare.tasks import load_decoder
from quantscope.errors import InputError
from tests.answers import read

RAW = np.array([1.0, 2, 3])


@pytest.fixture(autouse=True)
def own_import_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.mark.parametrize("box", [[10, 20, 30, 36], np.divide([10, 20, 30, 36], 64)])
def test_each_side_is_decoded_from_its_own_outputs(box):
    def decode(outputs):
        outputs["out"] /= 2
        return {"boxes": [box], "scores": outputs["out"][:1], "threshold": 0.4}

    reference = RAW.astype(np.float32)
    answers = read(reference, RAW / 2, choice=decode)
    assert answers.reference[0][:4] == ((20, 8, 60, 40), 0.5, 0, "missing")
    assert reference.tolist() == [1, 2, 3]


def test_scores_masks_and_empty_lists():
    def mask(outputs, size):
        return {"mask": np.full(size, outputs["out"][0] > 0)}

    assert read(RAW, -RAW, choice=lambda o: {"scores": o["out"]}).remark == "class 2 → class 0"
    assert read(RAW, -RAW, choice=mask).remark == "100.0% of pixels changed"
    assert read(RAW, choice=lambda _: {"boxes": [], "scores": []}).remark == "no boxes"


def test_a_decoder_that_trips_over_nan_leaves_the_candidate_without_an_answer():
    def decode(outputs):
        return {"boxes": [[10, 20, 30, 36]], "scores": [1], "classes": [int(outputs["out"][0])]}

    assert read(RAW, RAW * np.nan, choice=decode).remark == "NaN/inf, 1 of 1 box missing"


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        (None, "returned nothing"),
        (([], []), "returned a tuple"),
        ({"boxes": [], "scores": [], "labels": []}, "the keys .*'labels'"),
        ({"boxes": np.ones((4, 2)), "scores": [1, 1]}, r"'boxes' \[4, 2\]"),
        ({"boxes": np.ones((2, 4)), "scores": [1]}, "do not fit"),
        ({"boxes": [], "scores": [], "threshold": 0}, "threshold"),
        ({"scores": ["cat"]}, "no array of numbers"),
        ({"scores": np.ones((2, 3))}, r"of shape \[2, 3\]"),
        ({"mask": np.full((4, 4), 0.5)}, "neither class indices nor booleans"),
    ],
)
def test_anything_else_is_refused(returned, message):
    with pytest.raises(InputError, match=message):
        read(RAW, choice=lambda _: returned)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (None, "Cannot read"),
        ("def decode(:", "SyntaxError.*line 1"),
        ("\nimport absent_module", r"absent_module.*mine\.py, line 2"),
        ("raise SystemExit", "SystemExit"),
        ("def other(o): pass", "no function 'decode'. Name one of: other"),
        ("def decode(o):\n return o['x']", r"KeyError: 'x' \(mine\.py, line 2\).*'out' \[3\]"),
    ],
)
def test_a_faulty_file_is_named_with_its_line(tmp_path, source, message):
    if source:
        (tmp_path / "mine.py").write_text(source)
    with pytest.raises(InputError, match=message):
        read(RAW, choice=load_decoder(f"{tmp_path}/mine.py:decode"))


def test_a_decoder_imports_the_modules_beside_it(tmp_path):
    (tmp_path / "beside_the_decoder.py").write_text("decode = print")
    (tmp_path / "mine.py").write_text("from beside_the_decoder import decode")
    assert load_decoder(f"{tmp_path}/mine.py:decode") is print


def test_settings_run_a_decoder_only_when_asked(tmp_path):
    file = tmp_path / "mine.py"
    file.write_text("open(__file__ + '.ran', 'w').close()\ndecode = print")
    settings = Settings(task=f"{file}:decode")
    assert settings.runs_code and not Settings(task="yolov8").runs_code
    assert settings.side_files() == [file]
    assert not (tmp_path / "mine.py.ran").exists()
    assert settings.task_choice() is print
    assert (tmp_path / "mine.py.ran").exists()
