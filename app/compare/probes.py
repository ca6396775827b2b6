"""Which of the tensors that hold one value are worth reading."""

from typing import NamedTuple

from quantscope.graph.flow import Probe, Value
from quantscope.graph.taps import is_inside_integer_kernel
from quantscope.runtimes.source import UNSTORED, RunnableSource

# The runtime hands these over as raw bytes, so they are read once they are widened.
_SMALL_FLOATS = ("float8", "float4", "bfloat")


class Probes(NamedTuple):
    reference: Probe
    candidate: Probe


def readable(source: RunnableSource) -> dict[Value, Probe]:
    """One tensor for each value that can be read without changing the result."""
    return {
        value: next(iter(value.outputs.values()), None) or probes_of(value, source)[0]
        for value in source.flow.values
        if not (is_unstored(value) or is_inside_integer_kernel(value))
    }


def is_unstored(value: Value) -> bool:
    return value.name.endswith(UNSTORED)


def probes_of(value: Value, source: RunnableSource) -> list[Probe]:
    """Each different quantization of a value, or else its narrowest float; and its outputs."""
    different = {}
    for form in reversed(value.quantized):
        assert form.encoding is not None
        different[form.encoding.fixed or form.encoding.scale] = form
    outputs = list(dict.fromkeys(value.outputs.values()))
    for output in outputs:
        if output.encoding:
            different[output.encoding.fixed or output.encoding.scale] = output
    chosen = [form for form in value.quantized if form in different.values()]
    if not chosen and not outputs:
        chosen = [_narrowest_float(value, source)]
    return list(dict.fromkeys([*chosen, *outputs]))


def deciding_dtype(value: Value, probe: Probe, source: RunnableSource) -> str:
    """The type that decided the tensor's numbers, which may be narrower than the one read."""
    before = value.forms[: value.forms.index(probe)]
    small = (dtype for dtype in map(source.dtype_of, before) if dtype.startswith(_SMALL_FLOATS))
    return next(small, source.dtype_of(probe))


def _narrowest_float(value: Value, source: RunnableSource) -> Probe:
    for index, form in enumerate(value.forms):
        dtype = source.dtype_of(form)
        if dtype == "float16":
            return form
        if dtype.startswith(_SMALL_FLOATS) and index + 1 < len(value.forms):
            return value.forms[index + 1]
    return value.forms[0]
