import numpy as np
import pytest

from quantscope import Edit, QuantscopeError, compare_models
from quantscope.preprocess import load_recipe, recipe_text
from tests import graphs, pages
from tests.pages import PICTURES, TAG


def unit(image):
    return np.asarray(image, np.float32) / 255


def with_input(dtype, scale=None):
    """Two forms of one model. The second takes NHWC integers: codes, or without a scale pixels."""
    net, twin = graphs.Net(), graphs.Net()
    given = twin.input(shape=(1, 16, 16, 3), dtype=dtype)
    if scale:
        values = twin.node("DequantizeLinear", given, np.float32(scale), np.uint8(0))
    else:
        values = twin.node("Div", twin.node("Cast", given, to=1), np.float32(255))
    moved = twin.node("Transpose", values, perm=[0, 3, 1, 2])
    return net.model(net.conv(net.input(), 3, 4, "y")), twin.model(twin.conv(moved, 3, 4, "y"))


@pytest.mark.parametrize(
    "function",
    [unit, lambda image: unit(image).transpose(2, 0, 1), lambda image: unit(image)[None].tolist()],
)
def test_any_layout_gives_the_presets_figures(function):
    own = compare_models(*pages.models(), PICTURES, recipe=function)
    preset = compare_models(*pages.models(), PICTURES, recipe="unit")
    np.testing.assert_array_equal(own.arrays(TAG, 1).reference, pages.doubled(1)[0])
    assert own.result["logits"].sqnr_db == preset.result["logits"].sqnr_db


def test_each_model_gets_its_own_layout_and_quantization():
    compared = compare_models(*with_input("uint8", 1 / 255), PICTURES, recipe=unit)
    assert compared.result["y"].sqnr_db > 100


def test_it_is_edited_diagnosed_and_reported(tmp_path):
    def swapped(image):
        image.paste(image.transpose(0))
        return unit(image)[..., ::-1]

    model = pages.models()[0]
    compared = compare_models(model, model, PICTURES, recipe="unit", candidate_recipe=swapped)
    np.testing.assert_array_equal(compared.arrays("decoded").reference, PICTURES[0])
    assert compared.findings[0].kind == "preprocessing" and compared.findings[0].confirmed
    compared.edited([Edit(TAG, "uint8", 0.01)]).report(path := tmp_path / "report.html")
    assert "the Python function swapped()" in path.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("models", "function", "message"),
    [
        (pages.models(), lambda image: None, "returned NoneType"),
        (pages.models(), lambda image: np.zeros((2, 3, 16, 16)), "not one picture"),
        (pages.models(), lambda image: np.zeros((3, 8, 8)), "Resize it in the function"),
        (with_input("uint8", 1 / 255), np.asarray, "values or codes"),
        (with_input("uint8"), unit, "takes pixels"),
    ],
)
def test_what_cannot_be_fed_is_refused(models, function, message):
    with pytest.raises(QuantscopeError, match=message):
        compare_models(*models, PICTURES, recipe=function)


def test_it_cannot_be_stored():
    with pytest.raises(QuantscopeError, match="Python function"):
        recipe_text(load_recipe(unit))


def test_a_recipes_steps_count_as_one_beside_a_function():
    model = pages.models()[0]
    compared = compare_models(model, model, PICTURES, recipe="unit", candidate_recipe=unit)
    stages = {each["reference"]: each["sqnr_db"] for each in compared.table("stages")}
    assert stages == dict.fromkeys(["decoded", "preprocessed", "transposed"], np.inf)
