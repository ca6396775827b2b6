"""A buffer's type, arrangement and quantization, from its bytes and the reference."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from quantscope.dumps.arrangement import Arrangement
from quantscope.dumps.candidates import Family, families, letters_of
from quantscope.dumps.elements import TYPES, as_codes, is_float, shape_text
from quantscope.dumps.entry import Entry, stated_type, typed
from quantscope.dumps.fitting import finite, fit_quantization, sqnr_db
from quantscope.dumps.hints import BLOCKED, Hints
from quantscope.dumps.judging import Contender, ranked
from quantscope.dumps.recognising import plain_bytes
from quantscope.dumps.searching import Probe, finalists
from quantscope.dumps.solution import Reading, Solution
from quantscope.dumps.unaided import grid_of, solve_alone
from quantscope.kernels.quantize import real_values
from quantscope.tensors import CODE_RANGES, Tensor

_LIKELY_TYPES = ("uint8", "int8", "int16", "uint16", "float16", "bfloat16", "float32", "int32")
_RARE_TYPES = ("float64", "int64")
_SHOWN, _MAX_FITTED = 6, 2**20


def solve(
    buffer: bytes | bytearray | memoryview | np.ndarray | Entry | Path,
    reference: Tensor | None = None,
    hints: Hints | None = None,
) -> Solution:
    """Bytes, a file of them and a flat uint8 array have no type; other arrays keep theirs."""
    hints = hints or Hints()
    if isinstance(buffer, Path):
        buffer = plain_bytes(buffer, hints)[0]
    if isinstance(buffer, Entry):
        return replace(buffer, stated=hints.over(buffer.stated)).solve(reference)
    array = typed(buffer) if isinstance(buffer, np.ndarray) else np.frombuffer(buffer, np.uint8)
    if array.ndim != 1:
        hints = hints.over(Hints(shape=array.shape))
    return solve_array(array, hints, array.ndim == 1 and array.dtype == np.uint8, reference)


def solve_array(array: np.ndarray, hints: Hints, raw: bool, reference: Tensor | None) -> Solution:
    if reference is None:
        return solve_alone(array, hints, raw)
    if not reference.shape:
        reference = Tensor(reference.data.reshape(1), "", reference.quantization)
    probe = Probe.of(real_values(reference))
    if not probe.places.size or not np.ptp(probe.at(probe.places)):
        return Solution(
            "none",
            (),
            "The reference is constant, so every reading fits alike. "
            "Use another input, or state the type, shape and scale.",
        )
    views = _views(array, hints, raw)
    contenders = _contenders(views[: None if raw else 1], hints, reference, probe)
    if contenders and not raw and len(views) == 2 and not _as_is(contenders[0]):
        contenders = _contenders(views[1:], hints, reference, probe)
    if not contenders:
        return Solution("none", (), _no_room(array, raw, reference))
    fitting = [contender for contender in contenders if contender.fits]
    best = fitting[0] if fitting and fitting[0].score > contenders[0].score - 1 else None
    alike = [c for c in contenders if best and (c is best or c.rivals(best))]
    order = [*alike, *(c for c in contenders if c not in alike)][: max(_SHOWN, len(alike))]
    readings = tuple(
        _reading(contender, array, hints, reference, thorough=contender is best)
        for contender in order
    )
    if not best:
        return Solution("none", readings, _nothing_fits(readings[0]))
    if len(alike) > 1:
        names = "; ".join(reading.description for reading in readings[: min(len(alike), 4)])
        message = (
            f"{len(alike)} readings fit alike: {names}. "
            "State the type, layout or pitch, or use an input with more detail."
        )
        return Solution("ambiguous", readings, message, len(alike))
    message = f"{readings[0].description}: {readings[0].sqnr_db:.1f} dB against the reference."
    notes = _notes(best, readings[0], raw and not hints.dtype)
    return Solution("clear", readings, message, 1, grid_of(readings[0]), notes)


def _views(array: np.ndarray, hints: Hints, raw: bool) -> list[np.ndarray]:
    """The buffer, flat, in each type that it may have."""
    if hints.dtype or not raw:
        flat = stated_type(array, hints, raw).reshape(-1)
        codes = as_codes(flat) if not hints.dtype and is_float(flat.dtype.name) else None
        return [flat] if codes is None else [flat, codes]
    scaled = hints.scale is not None or hints.zero_point is not None
    return [
        array[: array.size - array.size % TYPES[name].itemsize].view(TYPES[name])
        for name in (*_LIKELY_TYPES, *_RARE_TYPES)
        if hints.item_size in (None, TYPES[name].itemsize) and (name in CODE_RANGES or not scaled)
    ]


def _contenders(
    views: list[np.ndarray], hints: Hints, reference: Tensor, probe: Probe
) -> list[Contender]:
    """Buffers without padding are far the commonest, so a good fit among those ends the search."""
    size = math.prod(reference.shape)
    known: dict[tuple[int, int], list[Family]] = {}

    def search(flat: np.ndarray) -> list[Contender]:
        key = flat.size, flat.itemsize
        if key not in known:
            known[key] = families(reference, hints, *key)
        tried = sum(len(family.pitches) for family in known[key])
        return [Contender(flat, one, probe, tried) for one in finalists(flat, known[key], probe)]

    found = ranked([one for flat in views if flat.size == size for one in search(flat)])
    if not (found and found[0].fits and found[0].fit.correlation > 0.9):
        found += [one for flat in views if flat.size > size for one in search(flat)]
        found = ranked(found)
    return found


def _as_is(contender: Contender) -> bool:
    """Whole numbers in text are the values themselves if they are of that size, else codes."""
    return contender.as_is_db > min(max(contender.fit.line_db - 6, 0), 20)


def _reading(
    contender: Contender, source: np.ndarray, hints: Hints, reference: Tensor, thorough: bool
) -> Reading:
    values, target, dtype = contender.fit.values, contender.target, contender.dtype
    if thorough and len(target) < contender.probe.values.size <= 64 * _MAX_FITTED:
        every = slice(None, None, contender.probe.values.size // _MAX_FITTED | 1)
        target = contender.probe.values[every].astype(np.float64)
        values = finite(contender.arrangement.take(contender.flat).reshape(-1)[every])
        values, target = values[np.isfinite(target)], target[np.isfinite(target)]
    quantization, bounds, steps = None, None, math.nan
    scale, point = hints.parameters(dtype)
    # Indices and labels are integers on both sides, and stand for themselves.
    counts = not (reference.quantization or is_float(reference.dtype)) and contender.as_is_db > 10
    if dtype in CODE_RANGES and (scale is not None or not counts):
        quantization, bounds = fit_quantization(values, target, dtype, scale, point)
        values = (values - int(quantization.zero_point)) * float(quantization.scale)
        steps = math.sqrt(np.mean((values - target) ** 2)) / float(quantization.scale)
    return Reading(
        dtype,
        contender.arrangement,
        quantization,
        reference.layout,
        _stored_layout(contender.arrangement, reference),
        source,
        sqnr_db(values, target),
        contender.fit.correlation,
        steps,
        bounds,
    )


def _stored_layout(arrangement: Arrangement, reference: Tensor) -> str:
    letters = letters_of(reference)
    if letters and "*" not in letters:
        return arrangement.stored_layout(letters)
    digits = "".join(f"{axis:x}" for axis in range(len(reference.shape)))
    stored = arrangement.stored_layout(digits)
    if stored == digits:
        return ""
    return stored if stored == BLOCKED else f"axes in the order {' '.join(stored)}"


def _notes(best: Contender, reading: Reading, type_solved: bool) -> tuple[str, ...]:
    notes = []
    values, size = best.fit.values, math.prod(best.arrangement.shape)
    top = 8 * best.flat.itemsize - 1
    if type_solved and reading.quantization and not np.ptp(reading.tensor().data >> top):
        notes.append("All codes have the same top bit, so signed and unsigned give these values.")
    if reading.sqnr_db < best.fit.line_db - 6 and not reading.scale_range:
        real = values * float(reading.quantization.scale) if reading.quantization else values
        gain = real.std() / best.target.std()
        cause = "The stated scale or zero point" if reading.quantization else "A scale or an offset"
        notes.append(
            f"The values follow the reference but are {gain:.4g} times as spread, or shifted. "
            f"{cause} is wrong; the right one would give {best.fit.line_db:.0f} dB or more."
        )
    items, rest = divmod(best.flat.size, size)
    if items > 1 and not rest and best.arrangement.extent - best.arrangement.offset == size:
        item, rest = divmod(best.arrangement.offset, size)
        if not rest:
            notes.append(
                f"The buffer has room for {items} such tensors; this is number {item + 1}."
            )
    return tuple(notes)


def _no_room(array: np.ndarray, raw: bool, reference: Tensor) -> str:
    held = f"{array.size:,} bytes" if raw else f"{array.size:,} values"
    return (
        f"Its {held} cannot hold the reference's {shape_text(reference.shape)} elements in any "
        "type and pitch that is allowed. Check that it is the same tensor, and complete."
    )


def _nothing_fits(closest: Reading) -> str:
    return (
        f"No reading fits the reference: the closest ({closest.description}) correlates "
        f"{closest.correlation:.2f}, which is too weak or could be chance. Check that both are "
        "the same tensor for the same input, or state the type, layout, pitch and scale."
    )
