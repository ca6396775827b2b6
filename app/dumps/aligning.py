"""A dump in the reference's shape and layout, solving only what is not stated."""

import math
from dataclasses import replace

import numpy as np

from quantscope.dumps.arrangement import Arrangement, stated_arrangement
from quantscope.dumps.candidates import long_sizes, onto
from quantscope.dumps.elements import as_codes, is_float
from quantscope.dumps.entry import stated_type
from quantscope.dumps.hints import BLOCKED, Hints
from quantscope.dumps.solving import solve_array
from quantscope.errors import InputError
from quantscope.tensors import CODE_RANGES, Tensor


def array_like(array: np.ndarray, hints: Hints, raw: bool, reference: Tensor, name: str) -> Tensor:
    """What is stated is obeyed however badly it fits: a broken layer must be seen as broken."""
    if hints.dtype or not raw:
        flat = stated_type(array, hints, raw).reshape(-1)
        arrangement = _stated_onto(flat.size, hints, reference)
        if arrangement and not _may_be_codes(flat, hints, reference):
            quantization = hints.quantization_for(flat.dtype.name)
            return Tensor(arrangement.take(flat), reference.layout, quantization)
    else:
        flat, arrangement = array, None
    solution = solve_array(array, hints, raw, reference)
    if solution.best:
        return solution.tensor()
    # With nothing to fit, floats are values, and signed codes with a scale are symmetric.
    quantization = hints.quantization_for(flat.dtype.name) if flat.dtype.kind == "i" else None
    if arrangement and (quantization or is_float(flat.dtype.name)):
        return Tensor(arrangement.take(flat), reference.layout, quantization)
    raise InputError(f"{name} cannot be read like the reference. {solution.message}")


def _may_be_codes(flat: np.ndarray, hints: Hints, reference: Tensor) -> bool:
    """Whether the numbers still need a scale or a zero point."""
    if is_float(flat.dtype.name):
        return not hints.dtype and is_float(reference.dtype) and as_codes(flat) is not None
    if flat.dtype.name not in CODE_RANGES:
        return False
    scale, point = hints.parameters(flat.dtype.name)
    if scale is None:
        return bool(reference.quantization) or is_float(reference.dtype)
    return point is None


def _stated_onto(count: int, hints: Hints, reference: Tensor) -> Arrangement | None:
    """The arrangement, where what is stated leaves only one."""
    shape, layout = reference.shape, reference.layout
    size = math.prod(shape)
    if count == size and len(long_sizes(shape)) <= 1 and not hints.padded:
        return Arrangement.of(shape or (), tuple(range(len(shape))))
    named = layout and "*" not in layout and sorted(hints.layout) == sorted(layout)
    if hints.shape is None and named:
        hints = replace(hints, shape=tuple(shape[layout.index(c)] for c in hints.layout))
    if hints.shape is None or (
        hints.layout == BLOCKED and len(hints.shape) + bool(hints.lanes) < 5
    ):
        return None
    stated, letters = stated_arrangement(hints, hints.shape)
    if not (hints.padded or hints.layout == BLOCKED) and count != math.prod(hints.shape):
        return None
    if (
        hints.layout == BLOCKED
        and layout == "NCHW"
        and 0 < stated.shape[1] - shape[1] < stated.lanes
    ):
        trimmed = (stated.shape[0], shape[1], *stated.shape[2:])
        stated = replace(stated, shape=trimmed, grid=trimmed)
    fitting = onto(stated, shape) if math.prod(stated.shape) == size else []
    if len(fitting) > 1 and letters and layout:
        wanted = [letters[axis] for axis in stated.order if stated.shape[axis] != 1]
        same = [a for a in fitting if [layout[i] for i in a.order if shape[i] != 1] == wanted]
        fitting = same or fitting
    # Devices move the channels, but do not swap two other axes of equal length.
    fitting = [one for one in fitting if _moves_one_axis(one, stated)] or fitting
    return fitting[0] if len(fitting) == 1 else None


def _moves_one_axis(found: Arrangement, stated: Arrangement) -> bool:
    places = [axis for axis in stated.order if stated.shape[axis] != 1]
    axes = [axis for axis in found.order if found.shape[axis] != 1]
    stored = [axis for _, axis in sorted(zip(places, axes, strict=True))]
    given = sorted(stored)
    if len(found.shape) == 4 and found.shape[0] > 1 and stored[0] == 0:
        stored, given = stored[1:], given[1:]
    if len(stored) == 2 and len(found.shape) == 4 and given == [2, 3]:
        return stored == given
    return stored in (given, given[1:] + given[:1], given[-1:] + given[:-1])
