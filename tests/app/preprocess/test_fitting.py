import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from quantscope.errors import ImageError, RecipeError
from quantscope.preprocess import (
    PRESETS,
    Crop,
    Grey,
    Normalise,
    Pad,
    Quantize,
    Recipe,
    Resize,
    Transpose,
    fit_recipe,
    load_recipe,
    run_recipe,
)
from quantscope.tensors import InputSpec, Quantization

FREE = (None, 3, None, None)


def fit(recipe, shape, dtype="float32", **details):
    recipe = Recipe("mine", recipe) if isinstance(recipe, tuple) else load_recipe(recipe)
    return fit_recipe(recipe, InputSpec("x", shape, dtype, **details))


def result(recipe, image):
    return run_recipe(recipe, image)[-1].tensor.data


@given(
    st.sampled_from(list(PRESETS)),
    st.sampled_from(["NCHW", "NHWC", "CHW", "HWC"]),
    st.sampled_from([3, 4]),
    st.tuples(st.integers(5, 40), st.integers(5, 40)),
    st.sampled_from(["float32", "float16", "float64", "uint8", "int8", "int32"]),
)
def test_any_preset_gives_what_any_input_takes(noise, name, layout, channels, size, dtype):
    axes = {"N": 1, "C": channels, "H": size[0], "W": size[1]}
    shape = tuple(axes[axis] for axis in layout)
    recipe = fit(name, shape, dtype)
    tensor = run_recipe(recipe, noise(33, 47, 3))[-1].tensor
    assert (tensor.shape, tensor.dtype, tensor.layout) == (shape, dtype, layout)
    assert tensor.data.flags.c_contiguous
    assert recipe.gives_pixels == ("int" in dtype)
    assert not recipe.follows_image_size
    assert fit_recipe(recipe, InputSpec("x", shape, dtype)) == recipe


def test_plain_integer_inputs_take_pixels(noise):
    image = noise(8, 8, 3)
    assert np.array_equal(result(fit("caffe", (8, 8, 3), "uint8"), image), image[..., ::-1])
    assert np.array_equal(result(fit("unit", (8, 8, 3), "int8"), image), image.astype(int) - 128)


def test_the_models_quantization_replaces_the_recipes(noise):
    image = noise(8, 8, 3)
    quantization = Quantization.of(1 / 255, -128, "int8")
    steps = (Normalise(255.0), Transpose("NCHW"), Quantize(0.5, 3, "uint8"))
    recipe = fit(steps, (1, 8, 8, 3), "int8", quantization=quantization)
    tensor = run_recipe(recipe, image)[-1].tensor
    assert np.array_equal(tensor.data[0], image.astype(int) - 128)
    assert tensor.quantization == quantization
    assert not recipe.gives_pixels


def test_quantization_for_each_channel(noise):
    quantization = Quantization.of([0.1, 0.2, 0.3], [1, 2, 3], "uint8", 1)
    recipe = fit("unit", (1, 3, 8, 8), "uint8", quantization=quantization)
    assert run_recipe(recipe, noise(8, 8, 3))[-1].tensor.quantization == quantization


@pytest.mark.parametrize(
    ("recipe", "shape", "multiple", "size", "follows"),
    [
        ("timm", FREE, 1, (224, 224), False),
        ("timm", FREE, 64, (256, 256), False),
        ("yolo", (1, 3, 320, None), 1, (320, 640), False),
        ("unit", FREE, 1, (33, 47), True),
        ("unit", FREE, 32, (64, 64), False),
        ("unit", (1, 3, 66, None), 1, (66, 94), True),
        ("unit", (1, 3, 66, None), 8, (66, 96), False),
        ((Pad(multiple=20),), FREE, 10, (40, 60), False),
        ((Resize("short_side", 66),), FREE, 4, (68, 96), False),
        ((Resize("letterbox"),), (1, 3, 20, 20), 1, (20, 20), False),
        ((Resize("letterbox", 64), Pad(multiple=16)), FREE, 1, (48, 64), False),
    ],
)
def test_sizes(noise, recipe, shape, multiple, size, follows):
    fitted = fit(recipe, shape, multiple=multiple)
    assert result(fitted, noise(33, 47, 3)).shape == (1, 3, *size)
    assert fitted.follows_image_size == follows


def test_added_padding_is_black_and_at_the_bottom_right(noise):
    image = noise(5, 6, 3)
    padded = result(fit("unit", FREE, multiple=8), image)
    expected = np.pad(image, ((0, 3), (0, 2), (0, 0))).astype(np.float32) / 255
    assert np.array_equal(padded[0].transpose(1, 2, 0), expected)


def test_channels_come_from_the_model(noise):
    rgba = noise(8, 8, 4)
    grey = result(fit("winml", (None, 8, 8)), rgba)
    assert np.abs(grey[0] - rgba[..., :3] @ [0.299, 0.587, 0.114]).max() <= 0.51
    assert np.array_equal(result(fit((Grey(),), (3, 8, 8)), rgba), grey.repeat(3, 0))
    assert np.array_equal(result(fit("winml", (8, 8, 4)), rgba), rgba[..., [2, 1, 0, 3]])


@pytest.mark.parametrize(
    ("recipe", "shape", "details", "message"),
    [
        ((Resize(size=256),), (1, 3, 224, 224), {}, "takes 224×224, but recipe mine gives 256×256"),
        ((Crop(100),), FREE, {"multiple": 32}, "multiples of 32"),
        ((Pad(multiple=8),), FREE, {"multiple": 32}, "Set its multiple to 32"),
        ((Resize("short_side"),), (1, 3, 224, 224), {}, "depends on the image"),
        ((Crop(),), FREE, {}, "has no size"),
        ("timm", (1, 1, 28, 28), {}, "different mean"),
        ("timm", (1, 784), {}, "cannot hold a picture"),
        ("timm", FREE, {"dtype": "uint16"}, "is uint16"),
    ],
)
def test_a_recipe_that_cannot_fit_is_refused(recipe, shape, details, message):
    with pytest.raises(RecipeError, match=message):
        fit(recipe, shape, **details)


def test_without_a_resize_the_image_must_have_the_models_size(noise):
    recipe = fit((Normalise(255.0),), (1, 3, 8, 8))
    assert result(recipe, noise(8, 8)).shape == (1, 3, 8, 8)
    with pytest.raises(ImageError, match="at 9×8, but the model takes 8×8"):
        result(recipe, noise(9, 8))
