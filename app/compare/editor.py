"""Finding in the candidate what each edit names in the reference, and rewriting it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from functools import cached_property
from typing import NamedTuple

import numpy as np
from onnx import TensorProto

from quantscope.compare.edits import Edit
from quantscope.compare.layer_edits import LayerEdits, Parameters
from quantscope.compare.matching import Matching
from quantscope.compare.weights import Weights
from quantscope.errors import InputError, ModelError
from quantscope.graph.expansion import expand, works_on_integers
from quantscope.graph.flow import Flow, Op, Value
from quantscope.graph.forms import Clamp, Step, element_type, reform
from quantscope.graph.model import Model
from quantscope.graph.opsets import PER_CHANNEL_OPSET, opset_for, raised
from quantscope.graph.surgery import Surgery
from quantscope.kernels.quantize import quantize
from quantscope.tensors import Quantization

_REAL_TYPES = (None, TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.DOUBLE)


class OutputForm(NamedTuple):
    """The tensor that decides an output's numbers."""

    name: str
    quantization: Quantization | None


class Edited(NamedTuple):
    """`outputs` has only those that an edit changed."""

    model: Model
    outputs: dict[str, OutputForm]
    inputs_changed: bool


class Editor:
    """Makes any number of edited copies of one candidate, and keeps what they share."""

    def __init__(self, matching: Matching, weights: Weights) -> None:
        self.reference, self.candidate = matching.reference, matching.candidate
        self.parameters = Parameters(self.candidate, weights)
        self._twins = matching.values
        self._kept = {twins.reference for twins in matching.twins}
        self._holders: dict[Value, list[Value]] = defaultdict(list)
        for found, expected in matching.values.items():
            self._holders[expected].append(found)
        self._at_opset: dict[int, Model] = {}

    def apply(self, edits: Sequence[Edit]) -> Edited:
        if obstacle := half_obstacle(self.candidate):
            raise InputError(obstacle)
        opset = max(opset_for(edit.quantization) for edit in edits)
        if self._has_integer_operators:
            opset = max(opset, PER_CHANNEL_OPSET)
        if opset not in self._at_opset:
            self._at_opset[opset] = raised(self.candidate.model, opset)
        return _Rewrite(self, Surgery(self._at_opset[opset])).run(edits)

    def places(self, edit: Edit) -> list[tuple[Value, bool]]:
        """The candidate's values for an activation, and whether it comes before a deleted clamp."""
        expected = self.reference.by_name.get(edit.tensor)
        if expected is None and any(edit.tensor in b.by_name for b in self.reference.bodies()):
            raise InputError("it lies inside an If or a Loop. Edit a tensor before or after that.")
        if expected is None:
            names = [*self.reference.by_name, *self.parameters.names]
            hint = "".join(f" Is it '{name}'?" for name in get_close_matches(edit.tensor, names, 1))
            raise InputError(f"it is no tensor that both models have.{hint}")
        types = self.reference.model.types
        if not expected.quantized and all(
            types.get(form.name) not in _REAL_TYPES for form in expected.forms
        ):
            raise InputError("it holds indices, a mask or raw bytes, not real values.")
        if np.size(edit.scale) > 1:
            raise InputError("only a weight can have a scale for each channel. Give one scale.")
        later = expected
        while later not in self._holders and [op.kind for op in later.consumers] == ["Clip"]:
            later = later.consumers[0].outputs[0]
        if later not in self._holders:
            raise InputError(
                f"{self.candidate.model.name} has no such tensor, as it folds or omits that step. "
                "Edit a tensor before or after it."
            )
        return [(found, later is not expected) for found in self._holders[later]]

    def deleted_clamp(self, found: Value) -> Clamp | None:
        """The Relu or Clip whose work the candidate leaves to this value's range."""
        low, high = -np.inf, np.inf
        op = self._twins[found].producer if found in self._twins else None
        while op and op not in self._kept and (bounds := self.reference.bounds(op)):
            low, high = max(low, bounds[0]), min(high, bounds[1])
            op = op.inputs[0].producer
        return Clamp(low, high) if np.isfinite([low, high]).any() else None

    def rank(self, op: Op) -> int | None:
        twin = self._twins.get(op.outputs[0])
        return self._ranks.get(twin.name) if twin else None

    @cached_property
    def _ranks(self) -> dict[str, int]:
        graph = self.reference.model.typed_graph
        return {
            v.name: len(v.type.tensor_type.shape.dim) for v in (*graph.value_info, *graph.output)
        }

    @cached_property
    def _has_integer_operators(self) -> bool:
        return any(map(works_on_integers, self.candidate.ops))


def half_obstacle(flow: Flow) -> str:
    """Why a model cannot be edited, if it computes in float16."""
    if all(flow.model.types.get(op.node.output[0]) != TensorProto.FLOAT16 for op in flow.ops):
        return ""
    return (
        f"Cannot edit {flow.model.name}, which computes in float16. Take the float32 model as "
        "the candidate, and edit tensors of that to float16."
    )


class _Rewrite:
    """One set of edits on its way into one copy."""

    def __init__(self, editor: Editor, surgery: Surgery) -> None:
        self._editor, self._surgery = editor, surgery
        self._expanded: set[Op] = set()
        self._outputs: dict[str, OutputForm] = {}
        self._inputs_changed = False
        self._layers = LayerEdits(surgery, editor.parameters, self._expand)

    def run(self, edits: Sequence[Edit]) -> Edited:
        plans: dict[Value, dict[bool, Edit]] = defaultdict(dict)
        for edit in edits:
            with _naming(edit):
                if edit.tensor in self._editor.parameters.names:
                    self._layers.set_parameter(edit)
                    continue
                for value, unclamped in self._editor.places(edit):
                    plans[value][unclamped] = edit
        for value, plan in plans.items():
            with _naming(next(iter(plan.values()))):
                self._set_activation(value, plan.get(True), plan.get(False))
        if self._editor.candidate.model.opset < 13 <= self._surgery.model.opset:
            # The runtime would move its axis by the new opset's rules, and run it by the old.
            for op in self._editor.candidate.ops:
                if op.node.op_type == "QLinearSoftmax":
                    self._expand(op)
        self._layers.finish()
        return Edited(self._surgery.finished(), self._outputs, self._inputs_changed)

    def _set_activation(self, value: Value, unclamped: Edit | None, edit: Edit | None) -> None:
        steps = _steps(value, self._editor.deleted_clamp(value), unclamped, edit)
        last = steps[-1] if steps and isinstance(steps[-1], Quantization) else None
        entrance = self._integer_entrance(value)
        if entrance:
            value = entrance[-1]
            self._retype_input(entrance, last)
        for op in (*value.consumers, None if entrance else value.producer):
            if op:
                self._expand(op)
        source = value.name if entrance else self._source(value)
        codes = reform(self._surgery, value, source, steps, coded=bool(entrance))
        self._outputs.update({name: OutputForm(codes or name, last) for name in value.outputs})
        self._layers.note_new_input(value)

    def _expand(self, op: Op) -> None:
        if op not in self._expanded and works_on_integers(op):
            self._expanded.add(op)
            expand(self._surgery, op, self._editor.rank(op))

    def _source(self, value: Value) -> str:
        """The float32 tensor that a value starts as."""
        model, name = self._surgery.model, value.name
        if value.producer is None:
            types = self._editor.candidate.model.types
            name = next((f.name for f in value.forms if types.get(f.name) == TensorProto.FLOAT), "")
            if not name:
                raise ModelError(
                    f"{model.name} takes it as integers that have no scale. Edit a later tensor."
                )
            if name == value.name:
                return name
        return self._surgery.origin(name).output[list(model.producers[name].output).index(name)]

    def _integer_entrance(self, value: Value) -> list[Value]:
        """The way from an integer input, through any transposes, to where its scale is stated."""
        while value.producer and value.producer.kind == "Transpose":
            value = value.producer.inputs[0]
        types = self._editor.candidate.model.types
        if value.producer or types.get(value.name) in _REAL_TYPES:
            return []
        way = [value]
        while len(way[-1].forms) == 1 and [op.kind for op in way[-1].consumers] == ["Transpose"]:
            way.append(way[-1].consumers[0].outputs[0])
        return way if way[-1].forms[0].encoding else []

    def _retype_input(self, way: Sequence[Value], quantization: Quantization | None) -> None:
        if quantization and quantization.bits < 8:
            raise InputError("the model takes it as integers, and 4-bit ones cannot be fed.")
        for value in way:
            for form in value.forms if value is not way[-1] else value.forms[:1]:
                dtype = quantization.dtype if quantization else "float"
                self._surgery.retype(form.name, element_type(dtype))
        self._inputs_changed = True


def _steps(
    value: Value, clamp: Clamp | None, unclamped: Edit | None, edit: Edit | None
) -> list[Step]:
    present = [form.encoding.fixed for form in value.quantized if form.encoding]
    steps: list[Step] = _form(edit) if edit else [q for q in present[-1:] if q]
    if clamp is None:
        return steps
    if unclamped:
        return [*_form(unclamped), clamp, *steps]
    quantization = edit.quantization if edit else None
    if quantization is None:
        return [clamp, *steps]
    if tuple(quantize(np.array(clamp), quantization)) == quantization.code_range:
        return steps
    # Quantizing on both sides of the clamp gives the same codes, and keeps the integer kernel.
    return [*(steps if present and quantization.bits == 8 else []), clamp, *steps]


def _form(edit: Edit) -> list[Step]:
    if quantization := edit.quantization:
        return [quantization]
    return ["float16"] if edit.dtype == "float16" else []


@contextmanager
def _naming(edit: Edit) -> Iterator[None]:
    try:
        yield
    except (InputError, ModelError) as cause:
        if str(cause).startswith("Cannot edit"):
            raise
        raise type(cause)(f"Cannot edit '{edit.tensor}': {cause}") from cause
