"""`compare` as a gate: exit code 1, and a line that says what was missed."""

import json

import numpy as np
import pytest
from PIL import Image

from quantscope import Comparison, Edit
from quantscope.cli import main
from quantscope.compare.limits import assert_within
from quantscope.compare.settings import Settings
from quantscope.errors import InputError
from quantscope.view.project import Project, save_project
from tests import graphs


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gate")
    pictures = graphs.pictures(6)
    for index, picture in enumerate(pictures):
        Image.fromarray(picture).save(folder / f"{index}.png")
    reference = graphs.saved(graphs.classifier(seed=1), folder / "float.onnx")
    feeds = [{"image": graphs.as_unit_input(picture)} for picture in pictures]
    good = graphs.quantized(reference, folder / "good.onnx", feeds, reduce_range=True)
    Comparison(reference, good, recipe="unit").edited([RUINOUS]).export(folder / "bad.onnx")
    return folder


RUINOUS = Edit("logits", "int8", 1000.0, 0)


@pytest.fixture
def run(folder, capsys, monkeypatch):
    monkeypatch.chdir(folder)

    def run(*words):
        given = (
            []
            if words[0].endswith(".quantscope")
            else ["float.onnx", "--images", ".", "--recipe", "unit"]
        )
        with pytest.raises(SystemExit) as stop:
            main(["compare", *given, *words])
        return stop.value.code, "".join(capsys.readouterr())

    return run


@pytest.mark.parametrize(
    ("limit", "words"),
    [
        (
            ("--min-sqnr", "20"),
            "Output 'logits' has an SQNR of 0.00 dB; the least allowed is 20 dB",
        ),
        (("--min-agreement", "90"), "the least allowed is 90.00%"),
        (("--min-agreement", "0.9"), "the least allowed is 90.00%"),
    ],
)
def test_a_limit_passes_the_good_model_and_stops_the_bad(run, limit, words):
    code, printed = run("good.onnx", *limit)
    assert code == 0 and "Every limit is met" in printed
    code, printed = run("bad.onnx", *limit)
    assert code == 1 and words in printed.splitlines()[-1]


@pytest.mark.parametrize("option", ["--json", "--html"])
def test_an_option_taken_for_a_flag_costs_no_file(run, folder, tmp_path, option):
    before = (folder / "good.onnx").read_bytes()
    code, printed = run(option, "good.onnx")
    assert code == 2 and "would be lost" in printed
    assert (folder / "good.onnx").read_bytes() == before
    assert [run("good.onnx", option, str(tmp_path / "out"))[0] for _ in range(2)] == [0, 0]


def test_a_model_against_itself_passes_no_limit(run):
    code, printed = run("--min-sqnr", "20")
    assert code == 2 and "compared with itself" in printed
    code, printed = run("--no-nan")
    assert code == 0 and "compared with itself" in printed
    code, printed = run("--precision", "fp16", "--min-sqnr", "20")
    assert code == 0 and "itself" not in printed


def test_a_limit_needs_most_of_the_images(run, tmp_path):
    (tmp_path / "cut.png").write_bytes(b"\x89PNG")
    code, printed = run("good.onnx", "--images", str(tmp_path), "--min-sqnr", "20")
    assert code == 1 and "Only 6 of the 7 images" in printed


def test_a_baseline_of_another_recipe_is_refused(run, tmp_path):
    run("good.onnx", "--json", str(tmp_path / "base.json"))
    code, printed = run("good.onnx", "--recipe", "winml", "--baseline", str(tmp_path / "base.json"))
    assert code == 2 and "another range" in printed


def test_steps_are_those_of_the_json(run, tmp_path):
    run("good.onnx", "--json", str(tmp_path / "out.json"))
    steps = json.loads((tmp_path / "out.json").read_text())["tensors"][-1]["max_error_steps"]
    assert run("good.onnx", "--max-steps", str(steps + 0.1))[0] == 0
    assert run("good.onnx", "--max-steps", str(steps - 0.1))[0] == 1


def test_a_baseline_catches_a_regression_and_is_never_written_over(run, tmp_path):
    baseline = str(tmp_path / "baseline.json")
    run("good.onnx", "--json", baseline)
    assert run("good.onnx", "--baseline", baseline)[0] == 0
    code, printed = run("bad.onnx", "--baseline", baseline)
    assert code == 1 and "the baseline has" in printed and "in the baseline, on 100.00%" in printed
    assert run("bad.onnx", "--baseline", baseline, "--json", baseline)[0] == 2
    assert "Use the same images" in run("good.onnx", "--baseline", baseline, "--limit", "2")[1]
    assert "not the JSON of a comparison" in run("good.onnx", "--baseline", __file__)[1]


@pytest.mark.parametrize(
    "limit", [("--no-fallback",), ("--max-steps", "1"), ("--task", "none", "--min-agreement", "50")]
)
def test_a_limit_that_cannot_be_judged_does_not_pass(run, limit):
    assert run("--precision", "fp16", *limit)[0] == 2


def test_overflow_misses_no_nan_and_any_sqnr():
    net = graphs.Net()
    large = net.node("Mul", net.input(), np.float32(600), name="large")
    model = net.model(net.node("Mul", large, large, name="square"))
    result = Comparison(model, recipe="unit", precision="fp16").measure(graphs.pictures(1))
    with pytest.raises(AssertionError, match="first 'square'"):
        assert_within(result, no_nan=True)
    with pytest.raises(AssertionError, match="'square' has NaN or infinity"):
        assert_within(result, min_sqnr_db=-100)
    with pytest.raises(InputError, match="no limit"):
        assert_within(result)
    assert_within(Comparison(model, recipe="unit").measure(graphs.pictures(1)), no_nan=True)


def test_a_project_runs_with_its_edits_and_no_window(run, folder):
    settings = Settings(folder / "float.onnx", folder / "good.onnx", (folder,), "unit")
    save_project(Project(settings), folder / "plain.quantscope")
    save_project(Project(settings, (RUINOUS,)), folder / "edited.quantscope")
    assert run("plain.quantscope", "--min-sqnr", "20")[0] == 0
    assert run("edited.quantscope", "--min-sqnr", "20")[0] == 1
    assert "1 image ·" in run("plain.quantscope", "--images", "3.png")[1]


def test_a_project_runs_no_code_unless_trusted(run, folder):
    (folder / "head.py").write_text(
        "open('ran', 'w').close()\ndef read(outputs):\n    return outputs['logits'][0]\n"
    )
    settings = Settings(
        folder / "float.onnx", None, (folder,), "unit", task=f"{folder / 'head.py'}:read"
    )
    save_project(Project(settings), folder / "decoder.quantscope")
    code, printed = run("decoder.quantscope")
    assert code == 2 and "--trust-project" in printed and not (folder / "ran").exists()
    run("decoder.quantscope", "--trust-project")
    assert (folder / "ran").exists()
