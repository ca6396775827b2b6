"""Laying a tensor of any rank out as pictures, and finding the way back from a pixel."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from quantscope.kernels.arrays import to_host
from quantscope.tensors import Array

Index = tuple[int, ...]

_LONGEST_ASPECT = 12


@dataclass(frozen=True)
class Arrangement:
    """A picture for each channel. What is not a grid by nature is wrapped like lines of text."""

    shape: tuple[int, ...]
    layout: str

    @cached_property
    def axis(self) -> int | None:
        """The channel axis, unless a channel is a single number: those share one picture."""
        axis = self.layout.find("C")
        return axis if axis >= 0 and math.prod(self.shape) > self.shape[axis] else None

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
    def spatial(self) -> bool:
        """Whether a picture lies over the photograph."""
        sizes = dict(zip(self.layout, self.shape, strict=False))
        return self.count > 1 and sizes.get("H", 0) * sizes.get("W", 0) == self.count

    @cached_property
    def size(self) -> tuple[int, int]:
        """Height and width."""
        if not self.count:
            return 1, 1
        if self.spatial:
            return self.shape[self.layout.index("H")], self.shape[self.layout.index("W")]
        sides, count = [size for size in self.rest if size > 1], self.count
        if len(sides) > 1 and 1 / _LONGEST_ASPECT <= count / sides[-1] ** 2 <= _LONGEST_ASPECT:
            return count // sides[-1], sides[-1]
        # Whole kernels stay on one line.
        unit = sides[-1] if len(sides) > 1 and sides[-1] ** 2 < count else 1
        width = unit * math.ceil(math.sqrt(count) / unit)
        return math.ceil(count / width), width

    @cached_property
    def blank(self) -> np.ndarray | None:
        """The pixels after the last element, where the last line is not full."""
        height, width = self.size
        if self.count == height * width:
            return None
        return np.arange(height * width).reshape(self.size) >= self.count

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
        # Repeating the last element keeps the filling out of the picture's range.
        filling = (0, 0), (0, self.blank.size - self.count)
        return np.pad(lines, filling, "edge" if self.count else "constant").reshape(-1, *self.size)

    def index(self, channel: int, y: int, x: int) -> Index | None:
        height, width = self.size
        if not (0 <= y < height and 0 <= x < width and y * width + x < self.count):
            return None
        index = [int(i) for i in np.unravel_index(y * width + x, self.rest)] if self.rest else []
        if self.axis is not None:
            index.insert(self.axis, channel)
        return tuple(index)

    def place(self, index: Index) -> tuple[int, int, int]:
        """Channel, y and x."""
        rest = [i for axis, i in enumerate(index) if axis != self.axis]
        y, x = divmod(int(np.ravel_multi_index(rest, self.rest)) if rest else 0, self.size[1])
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
        filled = np.ones(self.arrangement.size, bool) if inner is None else ~inner
        return ~self.tiled(np.broadcast_to(filled, (len(self.channels), *filled.shape)))

    def tiled(self, planes: np.ndarray) -> np.ndarray:
        if len(self.channels) == 1:
            return planes[0]
        (rows, columns), (height, width) = self.grid, self.arrangement.size
        tiles = np.zeros((rows * columns, *self.pitch), planes.dtype)
        tiles[: len(planes), :height, :width] = planes
        tiles = tiles.reshape(rows, columns, *self.pitch).transpose(0, 2, 1, 3)
        return tiles.reshape(rows * self.pitch[0], columns * self.pitch[1])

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
