"""Rescaling unequal channels. The float model's outputs stay the same."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from quantscope.graph.gains import with_gains_recorded
from quantscope.graph.model import Model
from quantscope.graph.surgery import Surgery
from quantscope.repair.fix.channels import Stream
from quantscope.repair.fix.gains import Choice, Gained, Reader, best_gains
from quantscope.repair.fix.layers import Layer
from quantscope.repair.fix.prepare import with_arrays
from quantscope.repair.fix.steps import Work
from quantscope.repair.fix.survey import Extent, Place, along

# The least fall in a layer's noise that is worth a change of weights, a Mul among other float
# nodes, and a Mul that breaks a run of integer kernels.
_WORTH_WEIGHTS, _WORTH_A_NODE, _WORTH_A_BREAK = 1.1, 1.6, 3
_ON_INTEGERS = ("Conv", "Relu", "Clip", "Add", "MaxPool", "Concat")
_QUIET = 3e-5


@dataclass(frozen=True)
class Equalised:
    """`gains` has each tensor that now holds its old values times these, which broadcast."""

    model: Model
    extents: dict[Place, Extent]
    gains: dict[str, np.ndarray]
    gained: list[Gained]


def equalise(
    model: Model,
    layers: Sequence[Layer],
    streams: Sequence[Stream],
    extents: Mapping[Place, Extent],
    shapes: Mapping[str, tuple[int, ...]],
    work: Work,
    *,
    symmetric: bool,
) -> Equalised:
    """In the weights where channels form a stream, then by a Mul where they still differ."""
    state = _State(model, extents, symmetric)
    for stream in work.counting("Balancing channels", streams):
        state.balance(stream)
    readers = defaultdict(list)
    for layer in layers:
        if layer.is_matrix:
            readers[input_of(layer)].append(layer)
    surgery = Surgery(model)
    for place in work.counting("Balancing inputs", list(readers)):
        state.multiply(surgery, place, readers[place], shapes)
    balanced = with_arrays(surgery.finished(), state.arrays)
    balanced = with_gains_recorded(balanced, state.gains)
    return Equalised(balanced, state.extents, state.gains, state.gained)


def input_of(layer: Layer) -> Place:
    return Place(layer.node.input[0], layer.input_axis)


def result_of(layer: Layer) -> Place:
    return Place(layer.result, layer.result_axis)


class _State:
    def __init__(self, model: Model, extents: Mapping[Place, Extent], symmetric: bool) -> None:
        self.extents, self._model, self._symmetric = dict(extents), model, symmetric
        self.arrays: dict[str, np.ndarray] = {}
        self.gains: dict[str, np.ndarray] = {}
        self.gained: list[Gained] = []

    def balance(self, stream: Stream) -> None:
        if not stream.readers:
            return
        seen = np.zeros((2, stream.size))
        for place, channels in stream.channels.items():
            # What a Relu is about to cut off is never stored.
            if {node.op_type for node in self._model.consumers[place.name]} != {"Relu"}:
                np.maximum.at(seen.T, channels, self.extents[place].seen.T)
        readers = [self._reader(r, stream.channels[input_of(r)]) for r in stream.readers]
        choice = best_gains(seen, readers, symmetric=self._symmetric)
        if choice.before <= choice.after * _WORTH_WEIGHTS:
            return
        for layer in stream.writers:
            self._multiply_result(layer, choice.gains[stream.channels[result_of(layer)]])
        for layer in stream.readers:
            self._divide_input(layer, choice.gains[stream.channels[input_of(layer)]])
        for place, channels in stream.channels.items():
            self.extents[place] = self.extents[place].scaled(choice.gains[channels])
        self.gains |= {name: choice.gains[indices] for name, indices in stream.tensors.items()}
        self._record(stream.readers[0].node.input[0], choice, by_multiplying=False)

    def multiply(
        self,
        surgery: Surgery,
        place: Place,
        layers: Sequence[Layer],
        shapes: Mapping[str, tuple[int, ...]],
    ) -> None:
        extent, shape = self.extents[place], shapes[place.name]
        readers = [self._reader(layer, np.arange(len(extent.variance))) for layer in layers]
        choice = best_gains(extent.seen, readers, symmetric=self._symmetric)
        producer = self._model.producers.get(place.name)
        interrupts = producer is not None and producer.op_type in _ON_INTEGERS
        worth = _WORTH_A_BREAK if interrupts else _WORTH_A_NODE
        if choice.before <= max(choice.after * worth, _QUIET * len(layers)):
            return
        assert place.axis is not None
        factors = along(choice.gains, place.axis, len(shape)).astype(np.float32)
        name = _multiplied(surgery, place.name, factors, len(layers), shapes)
        for layer in layers:
            self._divide_input(layer, choice.gains)
            node = surgery.origin(layer.node.output[0])
            with surgery.changing(node):
                node.input[0] = name
        self.extents[Place(name, place.axis)] = extent.scaled(choice.gains)
        self.gains[name] = factors * self.gains.get(place.name, 1)
        self._record(place.name, choice, by_multiplying=True)

    def _record(self, name: str, choice: Choice, *, by_multiplying: bool) -> None:
        spread = float(choice.gains.max() / choice.gains.min())
        benefit = float(10 * np.log10(choice.before / max(choice.after, 1e-30)))
        self.gained.append(Gained(name, spread, benefit, by_multiplying))

    def _array(self, name: str) -> np.ndarray:
        stored = self._model.initializers[name]
        return self.arrays[name] if name in self.arrays else self._model.array(stored)

    def _reader(self, layer: Layer, channels: np.ndarray) -> Reader:
        matrix = layer.as_matrix(self._array(layer.weight))
        return Reader(
            matrix, self.extents[input_of(layer)], self.extents[result_of(layer)], channels
        )

    def _divide_input(self, layer: Layer, gains: np.ndarray) -> None:
        matrix = layer.as_matrix(self._array(layer.weight))
        divisors = gains.reshape(layer.groups, 1, -1, 1).astype(np.float32)
        self.arrays[layer.weight] = layer.as_weight(matrix / divisors)

    def _multiply_result(self, layer: Layer, gains: np.ndarray) -> None:
        weight, gains = self._array(layer.weight), gains.astype(np.float32)
        self.arrays[layer.weight] = weight * along(gains, layer.weight_axis, weight.ndim)
        if layer.bias:
            self.arrays[layer.bias] = self._array(layer.bias) * gains


def _multiplied(
    surgery: Surgery,
    name: str,
    factors: np.ndarray,
    readers: int,
    shapes: Mapping[str, tuple[int, ...]],
) -> str:
    """A tensor that holds `name` times the factors. A gated one is scaled through its gate."""
    stored = surgery.store(f"{name}_gains", factors)
    producer = surgery.producers.get(name)
    alone = len(surgery.consumers[name]) == readers and name not in surgery.outputs
    if producer is not None and producer.op_type == "Mul" and alone:
        gate, gated = sorted(producer.input, key=lambda each: np.prod(shapes.get(each, ())))
        if np.prod(shapes.get(gate, ())) < np.prod(shapes[name]):
            scaled = surgery.add("Mul", [gate, stored], surgery.fresh(f"{gate}_balanced"))
            with surgery.changing(producer):
                producer.input[:] = gated, scaled
            return name
    return surgery.add("Mul", [name, stored], surgery.fresh(f"{name}_balanced"))
