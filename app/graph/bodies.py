"""The branches of an If and the body of a Loop: read as models, and tapped from outside."""

from collections import Counter
from collections.abc import Container, Mapping

from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper

from quantscope.graph.model import Model, graphs_in, inputs_of, set_nodes, subgraphs_of

# The attributes that hold each one's subgraphs.
CONTROL_FLOW = {"If": ["else_branch", "then_branch"], "Loop": ["body"]}
# A Loop and its body both take a count and a condition before the values that are carried round.
LOOP_CONTROLS = 2


def body_model(model: Model, graph: GraphProto, activations: Container[str]) -> Model:
    """A subgraph, to be read but not run. The outer activations that it reads follow its inputs."""
    inputs = [value.name for value in graph.input]
    stored = {tensor.name: tensor for tensor in graph.initializer}
    seen = {*inputs, *stored, *(name for node in graph.node for name in node.output)}
    waiting = [name for node in graph.node for name in inputs_of(node)]
    outer: list[NodeProto] = []
    while waiting:
        if (name := waiting.pop()) in seen:
            continue
        seen.add(name)
        if name in activations:
            inputs.append(name)
        elif name in model.initializers:
            stored[name] = model.initializers[name]
        elif (node := model.producers.get(name)) and node.op_type not in ("Shape", "Size"):
            seen.update(node.output)
            outer.append(node)
            waiting += inputs_of(node)
    declared = [helper.make_tensor_value_info(n, model.types.get(n, 0), None) for n in inputs]
    own = GraphProto(node=[*outer[::-1], *graph.node], input=declared, output=graph.output)
    skeleton = ModelProto(
        ir_version=model.skeleton.ir_version, opset_import=model.skeleton.opset_import, graph=own
    )
    return Model(model.name, skeleton, stored, model.path)


def reused_names(graph: GraphProto) -> set[str]:
    """Subgraphs side by side may each have a tensor of the same name."""
    counts = Counter(name for each in graphs_in(graph) for name in _defined(each))
    return {name for name, count in counts.items() if count > 1}


def lift(graph: GraphProto, types: Mapping[str, int]) -> dict[str, str]:
    """Make these tensors of subgraphs reach `graph` as these types, and give their names there.

    A Loop passes on its last round's value. What does not run passes on an empty tensor.
    """
    shown = {name: name for name in _defined(graph) if name in types}
    empties = []
    for node in (node for node in graph.node if node.op_type in CONTROL_FLOW):
        for body in subgraphs_of(node):
            for name, inner in lift(body, types).items():
                shown[name] = f"{inner}::out"
                body.node.append(
                    helper.make_node("Cast", [inner], [f"{inner}::shown"], to=types[name])
                )
                if node.op_type == "Loop":
                    empties.append(_empty(f"{inner}::start", types[name]))
                    _carry(node, body, inner, types[name])
                else:
                    _return(node, body, inner, types[name])
    if empties:
        set_nodes(graph, [*empties, *graph.node])
    return shown


def _return(node: NodeProto, body: GraphProto, name: str, element_type: int) -> None:
    for branch in subgraphs_of(node):
        result = f"{name}::shown" if branch is body else f"{name}::skipped"
        if branch is not body:
            branch.node.append(_empty(result, element_type))
        branch.output.append(helper.make_tensor_value_info(result, element_type, None))
    node.output.append(f"{name}::out")


def _carry(node: NodeProto, body: GraphProto, name: str, element_type: int) -> None:
    """Unlike the values that a Loop stacks, those that it carries may change their shape."""
    carried = len(body.input) - LOOP_CONTROLS
    node.input.extend([""] * (len(body.input) - len(node.input)) + [f"{name}::start"])
    node.output.insert(carried, f"{name}::out")
    body.input.append(helper.make_tensor_value_info(f"{name}::before", element_type, None))
    result = helper.make_tensor_value_info(f"{name}::shown", element_type, None)
    body.output.insert(1 + carried, result)


def _empty(name: str, element_type: int) -> NodeProto:
    return helper.make_node(
        "Constant", [], [name], value=TensorProto(data_type=element_type, dims=[0])
    )


def _defined(graph: GraphProto) -> list[str]:
    made = (name for node in graph.node for name in node.output if name)
    return [*(value.name for value in graph.input), *made]
