import json
from dataclasses import replace
from importlib import resources

import cv2
import numpy as np
import onnx
import pytest
import typer
from PIL import Image
from typer.testing import CliRunner

from quantscope.cli.identify import identify as command
from quantscope.diagnose.identify import identify
from quantscope.errors import ImageError, InputError
from quantscope.preprocess import Normalise, load_recipe, run_recipe
from tests.applications import IMAGENET, Application, reproduces
from tests.real_data import DATA, needs_data

APP = Application((48, 48), values=IMAGENET, bgr=True, filter=("opencv", "AREA"))
RAW = replace(APP, values=(1, 0, 1), planar=False)


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    for name, size in (("astronaut", (150, 109)), ("coffee", (101, 140))):
        source = resources.files("quantscope.resources") / "photos" / f"{name}.jpg"
        Image.open(source).resize(size).save(folder / f"{name}.png")
    return sorted(folder.iterdir())


def made(found, image):
    return run_recipe(found.recipe, image)[-1].tensor.data


def kinds(found):
    return [slip.kind for slip in found.slips]


@pytest.mark.parametrize("seed", range(16))
def test_random_recipes_are_recovered(seed, photos):
    application, photo = Application.random(seed, (32, 48, 57)), photos[seed % 2]
    tensor = application.tensor(photo)
    found = identify(photo, tensor.tobytes(), application.model())
    assert (found.verdict, found.slips) == ("exact", ())
    assert reproduces(made(found, photo), tensor)


@pytest.mark.parametrize("seed", range(3))
def test_noise_and_other_pictures_are_refused(seed, photos):
    application = Application.random(seed, (32, 48))
    noise = np.random.default_rng(seed).integers(0, 256, (*application.size, 3))
    for tensor in (application.finished(noise), application.tensor(photos[1])):
        found = identify(photos[0], tensor, application.model())
        assert (found.verdict, found.recipe) == ("none", None)


@pytest.mark.parametrize("value", [0, np.nan, np.inf])
def test_an_even_tensor_is_refused(value, photos):
    assert identify(photos[0], np.full((3, 16, 16), value, np.float32)).verdict == "none"


@pytest.mark.parametrize("dtype", ["float32", "float16", "int8"])
def test_bare_bytes_need_no_model(dtype, photos):
    tensor = replace(APP, size=(32, 56), dtype=dtype, planar=dtype != "int8").tensor(photos[0])
    found = identify(photos[0], tensor.tobytes())
    assert reproduces(made(found, photos[0]), tensor)
    assert Normalise(*IMAGENET) in found.recipe.steps


def padded_rows(tensor, extra):
    return np.pad(tensor, [(0, 0), (0, 0), (0, extra), (0, 0)])


def slips(photo):
    pixels, tensor = RAW.pixels(photo), APP.tensor(photo)
    interleaved = replace(APP, planar=False)
    signed = replace(RAW, dtype="int8", values=(1, 128, 1))
    rows = padded_rows(interleaved.tensor(photo), 5)
    four = np.pad(interleaved.tensor(photo), [(0, 0)] * 3 + [(0, 1)])
    return {
        "interleaved as planar": (
            "layout",
            APP,
            tensor.transpose(0, 2, 3, 1).reshape(tensor.shape),
        ),
        "planar as interleaved": ("layout", interleaved, tensor.tobytes()),
        "stride ignored": ("stride", interleaved, rows.ravel()[: tensor.size]),
        "padded rows": ("stride", interleaved, rows.tobytes()),
        "alpha left in": ("alpha", interleaved, four.ravel()[: tensor.size]),
        "float32 whole": ("type", replace(APP, dtype="float16"), tensor.tobytes()),
        "float32 cut": ("type", replace(APP, dtype="float16"), tensor.tobytes()[: 2 * tensor.size]),
        "float32 as an array": (
            "type",
            replace(APP, dtype="float16"),
            tensor.ravel().view(np.float16)[: tensor.size].reshape(tensor.shape),
        ),
        "unsigned as signed": ("sign", signed, pixels.astype(np.int8)[None]),
        "signed bytes to float": ("sign", APP, APP.finished(pixels.astype(np.int8))),
        "127 for 128": ("shift", signed, (pixels.astype(int) - 127).astype(np.int8)[None]),
        "upside down": ("orientation", APP, tensor[:, :, ::-1]),
    }


@pytest.mark.parametrize(
    "name",
    [
        *("interleaved as planar", "planar as interleaved", "stride ignored", "padded rows"),
        *("alpha left in", "float32 whole", "float32 cut", "float32 as an array"),
        *("unsigned as signed", "signed bytes to float", "127 for 128", "upside down"),
    ],
)
def test_classic_slips(name, photos):
    kind, application, buffer = slips(photos[0])[name]
    found = identify(photos[0], buffer, application.model(), "unit")
    assert found.fits
    assert set(kinds(found)) - {"wrap"} == {kind}
    assert found.recipe.channels == "BGR"
    costs = {difference.aspect: difference.cost for difference in found.differences}
    assert not costs["values" if kind == "shift" else kind].input_sqnr_db > 45


def test_a_cast_that_truncates(photos):
    quantized = replace(APP, dtype="int8")
    scale, zero_point = quantized.encoding()
    codes = (APP.tensor(photos[0]) / scale + zero_point).clip(-128, 127).astype(np.int8)
    found = identify(photos[0], codes, quantized.model())
    assert kinds(found) == ["truncation"]
    assert reproduces(made(found, photos[0]), quantized.tensor(photos[0]))


def test_white_that_wraps_around(photos):
    pixels = np.array(Image.open(photos[0]).resize((48, 48)))
    pixels[:20] = 255
    found = identify(pixels, (pixels.astype(int) - 127).astype(np.int8))
    assert (found.verdict, kinds(found)) == ("exact", ["wrap", "shift"])


@pytest.mark.parametrize(("order", "pitch"), [("RGBX", 640), ("BGR", 452)])
def test_a_stride_ignored_before_the_resize(order, pitch, photos, tmp_path):
    image = Image.open(photos[0])
    buffer = image.tobytes("raw", order, pitch)
    Image.frombytes("RGB", image.size, buffer, "raw", order).save(tmp_path / "slanted.png")
    found = identify(photos[0], APP.tensor(tmp_path / "slanted.png"))
    assert found.verdict == "exact"
    assert f"{pitch} bytes apart" in found.slips[0].message


@pytest.mark.parametrize("upright", [True, False])
def test_exif_orientation(upright, photos, tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    Image.open(photos[0]).save(tmp_path / "a.jpg", exif=exif)
    found = identify(tmp_path / "a.jpg", replace(APP, upright=upright).tensor(tmp_path / "a.jpg"))
    assert (found.recipe.steps[0].exif_orientation, found.slips) == (upright, ())


def test_grey_and_alpha(photos):
    image = Image.open(photos[0])
    grey = cv2.resize(cv2.cvtColor(np.asarray(image), cv2.COLOR_RGB2GRAY), (28, 28))
    bgra = np.asarray(image.resize((28, 28)).convert("RGBA"))[None, ..., [2, 1, 0, 3]]
    for tensor in (grey[None, None] / np.float32(255), bgra, bgra / np.float32(255)):
        assert reproduces(made(identify(image, tensor), image), tensor)


def test_ties_are_named(photos):
    grey = Image.open(photos[0]).convert("L").resize((96, 96))
    tensor = np.asarray(grey.convert("RGB").resize((48, 48), Image.Resampling.NEAREST))
    ties = {tie.aspect: tie.others for tie in identify(grey, tensor).ties}
    assert ties["filter"] == ("OpenCV nearest_exact",)
    assert "reorder to BGR" in ties["channels"]
    assert any("short side" in other for other in ties["geometry"])
    assert identify(photos[0], APP.tensor(photos[0])).ties == ()


def test_a_resize_in_floating_point_is_close_and_not_exact(photos):
    pixels = cv2.resize(np.asarray(Image.open(photos[0]), np.float32), (48, 48))
    found = identify(photos[0], APP.finished(pixels))
    assert found.verdict == "close"
    assert Normalise(*IMAGENET) in found.recipe.steps
    assert "floating point" in found.notes[0]


def test_each_difference_costs_what_it_alone_changes(photos):
    intended = Application((48, 48))
    actual = replace(intended, bgr=True, geometry="letterbox", filter=("opencv", "NEAREST"))
    found = identify(photos[0], actual.tensor(photos[0]), actual.model(), "unit")
    alone = {
        "geometry": replace(intended, geometry="letterbox"),
        "filter": replace(intended, filter=actual.filter),
        "channels": replace(intended, bgr=True),
    }
    assert [difference.aspect for difference in found.differences] == list(alone)
    costs = [*(difference.cost for difference in found.differences), found.total_cost]
    expected = intended.tensor(photos[0]).mean(axis=(2, 3), dtype=float)
    for cost, application in zip(costs, [*alone.values(), actual], strict=True):
        error = application.tensor(photos[0]).mean(axis=(2, 3), dtype=float) - expected
        sqnr = 10 * np.log10((expected**2).sum() / (error**2).sum())
        assert cost.output_sqnr_db == pytest.approx(sqnr, abs=0.1)
    assert identify(photos[0], intended.tensor(photos[0]), actual.model(), "unit").differences == ()


def test_unusable_input(photos):
    with pytest.raises(InputError, match=r"1,000 values, but input 'x' is float32 \[1, 3, 48"):
        identify(photos[0], np.zeros(1000, np.float32), APP.model())
    with pytest.raises(InputError, match="no picture"):
        identify(photos[0], np.zeros(1009, np.float32))
    with pytest.raises(ImageError, match="even colour"):
        identify(np.full((9, 9, 3), 7, np.uint8), APP.tensor(photos[0]))


def call(*arguments):
    app = typer.Typer()
    app.command()(command)
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).output


def test_command_with_a_raw_frame_and_text(photos, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a_150x109.bgra8").write_bytes(Image.open(photos[0]).tobytes("raw", "BGRX"))
    tensor = APP.tensor(photos[0])
    np.savetxt("x.csv", tensor.ravel(), "%.4f")
    onnx.save(APP.model(), "m.onnx")
    options = ["--model", "m.onnx", "--out", "r.toml", "--json", "r.json", "--recipe", "unit"]
    assert "channels: BGR, where RGB was intended" in call("a_150x109.bgra8", "x.csv", *options)
    assert reproduces(run_recipe(load_recipe("r.toml"), photos[0])[-1].tensor.data, tensor)
    assert json.loads((tmp_path / "r.json").read_text())["verdict"] == "exact"
    with pytest.raises(InputError, match="No recipe turns"):
        call(photos[1], "x.csv", "--out", "other.toml")
    assert not (tmp_path / "other.toml").exists()


@needs_data
def test_fish():
    assert call(DATA / "winml" / "fish.png", DATA / "winml" / "fish.csv").startswith(
        "planar BGR, 0..255"
    )
