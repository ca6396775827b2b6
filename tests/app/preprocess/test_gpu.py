import numpy as np
import pytest
from PIL import Image

from quantscope.compare.preprocess import preprocess
from quantscope.errors import InputError, ProviderError
from quantscope.kernels.arrays import is_on_gpu, to_host
from quantscope.preprocess import (
    PRESETS,
    Cast,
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
    fit_recipe,
    load_recipe,
    run_recipe,
)
from quantscope.tensors import InputSpec
from tests.kernels.shim import activity, gpu, shim  # noqa: F401
from tests.providers import command, without_cupy

PIXELS = np.random.default_rng(0).integers(0, 256, (37, 53, 4), np.uint8)
NORMALISE = Normalise(255, (0.4, 0.5, 0.6), (0.2, 0.3, 0.25))
STEPS = {
    "crop then pad": [Crop(20), Pad((25, 31), align="centre", fill=(1, 2, 3))],
    "fill then reorder": [Crop((41, 20), fill=(9, 8, 7)), Reorder("BGR"), Transpose("CHW")],
    "alpha dropped": [Decode(alpha="keep"), Reorder("RGB"), Reorder("BGRA"), Transpose("NHWC")],
    "resize in the middle": [Reorder("BGR"), Crop(30), Resize(size=(17, 45)), Pad(multiple=8)],
    "cpu in the middle": [Crop(30), Resize(size=9, library="opencv"), NORMALISE, Cast("float16")],
    "grey": [Resize(size=12), Grey(), Normalise(255), Transpose("NHW"), Quantize(0.01, -100)],
    "each channel": [NORMALISE, Transpose(), Quantize((0.01, 0.02, 0.03), (1, 2, 3), "uint8")],
    "wide codes": [NORMALISE, Quantize(1e-4, 5, "int16")],
    "signed pixels": [Transpose("NHWC"), Cast("int8")],
    "doubles": [NORMALISE, Transpose(), Cast("float64")],
}


def assert_same_on_both(recipe):
    image = Image.fromarray(PIXELS)
    found = run_recipe(recipe, image, gpu=True)
    for ours, theirs in zip(found, run_recipe(recipe, image), strict=True):
        np.testing.assert_array_equal(to_host(ours.tensor.data), theirs.tensor.data, strict=True)
        assert ours.tensor.layout == theirs.tensor.layout
        assert ours.tensor.quantization == theirs.tensor.quantization
        assert (ours.name, ours.placement) == (theirs.name, theirs.placement)
        assert is_on_gpu(ours.tensor.data) == ("on the GPU" in ours.description)
    assert any(stage.device == "GPU" for stage in found)


@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize("name", STEPS)
def test_every_stage_equals_the_cpus(name):
    assert_same_on_both(Recipe(name, STEPS[name]))


@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize("name", PRESETS)
def test_presets_equal_the_cpus(name):
    assert_same_on_both(fit_recipe(load_recipe(name), InputSpec("x", (1, 3, 24, 24), "float32")))


@pytest.mark.usefixtures("shim")
def test_a_step_without_a_kernel_says_so_and_only_its_bytes_go_up():
    recipe = Recipe("r", [Resize(size=64, library="opencv"), NORMALISE, Transpose()])
    run_recipe(recipe, PIXELS, gpu=True)  # The kernel's tables go up once.
    activity.clear()
    stages = run_recipe(recipe, PIXELS, gpu=True)
    assert [stage.device for stage in stages] == ["CPU", "CPU", "GPU", "GPU"]
    assert stages[1].description.endswith("(on the CPU: no GPU kernel)")
    assert (activity["bytes_up"], activity["bytes_down"]) == (64 * 64 * 3, 0)


@pytest.mark.usefixtures("gpu")
def test_the_command_writes_the_same_tensor(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(PIXELS).save("photo.png")
    assert command("preprocess", "photo.png", "--recipe=unit", "--device=cuda", "--out=x.npy") == 0
    np.testing.assert_array_equal(np.load("x.npy"), preprocess("photo.png", "unit")[-1].tensor.data)
    assert "GPU" in capsys.readouterr().out


def test_a_device_that_is_not_there_is_an_error():
    with without_cupy(), pytest.raises(ProviderError, match=r"CuPy cannot be imported.*doctor"):
        preprocess(PIXELS, "unit", device="cuda")
    with pytest.raises(InputError, match="no device 'gpu'"):
        preprocess(PIXELS, "unit", device="gpu")
