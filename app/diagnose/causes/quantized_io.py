"""Integers that are written with one scale, zero point or sign and read with another."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from quantscope.compare.edits import Edit
from quantscope.diagnose.case import Case
from quantscope.diagnose.finding import Finding
from quantscope.diagnose.reading import Misreading, explains, grid_step, line, noise
from quantscope.diagnose.suspect import Suspect
from quantscope.diagnose.trials import Change
from quantscope.diagnose.wording import number, percent
from quantscope.graph.encodings import encoding_of
from quantscope.graph.operators import result_of
from quantscope.tensors import Quantization

_CODES = 256
# Damage upstream also scales a tensor a little, and loosely.
_OTHER_SCALE, _TIGHT = 0.1, 0.02
REMEDY = (
    "Convert with the model's own parameters: real = (code − zero point) × scale, in a wide type."
)


def suspects(case: Case) -> Iterator[Suspect]:
    """Inside a model, a tensor's writer and its reader each state their parameters."""
    for row, read in case.quantized_rows() if case.source else ():
        model = case.matching.candidate.model
        writer = model.producers.get(row.pair.candidate)
        encoding = encoding_of(model, writer, result_of(writer)) if writer else None
        written = encoding.fixed if encoding else None
        if not (written and written.per_tensor) or parameters(written) == parameters(read):
            continue
        name = row.pair.reference
        edits = (Edit.of(name, written),)
        finding = Finding(
            "quantized-io",
            name,
            False,
            f"'{name}' is quantized with {parameters(written)}, but read with {parameters(read)}.",
            remedy="Read it with the parameters that it was written with.",
            edits=edits,
            channel=row.worst_channel,
        )
        yield Suspect(finding, "Reading it as it was written", (Change(edits),))


def explain(expected: np.ndarray, found: np.ndarray, layout: str) -> Misreading | None:
    """The arrays are stacks of images. Only values on a grid can have been integers."""
    if not (step := grid_step(found)):
        return None
    return _wrapped(expected, found, step) or _on_a_line(expected, found, step)


def parameters(quantization: Quantization) -> str:
    return f"scale {quantization.scale:.4g} and zero point {quantization.zero_point}"


def _on_a_line(expected: np.ndarray, found: np.ndarray, step: float) -> Misreading | None:
    gain, offset = line(expected, found)
    if gain <= 0:
        return None
    undo = partial(_off_the_line, gain, offset)
    if not explains(expected, found, undo(found)):
        return None
    if abs(step - 1) < 1e-6 and abs(gain - 1) > _OTHER_SCALE:
        fault = (
            f"holds raw codes: they fit a scale of {number(1 / gain)} and a zero point of "
            f"{round(offset)}, which were not applied"
        )
    elif noise(expected - expected.mean(), undo(found) - expected.mean()) > _TIGHT:
        return None
    elif abs(gain - 1) > _OTHER_SCALE:
        fault = f"is converted with a scale {number(gain)} times the right one"
    elif abs(offset) > 2 * step:
        fault = (
            f"is off by {number(offset)} throughout, or {round(offset / step)} steps of "
            f"{number(step)}: its zero point was left out or is wrong"
        )
    else:
        return None
    return Misreading("quantized-io", fault, REMEDY, undo)


def _off_the_line(gain: float, offset: float, array: np.ndarray) -> np.ndarray:
    return (array - offset) / gain


def _wrapped(expected: np.ndarray, found: np.ndarray, step: float) -> Misreading | None:
    """Read with the wrong sign, the codes on one side of a threshold jump by 256."""
    jumps = np.round((found - expected) / (step * _CODES / 2))
    low, high = jumps == jumps.min(), jumps == jumps.max()
    if np.ptp(jumps) != 2 or not (low | high).all():
        return None
    threshold = (found[low].max() + found[high].min()) / 2
    below, above = (jump * step * _CODES / 2 for jump in (jumps.min(), jumps.max()))
    undo = partial(_unwrapped, threshold, below, above)
    if not explains(expected, found, undo(found)):
        return None
    fault = (
        f"jumps by {_CODES} steps of {number(step)} in {percent(min(low.mean(), high.mean()))} of "
        "its values: int8 and uint8 were confused, or a subtraction wrapped around"
    )
    return Misreading("quantized-io", fault, REMEDY, undo)


def _unwrapped(threshold: float, below: float, above: float, array: np.ndarray) -> np.ndarray:
    return array - np.where(array < threshold, below, above)
