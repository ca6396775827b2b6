"""Weights that are no longer the reference's: rounded too coarsely, or simply different."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from quantscope.compare.edits import Edit, preview
from quantscope.compare.pairs import Observed
from quantscope.compare.rows import Row, rows_of
from quantscope.diagnose.case import Case, values_of
from quantscope.diagnose.finding import Finding
from quantscope.diagnose.grouping import as_one
from quantscope.diagnose.layers import Layer, channel_peaks, sound_weight
from quantscope.diagnose.reading import explains
from quantscope.diagnose.rewrites import unrounded
from quantscope.diagnose.suspect import Suspect
from quantscope.diagnose.trials import Change
from quantscope.diagnose.wording import decibels, noise_of
from quantscope.graph.shields import hazard_of
from quantscope.kernels.sums import Sum

# Noise as a share of the signal, well above what the type's own rounding leaves.
_NOTICEABLE = {"float32": 1e-9, "float16": 1e-5}
_NOTICEABLE_IN_INTEGERS = 5e-3
# Quantizers correct biases on purpose, by a good part of their size.
_NOTICEABLE_IN_BIAS = 0.25
_UNEVEN, _IDLE = 3, 1e-8


def suspects(case: Case) -> Iterator[Suspect]:
    rounded = []
    for layer in case.layers:
        for position, row in layer.constants.items():
            least = _NOTICEABLE.get(row.dtype, _NOTICEABLE_IN_INTEGERS)
            if row is layer.bias and case.arithmetic == "integer":
                least = _NOTICEABLE_IN_BIAS if _exceeds_rounding(row) else np.inf
            if (noise := _noise(row)) >= least:
                yield _damaged(case, layer, position, noise)
            elif row is layer.weight and row.quantization and case.can_edit:
                rounded.append(
                    _rounded(layer, f"which leaves its channels about {decibels(noise)}")
                )
            elif row is layer.weight and (suspect := _requantized(case, layer, row)):
                yield suspect
    if rounded:
        yield as_one(sorted(rounded, key=lambda suspect: -suspect.strength))


def magnified(layer: Layer, noise: float) -> Suspect:
    """For a layer whose weights look sound, but whose own error is large all the same."""
    effect = f"and its terms nearly cancel: from a right input, it reaches only {decibels(noise)}"
    return replace(_rounded(layer, effect), strength=noise)


def _rounded(layer: Layer, effect: str) -> Suspect:
    assert layer.weight is not None
    name, dtype = layer.weight.pair.reference, layer.weight.dtype
    edits = (Edit(name, "float32"),)
    message = f"The weight '{name}' that makes '{layer.name}' is rounded to {dtype}, {effect}."
    remedy = "Let `quantscope fix` round it by its effect and correct the bias, or keep it wide."
    finding = Finding("weight-damage", layer.name, False, message, remedy=remedy, edits=edits)
    noise = _noise(layer.weight)
    return Suspect(finding, "Restoring that weight", (Change(edits),), noise, faint=True)


def _noise(row: Row) -> float:
    """In the whole tensor or, for integers, its average channel if that is worse."""
    signal, noise = row.statistics.sums[:, Sum.SIGNAL], row.statistics.sums[:, Sum.NOISE]
    live = signal > 0
    if np.isnan(row.sqnr_db) or not live.any():
        return float(np.isnan(row.sqnr_db) or noise.any())
    if row.quantization is None:
        return float(noise.sum() / signal.sum())
    if not row.quantization.per_tensor:
        # With a scale of its own, a channel that training has left idle is dropped on purpose.
        live = signal > _IDLE * signal.max()
    return float(max(noise.sum() / signal.sum(), np.minimum(noise[live] / signal[live], 1).mean()))


def _exceeds_rounding(row: Row) -> bool:
    return row.quantization is None or row.metrics.max_error_steps > 1


def _damaged(case: Case, layer: Layer, position: int, noise: float) -> Suspect:
    row = layer.constants[position]
    name, quantization = row.pair.reference, row.quantization
    edit, remedy = Edit(name, "float32"), "Convert the model again from this reference."
    fault = f"differs from the reference's at {decibels(noise_of(row.sqnr_db))}"
    if quantization and row is layer.weight:
        edit = sound_weight(case, layer)
        remedy = "Give these weights 8 bits and a scale for each output channel."
        sums = row.statistics.sums
        lost = np.count_nonzero((sums[:, Sum.SIGNAL] > 0) & (sums[:, Sum.ENERGY] == 0))
        worst = decibels(noise_of(row.channels.sqnr_db[row.worst_channel]))
        harm = f"{lost} of {len(sums)} round to zero" if lost else f"the worst reaches {worst}"
        peaks = channel_peaks(row)
        spread = peaks.max() / np.median(peaks[peaks > 0]) if peaks.any() else 1
        if _exceeds_rounding(row):
            fault += ", which is more than its rounding explains"
            remedy = "Quantize these weights again from this reference, with min-max scales."
        elif quantization.per_tensor and quantization.bits >= 8 and spread >= _UNEVEN:
            fault = f"has one scale for channels up to {spread:,.0f} times the typical one: {harm}"
        else:
            fault = f"is held too coarsely in {row.dtype}: of its channels, {harm}"
    elif quantization and not _exceeds_rounding(row):
        fault = f"has one {row.dtype} scale, which leaves its values about {decibels(noise)}"
        remedy = "Keep it in float, as `quantscope fix` does."
    role = "weight" if row is layer.weight else "bias" if row is layer.bias else "constant"
    finding = Finding(
        "weight-damage",
        layer.name,
        False,
        f"The {role} '{name}' that makes '{layer.name}' {fault}.",
        remedy=remedy,
        edits=(edit,) if case.can_edit else (),
        channel=layer.result.worst_channel,
    )
    if row is layer.weight and _has_colours_reversed(case, layer, row):
        source = layer.result.pair.parents[0].reference
        finding = replace(
            finding,
            kind="preprocessing",
            tensor=source,
            message=f"The candidate takes '{source}' with its colours in the other order: its "
            f"first weights, '{name}', have their channels reversed.",
            remedy="Give the candidate a recipe with the other order, or convert without the swap.",
        )
    change = Change(finding.edits) if case.can_edit else _restoring(case, layer, position)
    return Suspect(finding, f"Restoring that {role}", (change,) if change else (), noise)


def _has_colours_reversed(case: Case, layer: Layer, row: Row) -> bool:
    """Converters offer to fold a swap of red and blue into the first layer."""
    parents = layer.result.pair.parents
    if [parent.kind for parent in parents] != ["input"] or row.shape[1:2] != (3,):
        return False
    observed = case.comparison.weights.observe(row.pair)
    assert observed is not None
    expected, found = values_of(observed.reference), values_of(observed.candidate)
    return explains(expected, found, found[:, ::-1])


def _restoring(case: Case, layer: Layer, position: int) -> Change | None:
    """An fp16 model takes no edits, but a constant that both store alike can be swapped."""
    name, pair = layer.op.constants[position].name, layer.constants[position].pair
    stored = case.matching.candidate.model.constant(name)
    original = case.matching.reference.model.constant(pair.reference)
    if stored is None or original is None or stored.shape != original.shape:
        return None
    return Change(in_float32=True, rewrite=partial(unrounded, (), {name: original}))


def _requantized(case: Case, layer: Layer, row: Row) -> Suspect | None:
    """ONNX Runtime gives float weights between two quantizers one int8 scale, unasked."""
    if row.dtype != "float32" or not hazard_of(case.matching.candidate.model, layer.op.node):
        return None
    observed, name = case.comparison.weights.observe(row.pair), row.pair.reference
    if observed is None or not (peak := float(np.abs(values_of(observed.reference)).max())):
        return None
    rounded = preview(observed.reference, Edit(name, "int8", peak / 127))
    noise = _noise(rows_of([Observed(row.pair, observed.reference, rounded)])[0])
    if noise < _NOTICEABLE_IN_INTEGERS:
        return None
    edits = (Edit(name, "float32"),)
    finding = Finding(
        "weight-damage",
        layer.name,
        False,
        f"The weight '{name}' is float in the file, but ONNX Runtime gives it one int8 scale as "
        f"it loads, which leaves its channels about {decibels(noise)}.",
        remedy="Turn off the runtime's WeightBiasQuantization, or quantize it for each channel.",
        edits=edits,
        channel=layer.result.worst_channel,
    )
    return Suspect(finding, "Shielding that weight", (Change(edits),), noise)
