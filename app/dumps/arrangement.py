"""Where each element of a tensor sits in a flat buffer."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import as_strided

from quantscope.dumps.elements import shape_text
from quantscope.dumps.hints import BLOCKED, Hints
from quantscope.errors import InputError

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Arrangement:
    """A tensor of `shape`, with its axes put in `order`, regarded as `grid`: N, C, H, W.

    Element (n, c, y, x) is at offset + n·batch + (c // lanes)·plane + y·row + x·lanes + c % lanes.
    One lane is NCHW, C lanes or more is NHWC, and anything between is NC1HWC2.
    """

    shape: Shape
    order: Shape
    grid: Shape
    lanes: int
    row: int
    plane: int
    batch: int
    offset: int

    @classmethod
    def of(
        cls,
        shape: Shape,
        order: Shape,
        lanes: int = 1,
        row: int | None = None,
        plane: int | None = None,
        offset: int | None = None,
    ) -> "Arrangement":
        """Pitches that are left out leave no gaps."""
        ordered = (1, 1, 1, *(shape[axis] for axis in order))
        grid = (math.prod(ordered[:-3]), *ordered[-3:])
        row = row or grid[3] * lanes
        plane = plane or grid[2] * row
        return cls(shape, order, grid, lanes, row, plane, -(-grid[1] // lanes) * plane, offset or 0)

    @property
    def blocks(self) -> int:
        return -(-self.grid[1] // self.lanes)

    @property
    def extent(self) -> int:
        """The least number of elements in a buffer that holds it."""
        items, _, height, width = self.grid
        last = (items - 1) * self.batch + (self.blocks - 1) * self.plane + (height - 1) * self.row
        return self.offset + last + width * self.lanes

    @property
    def dense(self) -> bool:
        return self.extent == math.prod(self.shape)

    def take(self, flat: np.ndarray) -> np.ndarray:
        """The tensor, as an array of its own."""
        if not math.prod(self.shape):
            return np.empty(self.shape, flat.dtype)
        if self.extent > flat.size:
            raise InputError(
                f"It holds {flat.size:,} {flat.dtype.name} elements, but {shape_text(self.shape)} "
                f"needs {self.extent:,}. Check the type, shape and pitch, and that it is complete."
            )
        items, channels, height, width = self.grid
        steps = (self.batch, self.plane, 1, self.row, self.lanes)
        stored = as_strided(
            flat[self.offset :],
            (items, self.blocks, self.lanes, height, width),
            [step * flat.strides[0] for step in steps],
            writeable=False,
        )
        planar = stored.reshape(items, -1, height, width)[:, :channels]
        ordered = planar.reshape([self.shape[axis] for axis in self.order])
        return np.array(ordered.transpose(np.argsort(self.order)), order="C")

    def terms(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For flat indices into the tensor: what multiplies row, plane, batch and offset, and
        what is added."""
        along = np.unravel_index(places, self.shape)
        ordered = np.ravel_multi_index(
            [along[axis] for axis in self.order], [self.shape[axis] for axis in self.order]
        )
        n, c, y, x = np.unravel_index(ordered, self.grid)
        block, lane = np.divmod(c, self.lanes)
        return np.stack([y, block, n, np.ones_like(y)]), x * self.lanes + lane

    def positions(self, places: np.ndarray) -> np.ndarray:
        (y, block, n, _), rest = self.terms(places)
        return y * self.row + block * self.plane + n * self.batch + self.offset + rest

    def stored_layout(self, letters: str) -> str:
        """The buffer's layout, given a letter for each of the tensor's axes."""
        stored = "".join(letters[axis] for axis in self.order)
        if self.lanes == 1:
            return stored
        if self.blocks > 1:
            return BLOCKED
        return stored[:-3] + stored[-2:] + stored[-3:-2]

    def padding(self) -> list[str]:
        """Each departure from a dense buffer, in words."""
        items, channels, height, width = self.grid
        facts = [
            (self.lanes > 1 and self.blocks > 1, f"{self.lanes} lanes"),
            (self.lanes > channels, f"pixel pitch {self.lanes}"),
            (height > 1 and self.row != width * self.lanes, f"row pitch {self.row}"),
            (self.blocks > 1 and self.plane != height * self.row, f"plane pitch {self.plane}"),
            (
                items > 1 and self.batch != self.blocks * height * self.row,
                f"batch pitch {self.batch}",
            ),
            (self.offset > 0, f"offset {self.offset}"),
        ]
        return [words for holds, words in facts if holds]


def stated_arrangement(hints: Hints, shape: Shape) -> tuple[Arrangement, str]:
    """The arrangement that the hints give to a stored shape, and the layout of what it takes."""
    layout, lanes = hints.layout, hints.lanes
    order = tuple(range(len(shape)))
    if layout == BLOCKED:
        if len(shape) == 5:
            items, blocks, height, width, lanes = shape
            shape = (items, blocks * lanes, height, width)
        if not lanes:
            raise InputError(f"{BLOCKED} needs C2. State the lanes, or all five sizes.")
        layout, order = "NCHW", (0, 1, 2, 3)
    elif layout.endswith("HWC"):
        order = (*order[:-3], order[-1], *order[-3:-1])
        lanes = lanes or shape[-1]
        if lanes < shape[-1]:
            raise InputError(f"{lanes} lanes cannot hold {shape[-1]} channels. Correct the lanes.")
    found = Arrangement.of(
        shape, order, lanes or 1, hints.row_pitch, hints.plane_pitch, hints.offset
    )
    width = found.grid[3] * found.lanes
    for name, pitch, least in (
        ("row", found.row, width),
        ("plane", found.plane, (found.grid[2] - 1) * found.row + width),
    ):
        if pitch < least and all(shape):
            raise InputError(
                f"The {name} pitch {pitch} is less than a {name}'s {least} elements. "
                "Give the pitch in elements, padding included."
            )
    return found, layout
