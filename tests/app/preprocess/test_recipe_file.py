import pytest

from quantscope.errors import RecipeError
from quantscope.preprocess import (
    PRESETS,
    Crop,
    Decode,
    Grey,
    Normalise,
    Pad,
    Quantize,
    Recipe,
    Reorder,
    Resize,
    Transpose,
    load_recipe,
    parse_recipe,
    recipe_text,
    save_recipe,
)

# As version 1 writes it. Every later release must read this text to these steps.
VERSION_1 = """\
version = 1
default_size = [48, 64]

[[step]]
op = "decode"
exif_orientation = false
alpha = "white"

[[step]]
op = "grey"
library = "opencv"

[[step]]
op = "reorder"
channels = "BGR"

[[step]]
op = "resize"
mode = "letterbox"
size = [96, 128]
library = "opencv"
filter = "area"
rounding = "down"
enlarge = false

[[step]]
op = "pad"
multiple = 32
align = "centre"
fill = [1, 2, 3]

[[step]]
op = "crop"

[[step]]
op = "normalise"
divisor = 255.0
mean = [0.1, -2e-07, 3.0]
std = 0.5

[[step]]
op = "transpose"
layout = "NHWC"

[[step]]
op = "quantize"
scale = 0.003921568859368563
zero_point = -128
dtype = "int8"
"""
STEPS = (
    Decode(False, "white"),
    Grey("opencv"),
    Reorder("BGR"),
    Resize("letterbox", (96, 128), "opencv", "area", rounding="down", enlarge=False),
    Pad(multiple=32, align="centre", fill=(1, 2, 3)),
    Crop(),
    Normalise(255.0, (0.1, -2e-7, 3.0), 0.5),
    Transpose("NHWC"),
    Quantize(0.003921568859368563, -128),
)


def test_version_1_is_read_and_written():
    recipe = Recipe("a", STEPS, (48, 64))
    assert parse_recipe(VERSION_1, "a") == recipe
    assert recipe_text(recipe) == VERSION_1


@pytest.mark.parametrize("name", PRESETS)
def test_a_saved_preset_loads_again(tmp_path, name):
    preset = load_recipe(name.upper())
    save_recipe(preset, tmp_path / "a.toml")
    loaded = load_recipe(str(tmp_path / "a.toml"))
    assert (loaded.steps, loaded.default_size) == (preset.steps, preset.default_size)
    assert loaded.description == PRESETS[name]


def test_a_file_as_people_type_and_save_it(tmp_path):
    text = VERSION_1.replace("version = 1\n", "# Mine\n").replace("[[step]]", "[[Step]]")
    for ours, theirs in [
        ("normalise", "Normalize"),
        ("centre", "center"),
        ("BGR", "bgr"),
        ("opencv", "OpenCV"),
        ("zero_point", "zero-point"),
        ("255.0", "255"),
        ("= 32", "= 32.0"),
        ("-128", "'-128'"),
    ]:
        text = text.replace(ours, theirs)
    (tmp_path / "A.TOML").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert load_recipe(tmp_path / "A.TOML").steps == STEPS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no steps"),
        ("step = [", "not valid TOML"),
        ("step = " + "[" * 5000, "not valid TOML"),
        ("version = 2\nnovelty = 1", "format version 2"),
        ("steps = []", "Did you mean 'step'"),
        ("step = [{size = 3}]", "has no op"),
        ("step = [{op = 'blur'}]", "unknown op 'blur'"),
        ("step = [{op = 'crop'}, {op = 'crop', sise = 3}]", "Step 2 .* Did you mean 'size'"),
        ("step = [{op = 'crop', size = 0}]", ">= 1"),
        ("step = [{op = 'crop', size = 99999}]", "<= 16384"),
        ("step = [{op = 'crop', size = [3, 224, 224]}]", "length"),
        ("step = [{op = 'resize', mode = 'fill'}]", "Use one of: stretch"),
        ("step = [{op = 'resize', filter = 'area'}]", "pillow has no filter 'area'"),
        ("step = [{op = 'resize', enlarge = false}]", "need mode 'letterbox'"),
        ("step = [{op = 'pad', size = 8, multiple = 8}]", "not both"),
        ("step = [{op = 'normalise', std = 0}]", "std"),
        ("step = [{op = 'normalise', mean = nan}]", "mean"),
        ("step = [{op = 'normalise', mean = [0,485, 0,456, 0,406]}]", "6 values as the mean"),
        ("step = [{op = 'normalise', mean = []}]", "0 values"),
        ("step = [{op = 'normalise'}, {op = 'pad'}]", "pad after normalise"),
        ("step = [{op = 'normalise'}, {op = 'cast', dtype = 'int8'}]", "Use a quantize step"),
        ("step = [{op = 'transpose', layout = 'NHW'}]", "Add a grey step"),
        ("step = [{op = 'quantize', scale = 1, zero_point = 128}]", "-128..127"),
        ("step = [" + "{op = 'crop'}," * 100 + "]", "more than 64 steps"),
    ],
    ids=lambda value: value[:40],
)
def test_mistakes_are_named(text, message):
    with pytest.raises(RecipeError, match=message) as error:
        parse_recipe(text, "mine.toml")
    assert "mine.toml" in str(error.value)
