"""An ONNX model, held so that it can be edited without copying its weights."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper, numpy_helper

from quantscope.errors import ModelError

# Shape inference reads constants such as a Reshape's target. It never needs one larger than this.
_SMALL = 64


@dataclass(frozen=True, eq=False)
class Model:
    """`skeleton` has the nodes in running order, and no initializers of its main graph."""

    name: str
    skeleton: ModelProto
    initializers: dict[str, TensorProto]
    path: Path | None = None

    @property
    def graph(self) -> GraphProto:
        return self.skeleton.graph

    @property
    def opset(self) -> int:
        versions = [s.version for s in self.skeleton.opset_import if s.domain in ("", "ai.onnx")]
        return max(versions, default=0)

    @property
    def metadata(self) -> dict[str, str]:
        # Protobuf hands over text that is not UTF-8 as bytes.
        entries = self.skeleton.metadata_props
        return {entry.key: entry.value for entry in entries if isinstance(entry.value, str)}

    @property
    def folder(self) -> str:
        """Where external data is looked for."""
        return str(self.path.parent) if self.path else ""

    @property
    def files(self) -> list[Path]:
        """The model's own file and its external data."""
        return [self.path, *self.external_files] if self.path else []

    @property
    def external_files(self) -> dict[Path, int]:
        """Each file of external data, with the number of bytes that the model expects of it."""
        lengths: dict[Path, int] = {}
        for tensor in (*self.initializers.values(), *tensors_in(self.graph)):
            if entries := {entry.key: str(entry.value) for entry in tensor.external_data}:
                file = Path(self.folder, entries.get("location", ""))
                span = (entries.get(key, "") for key in ("offset", "length"))
                end = sum(int(number) for number in span if number.isdecimal())
                lengths[file] = max(end, lengths.get(file, 0))
        return lengths

    @cached_property
    def inputs(self) -> list[onnx.ValueInfoProto]:
        return [value for value in self.graph.input if value.name not in self.initializers]

    @cached_property
    def outputs(self) -> list[str]:
        return [value.name for value in self.graph.output]

    @cached_property
    def producers(self) -> dict[str, NodeProto]:
        return {name: node for node in self.graph.node for name in node.output if name}

    @cached_property
    def consumers(self) -> Mapping[str, list[NodeProto]]:
        """A node appears once for each of its inputs that the tensor feeds."""
        consumers = defaultdict(list)
        for node in self.graph.node:
            for name in inputs_of(node):
                consumers[name].append(node)
        return consumers

    def without_weights(self) -> ModelProto:
        """The model with its large initializers as inputs, for questions about structure alone."""
        light = self.draft().skeleton
        declared = {value.name for value in light.graph.input}
        for name, tensor in self.initializers.items():
            if math.prod(tensor.dims) <= _SMALL and not tensor.external_data:
                light.graph.initializer.append(tensor)
            elif name not in declared:
                value = helper.make_tensor_value_info(name, tensor.data_type, tensor.dims)
                light.graph.input.append(value)
        return light

    @cached_property
    def typed_graph(self) -> GraphProto:
        """The graph with every type that inference can find, subgraphs included."""
        light = self.without_weights()
        try:
            return onnx.shape_inference.infer_shapes(light).graph
        except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
            # ONNX Runtime is more lenient, and gives its own message where it is not.
            return light.graph

    @cached_property
    def types(self) -> dict[str, int]:
        """The ONNX element type of each tensor, where it can be told."""
        types = {}
        for graph in graphs_in(self.typed_graph):
            types.update({tensor.name: tensor.data_type for tensor in graph.initializer})
            for value in (*graph.input, *graph.value_info, *graph.output):
                if value.type.tensor_type.elem_type:
                    types[value.name] = value.type.tensor_type.elem_type
            for node in graph.node:
                name = node.output[0]
                if name and name not in types and (inherited := _inherited_type(node, types)):
                    types[name] = inherited
        return types

    def constant(self, name: str) -> np.ndarray | None:
        """The value of an initializer or a Constant node, seen through Identity and Cast."""
        casts = []
        while (node := self.producers.get(name)) and node.op_type in ("Identity", "Cast"):
            casts += [attribute(node, "to")] * (node.op_type == "Cast")
            name = node.input[0]
        array = self._stored(name)
        with np.errstate(all="ignore"):
            while casts and array is not None:
                array = array.astype(helper.tensor_dtype_to_np_dtype(casts.pop()))
        return array

    def _stored(self, name: str) -> np.ndarray | None:
        if name in self.initializers:
            return self.array(self.initializers[name])
        node = self.producers.get(name)
        if node is None or node.op_type != "Constant":
            return None
        value = helper.get_attribute_value(node.attribute[0])
        if isinstance(value, TensorProto):
            return self.array(value)
        floating = node.attribute[0].name.startswith("value_float")
        return np.asarray(value, np.float32 if floating else None)

    def array(self, tensor: TensorProto) -> np.ndarray:
        try:
            if tensor.external_data:
                # Reading fills the proto with the data; this copy keeps the model light.
                stub, tensor = tensor, TensorProto()
                tensor.CopyFrom(stub)
            return numpy_helper.to_array(tensor, self.folder)
        except (ValueError, TypeError, KeyError, OSError, onnx.checker.ValidationError) as cause:
            detail = str(cause).partition(" Failed to")[0]
            raise ModelError(
                f"{self.name}: the data of '{tensor.name}' is damaged ({detail}). "
                "Copy or export the model again."
            ) from cause

    def draft(self) -> "Model":
        """A copy to edit. Finish editing before asking it for any index, as those are cached."""
        skeleton = ModelProto()
        skeleton.CopyFrom(self.skeleton)
        return replace(self, skeleton=skeleton, initializers=dict(self.initializers))

    def serialized(self) -> bytes:
        """The whole model. External data stays in its files."""
        # Protobuf merges messages that are joined end to end.
        holders = (ModelProto(graph={"initializer": [t]}) for t in self.initializers.values())
        return b"".join(
            [self.skeleton.SerializeToString(), *(h.SerializeToString() for h in holders)]
        )


def named_apart(models: Sequence[Model]) -> list[Model]:
    """Exporters like to call every file model.onnx, so namesakes get their folder or a number."""
    for label in (_with_folder, "{0.name} #{1}".format):
        names = Counter(model.name for model in models)
        renamed = [
            replace(model, name=label(model, number)) if names[model.name] > 1 else model
            for number, model in enumerate(models, 1)
        ]
        if len({model.name for model in renamed}) == len(models):
            break
    return renamed


def _with_folder(model: Model, _number: int) -> str:
    return f"{model.path.parent.name}/{model.name}" if model.path else model.name


def attribute(node: NodeProto, name: str, default: Any = None) -> Any:
    found = next((entry for entry in node.attribute if entry.name == name), None)
    return default if found is None else helper.get_attribute_value(found)


def _inherited_type(node: NodeProto, types: Mapping[str, int]) -> int | None:
    """Inference stops at vendors' operators, which nearly always keep their input's type."""
    if node.domain or not onnx.defs.has(node.op_type):
        return None if "Quantize" in node.op_type else types.get(input_at(node, 0))
    schema = onnx.defs.get_schema(node.op_type)
    formal = zip(node.input, schema.inputs, strict=False)
    alike = (name for name, given in formal if given.type_str == schema.outputs[0].type_str)
    return attribute(node, "to") or types.get(next(alike, ""))


def input_at(node: NodeProto, position: int) -> str:
    """The name of an optional input, or an empty string."""
    return node.input[position] if position < len(node.input) else ""


def subgraphs_of(node: NodeProto) -> list[GraphProto]:
    return [entry.g for entry in node.attribute if entry.type == entry.GRAPH]


def graphs_in(graph: GraphProto) -> Iterator[GraphProto]:
    yield graph
    for node in graph.node:
        for subgraph in subgraphs_of(node):
            yield from graphs_in(subgraph)


def nodes_in(nodes: Iterable[NodeProto]) -> Iterator[NodeProto]:
    """These nodes, each followed by those of its subgraphs."""
    for node in nodes:
        yield node
        for subgraph in subgraphs_of(node):
            yield from nodes_in(subgraph.node)


def tensors_in(graph: GraphProto) -> Iterator[TensorProto]:
    """Initializers and tensor attributes, subgraphs included."""
    for each in graphs_in(graph):
        yield from each.initializer
        for node in each.node:
            yield from (a.t for a in node.attribute if a.type == a.TENSOR)


def inputs_of(node: NodeProto) -> list[str]:
    """A node's inputs, with the outer tensors that its subgraphs read."""
    names = [name for name in node.input if name]
    for graph in subgraphs_of(node):
        local = {value.name for value in (*graph.input, *graph.initializer)}
        local.update(name for inner in graph.node for name in inner.output)
        read = [name for inner in graph.node for name in inputs_of(inner)]
        read += [value.name for value in graph.output]
        names += [name for name in dict.fromkeys(read) if name not in local]
    return names


def set_nodes(graph: GraphProto, nodes: list[NodeProto]) -> None:
    holder = GraphProto(node=nodes)
    del graph.node[:]
    graph.node.extend(holder.node)
