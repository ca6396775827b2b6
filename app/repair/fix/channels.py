"""Finding the channels that can be rescaled in the weights alone, at no cost in time.

A gain that one layer puts on a channel passes unchanged through Relu, pooling, sums and shuffles,
and the next layers can divide it out. Each such channel gets a number, which is followed through
the graph.
"""

from collections import ChainMap, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from quantscope.graph.model import attribute, input_at
from quantscope.graph.operators import MOVING
from quantscope.repair.fix.layers import Layer
from quantscope.repair.fix.steps import Program, Step, Values
from quantscope.repair.fix.survey import Place

Member = TypeVar("Member", bound=Hashable)

# Each element of the result is one of the data's.
PICKING = (
    *MOVING,
    "Flatten",
    "Identity",
    "Concat",
    "Split",
    "Gather",
    "DepthToSpace",
    "SpaceToDepth",
)
_POOLING = ("MaxPool", "AveragePool", "GlobalAveragePool", "GlobalMaxPool")
_IN_PLACE = (*_POOLING, "Relu", "LeakyRelu", "PRelu", "Resize", "Pad", "Dropout", "Div")
_REDUCING = ("ReduceMean", "ReduceMax", "ReduceSum")
_JOINING = ("Add", "Sub", "Sum", "Max", "Min")
_FIXED = ""


class Sets(Generic[Member]):
    """Disjoint sets, each known by one of its members."""

    def __init__(self) -> None:
        self._parents: dict[Member, Member] = {}

    def find(self, member: Member) -> Member:
        while (parent := self._parents.get(member, member)) != member:
            self._parents[member] = self._parents.get(parent, parent)
            member = self._parents[member]
        return member

    def join(self, members: Iterable[Member]) -> None:
        first, *others = map(self.find, members)
        self._parents.update((other, first) for other in others)


@dataclass(frozen=True)
class Stream:
    """Tensors whose channels share gains. Each channel has an index among `size`.

    `channels` lists them for the tensors surveyed. `tensors` has them for all, shaped to broadcast.
    """

    writers: list[Layer]
    readers: list[Layer]
    channels: dict[Place, np.ndarray]
    tensors: dict[str, np.ndarray]
    size: int


def streams(
    program: Program, layers: Sequence[Layer], places: Iterable[Place], values: Values
) -> list[Stream]:
    """`values` are the tensors of one run. Each stream gives the channels of its `places`."""
    tracer = _Tracer(values)
    by_result = {layer.result: layer for layer in layers if layer.is_matrix}
    for step in program.steps:
        tracer.follow(step, by_result.get(step.outputs[0]))
    tracer.fix(program.model.outputs)
    members = defaultdict(list)
    for place in dict.fromkeys(places):
        if tracer.along(place) is None:
            tracer.fix([place.name])
    for place in dict.fromkeys(places):
        if tracer.tensors.find(place.name) != tracer.tensors.find(_FIXED):
            members[tracer.tensors.find(place.name)].append(place)
    numbered = defaultdict(list)
    for name in tracer.numbers:
        numbered[tracer.tensors.find(name)].append(name)
    near = defaultdict(list)
    for layer in by_result.values():
        for root in {tracer.tensors.find(name) for name in (layer.node.input[0], layer.result)}:
            near[root].append(layer)
    return [tracer.stream(own, numbered[root], near[root]) for root, own in members.items()]


class _Tracer:
    """`numbers` holds, for each tensor that may take gains, an array that broadcasts against it."""

    def __init__(self, values: Values) -> None:
        self.numbers: dict[str, np.ndarray] = {}
        self.tensors, self.channels = Sets[str](), Sets[int]()
        self._values, self._count = values, 0

    def fix(self, names: Iterable[str]) -> None:
        self.tensors.join([_FIXED, *names])

    def along(self, place: Place) -> np.ndarray | None:
        """A number for each channel, unless the tensor's numbers vary along another axis."""
        numbers = self.numbers.get(place.name)
        if numbers is None or place.axis is None or numbers.size != numbers.shape[place.axis]:
            return None
        return np.broadcast_to(numbers.ravel(), self._values[place.name].shape[place.axis])

    def stream(self, places: list[Place], numbered: list[str], layers: list[Layer]) -> Stream:
        """Of the tensors that are `numbered` together, and the layers that may touch them."""
        find = np.vectorize(self.channels.find)
        found = {name: find(self.numbers[name]) for name in numbered}
        distinct = np.unique(np.concatenate([own.ravel() for own in found.values()]))
        tensors = {name: distinct.searchsorted(own) for name, own in found.items()}
        channels = {p: np.ravel(distinct.searchsorted(find(self.along(p)))) for p in places}
        names = {place.name for place in places}
        writers = [layer for layer in layers if layer.result in names]
        readers = [layer for layer in layers if layer.node.input[0] in names]
        tensors |= {layer.node.output[0]: tensors[layer.result] for layer in writers}
        return Stream(writers, readers, channels, tensors, len(distinct))

    def follow(self, step: Step, layer: Layer | None) -> None:
        node = step.nodes[0]
        if layer:
            self.fix(name for name in step.inputs if name != node.input[0])
            if layer.bias or not input_at(node, 2):
                self._number(layer)
            return
        if node.op_type in ("Shape", "Size"):
            return
        carriers = self._carriers(step)
        made = None
        if carriers and all(name in self.numbers for name in carriers) and not node.domain:
            made = self._passed(step, carriers)
        self.fix(name for name in step.inputs if not made or name not in carriers)
        if made:
            self.numbers.update(made)
            self.tensors.join([*carriers, *made])

    def _number(self, layer: Layer) -> None:
        shape = np.ones(self._values[layer.result].ndim, int)
        shape[layer.result_axis] = size = self._values[layer.result].shape[layer.result_axis]
        self.numbers[layer.result] = np.arange(self._count, self._count + size).reshape(shape)
        self._count += size

    def _carriers(self, step: Step) -> list[str]:
        """The inputs whose gains reach the result. In a product, that is the larger one's."""
        node = step.nodes[0]
        if node.op_type in (*_JOINING, "Concat"):
            return list(node.input)
        if len(set(node.input[:2])) < len(node.input[:2]):
            return []
        if node.op_type == "Mul":
            return sorted(step.inputs, key=lambda name: -self._values[name].size)[:1]
        return list(node.input[:1])

    def _passed(self, step: Step, carriers: list[str]) -> dict[str, np.ndarray] | None:
        node, result = step.nodes[0], self._values[step.outputs[0]]
        numbers, source = self.numbers[carriers[0]], self._values[carriers[0]]
        varying = [axis for axis, size in enumerate(numbers.shape) if size > 1]
        if node.op_type in _JOINING:
            columns = np.broadcast_arrays(*(self.numbers[name] for name in carriers))
            for alike in np.stack(columns, axis=-1).reshape(-1, len(columns)).tolist():
                self.channels.join(alike)
            return {step.outputs[0]: columns[0]}
        if node.op_type in _REDUCING:
            axes = attribute(node, "axes", step.model.constant(input_at(node, 1)))
            reduced = tuple(int(axis) % source.ndim for axis in (() if axes is None else axes))
            if not reduced or not set(reduced).isdisjoint(varying):
                return None
            kept = result.ndim == source.ndim
            return {step.outputs[0]: numbers if kept else numbers.squeeze(reduced)}
        if node.op_type in (*_IN_PLACE, "Mul"):
            filling = input_at(node, 2) if node.op_type == "Pad" else ""
            same = result.ndim == source.ndim
            same = same and all(result.shape[axis] == source.shape[axis] for axis in varying)
            mixes = node.op_type in _POOLING and varying not in ([], [1])
            if not same or mixes or (filling and step.model.constant(filling) != 0):
                return None
            return {step.outputs[0]: numbers}
        return self._picked(step, carriers) if node.op_type in PICKING else None

    def _picked(self, step: Step, carriers: list[str]) -> dict[str, np.ndarray] | None:
        """Run the node on the numbers themselves, to see where it puts them."""
        if not all(self._values[name].size for name in (*carriers, *step.outputs)):
            return None
        given = {
            name: np.broadcast_to(self.numbers[name], self._values[name].shape).astype("f4", "C")
            for name in carriers
        }
        return {
            name: _compact(made) for name, made in step.run(ChainMap(given, self._values)).items()
        }


def _compact(numbers: np.ndarray) -> np.ndarray:
    for axis in range(numbers.ndim):
        first = numbers.take([0], axis)
        if (numbers == first).all():
            numbers = first
    return numbers.astype(np.int64)
