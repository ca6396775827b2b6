"""The arrangements that a buffer of a given size could have."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from quantscope.dumps.arrangement import Arrangement, Shape, stated_arrangement
from quantscope.dumps.hints import BLOCKED, Hints
from quantscope.tensors import Tensor

_LANES = (2, 4, 8, 16, 32, 64)
_ALIGNMENTS = 2 ** np.arange(1, 13)
_BORDERS = np.arange(17)
_MAX_ORDERS, _MAX_ITEMS, _MAX_SPARE_PLANES, _TAIL_BYTES = 720, 4096, 64, 4096
# Rows above and pixels to the left: any few, or many on one side, or many on both alike.
_MARGINS = np.array(
    [
        (top, left)
        for top in range(17)
        for left in range(17)
        if top == left or not top * left or (top <= 4 and (left <= 4 or left in (8, 16)))
    ]
)


@dataclass(frozen=True)
class Family:
    """Arrangements that differ only in `pitches`: a row each of row, plane, batch and offset."""

    base: Arrangement
    pitches: np.ndarray

    @classmethod
    def only(cls, base: Arrangement) -> "Family":
        return cls(base, np.array([[base.row, base.plane, base.batch, base.offset]]))

    def member(self, index: int) -> Arrangement:
        row, plane, batch, offset = map(int, self.pitches[index])
        return replace(self.base, row=row, plane=plane, batch=batch, offset=offset)


def letters_of(reference: Tensor) -> str:
    """The reference's layout, or what it is taken to be for naming the buffer's."""
    shape = reference.shape
    if reference.layout:
        return reference.layout
    if len(shape) not in (3, 4):
        return ""
    picture = shape[-1] in (1, 3, 4) and shape[-3] not in (1, 3)
    if len(shape) == 3 and shape[0] == 1:
        return ""
    return ("NHWC" if picture else "NCHW")[-len(shape) :]


def long_sizes(shape: Shape) -> Shape:
    return tuple(size for size in shape if size != 1)


def orders(shape: Shape) -> list[Shape]:
    """Every order of the axes longer than 1, the given one first."""
    long = [axis for axis, size in enumerate(shape) if size != 1]
    found = []
    for moved in itertools.islice(itertools.permutations(long), _MAX_ORDERS):
        placed = dict(zip(long, moved, strict=True))
        found.append(tuple(placed.get(axis, axis) for axis in range(len(shape))))
    return found


def onto(stated: Arrangement, shape: Shape) -> list[Arrangement]:
    """A stated arrangement as a tensor of `shape`, in each order of axes that the sizes allow."""
    sizes = long_sizes(tuple(stated.shape[axis] for axis in stated.order))
    return [
        replace(stated, shape=shape, order=order)
        for order in orders(shape)
        if long_sizes(tuple(shape[axis] for axis in order)) == sizes
    ]


def families(reference: Tensor, hints: Hints, count: int, item_size: int) -> list[Family]:
    """For a buffer of `count` elements."""
    shape, size = reference.shape, math.prod(reference.shape)
    if count < size:
        return []
    if hints.shape is not None and math.prod(hints.shape) == size == count and not hints.padded:
        stated = stated_arrangement(replace(hints, layout=""), hints.shape)[0]
        if fitting := onto(stated, shape):
            return _in_layout([Family.only(one) for one in fitting], reference, hints)
    if hints.layout == BLOCKED and hints.shape and len(hints.shape) == 5:
        hints = replace(hints, lanes=hints.shape[4])
    found = []
    if not (hints.row_pitch or hints.plane_pitch or hints.lanes):
        if hints.offset is not None:
            offsets = np.array([hints.offset] if hints.offset + size <= count else [], int)
        else:
            items = min(count // size, _MAX_ITEMS) if count % size == 0 else 0
            offsets = np.union1d(np.arange(items) * size, [0, count - size])
        for order in orders(shape):
            base = Arrangement.of(shape, order)
            pitches = np.tile(Family.only(base).pitches, (len(offsets), 1))
            pitches[:, 3] = offsets
            found.append(Family(base, pitches))
    found += [
        Family(base, _pitches(base, hints, count, item_size)) for base in _bases(reference, hints)
    ]
    return _in_layout([family for family in found if len(family.pitches)], reference, hints)


def _in_layout(found: list[Family], reference: Tensor, hints: Hints) -> list[Family]:
    """A stated layout narrows the search where the reference's own is known too."""
    letters = reference.layout
    if not hints.layout or not letters or "*" in letters:
        return found

    def long_letters(layout: str) -> str:
        if layout == BLOCKED:
            return layout
        return "".join(c for c in layout if c in letters and reference.shape[letters.index(c)] > 1)

    wanted = {long_letters(hints.layout)}
    if hints.layout == BLOCKED:
        wanted.add(long_letters("NHWC"))  # One block of lanes.
    return [f for f in found if long_letters(f.base.stored_layout(letters)) in wanted] or found


def _bases(reference: Tensor, hints: Hints) -> Iterator[Arrangement]:
    """Orders that bring the channels before the rows, with each likely number of lanes."""
    shape, rank = reference.shape, len(reference.shape)
    given = tuple(range(rank))
    channels_first = (*given[:-3], *given[-1:], *given[-3:-1])
    choices = [given]
    if rank >= 3 and reference.layout[-3:] != "CHW":
        choices = [channels_first] if reference.layout[-3:] == "HWC" else [given, channels_first]
    if rank in (2, 3):
        choices.append((*given[:-2], rank - 1, rank - 2))
    for order in choices:
        channels = Arrangement.of(shape, order).grid[1]
        padded = (-(-channels // lanes) * lanes for lanes in _LANES)
        likely = {1, channels, *padded, *_LANES} if rank >= 3 else {1}
        for lanes in [hints.lanes] if hints.lanes else sorted(likely):
            yield Arrangement.of(shape, order, lanes)


def _aligned(sizes: np.ndarray | int) -> np.ndarray:
    return (-(-np.asarray(sizes)[..., None] // _ALIGNMENTS) * _ALIGNMENTS).reshape(-1)


def _pitches(base: Arrangement, hints: Hints, count: int, item_size: int) -> np.ndarray:
    """Rows of row pitch, plane pitch, batch pitch and offset that account for the buffer's size."""
    items, _, height, _ = base.grid
    found = [np.empty((0, 4), int)]
    if base.extent > count:
        return found[0]
    for row in [hints.row_pitch] if hints.row_pitch else _rows(base, count):
        if row < base.row:
            continue
        planes = _planes(base, hints, int(row), count, item_size)
        offsets = _offsets(base, hints, int(row), planes, count)
        plane = np.broadcast_to(planes[:, None], offsets.shape)[offsets >= 0]
        offset = offsets[offsets >= 0]
        batches = [plane * base.blocks]
        if items > 1 and count % items == 0:
            batches.append(np.maximum(batches[0], count // items))
        found += [np.stack([np.full_like(plane, row), plane, b, offset], 1) for b in batches]
    pitches = np.concatenate(found)
    steps = np.array([height - 1, base.blocks - 1, items - 1, 1])
    pitches = pitches[pitches @ steps + base.row <= count]
    # A pitch along an axis of size 1 changes nothing.
    _, first = np.unique((pitches * (steps > 0)) @ _MIXERS, return_index=True)
    return pitches[np.sort(first)]


_MIXERS = np.array([0x1E3779B97F4A7C15, 0x42B2AE3D27D4EB4F, 0x165667B19E3779F9, 1])


def _rows(base: Arrangement, count: int) -> np.ndarray:
    items, _, height, width = base.grid
    planes = items * base.blocks
    pixels = np.union1d(width + np.arange(33), _aligned(width)[:7])
    lines = planes * (height + _BORDERS)
    exact = count // lines[count % lines == 0]
    rows = np.unique(np.concatenate([pixels * base.lanes, _aligned(base.row)[:9], exact]))
    return rows[(planes * height - 1) * rows + base.row <= count]


def _planes(base: Arrangement, hints: Hints, row: int, count: int, item_size: int) -> np.ndarray:
    items, _, height, _ = base.grid
    planes, least = items * base.blocks, (height - 1) * row + base.row
    if hints.plane_pitch:
        return np.array([hints.plane_pitch] if hints.plane_pitch >= least else [], int)
    if planes == 1:
        return np.array([count])
    lines = np.union1d(height + _BORDERS, _aligned(height)[:6]) * row
    shares = np.union1d(planes + np.arange(5), items * _aligned(base.blocks)[:6])
    room = count - (hints.offset or 0)
    # TIDL rounds a buffer to whole rows, so its planes need not divide it.
    divided = (count // shares)[:, None] + np.arange(-1, 2)
    pitches = np.unique(np.concatenate([lines, _aligned(lines[:9]), *divided, [room // planes]]))
    pitches = pitches[(pitches >= least) & ((planes - 1) * pitches + least <= count)]
    spare, rest = np.divmod(count - planes * pitches, pitches)
    tail = np.abs(count - planes * pitches) <= max(_TAIL_BYTES // item_size, row)
    whole = (spare <= _MAX_SPARE_PLANES) & (np.minimum(rest, pitches - rest) < row)
    return pitches[tail | whole | (pitches == height * row) | (pitches == room // planes)]


def _offsets(
    base: Arrangement, hints: Hints, row: int, planes: np.ndarray, count: int
) -> np.ndarray:
    """For each plane pitch; -1 where one does not apply."""
    if hints.offset is not None:
        return np.full((len(planes), 1), hints.offset)
    items, channels, height, _ = base.grid
    margins = _MARGINS[_MARGINS[:, 1] * base.lanes <= row - base.row]
    if base.lanes not in (1, channels):
        margins = margins[margins[:, 0] == margins[:, 1]]
    top, left = margins.T
    room = (top + height - 1) * row + left * base.lanes + base.row <= planes[:, None]
    inside = np.where(room, top * row + left * base.lanes, -1)
    stored = items * base.blocks * planes if items * base.blocks > 1 else planes * 0 + height * row
    return np.column_stack([inside, count - stored])  # The last is a header.
