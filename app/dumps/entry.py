"""One tensor in a dump, which stays on disk until it is read."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from quantscope.dumps.arrangement import stated_arrangement
from quantscope.dumps.elements import TYPES, as_codes, as_type, is_float, shape_text
from quantscope.dumps.hints import BLOCKED, Hints
from quantscope.dumps.parsing import reading
from quantscope.errors import InputError
from quantscope.tensors import Quantization, Tensor

if TYPE_CHECKING:
    from quantscope.dumps.solution import Reading, Solution


@dataclass(frozen=True, eq=False)
class Entry:
    """`name` is the dump's own; `original_name` is the model's, where a side file gives it.

    `load` gives the stored numbers, or plain bytes where `raw` is set. `stated` holds all that
    the format, its side files and the user say. `run` groups the entries of one file or folder.
    """

    name: str
    path: Path
    format: str
    load: Callable[[], np.ndarray] = field(repr=False)
    stated: Hints = field(default_factory=Hints)
    raw: bool = False
    original_name: str | None = None
    run: str = ""
    # The same tensor as real values, from which the codes' parameters can be had.
    twin: "Entry | None" = None
    # Whether `load` works through the whole tensor, where others only map it.
    parsed: bool = False
    # Whether the stated type is only the format's habit, which a reference's size can rule out.
    usual_type: bool = False

    @property
    def shape(self) -> tuple[int, ...] | None:
        return self.stated.shape

    @property
    def dtype(self) -> str | None:
        return self.stated.dtype

    @property
    def layout(self) -> str:
        return self.stated.layout

    @property
    def quantization(self) -> Quantization | None:
        """The device's grid. Floats that lie on it are read as they are, never scaled again."""
        if self.dtype and not is_float(self.dtype):
            return self.stated.quantization_for(self.dtype)
        return self.stated.quantization

    def stating(self, **facts: object) -> "Entry":
        return replace(self, stated=replace(self.stated, **facts))  # type: ignore[arg-type]

    def stored(self) -> np.ndarray:
        """What `load` gives, or an error that names the file."""
        with reading(self.path, self.format):
            return self.load()

    def read(self) -> Tensor:
        """The tensor as stated: flat without a shape, and plain integers without a scale."""
        with reading(self.path, self.format):
            return stated_tensor(*self.buffer())

    def solve(self, reference: Tensor | None = None) -> "Solution":
        from quantscope.dumps.solving import solve_array

        with reading(self.path, self.format):
            return solve_array(*self._buffer_for(reference), reference)

    def read_like(self, reference: Tensor) -> Tensor:
        """In the reference's shape and layout. Only what is not stated is solved."""
        from quantscope.dumps.aligning import array_like

        with reading(self.path, self.format):
            return array_like(*self._buffer_for(reference), reference, self.name)

    def read_as(self, found: "Reading") -> Tensor:
        """By a reading solved on another run, so that every run gets the same scale."""
        with reading(self.path, self.format):
            return found.apply(self.buffer()[0])

    def buffer(self) -> tuple[np.ndarray, Hints, bool]:
        """The stored array, the hints that apply to it, and whether it is still plain bytes."""
        if self.twin and not (self.dtype and self.quantization) and self.stated.scale is None:
            known = self._through(self.twin)
            facts = Hints(known.dtype, known.shape, known.layout, quantization=known.quantization)
            return known.data, replace(facts, convention=self.stated.convention), False
        array, stated = self.stored(), self.stated
        if stated.shape is None and array.ndim != 1:
            stated = replace(stated, shape=array.shape)
        return array, stated, self.raw

    def item(self, index: int, count: int) -> "Entry":
        """One of `count` equal parts along the batch axis."""
        shape = self.shape
        if shape and shape[0] % count == 0 and shape[0]:
            shape = (shape[0] // count, *shape[1:])

        def load() -> np.ndarray:
            array = self.load()
            whole = array.shape[0] if array.ndim > 1 else array.size
            if whole % count:
                raise InputError(
                    f"{self.name} does not divide into {count} inputs. Give one dump an input."
                )
            return array[index * whole // count : (index + 1) * whole // count]

        twin = self.twin and self.twin.item(index, count)
        return replace(self.stating(shape=shape), load=load, twin=twin)

    def _buffer_for(self, reference: Tensor | None) -> tuple[np.ndarray, Hints, bool]:
        array, stated, raw = self.buffer()
        width = TYPES[stated.dtype].itemsize if self.usual_type and stated.dtype else 0
        if reference is not None and array.nbytes < reference.data.size * width:
            stated = replace(stated, dtype=None)
        return array, stated, raw

    def _through(self, twin: "Entry") -> Tensor:
        real = twin.read()
        best = replace(self, twin=None).solve(real).best
        # Where the codes do not give the floats back, as in a constant tensor, the floats serve.
        return best.tensor() if best and best.sqnr_db > 80 else real


def stated_type(array: np.ndarray, hints: Hints, raw: bool) -> np.ndarray:
    """The array in the type that is stated for it."""
    if hints.dtype:
        array = as_type(array, hints.dtype)
    elif raw:
        width = f"{hints.item_size}-byte elements" if hints.item_size else "plain bytes"
        raise InputError(
            f"It holds {width} of no stated type. State the type, or give a reference tensor."
        )
    if hints.scale is None or not is_float(array.dtype.name):
        return array
    if (codes := as_codes(array)) is None:
        raise InputError("It holds real values already, so no scale applies. Leave the scale out.")
    return codes


def stated_tensor(array: np.ndarray, hints: Hints, raw: bool) -> Tensor:
    flat = stated_type(array, hints, raw).reshape(-1)
    quantization = hints.quantization_for(flat.dtype.name)
    if hints.shape is None:
        if hints.row_pitch or hints.plane_pitch or hints.lanes or hints.layout:
            raise InputError("A pitch or a layout needs a shape. State it, or give a reference.")
        if (hints.offset or 0) > flat.size:
            raise InputError(f"The offset is past its {flat.size:,} elements. Correct the offset.")
        return Tensor(np.array(flat[hints.offset :]), "", quantization)
    arrangement, layout = stated_arrangement(hints, hints.shape)
    exact = not hints.padded and hints.layout != BLOCKED
    if exact and flat.size != math.prod(hints.shape):
        raise InputError(
            f"It holds {flat.size:,} {flat.dtype.name} elements, but {shape_text(hints.shape)} "
            f"is {math.prod(hints.shape):,}. Check the type and shape, and state any pitch."
        )
    return Tensor(arrangement.take(flat), layout, quantization)


def typed(array: np.ndarray) -> np.ndarray:
    """An array from a container, in this machine's byte order."""
    if array.dtype.name not in TYPES:
        raise InputError(f"It holds {array.dtype}, not real numbers. Save the tensor as floats.")
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))
