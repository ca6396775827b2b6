"""One side's outputs as real values, and where its input lies on the photograph."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from quantscope.compare.inspection import Inspection
from quantscope.errors import InputError
from quantscope.kernels.arrays import to_host
from quantscope.kernels.quantize import real_values
from quantscope.preprocess import Stage
from quantscope.preprocess.geometry import Placement
from quantscope.tensors import Tensor


class Unreadable(InputError):
    """An output that the task needs is absent for this image, or has another form."""


class Rectangle(NamedTuple):
    """In the decoded photograph's pixels, from the top left corner of the first."""

    left: float
    top: float
    right: float
    bottom: float


class Outputs(Mapping[str, np.ndarray]):
    """float32 arrays by the reference's names, each dequantized when it is first read."""

    def __init__(self, tensors: Mapping[str, Tensor]) -> None:
        self.tensors = tensors
        self._values: dict[str, np.ndarray] = {}

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._values:
            self._values[name] = to_host(real_values(self.tensors[name]))
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.tensors)

    def __len__(self) -> int:
        return len(self.tensors)


@dataclass(frozen=True, eq=False)
class Side:
    """Sizes are (height, width). Where a tensor is fed directly, it stands for the photograph."""

    outputs: Outputs
    input_size: tuple[int, int] = (1, 1)
    photograph_size: tuple[int, int] = (1, 1)
    placement: Placement = Placement()  # noqa: RUF009
    channels: str = "RGB"

    def placement_of(self, grid: tuple[int, ...]) -> Placement:
        """From the photograph to a map of this height and width that covers the input."""
        return self.placement.scaled(grid[1] / self.input_size[1], grid[0] / self.input_size[0])


def sides_of(inspection: Inspection) -> tuple[Side, Side]:
    outputs = inspection.outputs
    expected = Outputs({o.pair.reference: o.reference for o in outputs})
    found = Outputs({o.pair.reference: o.candidate for o in outputs})
    if inspection.stages:
        first, last = inspection.stages[0], inspection.stages[-1]
        return _side(expected, first.expected, last.expected), _side(found, first.found, last.found)
    fed = picture_input(inspection)
    size = (fed.shape[fed.layout.index("H")], fed.shape[fed.layout.index("W")]) if fed else (1, 1)
    return Side(expected, size, size), Side(found, size, size)


def picture_input(inspection: Inspection) -> Tensor | None:
    """The picture that the reference was fed."""
    inputs = inspection.stages[-1:] or [o for o in inspection.tensors if o.pair.kind == "input"]
    return next((o.reference for o in inputs if "H" in o.reference.layout), None)


def _side(outputs: Outputs, decoded: Tensor | Stage, fed: Tensor | Stage) -> Side:
    assert isinstance(decoded, Stage) and isinstance(fed, Stage)
    return Side(outputs, fed.size, decoded.size, fed.placement, fed.channels)


def on_one_grid(
    maps: tuple[np.ndarray, np.ndarray], sides: tuple[Side, Side]
) -> tuple[np.ndarray, np.ndarray, Rectangle]:
    """Both maps, height and width first, on the reference's grid and without any padding."""
    expected, found = maps
    ours, theirs = (side.placement_of(m.shape) for side, m in zip(sides, maps, strict=True))
    x, y = ours.to_image(np.arange(expected.shape[1]) + 0.5, np.arange(expected.shape[0]) + 0.5)
    height, width = sides[0].photograph_size
    rows, columns = _inside(y, height), _inside(x, width)
    if ours == theirs and expected.shape == found.shape:
        found = found[rows, columns]
    else:
        x, y = theirs.to_stage(x[columns], y[rows])
        found = found[np.ix_(_nearest(y, found.shape[0]), _nearest(x, found.shape[1]))]
    corners = (*ours.to_image(columns.start, rows.start), *ours.to_image(columns.stop, rows.stop))
    return expected[rows, columns], found, Rectangle(*corners)


def _inside(centres: np.ndarray, length: int) -> slice:
    start, stop = np.searchsorted(centres, [0, length]).tolist()
    return slice(start, stop) if start < stop else slice(0, len(centres))


def _nearest(positions: np.ndarray, length: int) -> np.ndarray:
    return positions.astype(np.intp).clip(0, length - 1)
