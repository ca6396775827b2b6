"""Writing small ONNX graphs by hand, with names that a reader can follow."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

Shape = Sequence[int | str]

# Fixed, because onnx's own defaults are newer than ONNX Runtime accepts.
OPSET = 17
IR_VERSION = 8
BATCH_NORM_EPSILON = 1e-5


class GraphBuilder:
    """Collects nodes and constants. Each method returns the name of the tensor that it made."""

    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []

    def constant(self, name: str, value: Any, dtype: type = np.float32) -> str:
        self._constants.append(numpy_helper.from_array(np.asarray(value, dtype), name))
        return name

    def node(self, op: str, name: str, *inputs: str, **attributes: Any) -> str:
        """The tensor is called `name`, and its node `name/op`."""
        self._nodes.append(helper.make_node(op, inputs, [name], f"{name}/{op}", **attributes))
        return name

    def conv(
        self,
        name: str,
        x: str,
        weight: np.ndarray,
        bias: np.ndarray,
        *,
        stride: int = 1,
        group: int = 1,
    ) -> str:
        """A convolution with an odd kernel, padded so that only the stride changes the size."""
        kernel = weight.shape[2:]
        return self.node(
            "Conv",
            name,
            x,
            self.constant(f"{name}.weight", weight),
            self.constant(f"{name}.bias", bias),
            kernel_shape=kernel,
            pads=[side // 2 for side in kernel] * 2,
            strides=[stride, stride],
            group=group,
        )

    def reshape(self, name: str, x: str, shape: Sequence[int]) -> str:
        return self.node("Reshape", name, x, self.constant(f"{name}.shape", shape, np.int64))

    def model(
        self, name: str, inputs: Mapping[str, Shape], outputs: Mapping[str, Shape]
    ) -> onnx.ModelProto:
        graph = helper.make_graph(
            self._nodes, name, _describe(inputs), _describe(outputs), self._constants
        )
        return helper.make_model(
            graph,
            opset_imports=[helper.make_opsetid("", OPSET)],
            ir_version=IR_VERSION,
            producer_name="quantscope",
        )


class ClassifierBuilder(GraphBuilder):
    """Builds an ImageNet classifier from a checkpoint that uses PyTorch's names."""

    INPUT = "input"

    def __init__(self, weights: Mapping[str, np.ndarray]) -> None:
        super().__init__()
        self.weights = weights

    def stored_conv(self, name: str, x: str) -> str:
        return self.conv(name, x, self.weights[f"{name}.weight"], self.weights[f"{name}.bias"])

    def normalised_conv(
        self, name: str, norm: str, x: str, *, stride: int = 1, depthwise: bool = False
    ) -> str:
        """The convolution `name` with the batch normalisation `norm` folded into it."""
        gamma, beta, mean, variance = (
            self.weights[f"{norm}.{part}"].astype(np.float64)
            for part in ("weight", "bias", "running_mean", "running_var")
        )
        gain = gamma / np.sqrt(variance + BATCH_NORM_EPSILON)
        weight = self.weights[f"{name}.weight"] * gain[:, None, None, None]
        group = len(weight) if depthwise else 1
        return self.conv(name, x, weight, beta - mean * gain, stride=stride, group=group)

    def classifier(self, name: str, layer: str, pooled: str) -> onnx.ModelProto:
        """The finished model, ending in the linear `layer` over features of [N, C, 1, 1]."""
        weight, bias = self.weights[f"{layer}.weight"], self.weights[f"{layer}.bias"]
        logits = self.node(
            "Gemm",
            "logits",
            self.node("Flatten", "features", pooled),
            self.constant(f"{layer}.weight", weight),
            self.constant(f"{layer}.bias", bias),
            transB=1,
        )
        return self.model(
            name, {self.INPUT: ["batch", 3, 224, 224]}, {logits: ["batch", len(bias)]}
        )


def _describe(shapes: Mapping[str, Shape]) -> list[onnx.ValueInfoProto]:
    return [
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)
        for name, shape in shapes.items()
    ]
