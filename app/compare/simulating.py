"""A float model with a scale table's quantization put into it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from quantscope.compare.editor import Editor
from quantscope.compare.edits import EDIT_TYPES, Edit, EditType
from quantscope.compare.matching import Matching
from quantscope.compare.weights import Weights
from quantscope.dumps import ScaleTable
from quantscope.dumps.conventions import retyped
from quantscope.errors import InputError
from quantscope.graph.flow import Flow, Op, Value
from quantscope.graph.model import Model
from quantscope.graph.operators import WEIGHTED, is_quantized
from quantscope.graph.weights import read_constant, stored_name
from quantscope.kernels.quantize import real_values
from quantscope.tensors import Quantization

_FUSED_INTO_A_LAYER = ("Clip", "BatchNormalization")


class Simulated(NamedTuple):
    model: Model
    notes: list[str]


def simulate(flow: Flow, table: ScaleTable) -> Simulated:
    """The model in QDQ form, named after the table. The notes say what had to be assumed."""
    model = flow.model
    if is_quantized(model):
        raise InputError(
            f"{model.name} is quantized already, so {table.path.name} cannot apply to it. "
            "Give the float model as the reference."
        )
    matching = Matching(flow, flow, {value.name: value.name for value in flow.inputs})
    editor = Editor(matching, Weights(matching))
    listed = {value: found for value in flow.values if (found := _listed(value, table))}
    fused = {value for value in listed if _is_fused(value, listed)}
    usable = {v: _edit(v.name, q) for v, q in listed.items() if v not in fused and _fits(q)}
    activations = {value: edit for value, edit in usable.items() if _applies(editor, edit)}
    # Strangers often share the names of their inputs and outputs.
    if not activations or 4 * len(listed) < min(len(table.activations), len(flow.values)):
        names = [*table.activations, *table.weights, *table.skipped]
        example = next((name for name in names if name not in flow.by_name), names[0])
        raise InputError(
            f"{table.path} has scales for {len(activations)} of the {len(flow.values)} tensors of "
            f"{model.name}, and lists others like '{example}'. Give the model that was calibrated."
        )
    layers = [op for op in editor.parameters.layers if _stored(flow, op) in editor.parameters.names]
    stated = dict(_stated_weights(flow, layers, table))
    fed_integers = [op for op in layers if op.inputs[0] in activations]
    assumed = dict(
        _usual_weights(flow, [o for o in fed_integers if _stored(flow, o) not in stated])
    )
    weights = [_edit(name, _unsigned(found)) for name, found in (stated | assumed).items()]
    edited = editor.apply([*activations.values(), *weights]).model
    unused = len(table.activations) - len(activations) - len(fused)
    counts = {
        "tensors inside a fused layer stay in float": len(fused),
        "of the table's activations fit no tensor of the model": unused,
        "weights have no usable entry, and get 8 bits by each channel's largest value": len(
            assumed
        ),
    }
    facts = "".join(f"; {count} {fact}" for fact, count in counts.items() if count > 0)
    note = (
        f"{table.path.name} is simulated on the CPU, not run on a device: "
        f"{len(activations)} of {len(flow.values)} activations take its scales{facts}."
    )
    return Simulated(replace(edited, name=table.path.name), [note, *table.notes])


def _listed(value: Value, table: ScaleTable) -> Quantization | None:
    names = filter(None, (table.listed_name(form.name) for form in value.forms))
    return next(filter(None, map(table.activations.get, names)), None)


def _is_fused(value: Value, listed: dict[Value, Quantization]) -> bool:
    """Calibrators list every tensor, but no device rounds between a layer and its activation."""
    if value.outputs or value.producer is None or len(value.consumers) != 1:
        return False
    after = value.consumers[0]
    follows_layer = value.producer.kind in (*WEIGHTED, "BatchNormalization", "Add")
    if not follows_layer or after.kind not in _FUSED_INTO_A_LAYER:
        return False
    return after.outputs[0] in listed or _is_fused(after.outputs[0], listed)


def _fits(quantization: Quantization) -> bool:
    return quantization.dtype in EDIT_TYPES and not quantization.block_size


def _edit(name: str, quantization: Quantization) -> Edit:
    """A zero point beyond the type's codes, as for a range that leaves zero out, is brought in."""
    zero_point = np.clip(quantization.zero_point, *quantization.code_range)
    dtype = cast(EditType, quantization.dtype)
    return Edit(name, dtype, quantization.scale.tolist(), zero_point.tolist())


def _applies(editor: Editor, edit: Edit) -> bool:
    try:
        return bool(editor.places(edit))
    except InputError:
        return False


def _stored(flow: Flow, layer: Op) -> str:
    return stored_name(flow.model, layer.constants[0].name)


def _stated_weights(
    flow: Flow, layers: list[Op], table: ScaleTable
) -> Iterator[tuple[str, Quantization]]:
    for layer in layers:
        name = _stored(flow, layer)
        found = table.weights.get(table.listed_name(name) or name)
        weight = read_constant(flow.model, layer, 0) if found else None
        if found and weight and _fits(found) and found.scale.size in (1, len(weight.data)):
            yield name, found


def _usual_weights(flow: Flow, layers: list[Op]) -> Iterator[tuple[str, Quantization]]:
    for layer in layers:
        if (weight := read_constant(flow.model, layer, 0)) and weight.data.ndim > 1:
            peaks = np.abs(real_values(weight)).reshape(len(weight.data), -1).max(axis=1)
            scales = np.where(peaks > 1e-20, peaks / 127, 1)
            yield _stored(flow, layer), Quantization.of(scales, 0, "int8", 0)


def _unsigned(quantization: Quantization) -> Quantization:
    """The same values. With signed weights, this processor's sums may saturate; a device's not."""
    return (quantization.dtype == "int8" and retyped(quantization, "uint8")) or quantization
