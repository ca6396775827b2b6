"""The benchmarks' models, built on first use and kept in the user's cache folder.

`python -m benchmarks.models` builds them all and prints their paths.
"""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx

from quantscope.demo.builder import ClassifierBuilder
from quantscope.demo.cache import cache_folder, cached
from quantscope.demo.hub import fetch_weights
from quantscope.demo.quantizer import quantize
from quantscope.errors import InputError

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"

RESNET_REPOSITORY = "timm/resnet50.a1_in1k"
RESNET_BLOCKS = (3, 4, 6, 3)


def mobilenetv3() -> Path:
    return _data("models/mobilenetv3.onnx")


def mobilenetv3_int8() -> Path:
    return _quantized(mobilenetv3())


def resnet50() -> Path:
    return cached(
        cache_folder("resnet50", [Path(__file__)]) / "resnet50.onnx",
        lambda: build_resnet50(fetch_weights(RESNET_REPOSITORY)).SerializeToString(),
    )


def resnet50_int8() -> Path:
    return _quantized(resnet50())


def build_resnet50(weights: Mapping[str, np.ndarray]) -> onnx.ModelProto:
    """`input` [batch, 3, 224, 224] to `logits`, with tensors named after timm's modules."""
    graph = ClassifierBuilder(weights)
    x = graph.node("Relu", "act1", graph.normalised_conv("conv1", "bn1", graph.INPUT, stride=2))
    x = graph.node("MaxPool", "maxpool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for layer, blocks in enumerate(RESNET_BLOCKS, start=1):
        for index in range(blocks):
            stride = 2 if layer > 1 and index == 0 else 1
            x = _bottleneck(graph, f"layer{layer}.{index}", x, stride)
    return graph.classifier("resnet50", "fc", graph.node("GlobalAveragePool", "global_pool", x))


def _bottleneck(graph: ClassifierBuilder, name: str, skip: str, stride: int) -> str:
    x = graph.normalised_conv(f"{name}.conv1", f"{name}.bn1", skip)
    x = graph.node("Relu", f"{name}.act1", x)
    x = graph.normalised_conv(f"{name}.conv2", f"{name}.bn2", x, stride=stride)
    x = graph.node("Relu", f"{name}.act2", x)
    x = graph.normalised_conv(f"{name}.conv3", f"{name}.bn3", x)
    down = f"{name}.downsample"
    if f"{down}.0.weight" in graph.weights:
        skip = graph.normalised_conv(f"{down}.0", f"{down}.1", skip, stride=stride)
    return graph.node("Relu", f"{name}.act3", graph.node("Add", f"{name}.add", x, skip))


def _quantized(reference: Path) -> Path:
    """`quantize_static` with its defaults, calibrated with timm's preprocessing."""
    images = sorted(_data("imagenet/calibration").glob("*.jpg"))
    name = f"{reference.stem}_int8"
    return cached(
        cache_folder(name, [Path(__file__), reference, *images]) / f"{name}.onnx",
        lambda: quantize(reference, images, "timm"),
    )


def _data(name: str) -> Path:
    path = DATA / name
    if not path.exists():
        raise InputError(f"{path} is missing. The benchmarks read their data from {DATA}.")
    return path


if __name__ == "__main__":
    for model in (mobilenetv3, mobilenetv3_int8, resnet50, resnet50_int8):
        print(model())
