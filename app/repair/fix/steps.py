"""Running a model a layer at a time, so that any tensor can be read or replaced on the way."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypeVar

import numpy as np
from onnx import ModelProto, NodeProto, ValueInfoProto, helper

from quantscope.cancel import Cancel
from quantscope.compare.streaming import in_order, threads_per_model
from quantscope.graph.model import Model, inputs_of
from quantscope.runtimes.providers import Provider
from quantscope.runtimes.session import Session

Values: TypeAlias = dict[str, Any]
Progress: TypeAlias = Callable[[str, int, int], None]
Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


@dataclass(frozen=True)
class Work:
    """Where long work tells of its progress, and learns that it should stop."""

    progress: Progress = lambda stage, done, total: None
    cancel: Cancel = field(default_factory=Cancel)

    def counting(self, stage: str, items: Sequence[Item]) -> Iterator[Item]:
        self.progress(stage, 0, len(items))
        for done, item in enumerate(items, 1):
            self.cancel.check()
            yield item
            self.progress(stage, done, len(items))

    def map(
        self, stage: str, task: Callable[[Item], Outcome], items: Sequence[Item], size: int = 0
    ) -> Iterator[Outcome]:
        """On several cores, in order. `size` is the memory that one task takes, in bytes."""
        with closing(in_order(task, items, size)) as futures:
            for _ in self.counting(stage, items) if stage else items:
                yield next(futures)[1].result()


class Step:
    """A few nodes as a model of their own, which opens when the types of its inputs are seen."""

    def __init__(self, model: Model, nodes: Sequence[NodeProto]) -> None:
        self.model, self.nodes = model, nodes
        made = [name for node in nodes for name in node.output if name]
        self._reads = list(dict.fromkeys(name for node in nodes for name in inputs_of(node)))
        self.inputs = [n for n in self._reads if n not in model.initializers and n not in made]
        self.outputs = [name for name in made if name not in self._reads]
        self._opening = threading.Lock()
        self._session: Session | None = None

    def run(self, values: Mapping[str, Any], cancel: Cancel | None = None) -> Values:
        feeds = {name: values[name] for name in self.inputs}
        with self._opening:
            if self._session is None:
                # An arena for each step would keep the memory of every tensor of the model.
                alone = self._alone(feeds)
                self._session = Session(alone, Provider(), threads_per_model(), arena=False)
        return self._session.run(feeds, self.outputs, cancel)

    def _alone(self, feeds: Values) -> Model:
        graph = helper.make_graph(
            self.nodes,
            "step",
            [_declared(name, value) for name, value in feeds.items()],
            [ValueInfoProto(name=name) for name in self.outputs],
        )
        whole = self.model.skeleton
        skeleton = ModelProto(
            graph=graph, ir_version=whole.ir_version, opset_import=whole.opset_import
        )
        stored = self.model.initializers
        return Model(self.model.name, skeleton, {n: stored[n] for n in self._reads if n in stored})


class Program:
    """A model's steps in running order. `spent[i]` names what no step after the i-th reads."""

    def __init__(self, model: Model, joined: Iterable[Sequence[NodeProto]] = ()) -> None:
        groups = {node.output[0]: nodes for nodes in joined for node in nodes}
        grouped = (groups.get(node.output[0], [node]) for node in model.graph.node)
        self.model = model
        self.steps = [
            Step(model, nodes)
            for node, nodes in zip(model.graph.node, grouped, strict=True)
            if node.output[0] == nodes[-1].output[0]
        ]
        last = {n: i for i, step in enumerate(self.steps) for n in (*step.inputs, *step.outputs)}
        self.spent: list[list[str]] = [[] for _ in self.steps]
        for name, index in last.items():
            self.spent[index].append(name)

    def tensors(
        self, feeds: Values, cancel: Cancel, alter: Callable[[Values], Values] = dict
    ) -> Iterator[tuple[str, Any]]:
        """Every input and result in turn, holding only those that are still to be read.

        Later steps read what `alter` makes of each step's results.
        """
        values = alter(feeds)
        yield from feeds.items()
        for step, spent in zip(self.steps, self.spent, strict=True):
            made = step.run(values, cancel)
            yield from made.items()
            values.update(alter(made))
            for name in spent:
                del values[name]

    def peak_bytes(self, values: Values) -> int:
        """The most that is alive at once in the run that gave these values."""
        alive = peak = size_of(values[value.name] for value in self.model.inputs)
        for step, spent in zip(self.steps, self.spent, strict=True):
            alive += size_of(values[name] for name in step.outputs)
            peak = max(peak, alive)
            alive -= size_of(values[name] for name in spent)
        return peak


def size_of(arrays: Iterable[Any]) -> int:
    return sum(getattr(array, "nbytes", 0) for array in arrays)


def is_real(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype == np.float32


def spread(items: Sequence[Item], most: int) -> list[Item]:
    """At most this many, from all along the list, since neighbours tend to be alike."""
    count = min(len(items), max(most, 1))
    return [items[index * len(items) // count] for index in range(count)]


def _declared(name: str, value: Any) -> ValueInfoProto:
    if isinstance(value, list):
        element = helper.np_dtype_to_tensor_dtype(value[0].dtype if value else np.dtype("f4"))
        return helper.make_tensor_sequence_value_info(name, element, None)
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), None)
