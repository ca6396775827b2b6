"""Small generated files under the names that the manual uses.

A page gets those that its examples name. Where a page shows a fault, its stand-ins have that fault.
"""

import json
import re
import shutil
import tempfile
from functools import cache, partial
from pathlib import Path

import cv2
import numpy as np
import onnx
import onnxruntime
from PIL import Image

from quantscope import preprocess_image
from tests import devices, graphs
from tests.docs.manual import ROOT

PHOTOS = sorted((ROOT / "resources" / "photos").glob("*.jpg"))
COLOUR_PHOTO = ROOT / "resources" / "photos" / "cat.jpg"
MEAN, STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
_ENCODING = {"name": "logits", "output_dtype": "uint8", "y_scale": 0.05, "y_zero_point": 128}
INNER = ("input", "relu", "joined", "logits")


def provide(page, examples):
    """Write into the current folder each stand-in that is named in the text `examples`."""
    for name, write in (STAND_INS | FOR_PAGE.get(page, {})).items():
        is_named = re.search(rf"(?<![\w.]){re.escape(name)}(?![\w.])", examples)
        if is_named and not Path(name).exists():
            write(Path(name))


@cache
def classifier(fault="", side=224):
    """A picture to ten logits. Neither fault changes what it computes in float32."""
    net = graphs.Net(opset=17)
    x = net.input("input", ("batch", 3, side, side))
    x = net.conv(x, 3, 8, "stem", size=8, stride=8)
    if fault == "unequal channels":
        gains = np.float32([300, *[1] * 7]).reshape(8, 1, 1)
        x = net.node("Div", net.node("Mul", x, gains), gains)
    if fault == "overflow":
        x = net.node("Div", net.node("Mul", x, np.float32(6e4)), np.float32(6e4))
    x = net.node("Relu", x, name="relu")
    # Like MobileNetV3's gates, this has no integer kernel.
    gate = net.node("HardSigmoid", net.conv(x, 8, 8, "inner"))
    x = net.node("Add", gate, x, name="joined")
    x = net.node("Flatten", net.node("GlobalAveragePool", x))
    weight = net.normal(10, 8)
    weight -= weight.mean(axis=1, keepdims=True)
    return net.model(net.node("Gemm", x, weight, net.normal(10) / 8, name="logits", transB=1))


@cache
def detector():
    """FastestDet's shape of output, from one layer."""
    net = graphs.Net(opset=17)
    x = net.conv(net.input("input", (1, 3, 352, 352)), 3, 85, stride=16)
    return net.model(net.node("Sigmoid", x, name="head"))


@cache
def quantized(fault=""):
    model = detector() if fault == "detector" else classifier(fault)
    with tempfile.TemporaryDirectory() as folder:
        source = graphs.saved(model, Path(folder, "float.onnx"))
        recipe = "unit" if fault == "detector" else "timm"
        feeds = [
            {"input": preprocess_image(p, recipe, model=source)[-1].tensor.data} for p in PHOTOS
        ]
        # Seven-bit weights saturate on no processor, so every machine finds the same.
        return onnx.load(graphs.quantized(source, Path(folder, "q.onnx"), feeds, reduce_range=True))


def model_input(image):
    picture = preprocess_image(image, "timm")[-1].tensor.data
    return picture.reshape(1, 3, 224, 224)


@cache
def tensors():
    """The float classifier's INNER tensors for each photograph."""
    model = onnx.ModelProto.FromString(classifier().SerializeToString())
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in INNER[:-1])
    session = _session(model)
    runs = (session.run(INNER, {"input": model_input(photo)}) for photo in PHOTOS)
    return [dict(zip(INNER, run, strict=True)) for run in runs]


def _session(model):
    return onnxruntime.InferenceSession(
        model.SerializeToString(), providers=["CPUExecutionProvider"]
    )


def _saved(make, *arguments):
    return lambda path: onnx.save(make(*arguments), path)


def _text(text):
    return lambda path: path.write_text(text, encoding="utf-8")


def _photos(folder, stems=tuple(photo.stem for photo in PHOTOS)):
    folder.mkdir()
    for stem, photo in zip(stems, PHOTOS, strict=True):
        shutil.copy(photo, folder / f"{stem}.jpg")


def _overflowing_with_config(folder):
    folder.mkdir()
    onnx.save(classifier("overflow"), folder / "float.onnx")
    config = {"image_processor_type": "ViTImageProcessor", "size": 224}
    (folder / "preprocessor_config.json").write_text(json.dumps(config))


def _scale_table(path):
    largest = {name: max(np.abs(each[name]).max() for each in tensors()) for name in INNER}
    devices.tensorrt_cache(path, {name: value / 127 for name, value in largest.items()})


def _logits_of_a_board_fed_bgr(folder):
    folder.mkdir()
    session = _session(quantized())
    for photo in PHOTOS:
        swapped = np.asarray(Image.open(photo).convert("RGB"))[..., ::-1].copy()
        (logits,) = session.run(None, {"input": model_input(swapped)})
        (np.rint(logits / 0.11) - 20).astype(np.int8).tofile(folder / f"{photo.stem}.bin")


def _application_input(path):
    """OpenCV's BGR, stretched, and normalised as if it were RGB."""
    pixels = cv2.resize(cv2.imread(str(COLOUR_PHOTO)), (224, 224))
    ((pixels / np.float32(255) - MEAN) / STD).transpose(2, 0, 1).tofile(path)


def _feature_map():
    return np.random.default_rng(0).normal(size=(1, 64, 20, 20)).astype(np.float32)


def _padded_codes(path):
    codes = np.rint(_feature_map() * 31.9).clip(-128, 127).astype(np.int8)
    np.pad(codes, [(0, 0), (0, 0), (1, 1), (1, 1)]).tofile(path)


def _logits():
    return np.random.default_rng(0).normal(size=(32, 1000)).astype(np.float32)


def _qnn_result(folder, step=None):
    (folder / "Result_0").mkdir(parents=True)
    logits = np.rint(_logits() / step) * step if step else _logits()
    logits.tofile(folder / "Result_0" / "logits.raw")


def _project(path):
    provide("", "float.onnx int8.onnx photos")
    settings = {"reference": "float.onnx", "candidate": "int8.onnx", "images": ["photos"]}
    path.write_text(json.dumps({"format": 1, **settings, "recipe": {"preset": "timm"}}))


def _tflite(path, int8):
    from tests.tflite_models import as_tflite

    as_tflite(path, int8=int8)


STAND_INS = {
    **dict.fromkeys(("float.onnx", "net.onnx", "mobilenetv3.onnx"), _saved(classifier)),
    "model.onnx": _saved(classifier, "", None),
    "int8.onnx": _saved(quantized),
    "vit": _overflowing_with_config,
    "float.tflite": partial(_tflite, int8=False),
    "int8.tflite": partial(_tflite, int8=True),
    "FastestDet.onnx": _saved(detector),
    "FastestDet_int8.onnx": _saved(quantized, "detector"),
    "coco.names": _text(
        "".join(f"thing {letter}{digit}\n" for letter in "abcdefgh" for digit in range(10))
    ),
    **dict.fromkeys(("photos", "calibration"), _photos),
    "scenes": partial(_photos, stems=range(len(PHOTOS))),
    "photo.jpg": partial(shutil.copy, COLOUR_PHOTO),
    "labels.csv": _text("".join(f"{photo.name},{index}\n" for index, photo in enumerate(PHOTOS))),
    **dict.fromkeys(("work.quantscope", "tuned.quantscope"), _project),
    "input.raw": _application_input,
    "dumps": lambda folder: devices.folders(folder, tensors()),
    "calibration.cache": _scale_table,
    "out.bin": _padded_codes,
    "reference.npy": lambda path: np.save(path, _feature_map()),
    "output": _qnn_result,
    "logits.npy": lambda path: np.save(path, _logits()),
    "model.encodings": _text(json.dumps({"version": "2.0.0", "encodings": [_ENCODING]})),
    "cpu_fp32": _qnn_result,
    "htp_int8": partial(_qnn_result, step=np.float32(0.1869)),
}
FOR_PAGE = {
    "int8-accuracy.md": {
        "float.onnx": _saved(classifier, "unequal channels"),
        "int8.onnx": _saved(quantized, "unequal channels"),
    },
    "board-output.md": {"dumps": _logits_of_a_board_fed_bgr},
}
