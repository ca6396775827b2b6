import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from quantscope.compare.tasks.boxes import Boxes, suppress
from quantscope.errors import InputError
from tests.answers import SIZE, inspection, read, table, task_of

BOX, ON_PHOTOGRAPH = (10, 20, 30, 36), (20, 8, 60, 40)
ELSEWHERE = (40, 20, 60, 40)
NAMES = ["cat", "dog", "bird"]


def anchors(objectness=False, classes=3):
    """[anchors, fields]: background everywhere, and BOX twice over as class 1 scoring 0.72."""
    y, x = np.mgrid[2:SIZE:4, 2:SIZE:4].reshape(2, -1)
    boxes = np.column_stack([x, y, np.full((len(x), 2), 9.0)])
    boxes[:2] = [20, 28, 20, 16], [21, 28, 20, 16]
    scores = np.full((len(x), classes), 0.3 if objectness else 0.001)
    scores[:2, 1 % classes] = [0.9, 0.8] if objectness else [0.72, 0.6]
    weights = np.where(np.arange(len(x)) < 2, 0.8, 0.001)[:, None]
    return np.hstack([boxes, weights, scores] if objectness else [boxes, scores])


def assert_finds_the_box(answers, class_index=1):
    (found,) = answers.reference
    assert found.box == pytest.approx(ON_PHOTOGRAPH, abs=1e-3)
    assert (found.score, found.class_index) == (pytest.approx(0.72), class_index)
    assert found.status == "matched"


def statuses(answers):
    return [box.status for box in answers.reference], [box.status for box in answers.candidate]


@pytest.mark.parametrize("objectness", [False, True])
@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("normalised", [False, True])
@pytest.mark.parametrize("names", [(), NAMES])
def test_yolo_heads_give_one_box_on_the_photograph(objectness, transposed, normalised, names):
    head = anchors(objectness)
    head[:, :4] /= SIZE if normalised else 1
    assert_finds_the_box(read((head.T if transposed else head)[None], names=names))


@pytest.mark.parametrize("objectness", [False, True])
def test_a_head_with_one_class(objectness):
    assert_finds_the_box(read(anchors(objectness, classes=1)[None]), class_index=0)


def test_ultralytics_metadata_names_the_classes_and_sets_keypoints_aside():
    head = np.hstack([anchors(), np.full((256, 6), 30)]).T[None]
    metadata = {"names": "{0: 'cat', 1: 'dog', 2: 'bird'}", "task": "pose"}
    answers = read(head, metadata=metadata)
    assert_finds_the_box(answers)
    assert answers.names == NAMES
    assert task_of(head, metadata=metadata | {"task": "obb"}) is None


def test_a_doubtful_head_waits_to_be_named():
    head = anchors()
    head[2:, 4:] = 0.1
    assert task_of(head[None]) is None
    assert_finds_the_box(read(head[None], choice="yolov8"))
    with pytest.raises(InputError, match=r"'out' \[1, 256, 7\].*--task yolov5"):
        task_of(head[None], choice="detection")


@pytest.mark.parametrize(
    "outputs",
    [
        table([*BOX, 0.72, 1], [0] * 6),
        [[0, *BOX, 1, 0.72]],
        [[[[0, 1, 0.72, *np.divide(BOX, SIZE)]]]],
        {"boxes": [np.float32(BOX)], "labels": [1], "scores": [0.72]},
        {"a": [[np.divide(BOX, SIZE)] * 4], "b": [[1, 2, 2, 2]], "c": [[0.72, 0, 0, 0]]},
        {
            "detection_boxes": [[np.divide([20, 10, 36, 30], SIZE), [0, 0, 1, 1]]],
            "detection_classes": [[1.0, 0]],
            "detection_scores": [[0.72, 0.9]],
            "num_detections": [1.0],
        },
        {"boxes": anchors()[None, :, :4], "scores": anchors()[None, :, 4:]},
        {"a": anchors(classes=4).T[None, :4], "b": anchors(classes=4).T[None, 4:]},
    ],
)
def test_plain_boxes_and_scores(outputs):
    assert_finds_the_box(read(outputs))


def test_the_background_of_a_softmax_is_no_object():
    head = anchors()
    head[:, 4] = 1 - head[:, 5:].sum(1)
    assert_finds_the_box(read({"boxes": head[None, :, :4], "scores": head[None, :, 4:]}))


def queries(activation, classes=3):
    """A DETR's outputs for 64 queries, of which the first sees BOX as class 1 scoring 0.72."""
    boxes = anchors()[2::4, :4] / SIZE
    boxes[0] = anchors()[0, :4] / SIZE
    scores = np.full((64, classes), 0.001)
    scores[0, 1] = 0.72
    if activation == "sigmoid":
        scores = np.log(scores / (1 - scores))
    else:
        scores = np.hstack([scores, 1 - scores.sum(1, keepdims=True)])
        scores = np.log(scores) + 4 if activation == "softmax" else scores
    return {"a": scores[None], "b": boxes[None]}


@pytest.mark.parametrize("activation", ["softmax", "sigmoid", "softmax inside"])
@pytest.mark.parametrize("classes", [3, 4, 91])
def test_queries_are_read_without_the_class_for_no_object(activation, classes):
    assert_finds_the_box(read(queries(activation, classes)))


@pytest.mark.parametrize("names", [NAMES, [*NAMES, "no object"]])
def test_a_query_that_doubles_another_is_not_suppressed(names):
    doubled = queries("softmax")
    for values in doubled.values():
        values[0, 1] = values[0, 0]
    answers = read(queries("softmax"), doubled, names)
    assert (answers.remark, answers.names) == ("1 extra box", NAMES)


@pytest.mark.parametrize("separate", [False, True])
def test_offsets_from_anchors_are_not_boxes(separate):
    head = anchors()[None]
    head[..., :4] = np.random.default_rng(0).normal(0, 0.5, (256, 4))
    assert task_of({"a": head[..., :4], "b": head[..., 4:]} if separate else head, NAMES) is None


def test_a_task_chosen_on_an_empty_answer_reads_later_ones():
    empty = {"boxes": np.zeros((0, 4)), "labels": np.zeros(0, int), "scores": np.zeros(0)}
    full = {"boxes": [np.float32(BOX)], "labels": [1], "scores": [0.72]}
    assert_finds_the_box(task_of(empty).read(inspection(full)))
    assert read(empty).remark == "no boxes"
    assert read(empty, full).remark == "1 extra box"


def test_sides_may_keep_different_numbers_of_boxes():
    reference = table([*BOX, 0.9, 0], [*ELSEWHERE, 0.8, 0], [0, 16, 8, 24, 0.7, 2])
    answers = read(reference, table([10, 20, 30, 40, 0.7, 0], [*ELSEWHERE, 0.6, 1]))
    assert statuses(answers) == (["matched", "missing", "missing"], ["matched", "extra"])
    assert answers.remark == "2 of 3 boxes missing, 1 extra"
    counts = answers.counts
    assert (counts.mean_iou, counts.mean_score_change) == pytest.approx((0.8, -0.2))


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (0.27, 0.23, (["borderline"], [])),
        (0.23, 0.27, ([], ["borderline"])),
        (0.9, 0.23, (["missing"], [])),
        (0.27, 0, (["missing"], [])),
        (0.1, 0.5, ([], ["extra"])),
        (0.9, 0.26, (["matched"], ["matched"])),
        (0.2, 0.2, ([], [])),
    ],
)
def test_a_score_that_hovers_at_the_threshold_is_not_lost(before, after, expected):
    sides = anchors(), anchors()
    for side, score in zip(sides, (before, after), strict=True):
        side[:2, 5] = score, 0
    assert statuses(read(sides[0][None], sides[1][None])) == expected


def test_nms_inside_hides_a_score_just_under_the_threshold():
    answers = read(table([*BOX, 0.6, 0], [*ELSEWHERE, 0.26, 0]), table())
    assert statuses(answers) == (["missing", "borderline"], [])


def test_each_side_maps_through_its_own_recipe():
    stretched = table([10, 8, 30, 40, 0.72, 1])
    answers = read(table([*BOX, 0.72, 1]), stretched, recipes=("yolo", "unit"))
    assert answers.candidate[0].box == pytest.approx(ON_PHOTOGRAPH)


@pytest.mark.parametrize("columns", [slice(0, 4), slice(4, None)])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_boxes_that_are_not_finite_are_missing(columns, value):
    broken = anchors()
    broken[:, columns] = value
    assert read(anchors()[None], broken[None]).remark == "NaN/inf, 1 of 1 box missing"


@given(st.integers(0, 10**6))
def test_suppression_equals_opencv(seed):
    random = np.random.default_rng(seed)
    starts, sizes = random.uniform(0, 40, (60, 2)), random.uniform(5, 40, (60, 2))
    scores, classes = random.uniform(0.1, 1, 60).astype(np.float32), random.integers(0, 3, 60)
    kept = suppress(Boxes(np.hstack([starts, starts + sizes]), scores, classes).best(0, 100))
    expected = cv2.dnn.NMSBoxesBatched(np.hstack([starts, sizes]), scores, classes, 0, 0.45)
    assert kept.scores.tolist() == scores[expected].tolist()
