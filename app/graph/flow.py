"""A graph as its float original would read: quantizers and casts become forms of one value."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from onnx import NodeProto, TensorProto

from quantscope.graph.bodies import CONTROL_FLOW, LOOP_CONTROLS, body_model
from quantscope.graph.encodings import Encoding, input_encoding, stated_encoding
from quantscope.graph.model import Model, attribute, inputs_of
from quantscope.graph.operators import ACCUMULATING, KEEPING_CODES, Operand, kind_of, operands_of

_FORMS = ("QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear", "Identity", "Dropout")
_KEEPING_CODES = (*KEEPING_CODES, "Identity", "Clip", "Max", "Min")
_FLOATS = (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.BFLOAT16, TensorProto.DOUBLE)


@dataclass(frozen=True)
class Probe:
    """A tensor to read from a running model."""

    name: str
    encoding: Encoding | None = None


@dataclass(eq=False)
class Value:
    """One activation. `forms` are the tensors that hold it, as produced and as converted."""

    forms: list[Probe]
    producer: "Op | None" = None
    consumers: "list[Op]" = field(default_factory=list)
    # Each graph output that is this value, with the form that decides its numbers.
    outputs: dict[str, Probe] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.forms[0].name

    @property
    def quantized(self) -> list[Probe]:
        return [form for form in self.forms if form.encoding]


@dataclass(eq=False)
class Op:
    """A node that computes on activations. `constants` are its other operands."""

    node: NodeProto
    kind: str
    inputs: list[Value]
    constants: list[Operand]
    outputs: list[Value] = field(default_factory=list)
    # The subgraphs of an If or a Loop, by the name of their attribute.
    bodies: "dict[str, Flow]" = field(default_factory=dict)


class Flow:
    """The activations of a model and the operators between them, in running order.

    Weights and arithmetic on shapes are left out: they do not depend on the input's values.
    """

    def __init__(self, model: Model) -> None:
        self.model = model
        self.ops: list[Op] = []
        self.values: list[Value] = []
        self.by_name: dict[str, Value] = {}
        self._deciding: dict[str, Probe] = {}
        self.inputs = [self._new_value(value.name, None) for value in model.inputs]
        for node in model.graph.node:
            self._add(node)
        for name in model.outputs:
            if name in self.by_name:
                self.by_name[name].outputs[name] = self._deciding[name]

    def bounds(self, op: Op) -> tuple[float, float] | None:
        """The limits of a Relu or Clip, where they are constant."""
        if op.kind != "Clip":
            return None
        limits = [attribute(op.node, "min", -np.inf), attribute(op.node, "max", np.inf)]
        for position, name in enumerate(op.node.input[1:3]):
            if name:
                limit = self.model.constant(name)
                if limit is None:
                    return None
                limits[position] = float(limit.item())
        return (0.0, np.inf) if op.node.op_type == "Relu" else (limits[0], limits[1])

    def passed_in(self, op: Op, body: "Flow") -> dict[Value, Value]:
        """For each input of one of `op.bodies`, the activation that it is or starts as."""
        names = [value.name for value in body.inputs]
        if op.node.op_type == "Loop":
            names[LOOP_CONTROLS : len(op.node.input)] = op.node.input[LOOP_CONTROLS:]
        outer = zip(body.inputs, map(self.by_name.get, names), strict=False)
        return {inner: value for inner, value in outer if value}

    def bodies(self) -> Iterator["Flow"]:
        """Those of every If and Loop, however deep."""
        for body in (body for op in self.ops for body in op.bodies.values()):
            yield body
            yield from body.bodies()

    def _add(self, node: NodeProto) -> None:
        if node.op_type in ("Shape", "Size") or not any(n in self.by_name for n in inputs_of(node)):
            return
        operands = operands_of(node)
        inputs = [self.by_name[o.name] for o in operands if o.name in self.by_name]
        if not inputs:
            return
        if _is_form(node):
            self._add_form(inputs[0], node.output[0], node)
        elif node.op_type == "Mul" and len(inputs) == 1 and self._is_accumulator(inputs[0]):
            # Dynamic quantization multiplies integer sums by their scale: only now are they real.
            inputs[0].forms.clear()
            self._add_form(inputs[0], node.output[0], None)
        else:
            op = Op(
                node, kind_of(node), inputs, [o for o in operands if o.name not in self.by_name]
            )
            for name in CONTROL_FLOW.get(node.op_type, ()):
                op.bodies[name] = Flow(body_model(self.model, attribute(node, name), self.by_name))
            op.outputs = [self._new_value(name, op) for name in node.output if name]
            for value in dict.fromkeys(inputs):
                value.consumers.append(op)
            self.ops.append(op)

    def _is_accumulator(self, value: Value) -> bool:
        node = value.producer.node if value.producer else None
        return node is not None and node.op_type in ACCUMULATING and value.name == node.output[0]

    def _new_value(self, name: str, producer: Op | None) -> Value:
        value = Value([], producer)
        self.values.append(value)
        self._add_form(value, name, None)
        return value

    def _add_form(self, value: Value, name: str, conversion: NodeProto | None) -> None:
        form = Probe(name, stated_encoding(self.model, name) or self._implied_encoding(name))
        value.forms.append(form)
        self.by_name[name] = value
        source = self._deciding.get(conversion.input[0]) if conversion else None
        if (
            conversion
            and conversion.op_type == "Cast"
            and source
            and source.name == conversion.input[0]
        ):
            # Codes that are only cast stay codes: whoever reads them gets no real values.
            source = None
        self._deciding[name] = source if source and source.encoding and not form.encoding else form

    def _implied_encoding(self, name: str) -> Encoding | None:
        """Operators that know nothing of scales, such as MaxPool, pass integers on as they are."""
        node = self.model.producers.get(name)
        if node is None:
            return input_encoding(self.model, name)
        indices = node.output[1] if len(node.output) > 1 else ""
        if node.op_type not in _KEEPING_CODES or (node.op_type, name) == ("MaxPool", indices):
            return None
        source = self._deciding.get(node.input[0])
        encoding = source.encoding if source and source.name == node.input[0] else None
        return encoding if encoding and encoding.per_tensor else None


def _is_form(node: NodeProto) -> bool:
    return node.op_type in _FORMS or (node.op_type == "Cast" and attribute(node, "to") in _FLOATS)
