"""Moving a graph between float32 and float16.

ONNX Runtime's CPU provider runs most fp16 nodes in float32 and drops the casts between them, so
nothing overflows. A float32 graph with explicit casts after each node does.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import onnx
from onnx import GraphProto, NodeProto, TensorProto, helper, numpy_helper

from quantscope.graph.load import load_model
from quantscope.graph.model import Model, graphs_in, nodes_in, set_nodes, tensors_in
from quantscope.graph.save import fits_one_file

HALF, FLOAT = TensorProto.FLOAT16, TensorProto.FLOAT


def uses_half(model: Model) -> bool:
    return HALF in model.types.values()


def narrowed(model: Model) -> Model:
    """The model in fp16. Weights that are too large or too small overflow and vanish."""
    from onnxruntime.transformers.float16 import convert_float_to_float16

    # Weights that one message could not hold stay in their files, and are cast by the runtime.
    stored = () if fits_one_file(model) else model.initializers.values()
    apart = {t.name: t for t in stored if t.external_data and t.data_type == FLOAT}
    whole = onnx.ModelProto.FromString(_as_inputs(model, apart).serialized())
    onnx.load_external_data_for_model(whole, model.folder)
    del whole.graph.value_info[:]
    whole.graph.value_info.extend(model.typed_graph.value_info)
    for index, node in enumerate(nodes_in(whole.graph.node)):
        # The converter names the casts that it adds after their node.
        node.name = node.name or f"{node.op_type}_{index}"
    rounded = {}
    for index, tensor in enumerate(t for t in tensors_in(whole.graph) if t.data_type == FLOAT):
        # Names will not do to find it again: two branches may each have a tensor of one name.
        tensor.doc_string = f"float {index}"
        with np.errstate(over="ignore"):
            rounded[tensor.doc_string] = model.array(tensor).astype(np.float16)
    converted = convert_float_to_float16(whole, disable_shape_infer=True)
    for tensor in tensors_in(converted.graph):
        # The converter clamps what fp16 cannot hold, which would hide the very fault looked for.
        if tensor.data_type == HALF and (plain := rounded.get(tensor.doc_string)) is not None:
            tensor.CopyFrom(numpy_helper.from_array(plain, tensor.name))
    half = replace(load_model(converted), name=model.name, path=model.path).draft()
    _cast_weights(half, apart, HALF)
    return half


def _as_inputs(model: Model, weights: Mapping[str, TensorProto]) -> Model:
    light = model.draft()
    for name, tensor in weights.items():
        del light.initializers[name]
        light.graph.input.append(helper.make_tensor_value_info(name, FLOAT, tensor.dims))
    return light


def _cast_weights(draft: Model, weights: Mapping[str, TensorProto], to: int) -> None:
    """A Cast, which the runtime folds, leaves external data unread and the file under 2 GB."""
    casts = []
    for name, tensor in weights.items():
        stored = TensorProto()
        stored.CopyFrom(tensor)
        stored.name = f"{name}::stored"
        draft.initializers.pop(name, None)
        draft.initializers[stored.name] = stored
        casts.append(helper.make_node("Cast", [stored.name], [name], to=to))
    for value in [value for value in draft.graph.input if value.name in weights]:
        draft.graph.input.remove(value)
    set_nodes(draft.graph, [*casts, *draft.graph.node])


def widened(model: Model, *, keep_rounding: bool) -> Model:
    """The model in float32. With `keep_rounding`, each fp16 tensor still passes through fp16."""
    halves = {name for name, element_type in model.types.items() if element_type == HALF}
    wide = model.draft()
    for graph in list(graphs_in(wide.graph))[::-1]:
        _widen_graph(graph, halves if keep_rounding else set())
    _cast_weights(wide, {n: t for n, t in model.initializers.items() if n in halves}, FLOAT)
    return wide


def _widen_graph(graph: GraphProto, rounded: set[str]) -> None:
    for value in (*graph.input, *graph.output, *graph.value_info):
        for held in (value.type, value.type.sequence_type.elem_type):
            if held.tensor_type.elem_type == HALF:
                held.tensor_type.elem_type = FLOAT
    for tensor in graph.initializer:
        _widen_tensor(tensor)
    nodes = []
    for node in graph.node:
        for entry in node.attribute:
            if entry.name in ("to", "dtype", "output_dtype") and entry.i == HALF:
                entry.i = FLOAT
            elif entry.type == entry.TENSOR:
                _widen_tensor(entry.t)
        nodes += [node, *_round_outputs(node, rounded)]
    set_nodes(graph, nodes)


def _widen_tensor(tensor: TensorProto) -> None:
    if tensor.data_type == HALF:
        array = numpy_helper.to_array(tensor).astype(np.float32)
        tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))


def _round_outputs(node: NodeProto, rounded: set[str]) -> list[NodeProto]:
    casts = []
    for position, name in enumerate(node.output):
        if name in rounded and node.op_type != "Constant":
            node.output[position] = f"{name}::exact"
            casts.append(helper.make_node("Cast", [f"{name}::exact"], [f"{name}::half"], to=HALF))
            casts.append(helper.make_node("Cast", [f"{name}::half"], [name], to=FLOAT))
    return casts
