import numpy as np
import pytest

from quantscope.compare.ranges import RangeStudy, quantization_for
from quantscope.errors import InputError
from quantscope.tensors import Quantization

RANDOM = np.random.default_rng(0)
NORMAL = RANDOM.normal(size=200_000)
SHAPES = {
    "normal": NORMAL,
    "relu": NORMAL.clip(0),
    "negative": -np.abs(NORMAL) - 1,
    "heavy tails": RANDOM.standard_t(2, 200_000),
    "one far outlier": np.append(NORMAL, 3e4),
    "sparse": np.where(RANDOM.random(200_000) < 0.002, NORMAL, 0),
    "pixels": (RANDOM.integers(0, 256, 200_000) - 114) / 58,
    "small": NORMAL[:500],
}
SHAPES = {name: values.astype(np.float32) for name, values in SHAPES.items()}


def exact(values, quantization):
    values, scale = values.astype(np.float64), float(quantization.scale)
    codes = np.rint(values / scale) + quantization.zero_point
    kept = codes.clip(*quantization.code_range)
    energy = ((kept - quantization.zero_point) * scale - values) ** 2 / np.square(values).sum()
    clipped = kept != codes
    return energy[clipped].sum(), energy[~clipped].sum(), clipped.mean()


def exact_db(values, quantization):
    return -10 * np.log10(sum(exact(values, quantization)[:2]))


@pytest.mark.parametrize("name", SHAPES)
def test_the_error_is_that_of_quantizing_every_element(name):
    values = SHAPES[name]
    study = RangeStudy(values)
    for dtype in ("uint4", "int8", "int16"):
        for share in (1.1, 0.7, 0.2, 0.001):
            quantization = quantization_for(study.low * share, study.high * share, dtype, False)
            clipping, rounding, clipped_share = exact(values, quantization)
            split = study.error(quantization)
            assert split.sqnr_db == pytest.approx(exact_db(values, quantization), abs=0.2)
            assert split.clipping == pytest.approx(clipping, rel=0.02, abs=rounding / 100)
            assert split.rounding == pytest.approx(rounding, rel=0.05, abs=clipping / 100)
            assert split.clipped_share == pytest.approx(clipped_share, rel=0.01, abs=1e-3)


def test_values_on_the_grid_have_no_rounding_error():
    values = RANDOM.integers(0, 256, 100_000).astype(np.float32) / 4
    assert RangeStudy(values).error(Quantization.of(0.25, 0, "uint8")) == (0, 0, np.inf, 0)


def test_the_histogram_is_numpys():
    study = RangeStudy(SHAPES["normal"].reshape(2, -1, 100).transpose(2, 0, 1))
    assert (study.low, study.high) == (SHAPES["normal"].min(), SHAPES["normal"].max())
    assert np.array_equal(study.counts, np.histogram(SHAPES["normal"], study.edges)[0])


@pytest.mark.parametrize("symmetric", [False, True])
@pytest.mark.parametrize("name", ["normal", "relu", "negative", "heavy tails"])
def test_least_error_is_as_good_as_a_search_and_tops_the_curve(name, symmetric):
    values = SHAPES[name][:20_000]
    study, shares = RangeStudy(values), np.geomspace(0.02, 1, 12)
    searched = max(
        exact_db(values, quantization_for(study.low * a, study.high * b, "int4", symmetric))
        for a in shares
        for b in shares
    )
    best = study.suggest("least-error", "int4", symmetric)
    assert exact_db(values, best) > searched - 0.2
    highs, sqnr_db = study.curve("int4", symmetric)
    assert np.all(np.diff(highs) > 0)
    assert sqnr_db.max() == pytest.approx(study.error(best).sqnr_db, abs=0.2)


@pytest.mark.parametrize("symmetric", [False, True])
@pytest.mark.parametrize("name", ["normal", "relu", "negative", "heavy tails"])
def test_min_max_clips_nothing_and_a_percentile_its_share(name, symmetric):
    values = SHAPES[name]
    study = RangeStudy(values)
    assert exact(values, study.suggest("min-max", "int8", symmetric))[2] == 0
    share = exact(values, study.suggest("percentile", "int16", symmetric, 99.9))[2]
    assert share == pytest.approx(0.001, rel=0.05)


@pytest.mark.parametrize(
    ("given", "scale", "zero_point"),
    [
        ((-1, 3, "uint8", False), 4 / 255, 64),
        ((1, 3, "int8", False), 3 / 255, -128),
        ((-3, 1, "int8", True), 3 / 127, 0),
        ((-3, 1, "uint4", True), 3 / 7, 8),
        ((0, 0, "uint8", False), 1, 0),
    ],
)
def test_a_range_holds_zero_exactly(given, scale, zero_point):
    assert quantization_for(*given) == Quantization.of(scale, zero_point, given[2])


@pytest.mark.parametrize(
    "values",
    [
        [],
        [0, 0],
        [2.5] * 9000,
        [-7],
        [np.nan, np.inf],
        [1, -np.inf, np.nan, 2],
        [1e-44],
        [3e38, -2e38],
    ],
    ids=lambda values: str(values[:4]),
)
@pytest.mark.filterwarnings("error")
def test_odd_tensors_get_usable_answers(values):
    values = np.float32(values)
    study = RangeStudy(values)
    assert study.counts.sum() == np.isfinite(values).sum() == study.size
    assert np.all(np.diff(study.edges) > 0)
    for symmetric in (False, True):
        for method in ("min-max", "percentile", "least-error"):
            quantization = study.suggest(method, "int8", symmetric)
            assert 0 < quantization.scale < np.inf
            assert study.error(quantization).clipped_share == 0
        assert not np.isnan(study.curve("int8", symmetric)).any()


def test_bad_requests_are_named():
    study = RangeStudy(SHAPES["small"])
    for request, message in [
        (lambda: study.suggest("entropy", "int8", False), "no method 'entropy'"),
        (lambda: study.suggest("percentile", "int8", False, 0), "no percentile"),
        (lambda: study.suggest("min-max", "float16", False), "no range to choose"),
        (lambda: study.error(Quantization.of([1, 2], 0, "int8", 0)), "one scale"),
        (lambda: quantization_for(0, np.nan, "int8", False), "finite"),
    ]:
        with pytest.raises(InputError, match=message):
            request()
