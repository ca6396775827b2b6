"""The layers that multiply, each seen as a matrix for every group of channels."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from onnx import NodeProto, TensorProto

from quantscope.graph.model import Model, attribute, graphs_in, input_at

MULTIPLYING = ("Conv", "ConvTranspose", "Gemm", "MatMul")


@dataclass(frozen=True, eq=False)
class Layer:
    """`nodes` are the layer's own and, after a MatMul, the Add of its bias.

    `weight` and `bias` name initializers that nothing else reads, or are empty. A layer without a
    weight multiplies two activations, as attention does.
    """

    nodes: tuple[NodeProto, ...]
    activations: tuple[str, ...]
    weight: str = ""
    bias: str = ""
    weight_shape: tuple[int, ...] = ()

    @property
    def node(self) -> NodeProto:
        return self.nodes[0]

    @property
    def result(self) -> str:
        return self.nodes[-1].output[0]

    @property
    def is_matrix(self) -> bool:
        """Whether `as_matrix` and `rows` apply."""
        return bool(self.weight) and self.node.op_type != "ConvTranspose"

    @cached_property
    def groups(self) -> int:
        return attribute(self.node, "group", 1)

    @property
    def is_depthwise(self) -> bool:
        return self.groups > 1 and self.weight_shape[:2] == (self.groups, 1)

    @property
    def input_axis(self) -> int | None:
        """The axis of the input's channels, where the weights have one to match."""
        if not self.is_matrix:
            return None
        return 0 if attribute(self.node, "transA", 0) else self.result_axis

    @property
    def result_axis(self) -> int:
        return 1 if self.node.op_type.startswith("Conv") else -1

    @property
    def weight_axis(self) -> int:
        """The axis of the weight that runs over the result's channels."""
        return 0 if self.node.op_type == "Conv" or attribute(self.node, "transB", 0) else 1

    def as_matrix(self, weight: np.ndarray) -> np.ndarray:
        """[groups, taps, input channels, output channels], the order of the integer kernels."""
        weight = weight.T if self.weight_axis else weight
        grouped = weight.reshape(self.groups, len(weight) // self.groups, weight.shape[1], -1)
        return grouped.transpose(0, 3, 2, 1)

    def as_weight(self, matrix: np.ndarray) -> np.ndarray:
        shape = self.weight_shape[::-1] if self.weight_axis else self.weight_shape
        weight = matrix.transpose(0, 3, 2, 1).reshape(shape)
        return np.ascontiguousarray(weight.T if self.weight_axis else weight)

    def rows(self, x: np.ndarray, most: int, seed: int) -> np.ndarray:
        """What the matrix multiplies at random places: [groups, places, taps × input channels]."""
        random = np.random.default_rng(seed)
        if self.node.op_type != "Conv":
            flat = (x.T if self.input_axis == 0 else x).reshape(-1, x.shape[self.input_axis or 0])
            return flat[None, random.permutation(len(flat))[:most]]
        places, inside = self._windows(x.shape, most, random)
        patches = np.moveaxis(x, 1, 0).reshape(x.shape[1], -1).take(places, axis=1)
        if not inside.all():
            patches *= inside
        grouped = patches.reshape(self.groups, self.weight_shape[1], *places.shape)
        length = places.shape[1] * self.weight_shape[1]
        return grouped.transpose(0, 2, 3, 1).reshape(self.groups, len(places), length)

    def _windows(
        self, shape: tuple[int, ...], most: int, random: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Flat indices [places, taps], and which of them lie inside the padding.

        The stride is ignored: the windows that it skips are as good a sample as the others.
        """
        kernel, sizes = np.array(self.weight_shape[2:]), np.array(shape[2:])
        dilations = np.array(attribute(self.node, "dilations", [1] * len(kernel)))
        spans = (kernel - 1) * dilations
        same = attribute(self.node, "auto_pad", b"").startswith(b"SAME")
        pads = np.array(attribute(self.node, "pads", [0] * len(kernel))[: len(kernel)])
        pads = spans // 2 if same else pads
        grid = (shape[0], *np.maximum(sizes + 2 * pads - spans, 1))
        total = int(np.prod(grid))
        batch, *corner = np.unravel_index(random.choice(total, min(total, most), False), grid)
        taps = (
            np.indices(self.weight_shape[2:]).reshape(len(kernel), 1, -1) * dilations[:, None, None]
        )
        at = (np.array(corner) - pads[:, None])[:, :, None] + taps
        inside = ((at >= 0) & (at < sizes[:, None, None])).all(axis=0)
        return np.ravel_multi_index((batch[:, None], *at), (shape[0], *sizes), "clip"), inside


def layers_of(model: Model, real: set[str] | None = None) -> list[Layer]:
    """Of a prepared model. `real` names its float32 tensors, once a run has shown them."""
    nodes = (n for n in model.graph.node if n.op_type in MULTIPLYING and not n.domain)
    return [_layer(model, node) for node in nodes if real is None or node.input[0] in real]


def nested_layers(model: Model) -> int:
    subgraphs = list(graphs_in(model.graph))[1:]
    return sum(node.op_type in MULTIPLYING for graph in subgraphs for node in graph.node)


def _layer(model: Model, node: NodeProto) -> Layer:
    stored = model.initializers
    activations = tuple(dict.fromkeys(name for name in node.input[:2] if name not in stored))
    weight = stored.get(node.input[1])
    if weight is None or weight.data_type != TensorProto.FLOAT:
        return Layer((node,), activations)
    if node.op_type == "MatMul" and len(weight.dims) != 2:
        return Layer((node,), activations)
    nodes, bias = [node], input_at(node, 2)
    readers = model.consumers[node.output[0]]
    if node.op_type == "MatMul" and [reader.op_type for reader in readers] == ["Add"]:
        other = next(name for name in readers[0].input if name != node.output[0])
        fits = other in stored and list(stored[other].dims) == [weight.dims[1]]
        if fits and len(model.consumers[other]) == 1 and node.output[0] not in model.outputs:
            nodes, bias = [node, readers[0]], other
    bias = bias if bias in stored and len(stored[bias].dims) == 1 else ""
    return Layer(tuple(nodes), activations, node.input[1], bias, tuple(weight.dims))
