"""What the rest of the code takes for granted about a graph. Damage can break any of it."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from graphlib import CycleError, TopologicalSorter

import onnx
from onnx import GraphProto, ModelProto, NodeProto, helper

from quantscope.graph.bodies import CONTROL_FLOW
from quantscope.graph.model import graphs_in, inputs_of, nodes_in

MAX_NODES = 10**6

_TYPES = frozenset(helper.get_all_tensor_dtypes())


def faults_of(proto: ModelProto) -> Iterator[str]:
    """Phrases that follow the model's name. Each check relies on those before: take the first.

    ONNX's own checker would refuse many files that run, such as those with unsorted nodes.
    """
    graphs = list(graphs_in(proto.graph))
    # Protobuf hands over text that is not UTF-8 as bytes.
    names = [*(s.domain for s in proto.opset_import), *(n for g in graphs for n in _names(g))]
    if not all(isinstance(name, str) for name in names):
        yield "has a name that is not UTF-8 text"
    context = onnx.checker.C.CheckerContext()
    context.ir_version = onnx.IR_VERSION
    versions = {entry.domain: entry.version for entry in proto.opset_import}
    context.opset_imports = {"": min(versions.get("", versions.get("ai.onnx", 0)), 2**16)}
    for graph in graphs:
        yield from _type_faults(graph)
        for node in graph.node:
            yield from _node_faults(node, context)
    yield from _edge_faults(proto.graph)


def inlined_size(proto: ModelProto) -> float:
    """How many nodes there are once functions are written out. Infinite if they recur."""
    calls = {(f.domain, f.name, f.overload): _calls(f.node) for f in proto.functions}
    sizes: dict[tuple[str, str, str], int] = {}
    try:
        for key in TopologicalSorter(calls).static_order():
            sizes[key] = sum(sizes[call] for call in calls[key]) if key in calls else 1
    except CycleError:
        return math.inf
    return sum(sizes.get(call, 1) for call in _calls(proto.graph.node))


def _calls(nodes: Iterable[NodeProto]) -> list[tuple[str, str, str]]:
    return [(node.domain, node.op_type, node.overload) for node in nodes_in(nodes)]


def _names(graph: GraphProto) -> Iterator[object]:
    for value in (*graph.input, *graph.output, *graph.value_info, *graph.initializer):
        yield value.name
    for node in graph.node:
        yield from (node.name, node.op_type, node.domain, *node.input, *node.output)
        yield from (entry.name for entry in node.attribute)


def _type_faults(graph: GraphProto) -> Iterator[str]:
    for tensor in graph.initializer:
        if tensor.data_type not in _TYPES or min(tensor.dims, default=0) < 0:
            yield f"gives '{tensor.name}' an impossible type or shape"
    for value in (*graph.input, *graph.output, *graph.value_info):
        if (element_type := value.type.tensor_type.elem_type) and element_type not in _TYPES:
            yield f"gives '{value.name}' an unknown type"


def _node_faults(node: NodeProto, context: onnx.checker.C.CheckerContext) -> Iterator[str]:
    if not any(node.output):
        yield f"has a {node.op_type} node without an output"
    if node.op_type in CONTROL_FLOW:
        subgraphs = sorted(entry.name for entry in node.attribute if entry.type == entry.GRAPH)
        if subgraphs != CONTROL_FLOW[node.op_type]:
            yield f"lacks a subgraph in its {node.op_type} node"
    version = context.opset_imports[""]
    if node.domain or not onnx.defs.has(node.op_type, version):
        return
    # The checker needs the graph around a subgraph, and the folder of external data.
    self_contained = not any(a.HasField("g") or a.t.external_data for a in node.attribute)
    if self_contained and not onnx.defs.get_schema(node.op_type, version).deprecated:
        try:
            onnx.checker.check_node(node, context)
        except (onnx.checker.ValidationError, UnicodeDecodeError) as cause:
            yield f"has an invalid {node.op_type} node ({str(cause).splitlines()[0].rstrip('.')})"


def _edge_faults(graph: GraphProto) -> Iterator[str]:
    made = Counter(name for node in graph.node for name in node.output if name)
    made.update({value.name for value in (*graph.input, *graph.initializer)})
    made.update(sparse.values.name for sparse in graph.sparse_initializer)
    yield from (f"defines '{name}' twice" for name, count in made.items() if count > 1)
    read = [*(n for node in graph.node for n in inputs_of(node)), *(v.name for v in graph.output)]
    yield from (f"reads '{name}', which nothing defines" for name in read if name not in made)
