import numpy as np
import pytest

from quantscope.diagnose.output_error import OutputError

RANDOM = np.random.default_rng(0)


def error(expected, found, axis=1, **options):
    return OutputError([{"y": expected}], {"y": axis}, **options)([{"y": found}])


def test_small_noise_is_its_share_of_the_signal():
    x = RANDOM.normal(size=(1, 8, 100))
    noise = RANDOM.normal(0, 0.01, x.shape)
    assert error(x, x + noise) == pytest.approx(np.sum(noise**2) / np.sum(x**2), rel=1e-3)


def test_lost_scores_count_as_much_as_lost_boxes():
    x = RANDOM.uniform(size=(1, 8, 100)) * np.array([640] * 4 + [1, 1, 1e-3, 1e-6])[:, None]
    is_box = np.arange(8)[:, None] < 4
    assert error(x, x * is_box) == pytest.approx(error(x, x * ~is_box)) == np.log(2) / 2
    assert error(x, x * (np.arange(8)[:, None] < 6)) < 1e-5


def test_logits_count_by_their_distribution():
    x = np.array([[4.0, 3, 0, -1, -2, -2, -1, 0]])
    top, bottom = x - 2 * (x == 4), x - 2 * (np.arange(8) == 4)
    assert error(x, top) == error(x, bottom)
    assert error(x, top, logits="y") > 10 * error(x, bottom, logits="y")


def test_nan_is_worse_than_any_numbers_unless_the_reference_has_it_too():
    x = RANDOM.normal(size=(1, 4, 9))
    broken = np.where(x == x.max(), np.nan, x)
    assert error(x, broken) > error(x, x * 1e15)
    assert error(broken, broken) == 0


def test_outputs_of_other_sizes_count_by_their_rows():
    assert error(np.ones((4, 6)), np.ones((3, 6))) == 0.25
    assert error(np.ones((0, 6)), np.ones((0, 6))) == 0
