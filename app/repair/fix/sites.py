"""Where quantizers go, and the range that each needs."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TypeAlias

import numpy as np
from onnx import NodeProto

from quantscope.graph.model import Model, attribute, input_at, inputs_of
from quantscope.graph.saturation import EVERYTHING, told_apart
from quantscope.repair.fix.channels import PICKING, Sets
from quantscope.repair.fix.layers import Layer
from quantscope.repair.fix.steps import Values
from quantscope.repair.fix.survey import Extent, Place
from quantscope.tensors import Quantization


@dataclass(frozen=True)
class Site:
    """Tensors that share one quantizer, since each only rearranges the values of those before it.

    `layers` are the results of the layers that read them. With none, the site is there only so
    that a convolution can run as an integer kernel. `summed` says that it feeds an Add. A range
    wider than `limits` would be of no use.
    """

    tensors: tuple[str, ...]
    layers: tuple[str, ...]
    summed: bool
    size: float
    low: float
    high: float
    limits: tuple[float, float]
    symmetric: bool

    @property
    def name(self) -> str:
        return self.tensors[0]

    @cached_property
    def quantization(self) -> Quantization:
        if self.symmetric:
            return Quantization.of(_usable(max(-self.low, self.high) / 127), 0, "int8")
        scale = _usable((self.high - self.low) / 255)
        return Quantization.of(scale, round(-self.low / scale), "uint8")

    def narrowed(self, factor: float) -> "Site":
        end = max(-self.low, self.high) * factor
        return replace(self, low=max(self.low, -end), high=min(self.high, end))

    def widened(self, factor: float) -> "Site":
        low, high = np.clip([self.low * factor, self.high * factor], *self.limits).tolist()
        return replace(self, low=low, high=high)

    def rounded(self, values: np.ndarray) -> np.ndarray:
        """What a QuantizeLinear and its DequantizeLinear make of the values."""
        scale, zero_point = self.quantization.scale, int(self.quantization.zero_point)
        lowest, highest = self.quantization.code_range
        steps = np.asarray(values / scale)
        np.rint(steps, out=steps).clip(lowest - zero_point, highest - zero_point, out=steps)
        steps *= scale
        return steps


# Quantizers that are tried together, with everything else left in float.
Trial: TypeAlias = Sequence[Site]


def rounding_by(sites: Iterable[Site]) -> Callable[[Values], Values]:
    """A function that passes any tensors of these sites through their quantizers."""
    at = {name: site for site in sites for name in site.tensors}
    return lambda made: {n: at[n].rounded(a) if n in at else a for n, a in made.items()}


def places_of(model: Model, layers: Iterable[Layer]) -> list[Place]:
    """What has to be surveyed: each layer's inputs, and its result before and after any clamp."""
    places = []
    for layer in layers:
        places += [Place(name, layer.input_axis) for name in layer.activations]
        if layer.is_matrix:
            places += [Place(n, layer.result_axis) for n in (layer.result, _stored(model, layer))]
    return places


def sites_of(
    model: Model, layers: Sequence[Layer], extents: Mapping[Place, Extent], *, symmetric: bool
) -> list[Site]:
    """In running order. TensorRT, which takes the symmetric form, needs only the layers' inputs."""
    readers = defaultdict(list)
    for layer in layers:
        for name in layer.activations:
            readers[name].append(layer.result)
    chosen = set(readers)
    if not symmetric:
        # A last layer's result stays float: the user's answer is read from it.
        inner = upstream(model, readers)
        convolutions = (layer for layer in layers if layer.weight and layer.node.op_type == "Conv")
        chosen |= {_stored(model, layer) for layer in convolutions} & inner
    ends = {
        place.name: extent.best_range(symmetric=symmetric)[:2]
        for place, extent in extents.items()
        if place.name in chosen
    }
    sizes = {place.name: extent.size for place, extent in extents.items()}
    sites = []
    for tensors in _tied(model, chosen, set(readers)):
        limits = np.array([_limits(model, name) for name in tensors if name in ends])
        ranges = np.clip([ends[name] for name in tensors if name in ends], *limits.T[:, :, None])
        reading = tuple(dict.fromkeys(result for n in tensors for result in readers.get(n, ())))
        size = sum(sizes.get(name, 0) for name in tensors)
        summed = any(node.op_type == "Add" for n in tensors for node in model.consumers[n])
        (low, high), widest = ((float(a.min()), float(a.max())) for a in (ranges, limits))
        if tensors[0] not in model.producers:
            # Pixels have a known end, and often lie on the very grid that their range gives.
            widest = low, high
        sites.append(Site(tuple(tensors), reading, summed, size, low, high, widest, symmetric))
    return sites


def upstream(model: Model, names: Iterable[str]) -> set[str]:
    """These tensors, and all that they are computed from."""
    found = set(names)
    for node in reversed(model.graph.node):
        if not found.isdisjoint(node.output):
            found.update(inputs_of(node))
    return found


def clamp_of(model: Model, node: NodeProto | None) -> tuple[float, float] | None:
    if node is None or node.op_type not in ("Relu", "Clip"):
        return None
    if node.op_type == "Relu":
        return 0, np.inf
    low, high = (model.constant(input_at(node, position)) for position in (1, 2))
    return -np.inf if low is None else low.item(), np.inf if high is None else high.item()


def _stored(model: Model, layer: Layer) -> str:
    """The layer's result, or that of the clamp which an integer kernel would do for it."""
    readers = model.consumers[layer.result]
    alone = len(readers) == 1 and layer.result not in model.outputs
    return readers[0].output[0] if alone and clamp_of(model, readers[0]) else layer.result


def _tied(model: Model, chosen: set[str], read: set[str]) -> list[list[str]]:
    """Codes pass unchanged through nodes that only move them on their way to a layer."""
    moving = [node for node in model.graph.node if _moves(node)]
    leading = set(read)
    for node in reversed(moving):
        if not leading.isdisjoint(node.output):
            leading.update(_data(node))
    sets, quantized = Sets[str](), set(chosen)
    for node in moving:
        if quantized.issuperset(_data(node)) and not leading.isdisjoint(node.output):
            results = list(node.output if node.op_type == "Split" else node.output[:1])
            quantized.update(results)
            sets.join([*_data(node), *results])
    groups = defaultdict(list)
    for name in (*(value.name for value in model.inputs), *model.producers):
        if name in quantized:
            groups[sets.find(name)].append(name)
    return list(groups.values())


def _moves(node: NodeProto) -> bool:
    nearest = node.op_type == "Resize" and attribute(node, "mode", b"nearest") == b"nearest"
    return not node.domain and (nearest or node.op_type in PICKING)


def _data(node: NodeProto) -> list[str]:
    return list(node.input if node.op_type == "Concat" else node.input[:1])


def _limits(model: Model, name: str) -> tuple[float, float]:
    """As far as the tensor can reach and its readers can tell apart. Zero is always included."""
    telling = told_apart(model.consumers[name], nearly=True, clamp_of=partial(clamp_of, model))
    possible = clamp_of(model, model.producers.get(name)) or EVERYTHING
    return min(max(telling[0], possible[0]), 0), max(min(telling[1], possible[1]), 0)


def _usable(scale: float) -> float:
    """A tensor that was zero on every image still needs a scale."""
    return scale if scale > 1e-20 else 1 / 255
