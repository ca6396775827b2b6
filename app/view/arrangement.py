"""Laying a tensor of any rank out as pictures, and finding the way back from a pixel."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeAlias

import numpy as np

from quantscope.compare.pairs import Observed
from quantscope.kernels.arrays import to_host
from quantscope.tensors import Array, Tensor

Index = tuple[int, ...]

# The height and width of a model's feature maps, by their number of elements.
Grids: TypeAlias = Mapping[int, tuple[int, int]]

_LONGEST_ASPECT, _LONGEST_MAP = 12, 64
_MATRIX_ASPECT, _LONGEST_MATRIX = 6, 1024
# Tokens before a transformer's patches: for the class, for distillation, and four registers.
_LEADING_TOKENS = (0, 1, 2, 5)


def grids_of(tensors: Iterable[Observed]) -> Grids:
    maps = (each.expected for each in tensors if each.pair.op == "Conv")
    sizes = (_map_size(each.shape, each.layout) for each in maps if isinstance(each, Tensor))
    return {size[0] * size[1]: size for size in sizes if size and min(size) > 1}


def _map_size(shape: tuple[int, ...], layout: str) -> tuple[int, int] | None:
    sizes = dict(zip(layout, shape, strict=False))
    return (sizes["H"], sizes["W"]) if "H" in sizes and "W" in sizes else None


@dataclass(frozen=True)
class Arrangement:
    """A picture for each channel. What is not a grid by nature is wrapped like lines of text.

    Tokens that fill one of the `grids` go back on it, with any others on a line above.
    """

    shape: tuple[int, ...]
    layout: str
    grids: Grids = field(default_factory=dict, compare=False, repr=False)

    @classmethod
    def of(cls, tensor: Tensor, grids: Grids | None = None) -> "Arrangement":
        return cls(tensor.shape, tensor.layout, grids or {})

    @cached_property
    def axis(self) -> int | None:
        """The channel axis, unless all share one picture: as single numbers, or as a matrix."""
        axis = self.layout.find("C")
        if axis < 0 or math.prod(self.shape) <= self.shape[axis]:
            return None
        return None if self._is_matrix(axis) else axis

    def _is_matrix(self, axis: int) -> bool:
        """As a detector's queries or a line of text's steps are, and if it can be seen whole."""
        sides = sorted(size for size in self.shape if size > 1)
        if len(sides) != 2 or self.shape[axis] == 1 or "H" in self.layout:
            return False
        is_legible = sides[1] <= min(_LONGEST_MATRIX, _MATRIX_ASPECT * sides[0])
        return is_legible and not self._patches(math.prod(sides) // self.shape[axis])

    def _patches(self, count: int) -> tuple[int, int] | None:
        fitting = (self.grids.get(count - leading) for leading in _LEADING_TOKENS)
        return next((size for size in fitting if size and count - math.prod(size) <= size[1]), None)

    @property
    def channels(self) -> int:
        return 1 if self.axis is None else self.shape[self.axis]

    @cached_property
    def rest(self) -> tuple[int, ...]:
        return tuple(size for axis, size in enumerate(self.shape) if axis != self.axis)

    @property
    def count(self) -> int:
        """Elements in one picture."""
        return math.prod(self.rest)

    @cached_property
    def grid(self) -> tuple[int, int] | None:
        """The height and width of the part that is a grid by nature: a map, or patches."""
        size, count = _map_size(self.shape, self.layout), self.count
        # A very long map would be drawn too thin to see, but a photograph is left as it is.
        is_broad = size and ("N" not in self.layout or max(size) <= _LONGEST_MAP * min(size))
        if size and is_broad and math.prod(size) == count > 1:
            return size
        return self._patches(count) if self.axis is not None and count in self.rest else None

    @cached_property
    def start(self) -> int:
        """The blank pixels before the first element."""
        return -self.count % self.grid[1] if self.grid else 0

    @cached_property
    def size(self) -> tuple[int, int]:
        """Height and width."""
        if not self.count:
            return 1, 1
        if self.grid:
            return (self.start + self.count) // self.grid[1], self.grid[1]
        sides, count = [size for size in self.rest if size > 1], self.count
        if len(sides) > 1 and 1 / _LONGEST_ASPECT <= count / sides[-1] ** 2 <= _LONGEST_ASPECT:
            return count // sides[-1], sides[-1]
        # Whole kernels stay on one line.
        unit = sides[-1] if len(sides) > 1 and sides[-1] ** 2 < count else 1
        width = unit * math.ceil(math.sqrt(count) / unit)
        return math.ceil(count / width), width

    @cached_property
    def blank(self) -> np.ndarray | None:
        """The pixels that hold no element, where the first or last line is not full."""
        height, width = self.size
        if self.count == height * width:
            return None
        places = np.arange(height * width).reshape(self.size) - self.start
        return (places < 0) | (places >= self.count)

    def planes(self, array: Array, channels: Sequence[int]) -> np.ndarray:
        """(channels, height, width) on the host, from an array of the tensor's shape."""
        if self.axis is None:
            chosen = to_host(array)
        elif len(channels) == 1:
            chosen = to_host(array[(slice(None),) * self.axis + (channels[0],)])
        else:
            chosen = np.moveaxis(to_host(array), self.axis, 0)[list(channels)]
        if self.blank is None:
            return chosen.reshape(len(channels), *self.size)
        lines = chosen.reshape(len(channels), self.count)
        # Repeating an element keeps the filling out of the picture's range.
        filling = (0, 0), (self.start, self.blank.size - self.count - self.start)
        return np.pad(lines, filling, "edge" if self.count else "constant").reshape(-1, *self.size)

    def index(self, channel: int, y: int, x: int) -> Index | None:
        height, width = self.size
        place = y * width + x - self.start
        if not (0 <= y < height and 0 <= x < width and 0 <= place < self.count):
            return None
        index = [int(i) for i in np.unravel_index(place, self.rest)] if self.rest else []
        if self.axis is not None:
            index.insert(self.axis, channel)
        return tuple(index)

    def place(self, index: Index) -> tuple[int, int, int]:
        """Channel, y and x."""
        rest = [i for axis, i in enumerate(index) if axis != self.axis]
        place = int(np.ravel_multi_index(rest, self.rest)) if rest else 0
        y, x = divmod(place + self.start, self.size[1])
        return 0 if self.axis is None else index[self.axis], y, x


@dataclass(frozen=True)
class Sheet:
    """Some channels of a tensor as tiles of one picture, with a blank line between them."""

    arrangement: Arrangement
    channels: tuple[int, ...]

    @cached_property
    def pitch(self) -> tuple[int, int]:
        height, width = self.arrangement.size
        gap = 0 if len(self.channels) == 1 else max(1, max(height, width) // 24)
        return height + gap, width + gap

    @cached_property
    def grid(self) -> tuple[int, int]:
        count = len(self.channels)
        columns = min(count, math.ceil(math.sqrt(count * self.pitch[0] / self.pitch[1])))
        return math.ceil(count / columns), columns

    @cached_property
    def blank(self) -> np.ndarray | None:
        inner = self.arrangement.blank
        if len(self.channels) == 1:
            return inner
        shape = len(self.channels), *self.arrangement.size
        return self.tiled(np.broadcast_to(False if inner is None else inner, shape), True)

    def tiled(self, planes: np.ndarray, gaps: int = 0) -> np.ndarray:
        """`gaps` is the value between the tiles."""
        if len(self.channels) == 1:
            return planes[0]
        (rows, columns), (height, width) = self.grid, self.arrangement.size
        sheet = np.full((rows, self.pitch[0], columns, self.pitch[1]), gaps, planes.dtype)
        for row in range(rows):
            line = planes[row * columns : (row + 1) * columns]
            sheet[row, :height, : len(line), :width] = line.swapaxes(0, 1)
        return sheet.reshape(rows * self.pitch[0], columns * self.pitch[1])

    def index(self, y: int, x: int) -> Index | None:
        (row, y), (column, x) = divmod(y, self.pitch[0]), divmod(x, self.pitch[1])
        tile = row * self.grid[1] + column
        if row < 0 or not 0 <= column < self.grid[1] or tile >= len(self.channels):
            return None
        return self.arrangement.index(self.channels[tile], y, x)

    def pixel(self, index: Index) -> tuple[int, int] | None:
        channel, y, x = self.arrangement.place(index)
        if channel not in self.channels:
            return None
        row, column = divmod(self.channels.index(channel), self.grid[1])
        return row * self.pitch[0] + y, column * self.pitch[1] + x
