"""Each layer's own error: what it gets wrong when its input is right."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from quantscope.cancel import Cancel
from quantscope.compare.comparison import Comparison
from quantscope.compare.inspection import Inspection, Run
from quantscope.compare.metrics import sqnr_db
from quantscope.compare.pairs import Observed, Pair, aligned
from quantscope.compare.ranges import quantization_for
from quantscope.errors import InputError
from quantscope.graph.cuts import Inlet, cut
from quantscope.graph.flow import Probe, Value
from quantscope.kernels.arrays import to_host
from quantscope.kernels.quantize import dequantize, quantize, real_values
from quantscope.kernels.statistics import Statistics
from quantscope.runtimes.onnx_source import Feeds, OnnxSource
from quantscope.tensors import Tensor

_LARGEST_HALF = float(np.finfo(np.float16).max)


class _Place(NamedTuple):
    """The shapes are those of a whole batch; the tensors are one image's."""

    twin: Value
    twin_shape: tuple[int, ...]
    shape: tuple[int, ...]
    expected: Tensor
    found: Tensor


class _Pieces:
    """One side's layers, cut apart and run together."""

    def __init__(
        self,
        source: OnnxSource,
        probes: Sequence[Probe],
        shapes: Mapping[Value, tuple[int, ...]],
    ) -> None:
        self.key = probes, shapes
        pieces = cut(source.flow, probes, shapes, source.made_unsigned)
        self.inlets = pieces.inlets
        self._source = OnnxSource(pieces.model, source.provider)
        self._source.open(pieces.probes, {}, Cancel(), check=False)

    def run(
        self, feeds: Feeds, values: Mapping[Value, np.ndarray], cancel: Cancel
    ) -> dict[str, Tensor]:
        given = {i.name: _fed(values[v], i) for v, inlets in self.inlets.items() for i in inlets}
        return self._source.run({**feeds, **given}, cancel)


_PURPOSE = "A layer's own error"
# Opening the pieces takes longer than running them, so they last as long as their comparison.
_opened: WeakKeyDictionary[Comparison, dict[int, _Pieces]] = WeakKeyDictionary()


def own_errors(
    comparison: Comparison,
    inspection: Inspection,
    cancel: Cancel | None = None,
    *,
    with_input_rounding: bool = False,
) -> dict[Pair, float]:
    """The SQNR in dB of each of the inspection's tensors, its layer fed the reference's input.

    The candidate's layer keeps its deployed kernel, so it gets that input in its own form, such
    as int8. The reference's layer gets the same rounded values: a bad range then counts once,
    against the tensor that has it. With `with_input_rounding` it gets the exact ones, which
    shows the layers that make much of a little rounding.
    """
    comparison.onnx_sources(_PURPOSE)
    cancel, run = cancel or Cancel(), inspection.run
    tensors = inspection.outer().tensors
    probes = {o.pair: comparison.pairing.probes.get(o.pair) for o in tensors}
    paired = {pair: both for pair, both in probes.items() if both}
    if run is None or len(paired) < len(probes):
        raise InputError("This inspection belongs to another comparison. Inspect the image again.")
    places = _places(comparison, run, tensors)
    shapes = {value: place.shape for value, place in places.items()}
    candidate = _pieces(comparison, 1, [both.candidate for both in paired.values()], shapes)
    given, rounded = {}, {}
    for value, (twin, twin_shape, shape, expected, found) in places.items():
        cancel.check()
        held = _held(in_order_of(found, expected), candidate.inlets[value])
        given[value] = batched(held, shape)
        rounded[twin] = batched(aligned(Tensor(held, found.layout), expected).data, twin_shape)
    run = replace(run, found=candidate.run(run.fed.candidate, given, cancel))
    if not with_input_rounding:
        shapes = {twin: array.shape for twin, array in rounded.items()}
        reference = _pieces(comparison, 0, [both.reference for both in paired.values()], shapes)
        run = replace(run, expected=reference.run(run.fed.reference, rounded, cancel))
    exact = {observed.pair: observed.reference for observed in inspection.tensors}
    return {own.pair: _sqnr_db(own, exact[own.pair]) for own in run.observe(paired)[0]}


def _places(comparison: Comparison, run: Run, tensors: Sequence[Observed]) -> dict[Value, _Place]:
    """The candidate's values that hold real numbers and that some layer reads."""
    places = {}
    for observed in tensors:
        ours, theirs = (probe.name for probe in comparison.pairing.probes[observed.pair])
        value = comparison.candidate.flow.by_name[theirs]
        expected, found = observed.expected, observed.found
        assert isinstance(expected, Tensor) and isinstance(found, Tensor)
        if value.consumers and all(t.quantization or "float" in t.dtype for t in (expected, found)):
            twin = comparison.reference.flow.by_name[ours]
            shapes = run.expected[ours].shape, run.found[theirs].shape
            places[value] = _Place(twin, *shapes, expected, found)
    return places


def _pieces(
    comparison: Comparison, side: int, probes: list[Probe], shapes: dict[Value, tuple[int, ...]]
) -> _Pieces:
    known = _opened.setdefault(comparison, {})
    pieces = known.get(side)
    if pieces is None or pieces.key != (probes, shapes):
        source = comparison.onnx_sources(_PURPOSE)[side]
        pieces = known[side] = _Pieces(source, probes, shapes)
    return pieces


def in_order_of(found: Tensor, expected: Tensor) -> np.ndarray:
    """The reference's values, with their axes as the candidate has them."""
    values = to_host(real_values(expected))
    if found.shape == values.shape and found.layout in ("", expected.layout):
        return values
    numbered = Tensor(np.arange(values.size).reshape(found.shape), found.layout)
    arranged = np.empty(values.size, np.float32)
    arranged[aligned(numbered, expected).data] = values
    return arranged.reshape(found.shape)


def _held(values: np.ndarray, inlets: Sequence[Inlet]) -> np.ndarray:
    """The nearest values that the candidate's layers can be given."""
    for encoding in (inlet.form.encoding for inlet in inlets if inlet.form.encoding):
        if encoding.fixed:
            quantization = encoding.quantization({}, values.ndim)
        else:
            finite = values[np.isfinite(values)]
            ends = finite.min(initial=0), finite.max(initial=0)
            quantization = quantization_for(*ends, encoding.dtype, symmetric=False)
        return dequantize(quantize(values, quantization), quantization)
    if any(inlet.dtype == np.float16 for inlet in inlets):
        # An overflow is the fault of the layer that overflowed, not of the next.
        return values.clip(-_LARGEST_HALF, _LARGEST_HALF).astype(np.float16).astype(np.float32)
    return values


def _fed(values: np.ndarray, inlet: Inlet) -> np.ndarray:
    if inlet.form.encoding and inlet.dtype.kind != "f":
        values = quantize(values, inlet.form.encoding.quantization({}, values.ndim))
    return np.asarray(values, inlet.dtype, order="C")


def batched(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """A model with a fixed batch gets the one image in every place."""
    return values if values.shape == shape else np.broadcast_to(values, shape)


def _sqnr_db(own: Observed, exact: Tensor) -> float:
    """Against the true signal: a crushed input must not make the next layer's noise look large."""
    _, noise, broken = Statistics.for_pair(exact, own.candidate).add(own.reference, own.candidate)
    return float(sqnr_db(Statistics.for_pair(exact, exact).add(exact, exact).signal, noise, broken))
