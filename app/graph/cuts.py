"""Cutting a graph at its activations, so that each layer reads what it is given."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from onnx import TensorProto, helper

from quantscope.graph.flow import Flow, Probe, Value
from quantscope.graph.model import Model, inputs_of
from quantscope.graph.surgery import Surgery
from quantscope.graph.taps import tap
from quantscope.tensors import Quantization


class Inlet(NamedTuple):
    """A new input. `form` is the tensor that its readers had before."""

    name: str
    dtype: np.dtype
    form: Probe


@dataclass(frozen=True)
class Cut:
    """`probes` read what each layer makes. `inlets` feed the readers of each value."""

    model: Model
    probes: list[Probe]
    inlets: dict[Value, list[Inlet]]


def cut(
    flow: Flow,
    probes: Sequence[Probe],
    shapes: Mapping[Value, tuple[int, ...]],
    made_unsigned: Collection[str] = (),
) -> Cut:
    """Cut at the values in `shapes`. `made_unsigned` is as for `tap`.

    Integers are cut between their Q and their DQ, in the type that the runtime gives them, so that
    every layer fuses into the same kernel as in the whole model.
    """
    model = flow.model
    tapped = tap(model, [probe for probe in probes if probe.name in made_unsigned], made_unsigned)
    surgery = Surgery(tapped.model)

    def as_run(probe: Probe) -> Probe:
        return _unsigned(probe) if probe.name in tapped.shifted else probe

    inlets = {
        value: [
            _open(surgery, model, value, as_run(form), shape) for form in _read_forms(model, value)
        ]
        for value, shape in shapes.items()
    }
    pieces = surgery.finished(keep=[probe.name for probe in probes])
    del pieces.graph.output[len(model.outputs) :]
    return Cut(pieces, [as_run(probe) for probe in probes], inlets)


def _read_forms(model: Model, value: Value) -> list[Probe]:
    """What each of a value's readers gets: the last integers on its way, or else a float."""
    forms = {form.name: form for form in value.forms}
    read = []
    for name in (n for op in value.consumers for n in inputs_of(op.node) if n in forms):
        earlier = name
        while not forms[earlier].encoding and earlier != value.name:
            earlier = model.producers[earlier].input[0]
        read.append(forms[earlier if forms[earlier].encoding else name])
    return list(dict.fromkeys(read))


def _open(
    surgery: Surgery, model: Model, value: Value, form: Probe, shape: tuple[int, ...]
) -> Inlet:
    fixed = form.encoding.fixed if form.encoding else None
    producer = surgery.producers.get(form.name)
    # Packed integers cannot be fed, nor a scale known before the run: their quantizer is copied.
    is_quantizer = producer is not None and producer.op_type.endswith("QuantizeLinear")
    quantizer = producer if is_quantizer and not (fixed and fixed.bits >= 8) else None
    real_type = model.types.get(quantizer.input[0] if quantizer else form.name)
    dtype = np.dtype(np.float16 if real_type == TensorProto.FLOAT16 else np.float32)
    if form.encoding and not quantizer:
        dtype = np.dtype(form.encoding.dtype)
    given = surgery.add_input(f"{form.name}::given", helper.np_dtype_to_tensor_dtype(dtype), shape)
    renamed = {form.name: given}
    if quantizer:
        renamed = {name: surgery.fresh(f"{name}::copy") for name in quantizer.output}
        surgery.add_like(quantizer, [given, *quantizer.input[1:]], list(renamed.values()))
    for old, new in renamed.items():
        # A float's conversions stay with its producer, whose error they are part of.
        readers = model.consumers[old] if form.encoding else [op.node for op in value.consumers]
        for node in readers:
            surgery.redirect(surgery.origin(node.output[0]), old, new)
    return Inlet(given, dtype, form)


def _unsigned(probe: Probe) -> Probe:
    assert probe.encoding and probe.encoding.fixed
    signed = probe.encoding.fixed
    fixed = Quantization.of(signed.scale, signed.zero_point + 128, "uint8")
    return Probe(probe.name, replace(probe.encoding, dtype="uint8", fixed=fixed))
