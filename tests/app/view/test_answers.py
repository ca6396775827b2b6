import numpy as np
import pytest

from quantscope.view.answers import BOX_STYLES, answer_view
from tests.answers import PHOTOGRAPH, SIZE, read, stages, table


def test_class_rows_hold_both_top_classes():
    reference, candidate = [[0.5, 0.4, 0.1, 0, 0]], [[0.15, 0.15, 0.2, 0.2, 0.3]]
    view = answer_view(read(reference, candidate, list("abcde")), top=2)
    assert view.sentence == "The reference says a (50.0%); the candidate says e (30.0%)."
    assert view.classes == [("a", 0.5, pytest.approx(0.15)), ("e", 0, pytest.approx(0.3))]


def test_a_nan_candidate_still_shows_the_reference():
    view = answer_view(read([[0.1, 0.9]], [[np.nan, np.nan]], list("ab")))
    assert view.sentence.endswith("the candidate gives NaN.")
    assert [row.name for row in view.classes] == ["b", "a"]


def test_boxes_stay_on_the_photograph_and_spell_out_their_status():
    both = [10, 20, 30, 36, 0.9, 0]
    view = answer_view(read(table(both, [40, 0, 70, 40, 0.8, 1]), table(both), ["cat", "dog"]))
    assert [box[:2] for box in view.reference_boxes] == [
        ((20, 8, 60, 40), "cat 0.90"),
        ((80, 0, 128, 48), "dog 0.80 · missing"),
    ]
    assert view.sentence == (
        "The reference finds 2 objects; the candidate finds 1: "
        "1 matched (mean IoU 1.00), 1 missing."
    )
    assert len({style.line for style in BOX_STYLES.values()}) == len(BOX_STYLES)


def test_exactly_the_changed_pixels_are_striped():
    reference, candidate = np.zeros((2, 1, SIZE, SIZE), int)
    reference[:, 20:30, :20], candidate[:, 20:30, :10] = 2, 2
    overlays = answer_view(read(reference, candidate, list("abc"))).overlays
    marked = overlays.changes[..., 3] > 0
    assert np.array_equal(marked, (reference != candidate)[0, 16:48])
    assert len(np.unique(overlays.changes[marked], axis=0)) == 2
    assert overlays.legend[0] == ("c · IoU 0.50", tuple(overlays.reference[8, 5, :3]))
    assert overlays.reference[25, 40, 3] == 0
    assert answer_view(read(reference * 0)).sentence == "No pixel changes class."


@pytest.mark.parametrize("recipe", ["yolo", "yolox"])
def test_a_picture_is_shown_in_rgb_where_it_lies(recipe):
    fed = stages(recipe)[-1].tensor.data
    broken = fed.copy()
    broken[..., 20, 3] = np.nan
    view = answer_view(read(fed, broken, recipes=(recipe, recipe)))
    assert view.overlays.extent == (0, 0, 128, 64)
    assert np.array_equal(view.overlays.reference[..., :3], PHOTOGRAPH[::2, ::2])
    assert np.count_nonzero(view.overlays.changes[..., 3]) == 1
    assert "NaN" in view.sentence
