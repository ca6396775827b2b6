import itertools
import json
from pathlib import Path

import onnx
import pytest
from PIL import Image

from quantscope import Comparison
from quantscope.cli import main
from tests import graphs

GIVEN = ["fix", "net.onnx", "--images", "photos", "--recipe", "unit"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(graphs.classifier(), "net.onnx")
    Path("photos").mkdir()
    for index, picture in enumerate(graphs.pictures(10)):
        Image.fromarray(picture).save(f"photos/{index}.png")


def exit_code(*arguments):
    with pytest.raises(SystemExit) as ending:
        main([*GIVEN, *arguments])
    return ending.value.code


def test_writes_the_model_its_ranges_and_the_evidence(capsys):
    Path("photos/1.png").write_bytes(b"broken")
    exports = [
        "--target",
        "int8",
        "--tensorrt-cache",
        "trt.cache",
        "--aimet-encodings",
        "net.encodings",
    ]
    assert exit_code("--out", "int8.onnx", "--json", "fix.json", *exports) == 0
    printed = capsys.readouterr().out
    assert "Calibrated on 7 images, and judged on 2 others." in printed
    assert "The top class agrees on 2 of 2" in printed and "1.png" in printed
    assert "--target tensorrt" in printed
    assert "QuantizeLinear" in {node.op_type for node in onnx.load("int8.onnx").graph.node}
    floats = onnx.load("int8_float.onnx").graph
    tensors = {"image", *(name for node in floats.node for name in node.output)}
    ranged = json.loads(Path("net.encodings").read_text())["activation_encodings"]
    assert ranged and ranged.keys() <= tensors
    assert Path("trt.cache").read_text().count("\n") == len(ranged) + 1
    document = json.loads(Path("fix.json").read_text())
    assert document["held_out"] == ["4.png", "9.png"]
    assert document["after"]["sqnr_db"] > 30 and document["after"]["task"]["kind"] == "classes"


@pytest.mark.parametrize("option", ["--tensorrt-cache", "--aimet-encodings"])
def test_exported_ranges_can_be_simulated(option):
    table = "ranges.cache" if option == "--tensorrt-cache" else "ranges.encodings"
    assert exit_code("--out", "int8.onnx", option, table) == 0
    symmetric = onnx.TensorProto.UINT8 not in {
        tensor.data_type for tensor in onnx.load("int8.onnx").graph.initializer
    }
    assert symmetric == (option == "--tensorrt-cache")
    result = Comparison("int8_float.onnx", table, recipe="unit").measure("photos", limit=3)
    assert 25 < result["logits"].sqnr_db < 80


def test_the_balanced_model_has_the_original_outputs():
    assert exit_code("--out", "int8.onnx", "--balanced", "balanced.onnx") == 0
    result = Comparison("net.onnx", "balanced.onnx", recipe="unit").measure("photos", limit=2)
    assert result["logits"].sqnr_db > 90


def test_images_that_are_held_out_by_name_do_not_calibrate(capsys):
    assert exit_code("--out", "half.onnx", "--target", "FP16", "--held-out", "photos/[01].png") == 0
    assert "Calibrated on 8 images, and judged on 2 others." in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--out", "net.onnx"], "one of the inputs"),
        (["--out", "photos/3.png"], "one of the inputs"),
        (["--out", "a.TFLite"], "Name it a.onnx"),
        (["--out", "a.onnx", "--balanced", "b.engine"], "Name it b.onnx"),
        (["--out", "missing/a.onnx"], "no folder"),
        (["--out", "a.onnx", "--json", "a.onnx"], "its own name"),
        (["--out", "a.onnx", "--wide", "101"], "0 to 100"),
        (["--out", "a.onnx", "--held-out", "photos"], "none is left"),
        (["--out", "a.onnx", "--task", "detection"], "cannot be read as"),
        (["--out", "a.onnx", "--target", "fp16", "--tensorrt-cache", "c"], "no ranges"),
    ],
)
def test_unusable_input_writes_nothing(arguments, message, capsys):
    files = {path: path.read_bytes() for path in Path().rglob("*.*")}
    assert exit_code(*arguments) == 2
    assert message in capsys.readouterr().err
    assert {path: path.read_bytes() for path in Path().rglob("*.*")} == files


@pytest.mark.parametrize("is_poor", [False, True])
def test_a_poor_result_is_called_poor(is_poor, capsys):
    Path("other").mkdir()
    for index, picture in enumerate(graphs.pictures(10)):
        Image.fromarray(picture).save(f"other/{index}.png")
        Image.fromarray(picture // 64 if is_poor else picture).save(f"photos/{index}.png")
    assert exit_code("--out", "a.onnx", "--held-out", "other", "--json", "a.json") == 0
    assert ("This result is poor" in capsys.readouterr().out) == is_poor
    assert ("recipe" in json.loads(Path("a.json").read_text())["notes"][0]) == is_poor


@pytest.mark.parametrize(("seconds", "is_slower"), [(3.0, True), (0.5, False)])
def test_a_slower_result_is_called_slower(seconds, is_slower, capsys, monkeypatch):
    clock = itertools.cycle([seconds, 1.0])
    monkeypatch.setattr("quantscope.repair.fix.judging.timeit", lambda *_, **__: next(clock))
    assert exit_code("--out", "a.onnx") == 0
    assert (f"{seconds} times as long" in capsys.readouterr().out) == is_slower
