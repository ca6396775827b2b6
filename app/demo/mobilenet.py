"""MobileNetV3-Small as an ONNX graph, from a timm checkpoint."""

from collections.abc import Mapping

import numpy as np
import onnx

from quantscope.demo.builder import ClassifierBuilder

REPOSITORY = "timm/mobilenetv3_small_100.lamb_in1k"

# What a checkpoint does not record, for each stage: blocks, first block's stride, activation.
STAGES = [
    (1, 2, "Relu"),
    (2, 2, "Relu"),
    (3, 2, "HardSwish"),
    (2, 1, "HardSwish"),
    (3, 2, "HardSwish"),
]


def build_mobilenet(weights: Mapping[str, np.ndarray]) -> onnx.ModelProto:
    """`input` [batch, 3, 224, 224] to `logits`, with tensors named after timm's modules."""
    graph = ClassifierBuilder(weights)
    x = graph.normalised_conv("conv_stem", "bn1", graph.INPUT, stride=2)
    x = graph.node("HardSwish", "conv_stem.act", x)
    for stage, (blocks, stride, activation) in enumerate(STAGES):
        for index in range(blocks):
            block = _inverted_residual if stage else _separable
            x = block(graph, f"blocks.{stage}.{index}", x, 1 if index else stride, activation)
    x = graph.normalised_conv("blocks.5.0.conv", "blocks.5.0.bn1", x)
    x = graph.node("HardSwish", "blocks.5.0.conv.act", x)
    x = graph.node("GlobalAveragePool", "global_pool", x)
    x = graph.node("HardSwish", "conv_head.act", graph.stored_conv("conv_head", x))
    return graph.classifier("mobilenetv3_small", "classifier", x)


def _separable(graph: ClassifierBuilder, name: str, x: str, stride: int, activation: str) -> str:
    x = graph.normalised_conv(f"{name}.conv_dw", f"{name}.bn1", x, stride=stride, depthwise=True)
    x = _squeeze_and_excite(graph, f"{name}.se", graph.node(activation, f"{x}.act", x))
    return graph.normalised_conv(f"{name}.conv_pw", f"{name}.bn2", x)


def _inverted_residual(
    graph: ClassifierBuilder, name: str, skip: str, stride: int, activation: str
) -> str:
    x = graph.normalised_conv(f"{name}.conv_pw", f"{name}.bn1", skip)
    x = graph.node(activation, f"{x}.act", x)
    x = graph.normalised_conv(f"{name}.conv_dw", f"{name}.bn2", x, stride=stride, depthwise=True)
    x = graph.node(activation, f"{x}.act", x)
    if f"{name}.se.conv_reduce.weight" in graph.weights:
        x = _squeeze_and_excite(graph, f"{name}.se", x)
    x = graph.normalised_conv(f"{name}.conv_pwl", f"{name}.bn3", x)
    channels_in = graph.weights[f"{name}.conv_pw.weight"].shape[1]
    channels_out = graph.weights[f"{name}.conv_pwl.weight"].shape[0]
    if stride == 1 and channels_in == channels_out:
        return graph.node("Add", f"{name}.add", x, skip)
    return x


def _squeeze_and_excite(graph: ClassifierBuilder, name: str, x: str) -> str:
    gate = graph.node("ReduceMean", f"{name}.mean", x, axes=[2, 3])
    gate = graph.stored_conv(f"{name}.conv_reduce", gate)
    gate = graph.stored_conv(f"{name}.conv_expand", graph.node("Relu", f"{gate}.act", gate))
    gate = graph.node("HardSigmoid", f"{name}.gate", gate, alpha=1 / 6)
    return graph.node("Mul", name, x, gate)
