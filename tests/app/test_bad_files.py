"""Mistaken, damaged and boastful files, through every reader but that of ONNX models."""

import io
import json
import struct
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from quantscope.cli import main
from quantscope.compare.class_list import read_class_names
from quantscope.compare.given import load_tensor
from quantscope.compare.labels import read_labels
from quantscope.compare.limits import Limits
from quantscope.dumps import Hints, open_dumps, read_scale_table
from quantscope.errors import QuantscopeError
from quantscope.images import decode
from quantscope.preprocess import load_recipe, run_recipe
from quantscope.runtimes.tflite_source import TfliteSource
from tests.damage import results_of_damage
from tests.mistaken import STAND_INS

PICTURE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (16, 24, 3), np.uint8))
IMAGES = [Path("a.jpg"), Path("b.jpg")]


def beside_a_dump(hint):
    def read(path):
        np.save(path.with_name("t.npy"), np.ones((2, 3)))
        hints = Hints(input_list=path) if hint == "list" else Hints(side_files=(path,))
        return open_dumps(path.with_name("t.npy"), hints)

    return read


def run_by(path):
    return run_recipe(load_recipe(path), PICTURE)[-1].tensor.data


READERS = {
    "a.jpg": decode,
    "a_2x2.rgb": decode,
    "a.npy": open_dumps,
    "a.csv": open_dumps,
    "input.npy": load_tensor,
    "a.cache": read_scale_table,
    "a.tflite": TfliteSource,
    "a.toml": load_recipe,
    "a.json": load_recipe,
    "labels.csv": lambda path: read_labels(path, IMAGES),
    "classes.txt": read_class_names,
    "baseline.json": lambda path: Limits(baseline=path),
    "list.txt": beside_a_dump("list"),
    "layer_info.txt": beside_a_dump("side"),
}


@pytest.mark.parametrize("name", READERS)
def test_each_reader_says_what_a_stand_in_is(tmp_path, name):
    path = tmp_path / name
    for words, content in STAND_INS.items():
        path.write_bytes(content)
        with pytest.raises(QuantscopeError, match=rf"{name} is .*{words}"):
            READERS[name](path)


def test_bare_numbers_may_start_like_an_image_but_not_like_a_pointer(tmp_path):
    path = tmp_path / "t.bin"
    path.write_bytes(b"\xff\xd8\xff\0")
    assert open_dumps(path, Hints("int8"))[0]["t"].read().data.tolist() == [-1, -40, -1, 0]
    path.write_bytes(STAND_INS["Git LFS pointer"])
    with pytest.raises(QuantscopeError, match="git lfs pull"):
        open_dumps(path, Hints("int8"))


def as_json(**document):
    return json.dumps(document).encode()


TEXTS = {
    "labels.csv": (b"file,label\na.jpg,1\nb.jpg,20\n", READERS["labels.csv"]),
    "classes.csv": (b'id,name\n0,cat\n1,"tench, T."\n2,dog\n', read_class_names),
    "classes.json": (as_json(id2label={0: "cat", 1: "dog"}), read_class_names),
    "list.txt": (b"%out\nin:=/data/a.raw\nin:=/data/b.raw\n", beside_a_dump("list")),
    "layer_info.txt": (b"0 0 in \n5 7 conv/1 \n6 8 t \n", beside_a_dump("side")),
    "map.txt": (b"layer_name  file_name\n-----\n/t   t.txt\n/u   u.txt\n", beside_a_dump("side")),
    "baseline.json": (
        as_json(images=2, candidate={"fallback": []}, tensors=[], task={"matched": 3, "extra": 1}),
        READERS["baseline.json"],
    ),
    "vit.json": (
        as_json(image_processor_type="BitImageProcessor", size={"shortest_edge": 9}, crop_size=8),
        run_by,
    ),
    "timm.json": (
        as_json(input_size=[3, 8, 8], interpolation="bicubic", mean=[0.5] * 3, std=[0.5] * 3),
        run_by,
    ),
}


@pytest.mark.parametrize("name", TEXTS)
def test_damaged_text_is_read_or_refused_by_name(tmp_path, name):
    whole, read = TEXTS[name]
    (tmp_path / name).write_bytes(whole)
    read(tmp_path / name)
    results_of_damage(tmp_path / name, read)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("suffix", ["jpg", "png", "bmp", "gif", "ppm", "webp", "tif"])
def test_a_damaged_image_is_decoded_or_refused_by_name(tmp_path, suffix):
    exif = Image.Exif()
    exif[0x0112] = 6
    PICTURE.save(tmp_path / f"a.{suffix}", exif=exif)
    assert all(each.mode == "RGB" for each in results_of_damage(tmp_path / f"a.{suffix}", decode))


def test_a_damaged_flatbuffer_table_and_input_tensor(tmp_path):
    from onnxruntime.quantization.calibrate import CalibrationMethod, TensorsData
    from onnxruntime.quantization.quant_utils import write_calibration_table

    ranges = {name: (np.float32([-1]), np.float32([63.5])) for name in "ab"}
    write_calibration_table(TensorsData(CalibrationMethod.MinMax, ranges), str(tmp_path))
    path = tmp_path / "calibration.flatbuffers"
    assert read_scale_table(path).activations["b"].scale == 0.5
    for table in results_of_damage(path, read_scale_table):
        assert all(each.scale > 0 for each in table.activations.values())
    np.save(tmp_path / "x.npy", np.ones((2, 3)))
    assert all(each.size <= 12 for each in results_of_damage(tmp_path / "x.npy", load_tensor))


def boastful(folder):
    """Commands on small files that promise gigabytes."""
    header, jpeg, archive = io.BytesIO(), io.BytesIO(), io.BytesIO()
    stated = {"descr": "<f4", "fortran_order": False, "shape": (2**30,)}
    np.lib.format.write_array_header_1_0(header, stated)
    with zipfile.ZipFile(archive, "w") as members:
        members.writestr("t.npy", header.getvalue())
    PICTURE.save(jpeg, "JPEG")
    size = struct.pack(">HH", 16, 24)
    record = {"t": {"dtype": "F32", "shape": [2**30], "data_offsets": [0, 2**32]}}
    dumps = {
        "a.npy": header.getvalue(),
        "b.npy": b"\x93NUMPY\2\0\xff\xff\xff\xf0{",
        "a.npz": archive.getvalue(),
        "a.safetensors": struct.pack("<Q", len(as_json(**record))) + as_json(**record),
        "a.ieb": struct.pack("<4s3xB7I4xQQ16x", b"IEB0", 1, 2**30, *[0] * 6, 72, 2**32),
        "a.json": b'[{"name": "t", "dimensions": "30000x30000", "values": [1]}]',
        "t.output.30000.30000.fp32.raw": bytes(9),
        "trace0007_00001_00002_30000x30000.y": bytes(9),
    }
    images = {
        "a.jpg": jpeg.getvalue().replace(
            b"\x08" + size, b"\x08" + struct.pack(">HH", 13000, 13000)
        ),
        "a.ppm": b"P6 13000 13000 255 abc",
        "a_13000x13000.nv12": bytes(9),
    }
    recipes = {
        "a.toml": b'[[step]]\nop = "resize"\nsize = 16384\ncrop_fraction = 0.1',
        "b.toml": b"a." * 30000 + b"a = 1",
    }
    PICTURE.save(folder / "sound.png")
    for name, content in (dumps | images | recipes).items():
        (folder / name).write_bytes(content)
    yield from (["decode", name] for name in dumps)
    yield from (["preprocess", name, "--recipe", "timm"] for name in images)
    yield from (["preprocess", "sound.png", "--recipe", name] for name in recipes)


CAPPED = """
import json, resource, sys
import quantscope.compare.preprocess, quantscope.dumps, quantscope.view.exports
from quantscope.cli import main

used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**28,) * 2)
for command in json.loads(sys.argv[1]):
    try:
        main(command)
    except SystemExit as done:
        assert done.code == 2, command
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces a cap on memory.")
def test_an_enormous_promise_is_refused_without_being_believed(tmp_path):
    commands = list(boastful(tmp_path))
    program = [sys.executable, "-c", CAPPED, json.dumps(commands)]
    done = subprocess.run(program, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("Error: ") == len(commands) and "memory" not in done.stderr


@pytest.mark.parametrize(
    "command",
    [
        "preprocess a.png --recipe unit --out",
        "preprocess a.png --recipe unit --save-recipe",
        "decode a.npy --out",
        "identify a.png a.npy --out",
        "identify a.png a.npy --json",
    ],
)
def test_a_full_disk_leaves_a_commands_earlier_output(tmp_path, monkeypatch, capsys, command):
    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.chdir(tmp_path)
    PICTURE.save("a.png")
    np.save("a.npy", np.asarray(PICTURE))
    Path("kept").write_text("{earlier")
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(SystemExit, match="2"):
        main([*command.split(), "kept"])
    assert "Cannot write kept: No space left" in capsys.readouterr().err
    assert Path("kept").read_text() == "{earlier" and len(list(tmp_path.iterdir())) == 3
