"""How one dumped tensor is to be read, given the tensor that it may answer to."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from quantscope.compare.metrics import sqnr_db
from quantscope.compare.pairs import aligned
from quantscope.dumps import Entry, Reading, formula
from quantscope.dumps.elements import TYPES, as_type
from quantscope.dumps.unaided import holds_float32
from quantscope.errors import InputError
from quantscope.kernels.quantize import real_values
from quantscope.kernels.statistics import Statistics
from quantscope.tensors import Tensor

_WIDTHS = (1, 2, 4, 8)
_USUAL_TYPES = ("uint8", "int8", "uint16", "int16", "float16", "bfloat16", "float32")
_PLACES = np.random.default_rng(0).random(512)


@dataclass(frozen=True, eq=False)
class Fit:
    """`reading` is None where the dump states all that is needed. Every run is read alike.

    `room` is how many such tensors the buffer could hold, if this one lies in it without padding.
    """

    sqnr_db: float
    reading: Reading | None = None
    solved: str = ""
    assumed: Mapping[str, object] = field(default_factory=dict)
    room: float = 1

    def read(self, entry: Entry, like: Tensor) -> Tensor:
        if self.reading:
            return entry.read_as(self.reading)
        stated = as_stated(entry.stating(**self.assumed), like)
        return entry.read_like(like) if stated is None else stated


def fit(entry: Entry, like: Tensor) -> Fit:
    """InputError says why the entry cannot be read as a tensor like this one."""
    if (stated := as_stated(entry, like)) is not None:
        return Fit(agreement_db(like, stated))
    if entry.twin:
        return Fit(agreement_db(like, entry.read_like(like)))
    solution = entry.solve(like)
    found, reading = solution.tensor(), solution.readings[0]
    # The solver finds a tensor among several, but here the others have lost their images.
    if (room := _room(entry, reading)) > 1 and room % 1 == 0:
        raise InputError(f"It holds {room:.0f} such tensors for each image. Give all the images.")
    was_fitted = found.quantization and reading.scale_range
    scale = formula(found.quantization) if found.quantization and was_fitted else ""
    solved = ", ".join(filter(None, [reading.description, scale]))
    # On Windows, a file that stays mapped cannot be dumped again.
    return Fit(agreement_db(like, found), replace(reading, source=np.empty(0)), solved, room=room)


def fit_as_others(entry: Entry, like: Tensor, dtype: str, layout: str) -> Fit | None:
    """For a tensor too wrong to be solved: in the type and order that the dump's others have."""
    if sorted(layout) != sorted(like.layout) or entry.layout:
        return None
    shape = tuple(like.shape[like.layout.index(axis)] for axis in layout)
    assumed = {"dtype": entry.dtype or dtype, "shape": entry.shape or shape, "layout": layout}
    if len(entry.shape or shape) != len(layout):
        return None
    found = as_stated(entry.stating(**assumed), like)
    words = f"{assumed['dtype']}, {layout}, like the other tensors"
    return None if found is None else Fit(agreement_db(like, found), None, words, assumed)


def fit_as_floats(entry: Entry, like: Tensor) -> Fit | None:
    """For bare bytes too wrong to be solved, which have the size and the look of float32."""
    if not entry.raw or entry.dtype or (stored := entry.stored()).nbytes != 4 * like.data.size:
        return None
    found = as_stated(entry.stating(dtype="float32"), like) if holds_float32(stored) else None
    if found is None:
        return None
    return Fit(agreement_db(like, found), None, "float32", {"dtype": "float32"})


def as_stated(entry: Entry, like: Tensor) -> Tensor | None:
    """In the shape of `like`, or None if the type, the scale or the order of axes is open."""
    if entry.raw and not entry.dtype and not entry.twin:
        return None
    try:
        found = entry.read()
    except InputError:
        if entry.raw:
            return None
        raise
    if not (found.quantization or "float" in found.dtype or not is_real(like)):
        return None
    if _is_vector(like) and found.data.size == like.data.size:
        return Tensor(found.data.reshape(like.shape), like.layout, found.quantization)
    if not found.layout and len(found.shape) == 4 and len(set(found.shape[1:])) == 1:
        return None  # Channels first and last have the same shape.
    found = aligned(found, like)
    return found if found.shape == like.shape else None


def element_counts(entry: Entry) -> list[int]:
    """The sizes of tensor that fill the entry exactly."""
    if entry.shape is not None:
        return [math.prod(entry.shape)]
    stored = entry.stored()
    if not entry.raw:
        return [stored.size]
    width = TYPES[entry.dtype].itemsize if entry.dtype else entry.stated.item_size
    widths = (1, 2, 4) if entry.usual_type else [width] if width else _WIDTHS
    return [stored.nbytes // each for each in widths if not stored.nbytes % each]


class Sketches:
    """A sample of each of several tensors, to hold an entry against before slow solving."""

    def __init__(self, tensors: Sequence[Tensor]) -> None:
        self._count = len(tensors)
        by_size: dict[int, list[tuple[int, np.ndarray]]] = defaultdict(list)
        for index, data in enumerate(tensor.data for tensor in tensors):
            orders = [(0, 2, 3, 1), (0, 3, 1, 2)] if data.ndim == 4 else []
            for turned in (data, *map(data.transpose, orders)) if data.size else ():
                by_size[data.size].append((index, _sketch(turned)))
        self._by_size = {
            size: tuple(map(np.array, zip(*rows, strict=True))) for size, rows in by_size.items()
        }

    def resemblances(self, entry: Entry) -> np.ndarray:
        """Each tensor's best correlation with the entry read densely."""
        stored = entry.stored().reshape(-1)
        names = [entry.dtype] if entry.dtype else _USUAL_TYPES
        fitting = (name for name in names if not stored.nbytes % TYPES[name].itemsize)
        best = np.zeros(self._count)
        for flat in [as_type(stored, name) for name in fitting] if entry.raw else [stored]:
            if flat.size in self._by_size:
                indices, sketches = self._by_size[flat.size]
                np.maximum.at(best, indices, np.einsum("ij,j->i", sketches, _sketch(flat)))
        return best


def _sketch(data: np.ndarray) -> np.ndarray:
    """The same places of any array of this size, centred and of length 1. Else zeros."""
    with np.errstate(all="ignore"):
        sample = data.flat[(_PLACES * data.size).astype(np.intp)].astype(np.float64)
        sample -= sample.mean()
        sample /= np.linalg.norm(sample)
    return np.nan_to_num(sample, posinf=0, neginf=0).astype(np.float32)


def agreement_db(expected: Tensor, found: Tensor) -> float:
    """Elements that are not finite are left out: they must not hide which tensor this is."""
    found = aligned(found, expected)
    if found.shape != expected.shape:
        return -math.inf
    signal, noise, broken = Statistics.for_pair(expected, found).add(expected, found)
    return -math.inf if broken >= expected.data.size else float(sqnr_db(signal, noise))


def spread_gap(entry: Entry, like: Tensor) -> float:
    """How far apart the values are once both are sorted, as a share of their size."""
    found = as_stated(entry, like)
    if found is None:
        return math.inf
    ours, theirs = (
        np.sort(np.nan_to_num(real_values(t)), None).astype(float) for t in (like, found)
    )
    gap, *sizes = (float(np.linalg.norm(each)) for each in (ours - theirs, ours, theirs))
    return gap / max(*sizes, 1e-30)


def is_real(tensor: Tensor) -> bool:
    return bool(tensor.quantization) or "float" in tensor.dtype


def _is_vector(tensor: Tensor) -> bool:
    return sum(size > 1 for size in tensor.shape) <= 1


def _room(entry: Entry, reading: Reading) -> float:
    arrangement, source = reading.arrangement, reading.source
    size = math.prod(arrangement.shape)
    if arrangement.extent - arrangement.offset != size or entry.stated.offset is not None:
        return 1
    return (source.nbytes // TYPES[reading.dtype].itemsize if entry.raw else source.size) / size
