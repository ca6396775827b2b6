"""An fp16 model in which only the nodes that fp16 cannot serve stay in float32."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import NodeProto, TensorProto

from quantscope.graph.model import Model, attribute, inputs_of, subgraphs_of
from quantscope.graph.surgery import Surgery
from quantscope.repair.fix.steps import Program, Values, Work, is_real

_LARGEST = float(np.finfo(np.float16).max)
_SMALLEST_NORMAL = float(np.finfo(np.float16).smallest_normal)
# Other images may go further than these did.
_MARGIN = 2
_GUARDING = ("Add", "Max", "Clip")


@dataclass(frozen=True, eq=False)
class Halved:
    """`unfit` has the tensors that fp16 cannot hold, with the magnitude that it cannot."""

    model: Model
    unfit: dict[str, float]
    kept: list[NodeProto]
    nodes: int


def halve(model: Model, feeds: Sequence[Values], work: Work) -> Halved:
    """Of a float32 model with its constants folded. Its inputs and outputs stay float32."""
    program = Program(model)

    def one_image(fed: Values) -> dict[str, float]:
        return {n: _peak(a) for n, a in program.tensors(fed, work.cancel) if is_real(a)}

    most: dict[str, float] = {}
    for image in work.map("Measuring ranges", one_image, feeds):
        most.update({name: max(peak, most.get(name, 0)) for name, peak in image.items()})
    unfit = {n: peak for n, peak in most.items() if _is_unfit(peak, _MARGIN)}
    real = set(most)
    for name, stored in model.initializers.items():
        if stored.data_type == TensorProto.FLOAT:
            real.add(name)
            if _is_unfit(peak := _peak(model.array(stored)), 1):
                unfit[name] = peak
    for node in model.graph.node:
        # An epsilon that fp16 loses is lost again if the sum is stored before its root is taken.
        tiny = [unfit[name] for name in node.input if unfit.get(name, 1) < 1]
        if tiny and node.op_type in _GUARDING and node.output[0] in real:
            unfit.setdefault(node.output[0], min(tiny))
    kept = [n for n in model.graph.node if not unfit.keys().isdisjoint([*n.input, *n.output])]
    spared = [node for node in model.graph.node if _trips_the_runtime(model, node)]
    return Halved(_converted(model, real, kept + spared), unfit, kept, len(model.graph.node))


def _trips_the_runtime(model: Model, node: NodeProto) -> bool:
    """ONNX Runtime's CPU provider crashes as it fuses such a Transpose in fp16 with its MatMul."""
    order = attribute(node, "perm", []) if node.op_type == "Transpose" else []
    moves_batch = len(order) > 2 and order[:-2] == list(range(1, len(order) - 1))
    return moves_batch and any(n.op_type == "MatMul" for n in model.consumers[node.output[0]])


def _peak(array: np.ndarray) -> float:
    """Infinity, as in a mask, is no overflow: fp16 has it too."""
    return float(np.abs(array).max(initial=0, where=np.isfinite(array)))


def _is_unfit(peak: float, margin: float) -> bool:
    return peak * margin > _LARGEST or 0 < peak < _SMALLEST_NORMAL / 8


def _converted(model: Model, real: set[str], kept: Sequence[NodeProto]) -> Model:
    """Each tensor keeps its name in its producer's type, and is cast for readers of the other."""
    surgery, floats = Surgery(model), {node.output[0] for node in kept}
    halves: dict[str, str] = {}
    singles: dict[str, str] = {}

    def as_half(name: str) -> str:
        if name in model.initializers and name not in halves:
            array = model.array(model.initializers[name])
            halves[name] = surgery.store(f"{name}_fp16", array.astype(np.float16))
        elif name not in halves:
            cast = surgery.fresh(f"{name}_fp16")
            halves[name] = surgery.add("Cast", [name], cast, to=TensorProto.FLOAT16)
        return halves[name]

    for node in list(surgery.graph.node):
        inputs, outputs = ([], []) if node.output[0] in floats else _positions(model, node, real)
        halved = {position: as_half(node.input[position]) for position in inputs}
        for name in {name for name in inputs_of(node) if halves.get(name) == name}:
            if any(n == name and p not in halved for p, n in enumerate(node.input)) or not halved:
                if name not in singles:
                    cast = surgery.fresh(f"{name}_fp32")
                    singles[name] = surgery.add("Cast", [name], cast, to=TensorProto.FLOAT)
                surgery.redirect(node, name, singles[name])
        results = {position: node.output[position] for position in outputs}
        with surgery.changing(node):
            for position, name in halved.items():
                node.input[position] = name
            for position, name in results.items():
                halves[name] = surgery.fresh(f"{name}_fp16") if name in model.outputs else name
                node.output[position] = halves[name]
        for name in set(results.values()).intersection(model.outputs):
            surgery.add("Cast", [halves[name]], name, to=TensorProto.FLOAT)
    return surgery.finished()


def _positions(model: Model, node: NodeProto, real: set[str]) -> tuple[list[int], list[int]]:
    """The inputs that the operator takes in fp16, and the outputs that then follow them."""
    if node.domain or subgraphs_of(node) or "Sequence" in node.op_type or "Like" in node.op_type:
        return [], []
    schema = onnx.defs.get_schema(node.op_type, model.opset)
    allowing = {
        constraint.type_param_str
        for constraint in schema.type_constraints
        if "tensor(float16)" in constraint.allowed_type_strs
    }

    def kinds(names: Sequence[str], formal: Sequence) -> dict[int, str]:
        stated = {
            p: formal[min(p, len(formal) - 1)].type_str for p, n in enumerate(names) if n in real
        }
        return {position: kind for position, kind in stated.items() if kind in allowing}

    inputs, outputs = kinds(node.input, schema.inputs), kinds(node.output, schema.outputs)
    if outputs and node.op_type != "Cast":
        # An input of a type of its own, such as a Resize's region, gains nothing from fp16.
        inputs = {p: kind for p, kind in inputs.items() if kind in outputs.values()}
    return list(inputs), [position for position, kind in outputs.items() if kind in inputs.values()]
