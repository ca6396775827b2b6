"""The models on which `fix` is measured, with their recipes and decoders."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

from benchmarks import models
from quantscope.compare.tasks import Decoder
from quantscope.demo.builder import ClassifierBuilder
from quantscope.demo.cache import cache_folder, cached
from quantscope.demo.hub import fetch_weights

EFFICIENTNET_REPOSITORY = "timm/efficientnet_b0.ra_in1k"
# For each stage: blocks, and the first block's stride.
EFFICIENTNET_STAGES = [(1, 1), (2, 2), (2, 2), (3, 2), (3, 1), (4, 2), (1, 1)]

FASTESTDET_RECIPE = b"""version = 1
step = [
    { op = "resize", mode = "stretch", library = "opencv", filter = "area" },
    { op = "reorder", channels = "BGR" },
    { op = "normalise", divisor = 255 },
]
"""


@dataclass(frozen=True)
class Case:
    model: Callable[[], Path]
    recipe: Callable[[], str] = lambda: "timm"
    decoder: Decoder | None = None


def efficientnet_b0() -> Path:
    return cached(
        cache_folder("efficientnet_b0", [Path(__file__)]) / "efficientnet_b0.onnx",
        lambda: build_efficientnet(fetch_weights(EFFICIENTNET_REPOSITORY)).SerializeToString(),
    )


def build_efficientnet(weights: Mapping[str, np.ndarray]) -> onnx.ModelProto:
    graph = ClassifierBuilder(weights)
    x = _silu(graph, graph.normalised_conv("conv_stem", "bn1", graph.INPUT, stride=2))
    for stage, (blocks, stride) in enumerate(EFFICIENTNET_STAGES):
        for index in range(blocks):
            name = f"blocks.{stage}.{index}"
            y = _block(graph, name, x, 1 if index else stride, expands=stage > 0)
            x = graph.node("Add", f"{name}.add", y, x) if index else y
    x = _silu(graph, graph.normalised_conv("conv_head", "bn2", x))
    return graph.classifier(
        "efficientnet_b0", "classifier", graph.node("GlobalAveragePool", "p", x)
    )


def _silu(graph: ClassifierBuilder, x: str) -> str:
    return graph.node("Mul", f"{x}.act", x, graph.node("Sigmoid", f"{x}.sigmoid", x))


def _block(graph: ClassifierBuilder, name: str, x: str, stride: int, *, expands: bool) -> str:
    norms = (f"{name}.bn{number}" for number in (1, 2, 3))
    if expands:
        x = _silu(graph, graph.normalised_conv(f"{name}.conv_pw", next(norms), x))
    x = graph.normalised_conv(f"{name}.conv_dw", next(norms), x, stride=stride, depthwise=True)
    x = _silu(graph, x)
    gate = graph.node("ReduceMean", f"{name}.se.mean", x, axes=[2, 3])
    gate = _silu(graph, graph.stored_conv(f"{name}.se.conv_reduce", gate))
    gate = graph.node(
        "Sigmoid", f"{name}.se.gate", graph.stored_conv(f"{name}.se.conv_expand", gate)
    )
    x = graph.node("Mul", f"{name}.se", x, gate)
    return graph.normalised_conv(f"{name}.conv_pw{'l' * expands}", next(norms), x)


def fastestdet_recipe() -> str:
    folder = cache_folder("fastestdet", [Path(__file__)])
    return str(cached(folder / "fastestdet.toml", lambda: FASTESTDET_RECIPE))


def decode_fastestdet(outputs: Mapping[str, np.ndarray]) -> dict:
    (head,) = outputs.values()
    objectness, shift, size, classes = np.split(head[0], [1, 3, 5])
    rows, columns = head.shape[2:]
    centre = (np.mgrid[:rows, :columns][::-1] + np.tanh(shift)) / [[[columns]], [[rows]]]
    half = 0.5 / (1 + np.exp(-size))
    return {
        "boxes": np.concatenate([centre - half, centre + half]).reshape(4, -1).T,
        "scores": objectness[0] ** 0.6 * classes.max(0) ** 0.4,
        "classes": classes.argmax(0),
        "threshold": 0.65,
    }


def decode_yunet(outputs: Mapping[str, np.ndarray], size: tuple[int, int]) -> dict:
    boxes, scores = [], []
    for stride in (8, 16, 32):
        cells = np.mgrid[: size[0] // stride, : size[1] // stride][::-1].reshape(2, -1).T
        shift, extent = np.split(outputs[f"bbox_{stride}"][0], 2, axis=1)
        centre, half = (cells + shift) * stride, np.exp(extent) * stride / 2
        boxes.append(np.concatenate([centre - half, centre + half], axis=1))
        scores.append(np.sqrt(outputs[f"cls_{stride}"] * outputs[f"obj_{stride}"]).ravel())
    return {"boxes": np.concatenate(boxes), "scores": np.concatenate(scores), "threshold": 0.6}


CASES = {
    "mobilenetv3": Case(models.mobilenetv3),
    "resnet50": Case(models.resnet50),
    "efficientnet_b0": Case(efficientnet_b0),
    "fastestdet": Case(
        lambda: models.DATA / "models/FastestDet.onnx", fastestdet_recipe, decode_fastestdet
    ),
    "yunet": Case(
        lambda: models.DATA / "models/yunet_n_dynamic.onnx", lambda: "winml", decode_yunet
    ),
}
