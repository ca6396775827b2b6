"""What can be said of a buffer without a reference."""

import math
from dataclasses import replace

import numpy as np

from quantscope.dumps.arrangement import Arrangement, stated_arrangement
from quantscope.dumps.elements import TYPES, is_float
from quantscope.dumps.entry import stated_tensor
from quantscope.dumps.grid import Grid, find_grid
from quantscope.dumps.hints import Hints
from quantscope.dumps.solution import Reading, Solution

_RESOLUTION = {"float16": 2.0**-11, "bfloat16": 2.0**-8}


def solve_alone(array: np.ndarray, hints: Hints, raw: bool) -> Solution:
    notes = []
    if raw and not hints.dtype:
        if not _is_float32(array, hints):
            message = (
                "The bytes alone do not show their type. "
                "Give the reference tensor, or state the type and the scale."
            )
            return Solution("none", (), message)
        hints = replace(hints, dtype="float32")
        notes.append("The type is not stated. float32 is taken from the pattern of the bits.")
    tensor = stated_tensor(array, hints, raw)
    if hints.shape is None:
        arrangement = Arrangement.of(tensor.shape, (0,), offset=hints.offset)
    else:
        arrangement = stated_arrangement(hints, hints.shape)[0]
    dtype = tensor.data.dtype.name
    reading = Reading(dtype, arrangement, tensor.quantization, tensor.layout, hints.layout, array)
    if not (is_float(dtype) or tensor.quantization):
        notes.append("No scale is stated, so the integers are read as they are.")
    message = f"{reading.description}: read with no reference to check against."
    return Solution("clear", (reading,), message, 1, grid_of(reading), tuple(notes))


def grid_of(reading: Reading) -> Grid | None:
    if not is_float(reading.dtype):
        return None
    values = reading.tensor().data
    return find_grid(values, _RESOLUTION.get(reading.dtype, 2.0**-23))


def _is_float32(data: np.ndarray, hints: Hints) -> bool:
    if hints.item_size not in (None, 4) or hints.scale is not None:
        return False
    if hints.shape is not None and not hints.padded and data.size != 4 * math.prod(hints.shape):
        return False
    return holds_float32(data)


def holds_float32(data: np.ndarray) -> bool:
    """Of bytes. A tensor's floats have a narrow band of exponents, and mere digits below.

    Pairs of 16-bit floats, and codes that stay near one value, have such a band too; but their low
    halves then look like their high ones.
    """
    if data.size % 4:
        return False
    words = data.view(np.uint32)
    words = words[:: words.size // 2**16 + 1]
    words = words[words != 0]
    with np.errstate(invalid="ignore"):
        size = np.abs(words.view(TYPES["float32"]))
        if len(words) < 16 or np.mean((size > 1e-20) & (size < 1e9)) < 0.99:
            return False
    shares = [np.bincount(words >> shift & 0x7F, minlength=128) / len(words) for shift in (8, 24)]
    return bool(np.abs(shares[0] - shares[1]).sum() / 2 > 0.7)
