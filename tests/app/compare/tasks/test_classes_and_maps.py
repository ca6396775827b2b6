import cv2
import numpy as np
import pytest

from quantscope.compare.tasks.names import names_in
from quantscope.errors import InputError
from quantscope.kernels.classes import best_channel
from tests.answers import SIZE, inspection, read, stages, task_of

FED = stages()[-1].tensor.data
INSIDE = np.s_[..., 16:48, :]


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def test_logits_become_probabilities_and_probabilities_stay():
    probabilities = np.array([[0.7, 0.2, 0.1]])
    names = ["tabby, tabby cat", "pail", "fox"]
    for scores in (probabilities, np.log(probabilities) + 5):
        answers = read(scores, scores[:, [1, 0, 2]], names)
        assert answers.reference == pytest.approx([0.7, 0.2, 0.1], abs=1e-6)
        assert answers.remark == "tabby → pail"


def test_the_reference_decides_whether_scores_are_probabilities():
    assert read([[0.7, 0.3]], [[0.1, 0.0]]).candidate == pytest.approx([0.1, 0])
    assert read([[0.9, 0.8]], op="Sigmoid").reference == pytest.approx([0.9, 0.8])


def test_nan_scores_agree_with_nothing():
    broken = [[np.nan, 1, 2]]
    assert read([[3.0, 1, 2]], broken).remark == "class 0 → NaN"
    assert not read(broken, broken).agrees
    assert read([[3.0, 1, 2]], [[0, np.inf, 2]]).candidate.tolist() == [0, 1, 0]


@pytest.mark.parametrize("classes", [6, 7])
def test_a_sure_classifier_is_no_table_of_boxes(classes):
    assert {task_of(row[None]).kind for row in np.eye(classes)} == {"classes"}


def test_names_that_are_off_by_one_are_not_used():
    task = task_of(normal(1, 4), ["a", "b", "c"])
    assert "3 class names for 4 classes" in task.notes[0]
    assert task.read(inspection([[0.0, 5, 0, 0]])).remark == "class 1"


@pytest.mark.parametrize("text", ["", "{9: 'a'}", "__import__('os')", "7", "[" * 500])
def test_unusable_metadata_gives_no_names(text):
    assert names_in({"names": text}) == []


@pytest.mark.parametrize(
    "outputs",
    [
        normal(1, 512),
        {"embedding": normal(1, 100)},
        {"a": normal(1, 10), "b": normal(1, 5, 3)},
        normal(1, 1),
        normal(1, 85, 4, 4),
        normal(1, 17, 16, 16),
        normal(1, 2, SIZE, SIZE),
        normal(1, 1, SIZE, SIZE),
        np.linspace(0, 1, SIZE * SIZE).reshape(1, SIZE, SIZE),
        np.arange(SIZE * SIZE).astype(np.uint8).reshape(1, SIZE, SIZE),
        normal(1, 65, 48),
        np.full((1, 100, 6), np.nan),
        np.zeros((1, 0)),
        np.float32(1),
        {},
    ],
)
def test_in_doubt_there_is_no_task(outputs):
    assert task_of(outputs) is None


def test_a_choice_overrides():
    assert task_of(normal(1, 512), choice="Classes").kind == "classes"
    assert task_of(normal(1, 10), choice="none") is None
    with pytest.raises(InputError, match="cannot be read as the task 'masks'"):
        task_of(normal(1, 10), choice="masks")
    with pytest.raises(InputError, match=r"no task 'file\.py:run'"):
        task_of(normal(1, 10), choice="file.py:run")


@pytest.mark.parametrize("form", ["NCHW", "NHWC", "indices"])
def test_masks_equal_argmax_without_the_padding(form):
    reference = normal(1, 5, SIZE, SIZE)
    logits = reference, (reference + normal(1, 5, SIZE, SIZE, seed=1) / 3).round()
    forms = {
        "NCHW": logits,
        "NHWC": [side.transpose(0, 2, 3, 1).copy() for side in logits],
        "indices": [side.argmax(1) for side in logits],
    }
    answers = read(*forms[form])
    expected, found = (side[0].argmax(0)[INSIDE] for side in logits)
    iou = [
        ((expected == c) & (found == c)).sum() / ((expected == c) | (found == c)).sum()
        for c in range(5)
    ]
    assert answers.extent == (0, 0, 128, 64)
    assert answers.counts.changed_share == np.mean(expected != found)
    assert list(answers.counts.class_iou.values()) == pytest.approx(iou)


@pytest.mark.parametrize("order", [(0, 1, 2), (1, 2, 0)], ids=["interleaved", "planar"])
def test_the_best_channel_equals_argmax_with_ties_and_nan(order):
    levels = np.float32([-np.inf, -1, 0, 1, np.inf, np.nan])
    shape = np.array([50, 47, 3])[np.argsort(order)]
    scores = np.random.default_rng(0).choice(levels, shape).transpose(order)
    expected = np.where(np.isnan(scores).any(2), -1, scores.argmax(2))
    np.testing.assert_array_equal(best_channel(scores), expected)


def test_coarse_logits_are_a_mask_if_they_are_named_so():
    logits = normal(1, 21, SIZE // 4, SIZE // 4)
    assert task_of({"logits": logits}).kind == "masks"
    assert task_of({"features": logits}) is None


def test_a_binary_mask_leaves_its_background_out_of_the_iou():
    reference, candidate = np.zeros((2, 1, 1, SIZE, SIZE))
    reference[..., 20:30, :8], candidate[..., 20:30, :4] = 0.95, 0.6
    assert read(reference, candidate).counts.mean_iou == 0.5
    assert read(reference * 9 - 4, candidate * 9 - 4, choice="masks").counts.mean_iou == 0.5
    candidate[..., 40, 40] = np.nan
    counts = read(reference, candidate).counts
    assert (counts.changed_pixels, counts.images_not_finite) == (41, 1)


def test_masks_from_different_recipes_meet_on_the_photograph():
    letterboxed, stretched = np.zeros((2, 1, SIZE, SIZE), int)
    letterboxed[:, 16:24], stretched[:, :16] = 1, 1
    assert read(letterboxed, stretched, recipes=("yolo", "unit")).remark == "same mask"


@pytest.mark.parametrize(("black", "white"), [(0, 1), (-1, 1), (0, 255)])
def test_psnr_equals_opencv(black, white):
    reference = (FED * (white - black) + black).repeat(2, 2).repeat(2, 3)
    candidate = reference + normal(*reference.shape) * white / 50
    expected = cv2.PSNR(reference[0, :, 32:96], candidate[0, :, 32:96], white - black)
    assert read(reference, candidate).psnr_db == pytest.approx(expected, abs=1e-3)


def test_psnr_over_a_set_pools_the_error_and_shows_nan():
    task = task_of(FED)
    figures = task.new_figures()
    for error in (0, 0.1):
        figures.add(task.read(inspection(FED, FED + np.float32(error))))
    assert (figures.psnr_db, figures.worst_psnr_db) == pytest.approx((23.01, 20), abs=0.01)
    figures.add(task.read(inspection(FED, FED * np.nan)))
    assert np.isnan([figures.psnr_db, figures.worst_psnr_db]).all()
