import json
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from quantscope import Comparison
from quantscope.cli import main
from quantscope.compare.tasks.scoring import Scoring
from tests.answers import inspection, table
from tests.graphs import Net, as_unit_input, classifier, pictures, quantized, saved

MANUAL = Path(__file__).parents[3] / "docs" / "json.md"


def segmenter():
    net = Net()
    return net.model(net.conv(net.input(), 3, 5, "logits"))


def filtering():
    net = Net()
    return net.model(net.node("Mul", net.input(), np.float32(0.9), name="picture"))


def detector():
    """A YOLOv8 head with fixed boxes, whose one class is a very red pixel."""
    net = Net()
    red = net.node(
        "Conv", net.input(), np.float32([40, -40, -40]).reshape(1, 3, 1, 1), np.float32([-20])
    )
    scores = net.node("Reshape", net.node("Sigmoid", red), np.array([1, 1, -1]))
    boxes = np.vstack([np.mgrid[:16, :16].reshape(2, -1) + 0.5, np.ones((2, 256))])
    return net.model(net.node("Concat", np.float32(boxes[None]), scores, axis=1))


@pytest.fixture
def compare(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for index, picture in enumerate(pictures()):
        Image.fromarray(picture).save(f"{index}.png")

    def run(model, options="", code=0):
        feeds = [{"image": as_unit_input(picture)} for picture in pictures()]
        quantized(saved(model, "float.onnx"), "int8.onnx", feeds)
        line = f"compare float.onnx int8.onnx --images *.png --recipe unit --json o.json {options}"
        with pytest.raises(SystemExit, match=str(code)):
            main(line.split())
        printed = capsys.readouterr()
        return printed.err if code else (printed.out, json.loads(Path("o.json").read_text()))

    return run


def keys(value):
    if isinstance(value, dict):
        return set(value).union(*map(keys, value.values()))
    return set().union(*map(keys, value)) if isinstance(value, list) else set()


@pytest.mark.parametrize(
    ("model", "kind", "sentence"),
    [
        (classifier, "classes", "The top class agrees on"),
        (detector, "detection", "objects in 4 images; the candidate finds"),
        (segmenter, "masks", "of the pixels in 4 images change class"),
        (filtering, "image", "PSNR against the reference is"),
    ],
)
def test_each_task_is_printed_and_every_field_is_in_the_manual(compare, model, kind, sentence):
    printed, document = compare(model(), "--per-channel")
    assert sentence in printed
    assert (document["task"]["kind"], document["task"]["images"]) == (kind, 4)
    assert (document["accuracy"] is not None) == (kind == "classes")
    assert keys(document) <= set(re.findall(r"`(\w+)`", MANUAL.read_text("utf-8")))


def test_the_task_can_be_turned_off(compare):
    printed, document = compare(classifier(), "--task none")
    assert "top class" not in printed
    assert document["task"] is document["accuracy"] is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--task boxes", "Choose one of: auto"),
        ("--decoder mine.py", "FILE.py:FUNCTION"),
        ("--task masks --decoder mine.py:f", "Give one."),
        ("--labels labels.csv", "Labels need a classifier"),
        ("--labels labels.csv --task masks", "Labels need the task 'classes'"),
    ],
)
def test_unusable_choices(compare, options, message):
    Path("labels.csv").write_text("1.png,3\n")
    assert message in compare(segmenter(), options, code=2)


def test_each_image_gets_a_remark_and_labels_give_top1():
    comparison = Comparison(classifier(), recipe="unit")
    tops = [int(comparison.inspect(p)["logits"].reference.data.argmax()) for p in pictures()]
    remarks = []
    result = comparison.measure(
        pictures(),
        labels=[*tops[:3], (tops[3] + 1) % 10],
        class_names=list("abcdefghij"),
        progress=lambda score, _: remarks.append(score.remark),
    )
    assert remarks == ["abcdefghij"[top] for top in tops]
    assert (result.accuracy.agreement, result.accuracy.candidate_top1) == (1, 0.75)


def test_figures_are_withheld_if_an_image_cannot_be_read():
    scoring = Scoring({}, (), {}, None)
    scoring.add(inspection(table([1, 1, 9, 9, 0.9, 0])))
    scoring.add(inspection({}))
    assert scoring.result is None
    assert "1 of the images cannot be read" in scoring.notes[0]


def test_nms_inside_the_models_gives_outputs_of_different_lengths():
    def with_nms(bias):
        net = Net()
        weight = np.float32([40, -40, -40]).reshape(1, 3, 1, 1)
        red = net.node("Sigmoid", net.node("Conv", net.input(), weight, np.float32([bias])))
        scores = net.node("Reshape", red, np.array([1, 1, -1]))
        cells = np.float32(np.mgrid[:16, :16].reshape(2, -1).T)
        boxes = net.constant(np.hstack([cells, cells + 1])[None])
        limits = np.array([300]), np.float32([0.5]), np.float32([0.25])
        kept = net.node("NonMaxSuppression", boxes, scores, *limits)
        rows = net.node("Gather", kept, np.array(2), axis=1)
        return net.model(
            net.node("Gather", boxes, rows, axis=1, name="boxes"),
            net.node("Gather", scores, rows, axis=2, name="scores"),
        )

    result = Comparison(with_nms(-5), with_nms(-20), recipe="unit").measure(pictures())
    redness = np.array(pictures()) / 255 @ [40, -40, -40]
    before, after = ((redness + bias > -np.log(3)).sum() for bias in (-5, -20))
    figures = result.task.figures
    assert before > after > 0
    assert (figures.reference_boxes, figures.matched, figures.extra) == (before, after, 0)


def test_no_task_is_said_with_what_it_leaves_unused(compare):
    net = Net()
    model = net.model(net.node("Reshape", net.conv(net.input(), 3, 2), np.int64([1, 2, 2, 8, 16])))
    Path("names.txt").write_text("cat\ndog\nbird")
    printed = compare(model, "--classes names.txt")[0]
    assert re.search(r"Task +none recognised, so --classes is unused.*--decoder", printed, re.S)


def test_the_worst_output_is_not_said_to_be_worse_than_indices(compare):
    net = Net()
    scores = net.conv(net.input(), 3, 16, "scores")
    printed = compare(net.model(scores, net.node("ArgMax", scores, axis=1)))[0]
    assert "Of 2 outputs, the worst that holds real values, 'scores'" in printed
