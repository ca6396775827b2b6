"""Rewiring a copy of a model, with its indexes kept true at every step."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, helper, numpy_helper

from quantscope.graph.model import Model, graphs_in, inputs_of, set_nodes, subgraphs_of


class Surgery:
    """`model` is left as it is. `producers` and `consumers` follow the changes to its copy."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._draft = model.draft()
        self.graph = self._draft.graph
        self.outputs = model.outputs
        self.producers: dict[str, NodeProto] = {}
        self.consumers: dict[str, list[NodeProto]] = defaultdict(list)
        self._nodes: dict[int, NodeProto] = {}
        self._reads: dict[int, list[str]] = {}
        self._retyped: set[str] = set()
        for node in self.graph.node:
            self._link(node)
        self._origins = dict(self.producers)
        self._taken = {*model.initializers, *_names_in(self.graph)}

    def origin(self, name: str) -> NodeProto:
        """The node that made this tensor in `model`, whatever has become of both since."""
        return self._origins[name]

    def fresh(self, name: str) -> str:
        """This name, or one like it that no tensor or node has."""
        unused, number = name, 1
        while unused in self._taken:
            number += 1
            unused = f"{name}_{number}"
        self._taken.add(unused)
        return unused

    def constant(self, name: str) -> np.ndarray | None:
        if name in self.model.initializers or name not in self._draft.initializers:
            return self.model.constant(name)
        return numpy_helper.to_array(self._draft.initializers[name])

    def store(self, name: str, array: Any) -> str:
        """Add an initializer. Existing ones never change, as other nodes may share them."""
        name = self.fresh(name)
        self._draft.initializers[name] = numpy_helper.from_array(np.asarray(array), name)
        return name

    def add(self, op_type: str, inputs: Sequence[str], output: str, **attributes: Any) -> str:
        name = self.fresh(f"{output}_{op_type}")
        self._link(helper.make_node(op_type, inputs, [output], name, **attributes))
        return output

    def add_like(self, node: NodeProto, inputs: Sequence[str], outputs: Sequence[str]) -> None:
        name = self.fresh(f"{outputs[0]}_{node.op_type}")
        twin = helper.make_node(node.op_type, inputs, outputs, name, domain=node.domain)
        twin.attribute.extend(node.attribute)
        self._link(twin)

    def add_input(self, name: str, element_type: int, shape: Sequence[int]) -> str:
        name = self.fresh(name)
        self.graph.input.append(helper.make_tensor_value_info(name, element_type, shape))
        return name

    def remove(self, node: NodeProto) -> None:
        self._unlink(node)
        self._retyped.update(node.output)
        del self._nodes[id(node)]

    @contextmanager
    def changing(self, node: NodeProto) -> Iterator[None]:
        """Change a node's inputs and outputs inside this block. It keeps its place in the order."""
        self._unlink(node)
        yield
        self._link(node)

    def redirect(self, node: NodeProto, old: str, new: str) -> None:
        """Make a node, and any subgraph that it has, read one tensor in place of another."""
        graphs = [graph for subgraph in subgraphs_of(node) for graph in graphs_in(subgraph)]
        with self.changing(node):
            for reader in (node, *(inner for graph in graphs for inner in graph.node)):
                reader.input[:] = [new if name == old else name for name in reader.input]

    def retype(self, name: str, element_type: int = TensorProto.FLOAT) -> None:
        """State a tensor's new type if it is an input or an output, and forget the old one."""
        self._retyped.add(name)
        for value in (*self.graph.input, *self.graph.output):
            if value.name == name:
                value.type.tensor_type.elem_type = element_type

    def finished(self, keep: Sequence[str] = ()) -> Model:
        """The result, in running order, with only what its outputs and `keep` need."""
        needed, nodes = {*keep, *(value.name for value in self.graph.output)}, []
        for node in reversed(self._in_order()):
            if not needed.isdisjoint(node.output):
                needed.update(self._reads[id(node)], filter(None, node.output))
                nodes.append(node)
        initializers = self._draft.initializers
        unused = initializers.keys() - needed
        for name in unused:
            del initializers[name]
        for values, stale in (
            (self.graph.input, unused),
            (self.graph.value_info, self._retyped | (self._taken - needed)),
        ):
            for index in reversed([i for i, value in enumerate(values) if value.name in stale]):
                del values[index]
        set_nodes(self.graph, nodes[::-1])
        return self._draft

    def _in_order(self) -> list[NodeProto]:
        """Each new node goes just before its first reader, so that the others keep their order."""
        placed: dict[int, NodeProto] = {}

        def place(node: NodeProto) -> None:
            for name in self._reads[id(node)]:
                if name in self.producers and id(self.producers[name]) not in placed:
                    place(self.producers[name])
            placed[id(node)] = node

        for node in self._nodes.values():
            place(node)
        return list(placed.values())

    def _link(self, node: NodeProto) -> None:
        self._nodes[id(node)] = node
        self._reads[id(node)] = reads = inputs_of(node)
        for name in node.output:
            self.producers[name] = node
        for name in reads:
            self.consumers[name].append(node)

    def _unlink(self, node: NodeProto) -> None:
        for name in node.output:
            self.producers.pop(name, None)
        for name in self._reads.pop(id(node)):
            self.consumers[name] = [other for other in self.consumers[name] if other is not node]


def _names_in(graph: GraphProto) -> Iterator[str]:
    """A subgraph may not define a name that the graphs around it have."""
    for each in graphs_in(graph):
        yield from (value.name for value in (*each.input, *each.initializer))
        for node in each.node:
            yield from (node.name, *node.output)
