"""Opening an ONNX file, and saying what is wrong with one that cannot be opened."""

import heapq
from collections import defaultdict
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import onnx
import onnx.inliner
from google.protobuf.message import DecodeError
from onnx import GraphProto, ModelProto

from quantscope.errors import ModelError
from quantscope.files import mistake
from quantscope.graph.checks import MAX_NODES, faults_of, inlined_size
from quantscope.graph.model import Model, inputs_of, set_nodes

ModelSource: TypeAlias = str | Path | ModelProto | Model


def load_model(source: ModelSource) -> Model:
    if isinstance(source, Model):
        return source
    if isinstance(source, ModelProto):
        return _split(source, source.graph.name or "model", None)
    if not isinstance(source, str | PathLike):
        raise ModelError(
            f"A model cannot be given as {type(source).__name__}. "
            "Give the path of its ONNX file, or an onnx.ModelProto."
        )
    path = Path(source)
    model = _split(_parse(path), path.name, path.absolute())
    _check_external_data(model, path)
    return model


def _parse(path: Path) -> ModelProto:
    if message := mistake(path, "an ONNX model"):
        raise ModelError(message)
    if path.stat().st_size >= 2**31:
        raise ModelError(f"{path} is over ONNX's 2 GB limit. Save it with external data.")
    damaged = f"{path} is not an ONNX model, or is cut short. Copy or export the model again."
    try:
        proto = ModelProto.FromString(path.read_bytes())
    except DecodeError as cause:
        raise ModelError(damaged) from cause
    if not proto.graph.output or not proto.opset_import:
        raise ModelError(damaged)
    return proto


def _split(proto: ModelProto, name: str, path: Path | None) -> Model:
    if proto.functions:
        if inlined_size(proto) > MAX_NODES:
            raise ModelError(
                f"{name} has functions that call themselves, or that unfold into more than "
                f"{MAX_NODES:,} nodes. Export the model again."
            )
        try:
            proto = onnx.inliner.inline_local_functions(proto)
        except (RuntimeError, ValueError, onnx.checker.ValidationError) as cause:
            raise ModelError(
                f"{name} has a damaged function ({cause}). Copy or export the model again."
            ) from cause
    if fault := next(faults_of(proto), None):
        raise ModelError(f"{name} {fault}. Copy or export the model again.")
    initializers = {tensor.name: tensor for tensor in proto.graph.initializer}
    graph = GraphProto(**_fields(proto.graph, but="initializer"))
    skeleton = ModelProto(graph=graph, **_fields(proto, but="graph"))
    if skeleton.ir_version < 4:
        # These files had to list every weight as an input, though none could be fed.
        skeleton.ir_version = 4
        del skeleton.graph.input[:]
        skeleton.graph.input.extend(v for v in graph.input if v.name not in initializers)
    sort_nodes(skeleton.graph, name)
    return Model(name, skeleton, initializers, path)


def _fields(proto: ModelProto | GraphProto, but: str) -> dict[str, Any]:
    """A description that is not UTF-8 comes as bytes, and cannot be copied."""
    return {f.name: v for f, v in proto.ListFields() if f.name != but and not isinstance(v, bytes)}


def sort_nodes(graph: GraphProto, name: str) -> None:
    """Put nodes in running order, as near to the file's as can be. Converters often do not."""
    nodes = list(graph.node)
    made_by = {output: index for index, node in enumerate(nodes) for output in node.output}
    waiting, followers = [], defaultdict(list)
    for index, node in enumerate(nodes):
        needs = {made_by[tensor] for tensor in inputs_of(node) if tensor in made_by}
        waiting.append(len(needs))
        for need in needs:
            followers[need].append(index)
    ready = [index for index, count in enumerate(waiting) if not count]
    order = []
    while ready:
        order.append(heapq.heappop(ready))
        for follower in followers[order[-1]]:
            waiting[follower] -= 1
            if not waiting[follower]:
                heapq.heappush(ready, follower)
    if len(order) < len(nodes):
        raise ModelError(f"{name} has a cycle in its graph. Export the model again.")
    if order != sorted(order):
        set_nodes(graph, [nodes[index] for index in order])


def _check_external_data(model: Model, path: Path) -> None:
    for file, length in model.external_files.items():
        if not file.is_file():
            raise ModelError(
                f"{path} keeps its weights in {file.name}, which is missing. "
                "Copy that file beside the model."
            )
        if file.stat().st_size < length:
            raise ModelError(
                f"{path} keeps its weights in {file.name}, which is cut short or is a Git LFS "
                "pointer. Copy that file again."
            )
