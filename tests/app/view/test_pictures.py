import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from quantscope.compare.edits import Edit
from quantscope.compare.pairs import Observed, Pair
from quantscope.compare.rows import rows_of
from quantscope.tensors import Quantization, Tensor
from quantscope.view import colours
from quantscope.view.arrangement import Arrangement, Sheet, grids_of
from quantscope.view.readout import readout
from quantscope.view.scene import Metric, Scene, worst_element

PAIR = Pair("activation", "x", "x")


@st.composite
def arrangements(draw):
    layouts = ["", "*", "NC", "NC*", "N*C", "HWC", "NCHW", "NHWC", "C***", "NC***"]
    layout = draw(st.sampled_from(layouts))
    sizes = st.sampled_from([1, 1, 2, 3, 5, 0])
    grids = draw(st.sampled_from([{}, {4: (2, 2)}, {3: (1, 3)}]))
    shape = tuple(draw(sizes) for _ in layout)
    return Arrangement(shape, draw(st.sampled_from([layout, ""])), grids)


def observed(expected, found, quantization=None, layout="NCHW"):
    return Observed(PAIR, Tensor(expected, layout), Tensor(found, layout, quantization))


@given(arrangements(), st.randoms(use_true_random=False))
def test_every_element_has_one_pixel_that_leads_back_to_it(arrangement, random):
    array = np.arange(math.prod(arrangement.shape)).reshape(arrangement.shape)
    channels = random.sample(range(arrangement.channels), arrangement.channels)
    sheet = Sheet(arrangement, tuple(channels))
    picture = sheet.tiled(arrangement.planes(array, channels))
    found = {pixel: sheet.index(*pixel) for pixel in np.ndindex(picture.shape)}
    shown = {pixel: index for pixel, index in found.items() if index is not None}
    assert picture.size and sorted(shown.values()) == list(np.ndindex(array.shape))
    for pixel, index in found.items():
        assert (index is None) == (sheet.blank is not None and sheet.blank[pixel])
        assert index is None or (sheet.pixel(index), picture[pixel]) == (pixel, array[index])


def test_tokens_go_back_on_their_patches_below_the_class_token():
    patches = np.random.default_rng(0).normal(size=(1, 4, 3, 5)).astype(np.float32)
    tokens = np.concatenate([np.full((1, 1, 4), 9), patches.reshape(1, 4, 15).swapaxes(1, 2)], 1)
    embedded = Observed(Pair("activation", "x", "x", "Conv"), *[Tensor(patches, "NCHW")] * 2)
    pair = observed(tokens, tokens + 1, layout="N*C")
    scene = Scene.of(pair, [2], Metric.DIFFERENCE, grids=grids_of([embedded]))
    np.testing.assert_array_equal(scene.reference.values[0, 1:], patches[0, 2])
    assert [scene.index(0, x) for x in range(5)] == [None] * 4 + [(0, 0, 2)]


@pytest.mark.parametrize("layout", ["NCHW", "NHWC", "NC**"])
def test_the_figures_lead_to_the_worst_element(layout):
    expected, found = np.random.default_rng(1).normal(size=(2, 2, 5, 3, 7)).astype(np.float32)
    pair = observed(expected, found, layout=layout)
    worst = np.unravel_index(np.abs(found - expected).argmax(), found.shape)
    assert worst_element(pair, rows_of([pair])[0]) == worst


def test_queries_are_one_matrix_unless_that_is_too_long_to_read():
    assert Arrangement((1, 100, 92), "N*C").size == (100, 92)
    assert Arrangement((1, 84, 8400), "NC*").channels == 84


def test_a_map_too_thin_to_see_is_wrapped_but_a_photograph_is_not():
    assert Arrangement((1, 1, 3136, 49), "NHWC").size == (56, 56)
    assert Arrangement((1, 3136, 3), "HWC").size == (1, 3136)


@pytest.mark.parametrize("metric", Metric)
def test_pictures_equal_numpys(metric):
    expected = np.random.default_rng(0).normal(size=(1, 3, 6, 7)).astype(np.float32)
    scales = np.float32([0.1, 0.05, 0.2])
    codes = np.rint(expected / scales[:, None, None] * 1.2 + 3).astype(np.int8)
    pair = observed(expected, codes, Quantization.of(scales, [3] * 3, "int8", 1))
    scene = Scene.of(pair, [1], metric)
    sides = np.float64([expected[0, 1], (codes[0, 1] - 3) * 0.05])
    for side, values in zip((scene.reference, scene.candidate), sides, strict=True):
        shades = (values - sides.min()) / np.ptp(sides) * 250
        np.testing.assert_allclose(scene.picture(side).pixels, shades, atol=0.501)
    error = (sides[1] - sides[0]) / (0.05 if metric is Metric.STEPS else 1)
    share = error / np.abs(error).max()
    shades = np.abs(share) * 250 if metric is Metric.ABSOLUTE else 125 + 125 * share
    np.testing.assert_allclose(scene.error_picture().pixels, shades, atol=0.501)
    assert scene.error_range[1] == pytest.approx(np.abs(error).max(), rel=1e-5)
    assert colours.colour_table(scene.error_ramp)[: colours.SHADES, 3].all()
    assert f"(q {codes[0, 1, 2, 3]})" in readout(pair, (0, 1, 2, 3))


@pytest.mark.parametrize(("bad", "shade"), [(-9, 0), (9, 250), (np.nan, 255), (np.inf, 254)])
@pytest.mark.parametrize("place", [(0, 0), (100, 66)])
def test_one_bad_pixel_survives_zooming_out(bad, shade, place):
    expected = np.zeros((1, 1, 101, 67), np.float32)
    found = expected + np.float32(0.01)
    found[0, 0][place] = bad
    pair = observed(expected, found)
    pixels = Scene.of(pair, [0], Metric.DIFFERENCE).error_picture(16).pixels
    assert pixels[place[0] // 16, place[1] // 16] == shade
    assert np.count_nonzero(pixels == shade) == 1
    assert worst_element(pair) == (0, 0, *place)


def test_a_preview_is_the_reference_through_the_quantizer():
    values = np.linspace(-3, 3, 30, dtype=np.float32).reshape(1, 1, 5, 6)
    scene = Scene.of(observed(values, values + 1), [0], Metric.DIFFERENCE)
    preview = scene.through(Edit("x", "int4", 0.25, 1))
    held = (np.clip(np.rint(values[0, 0] / 0.25) + 1, -8, 7) - 1) * 0.25
    np.testing.assert_allclose(preview.error, held - values[0, 0])
    values[0, 0, 0, 0] = -np.inf
    scene = Scene.of(observed(values, values), [0], Metric.DIFFERENCE)
    np.testing.assert_array_equal(
        scene.through(Edit("x", "int4", 0.25, 1)).candidate.values[0], held
    )


def test_tensors_of_different_lengths_have_no_difference_though_their_pictures_match():
    pair = observed(np.ones(10, np.float32), np.ones(11, np.float32), layout="*")
    scene = Scene.of(pair, [0], Metric.DIFFERENCE)
    assert scene.reference.values.shape == scene.candidate.values.shape
    assert scene.error_picture() is None
