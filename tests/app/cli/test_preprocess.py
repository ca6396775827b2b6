import numpy as np
import onnx
import pytest
import typer
from PIL import Image
from typer.testing import CliRunner

from quantscope.cli.preprocess import preprocess
from quantscope.compare.preprocess import preprocess as preprocess_image
from quantscope.errors import OutputError, RecipeError

PIXELS = np.random.default_rng(0).integers(0, 256, (8, 12, 3), np.uint8)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(PIXELS).save("photo.png")
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 17]>
        net (float16[N, 8, 12, 3] x) => (float16[N, 8, 12, 3] y) { y = Identity(x) }
    """)
    onnx.save(model, "net.onnx")
    return tmp_path


def run(line):
    app = typer.Typer()
    app.command()(preprocess)
    return CliRunner().invoke(app, line, catch_exceptions=False).output


def test_the_tensor_the_stages_and_the_recipe_are_written(folder):
    output = run("photo.png --recipe winml --model net.onnx --out x.npy --stages s --save-recipe r")
    assert np.load("x.npy").dtype == np.float16
    assert np.array_equal(np.load("x.npy"), PIXELS[None, ..., ::-1])
    assert np.array_equal(np.load("s/0_decoded.npy"), PIXELS)
    assert len(list((folder / "s").iterdir())) == 5
    assert "1×8×12×3" in output and "to float16" in output
    assert np.array_equal(preprocess_image("photo.png", "r")[-1].tensor.data, np.load("x.npy"))


def test_a_recipe_beside_the_model_is_found(folder):
    (folder / "net.toml").write_text("[[step]]\nop = 'normalise'\nmean = 128")
    stages = preprocess_image(PIXELS, model="net.onnx")
    assert np.array_equal(stages[-1].tensor.data[0], PIXELS - 128.0)


@pytest.mark.parametrize("line", ["photo.png", "photo.png --model net.onnx"])
def test_no_recipe_is_guessed(line):
    with pytest.raises(RecipeError, match="torchvision"):
        run(line)


@pytest.mark.parametrize(
    "options",
    [
        "--out photo.png",
        "--out net.onnx",
        "--out net.toml",
        "--out x.npy --save-recipe net.toml",
        "--out x.npy --save-recipe x.npy",
        "--out x.npy --stages photo.png",
    ],
)
def test_nothing_is_written_over_an_input_or_another_output(folder, options):
    (folder / "net.toml").write_text("[[step]]\nop = 'normalise'")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    with pytest.raises(OutputError):
        run(f"photo.png --model net.onnx {options}")
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_a_files_name_is_not_markup(folder):
    (folder / "[red]a.toml").write_text("[[step]]\nop = 'grey'")
    assert "Recipe [red]a.toml" in run("photo.png --recipe [red]a.toml")
