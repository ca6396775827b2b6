import json
import re
import shlex
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

from quantscope.cli import main
from quantscope.compare.settings import Settings
from quantscope.compare.tasks import load_decoder
from quantscope.errors import InputError
from tests.answers import read
from tests.graphs import quantized
from tests.real_data import DATA, needs_data

MANUAL = Path(__file__).parents[4] / "docs" / "tasks.md"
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


@needs_data
def test_the_manual_reads_fastestdet(tmp_path, monkeypatch, capsys):
    blocks = re.findall(r"```(?:python|toml|sh)\n(.*?)```", MANUAL.read_text("utf-8"), re.S)
    decoder, recipe, command, script = blocks
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("fastestdet.py").write_text(decoder)
    Path("fastestdet.toml").write_text(recipe)
    for name in ("models/FastestDet.onnx", "models/coco.names", "scenes"):
        Path(Path(name).name).symlink_to(DATA / name)
    scenes = [cv2.imread(f"scenes/{index}.jpg") for index in range(5)]
    small = [cv2.resize(scene, (352, 352), interpolation=cv2.INTER_AREA) for scene in scenes]
    feeds = [{"input.1": s.transpose(2, 0, 1)[None] / np.float32(255)} for s in small]
    quantized("FastestDet.onnx", "FastestDet_int8.onnx", feeds)

    with pytest.raises(SystemExit, match="0"):
        main([*shlex.split(command.replace("\\\n", ""))[1:], "--json", "out.json"])
    task = json.loads(Path("out.json").read_text())["task"]
    assert f"finds {task['reference_boxes']} objects in 5 images" in capsys.readouterr().out
    assert task["reference_boxes"] >= 12 and task["matched"] >= 8

    scope = {}
    exec(script, scope)
    del sys.modules["fastestdet"]
    assert scope["figures"].matched == task["matched"]
    # The four players of this scene, and the one who stands on the left.
    people = [
        d.box for d in scope["answers"].reference if scope["names"][d.class_index] == "person"
    ]
    assert len(people) == 4
    assert min(people) == pytest.approx((40, 62, 177, 293), abs=5)
