"""`quantscope compare`, as a script would call it."""

import json
import pickle
import zipfile

import numpy as np
import onnx
import pytest
from PIL import Image

from quantscope.cli import main
from quantscope.compare.comparison import Comparison
from quantscope.kernels.quantize import real_values
from tests import graphs, oracles
from tests.real_data import DATA, needs_data


@pytest.fixture
def compare(capsys, tmp_path):
    """Gives the exit code, what was printed, and the JSON if any was written."""

    def run(*arguments):
        path = tmp_path / "result.json"
        with pytest.raises(SystemExit) as stop:
            main(["compare", *map(str, arguments), "--json", str(path)])
        printed = " ".join(" ".join(capsys.readouterr()).split())
        strictly = {"parse_constant": pytest.fail}
        document = json.loads(path.read_text("utf-8"), **strictly) if path.exists() else None
        return stop.value.code, printed, document

    return run


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compare")
    (folder / "images").mkdir()
    for index, picture in enumerate(graphs.pictures()):
        Image.fromarray(picture).save(folder / "images" / f"p{index}.png")
    source = graphs.saved(graphs.classifier(), folder / "float.onnx")
    feeds = [{"image": graphs.as_unit_input(picture)} for picture in graphs.pictures()]
    graphs.quantized(source, folder / "int8.onnx", feeds)
    return folder


def images(folder):
    return "--images", folder / "images", "--recipe", "unit"


def test_labels_and_an_unreadable_image(compare, folder, tmp_path):
    models = folder / "float.onnx", folder / "int8.onnx"
    inputs = [graphs.as_unit_input(picture) for picture in graphs.pictures()]
    expected, found = (
        np.array([each.run(None, {"image": x})[0].argmax() for x in inputs])
        for each in (oracles.session(onnx.load(model)) for model in models)
    )
    labels = (expected + np.array([0, 0, 1, 0])) % 10
    (tmp_path / "labels.csv").write_text("".join(f"p{i}.png,{c}\n" for i, c in enumerate(labels)))
    (tmp_path / "broken.png").write_bytes(b"not a picture")
    more = "--images", tmp_path / "broken.png", "--labels", tmp_path / "labels.csv"
    code, printed, document = compare(*models, *images(folder), *more)
    assert (code, document["images"], len(document["skipped"])) == (0, 4, 1)
    assert "broken.png" in printed
    assert document["accuracy"]["reference_top1"] == 0.75
    assert document["accuracy"]["candidate_top1"] == np.mean(found == labels)
    assert document["accuracy"]["agreement"] == np.mean(found == expected)


def test_a_tensor_in_place_of_images_and_json_without_nan(compare, folder, tmp_path):
    np.save(tmp_path / "x.npy", np.full((2, 3, 16, 16), 6e4, np.float32))
    given = "--input", f"image={tmp_path / 'x.npy'}", "--precision", "fp16", "--per-channel"
    code, printed, document = compare(folder / "float.onnx", *given)
    assert (code, document["images"]) == (0, 2)
    assert "Values stop being finite at 'stem'" in printed
    notes = [(row["sqnr_db"], row["sqnr_note"]) for row in document["tensors"][:2]]
    assert notes == [(None, "identical"), (None, "non-finite")]


def checkpoint(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("model/data.pkl", pickle.dumps({}))


def with_external_data(keeping):
    def write(path):
        onnx.save(graphs.classifier(), path, save_as_external_data=True, location="weights.bin")
        data = path.with_name("weights.bin")
        data.write_bytes(data.read_bytes()[:keeping]) if keeping else data.unlink()

    return write


def stranger(path):
    net = graphs.Net(3)
    onnx.save(net.model(net.conv(net.conv(net.input(), 3, 5), 5, 7)), path)


WHOLE = graphs.classifier().SerializeToString()
BAD = {
    "Check the path": lambda path: None,
    "is empty": lambda path: path.touch(),
    "is cut short": lambda path: path.write_bytes(WHOLE[:3000]),
    "git lfs pull": lambda path: path.write_text("version https://git-lfs.github.com/spec/v1\n"),
    "PyTorch checkpoint": checkpoint,
    "is a pickle": lambda path: path.write_bytes(pickle.dumps({}, protocol=2)),
    "weights.bin, which is missing": with_external_data(0),
    "weights.bin, which is cut short": with_external_data(100),
    "shares no layer": stranger,
}


@pytest.mark.parametrize("cause", BAD)
def test_unusable_models(cause, compare, folder, tmp_path):
    bad, good = tmp_path / "bad.onnx", folder / "float.onnx"
    BAD[cause](bad)
    for models in ((bad, good), (good, bad)):
        code, printed, document = compare(*models, *images(folder))
        assert (code, document) == (2, None)
        assert "bad.onnx" in printed
        assert cause in printed


def test_swapped_models(compare, folder):
    code, printed, _ = compare(folder / "int8.onnx", folder / "float.onnx", *images(folder))
    assert code == 2
    assert "swapped" in printed


def timm_input(path):
    image = Image.open(path).convert("RGB")
    size = [int(256 * side / min(image.size)) for side in image.size]
    left, top = (round((side - 224) / 2) for side in size)
    image = image.resize(size, Image.BICUBIC).crop((left, top, left + 224, top + 224))
    mean, deviation = np.float32([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])
    values = (np.asarray(image, np.float32) / 255 - mean) / deviation
    return {"input": values.transpose(2, 0, 1)[None].copy()}


def yunet_input(path):
    pixels = np.asarray(Image.open(path).convert("RGB"), np.float32)[..., ::-1]
    padded = np.pad(pixels, [*((0, -side % 32) for side in pixels.shape[:2]), (0, 0)])
    return {"input": padded.transpose(2, 0, 1)[None].copy()}


def assert_as_deployed(document, reference, candidate, all_feeds):
    expected = oracles.deployed_figures(onnx.load(reference), onnx.load(candidate), all_feeds)
    rows = {row["reference"]: row for row in document["tensors"] if row["scale"]}
    assert document["candidate"]["tapping"] == "identical"
    assert rows.keys() == expected.keys()
    for name, figures in expected.items():
        # The float model's last bits depend on which of its operators are fused.
        found = {key: np.inf if rows[name][key] is None else rows[name][key] for key in figures}
        assert found == pytest.approx(figures, rel=1e-3, abs=1e-3), name


@needs_data
def test_mobilenet_against_its_int8_version(compare, tmp_path):
    reference, imagenet = DATA / "models" / "mobilenetv3.onnx", DATA / "imagenet"
    feeds = map(timm_input, sorted((imagenet / "calibration").iterdir())[:4])
    candidate = graphs.quantized(reference, tmp_path / "int8.onnx", feeds)
    files = sorted((imagenet / "validation").iterdir())[::84]
    given = [part for file in files for part in ("--images", file)]
    labels = "--labels", imagenet / "labels.csv"
    code, printed, document = compare(reference, candidate, *given, "--recipe", "timm", *labels)
    assert (code, document["images"], document["accuracy"]["labelled"]) == (0, 4, 4)
    assert "Most error enters at 'getitem' (Conv)" in printed
    assert_as_deployed(document, reference, candidate, map(timm_input, files))


@needs_data
def test_yunet_on_images_of_different_sizes(compare, tmp_path):
    reference, files = DATA / "models" / "yunet_n_dynamic.onnx", []
    for index, size in enumerate([(320, 240), (161, 203), (96, 64)]):
        files.append(tmp_path / f"{index}.png")
        Image.open(DATA / "scenes" / f"{index}.jpg").resize(size).save(files[-1])
    candidate = graphs.quantized(reference, tmp_path / "int8.onnx", [yunet_input(files[0])])
    code, _, document = compare(reference, candidate, "--images", tmp_path, "--recipe", "winml")
    assert (code, document["images"]) == (0, 3)
    assert document["tensors"][0]["shape"] == [1, 3, None, None]
    assert_as_deployed(document, reference, candidate, map(yunet_input, files))


@needs_data
def test_squeezenet_in_fp16_finds_the_fish(compare):
    model, fish = DATA / "winml" / "SqueezeNet_fp16.onnx", DATA / "winml" / "fish.png"
    code, _, document = compare(model, "--images", fish, "--recipe", "winml", "--per-channel")
    assert (code, document["candidate"]["precision"]) == (0, "simulated fp16")
    assert document["tensors"][-1]["channels"]["reference_max"][0] == pytest.approx(0.738, abs=1e-3)
    inspection = Comparison(model, recipe="winml").inspect(fish)
    expected = np.array(fish.with_suffix(".csv").read_text().strip().strip(",").split(","), float)
    np.testing.assert_array_equal(inspection.tensors[0].candidate.data.ravel(), expected)
    assert real_values(inspection.outputs[0].candidate).flat[0] == pytest.approx(0.738, abs=1e-3)
