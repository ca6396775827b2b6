"""Each figure, for whole tensors and for channels, against float64 NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from quantscope.compare.entry import crushed_outputs, entry_points
from quantscope.compare.metrics import why_not_finite, worst_first
from quantscope.compare.pairs import Observed, Pair
from quantscope.compare.rows import rows_of
from quantscope.tensors import CODE_RANGES, Quantization, Tensor
from tests import oracles

PAIR = Pair("activation", "x", "x")
SPECIAL = np.float32([np.nan, np.inf, -np.inf])


def assert_figures(metrics, expected):
    for name, value in expected.items():
        assert getattr(metrics, name) == pytest.approx(value, 1e-5, 1e-6, nan_ok=True), name


def spoiled(random, array, share):
    return np.where(random.random(array.shape) < share, random.choice(SPECIAL, array.shape), array)


@given(
    seed=st.integers(0, 999),
    layout=st.sampled_from(["NCHW", "NHWC"]),
    dtype=st.sampled_from(["float32", "float16"]),
    shares=st.tuples(*[st.sampled_from([0, 0.01, 1])] * 2),
)
def test_floats(seed, layout, dtype, shares):
    random = np.random.default_rng(seed)
    x = spoiled(random, random.normal(0, 3, (3, 1, 4, 5, 6)).astype(np.float32), shares[0])
    y = spoiled(random, x + random.normal(0.01, 0.1, x.shape), shares[1]).astype(dtype)
    images = zip(x, y, strict=True)
    (row,) = rows_of(Observed(PAIR, Tensor(a, layout), Tensor(b, layout)) for a, b in images)
    assert_figures(row.metrics, oracles.figures(x, y))
    assert row.metrics.clipped_share is row.metrics.codes_in_use is None
    axis = layout.index("C") + 1
    for channel in range(x.shape[axis]):
        expected = oracles.figures(x.take(channel, axis), y.take(channel, axis))
        assert_figures(row.channels.at(channel), expected)


@given(
    seed=st.integers(0, 999),
    dtype=st.sampled_from(["int8", "uint8", "int4", "uint16"]),
    spread=st.sampled_from([(1, 1, 1, 1), (1, 4, 1, 1), (1, 1, 5, 1), (1, 4, 5, 2)]),
    share=st.sampled_from([0, 0.01]),
)
def test_integers(seed, dtype, spread, share):
    random = np.random.default_rng(seed)
    lowest, highest = CODE_RANGES[dtype]
    # Powers of two make every product exact, so that the figures need no slack.
    scale = 2.0 ** random.integers(2, 4, spread) / (highest - lowest + 1)
    zero_point = (lowest + highest) // 2 + random.integers(-2, 3, spread)
    if spread[3] > 1:
        quantization = Quantization.of(scale, zero_point, dtype, 3, block_size=3)
        scale, zero_point = scale.repeat(3, 3), zero_point.repeat(3, 3)
    else:
        quantization = Quantization.of(scale.ravel(), zero_point.ravel(), dtype, np.argmax(spread))
    x = random.normal(0, 2, (3, 4, 5, 6)).astype(np.float32)
    codes = np.clip(np.rint(x / scale) + zero_point, lowest, highest).astype(quantization.storage)
    x = spoiled(random, x, share)
    (row,) = rows_of(
        Observed(PAIR, Tensor(a[None], "NCHW"), Tensor(b[None], "NCHW", quantization))
        for a, b in zip(x, codes, strict=True)
    )
    real, low, high = ((q - zero_point) * scale for q in (codes, lowest, highest))
    arrays = np.broadcast_arrays(x, real, scale, low, high, codes)
    for part, metrics in [(slice(None), row.metrics), *((c, row.channels.at(c)) for c in range(4))]:
        a, b, step, *limits, used = (array[:, part] for array in arrays)
        assert_figures(metrics, oracles.figures(a, b, step, limits))
        assert metrics.codes_in_use == len(np.unique(used))


def row_of(expected, found, pair=PAIR, quantization=None):
    found = np.float32(found) if quantization is None else np.uint8(found)
    sides = Tensor(np.float32(expected), "C*"), Tensor(found, "C*", quantization)
    return rows_of([Observed(pair, *sides)])[0]


@pytest.mark.parametrize(
    ("expected", "found", "note"),
    [
        ([[1, 2]], [[1, 2]], "identical"),
        ([[0, 0]], [[0, 0]], "identical"),
        ([[1, -np.inf]], [[1, -np.inf]], "identical"),
        ([[0, 0]], [[0, 1]], "zero-reference"),
        ([[1, 2]], [[1, np.nan]], "non-finite"),
        ([[1, np.inf]], [[1, -np.inf]], "non-finite"),
        ([[1e30, 1e-30]], [[2e30, 0]], None),
    ],
)
def test_why_there_is_no_number(expected, found, note):
    assert why_not_finite(row_of(expected, found).sqnr_db) == note


def test_the_worst_come_first():
    order = np.argsort(worst_first(np.array([np.inf, 3, -np.inf, np.nan, -40])))
    assert order.tolist() == [3, 2, 4, 1, 0]
    assert row_of([[0, 0], [1, 1], [1, 1]], [[1, 1], [1, 1], [1, 2]]).worst_channel == 2


def test_a_scale_that_changes_between_images_is_not_reported_as_one():
    x = Tensor(np.float32([[2, 4]]), "NC")
    (row,) = rows_of(
        Observed(PAIR, x, Tensor(np.uint8([[2, 4]]), "NC", Quantization.of(scale, 0, "uint8")))
        for scale in (1, 2, 1)
    )
    assert row.quantization is None
    assert row.metrics.max_error_steps == 2


def chain_of(*decibels):
    """Rows that each feed the next. None stands for a tensor that could not be measured."""
    rows, parents = [], ()
    for index, level in enumerate(decibels):
        parents = (Pair("activation", str(index), str(index), parents=parents),)
        if level is not None:
            rows.append(row_of([[1]], [[1 + 10 ** (-level / 20)]], parents[0]))
    return rows


@pytest.mark.parametrize(
    ("decibels", "entries"),
    [
        ((120, 70, 68), []),
        ((70, 69, 30, 29, 20, 19), ["2", "4"]),
        ((70, None, 30), ["2"]),
        ((70, 2, -20, -40), ["1"]),
        ((70, 20, np.nan, np.nan), ["2", "1"]),
    ],
)
def test_error_enters_where_it_rises_not_where_it_is_largest(decibels, entries):
    assert [entry.row.pair.reference for entry in entry_points(chain_of(*decibels))] == entries


def test_lost_channels_are_traced_to_their_first_tensor():
    joined = Pair("activation", "joined", "joined")
    pairs = joined, Pair("output", "out", "out", parents=(joined,))
    boxes_and_scores = [[200, 400], [0.1, 0.9]], [[100, 200], [0, 0]]
    rows = [row_of(*boxes_and_scores, pair, Quantization.of(2, 0, "uint8")) for pair in pairs]
    assert rows[1].sqnr_db > 50
    assert crushed_outputs(rows, images=1) == rows[:1]
