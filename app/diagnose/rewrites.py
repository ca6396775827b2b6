"""Changes to the candidate's graph that no edit can express. They serve experiments only."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
from onnx import AttributeProto, NodeProto, TensorProto

from quantscope.graph.flow import Flow
from quantscope.graph.model import Model
from quantscope.graph.surgery import Surgery

_FLOATS = (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.DOUBLE)


def unrounded(names: Collection[str], constants: Mapping[str, np.ndarray], model: Model) -> Model:
    """A widened fp16 graph in which these tensors skip fp16, and these constants are replaced."""
    surgery = Surgery(model)
    for name in names:
        if cast := surgery.producers.get(f"{name}::half"):
            cast.attribute[0].i = TensorProto.FLOAT
    for name, array in constants.items():
        stored = surgery.store(f"{name}::restored", array.astype(np.float32))
        for node in list(surgery.consumers[name]):
            surgery.redirect(node, name, stored)
    return surgery.finished()


def with_attributes(
    original: NodeProto, attributes: Sequence[AttributeProto], model: Model
) -> Model:
    draft, made = model.draft(), original.output[0]
    # Widening and editing set a node's output aside under a longer name.
    names = made, f"{made}::exact", f"{made}_exact"
    for node in draft.graph.node:
        if node.output[0] in names and original.op_type.endswith(node.op_type):
            del node.attribute[:]
            node.attribute.extend(attributes)
    return draft


def fed_from_outside(names: Sequence[str], inlet: str, rank: int, model: Model) -> Model:
    """The model with a float32 input `inlet` in place of the value that goes by `names`."""
    flow, surgery = Flow(model), Surgery(model)
    surgery.add_input(inlet, TensorProto.FLOAT, [None] * rank)  # type: ignore[list-item]
    value = next((flow.by_name[name] for name in names if name in flow.by_name), None)
    for form in value.forms if value else ():
        encoding, element_type = form.encoding, model.types.get(form.name, TensorProto.FLOAT)
        node = surgery.producers.get(form.name)
        if node is None or not (encoding.fixed if encoding else element_type in _FLOATS):
            continue
        with surgery.changing(node):
            node.output[list(node.output).index(form.name)] = surgery.fresh(f"{form.name}::unused")
        if encoding:
            operands = [inlet, encoding.scale, encoding.zero_point]
            surgery.add("QuantizeLinear", [name for name in operands if name], form.name)
        else:
            surgery.add("Cast", [inlet], form.name, to=element_type)
    return surgery.finished()
