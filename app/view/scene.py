"""Reference, candidate and difference as three pictures on shared scales."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum
from functools import cached_property, lru_cache

import numpy as np

from quantscope.compare.edits import Edit, preview
from quantscope.compare.pairs import Observed
from quantscope.compare.rows import Row
from quantscope.kernels.arrays import to_host
from quantscope.kernels.quantize import real_values
from quantscope.kernels.reduce import reduce_by_magnitude
from quantscope.tensors import Quantization, Tensor
from quantscope.view.arrangement import Arrangement, Grids, Index, Sheet
from quantscope.view.colours import BLANK, Ramp, finite_range, shades


class Metric(Enum):
    DIFFERENCE = "Difference"
    STEPS = "Difference in steps"
    ABSOLUTE = "Absolute difference"


@dataclass(frozen=True, eq=False)
class Picture:
    """C-contiguous uint8: rows of the ramp's colour table, or without a ramp RGB or grey.

    Each pixel covers `block` elements in both directions.
    """

    pixels: np.ndarray
    ramp: Ramp | None
    block: int = 1


@dataclass(frozen=True, eq=False)
class Side:
    """Some channels of a tensor as real (channels, height, width) values, with their steps."""

    sheet: Sheet
    values: np.ndarray
    step: np.ndarray | None

    @classmethod
    def of(cls, tensor: Tensor, channels: Sequence[int], grids: Grids | None) -> "Side":
        arrangement = Arrangement.of(tensor, grids)
        channels = [min(channel, arrangement.channels - 1) for channel in channels]
        sheet, quantization = Sheet(arrangement, tuple(channels)), tensor.quantization
        planes = arrangement.planes(tensor.data, channels)
        if quantization and not quantization.per_tensor:
            scale, zero_point = (
                arrangement.planes(np.broadcast_to(each, tensor.shape), channels)
                for each in quantization.spread(tensor.shape)
            )
            # Each element as a channel of its own, so that only those on show are dequantized.
            each = Quantization.of(scale.ravel(), zero_point.ravel(), quantization.dtype, 0)
            values = real_values(Tensor(planes.ravel(), "", each))
            return cls(sheet, values.reshape(planes.shape), scale)
        if planes.dtype == np.uint8 and not quantization:
            # A photograph is large, and is shown as it is.
            return cls(sheet, planes, None)
        values = real_values(Tensor(planes, "", quantization))
        return cls(sheet, values, quantization.scale if quantization else None)


@dataclass(frozen=True, eq=False)
class Scene:
    """`in_colour` shows three channels as red, green and blue; otherwise channels are tiles.

    A preview keeps the colour scale of its `basis`, so that only the candidate changes in a drag.
    """

    reference: Side
    candidate: Side
    metric: Metric = Metric.DIFFERENCE
    in_colour: bool = False
    basis: "Scene | None" = None

    @classmethod
    def of(
        cls,
        observed: Observed,
        channels: Sequence[int],
        metric: Metric,
        *,
        in_colour: bool = False,
        grids: Grids | None = None,
    ) -> "Scene":
        reference = candidate = Side.of(observed.reference, channels, grids)
        if not observed.identical:
            candidate = Side.of(observed.candidate, channels, grids)
        return cls(reference, candidate, metric, in_colour)

    def through(self, edit: Edit) -> "Scene":
        """With the reference, put through this edit's quantizer, in the candidate's place."""
        values, quantization = self.reference.values, quantization_of(edit)
        if quantization and self.range[2]:
            held = _rounded(values, quantization)
        else:
            held = real_values(preview(Tensor(values), edit))
        candidate = Side(self.reference.sheet, held, quantization.scale if quantization else None)
        # Only a float type can overflow, and so need a scale of its own.
        return replace(self, candidate=candidate, basis=self if quantization else None)

    @cached_property
    def sheet(self) -> Sheet:
        sheet = self.reference.sheet
        return replace(sheet, channels=sheet.channels[:1]) if self.in_colour else sheet

    @property
    def size(self) -> tuple[int, int]:
        (rows, columns), (height, width) = self.sheet.grid, self.sheet.pitch
        return rows * height, columns * width

    @cached_property
    def range(self) -> tuple[float, float, bool]:
        """The ends of the scale that both sides share, and whether all values are finite."""
        if self.basis:
            return self.basis.range
        if (
            self.in_colour
            and self.reference.values.dtype == self.candidate.values.dtype == np.uint8
        ):
            return 0.0, 255.0, True
        return finite_range(self.reference.values, self.candidate.values)

    @property
    def in_steps(self) -> bool:
        return self.metric is Metric.STEPS and self.candidate.step is not None

    @property
    def error_ramp(self) -> Ramp:
        return "magnitude" if self.metric is Metric.ABSOLUTE else "signed"

    @cached_property
    def error(self) -> np.ndarray | None:
        """One picture of the metric, or None where the two sides differ in shape."""
        expected, found = self.reference.values, self.candidate.values
        if self.reference.sheet.arrangement.shape != self.candidate.sheet.arrangement.shape:
            return None
        if expected is found:
            return np.zeros(self.size, np.float32)
        with np.errstate(all="ignore"):
            error = np.subtract(found, expected, dtype=np.float32)
            if not self.range[2]:
                error[np.isinf(expected) & (expected == found)] = 0
            if self.in_steps:
                error /= self.candidate.step
        if self.metric is Metric.ABSOLUTE:
            np.abs(error, out=error)
        if self.in_colour:
            return reduce_by_magnitude(error.reshape(len(error), -1), len(error), 1).reshape(
                self.size
            )
        return self.sheet.tiled(error)

    @cached_property
    def error_range(self) -> tuple[float, float, bool]:
        low, high, finite = finite_range(self.error) if self.error is not None else (0.0, 0.0, True)
        limit = max(-low, high)
        return 0.0 if self.metric is Metric.ABSOLUTE else -limit, limit, finite

    def picture(self, side: Side) -> Picture:
        if self.basis and side is self.reference:
            return self.basis.picture(side)
        if side not in self._pictures:
            self._pictures[side] = self._coloured(side)
        return self._pictures[side]

    @cached_property
    def _pictures(self) -> dict[Side, Picture]:
        return {}

    def _coloured(self, side: Side) -> Picture:
        low, high, finite = self.range
        if not self.in_colour:
            blank = side.sheet.arrangement.blank
            planes = shades(side.values, low, high, finite=finite, blank=blank)
            return Picture(side.sheet.tiled(planes, BLANK), "values")
        planes = side.values
        if planes.dtype != np.uint8:
            planes = shades(planes, low, high, finite=True)
        return Picture(np.ascontiguousarray(planes.transpose(1, 2, 0)), None)

    def error_picture(self, block: int = 1) -> Picture | None:
        """With each block of elements reduced to its largest, so that none can hide."""
        if self.error is None:
            return None
        error = reduce_by_magnitude(self.error, block, block) if block > 1 else self.error
        blank = None if block > 1 else self.sheet.blank
        low, high, finite = self.error_range
        if high == 0:
            low, high = 0.0 if self.metric is Metric.ABSOLUTE else -1.0, 1.0
        return Picture(shades(error, low, high, finite=finite, blank=blank), self.error_ramp, block)

    def numbers(self, side: Side | None) -> np.ndarray:
        """What a side's picture shows, or with None the error's, as (lines, height, width)."""
        if side is None:
            assert self.error is not None
            return self.error[None]
        return side.values if self.in_colour else side.sheet.tiled(side.values)[None]

    def index(self, y: float, x: float) -> Index | None:
        """The element under a pixel. Of a colour's three, it is the one that differs most."""
        y, x = math.floor(y), math.floor(x)
        index = self.sheet.index(y, x)
        if index is None or not self.in_colour or self.error is None:
            return index
        expected, found = (
            side.values[:, y, x].astype(float) for side in (self.reference, self.candidate)
        )
        channel = self.reference.sheet.channels[np.argmax(np.abs(found - expected))]
        return self.sheet.arrangement.index(channel, y, x)

    def pixel(self, index: Index) -> tuple[int, int] | None:
        return (
            self.sheet.arrangement.place(index)[1:] if self.in_colour else self.sheet.pixel(index)
        )


@lru_cache(1)
def quantization_of(draft: Edit) -> Quantization | None:
    """Every panel asks at each step of a drag."""
    return draft.quantization


def _rounded(finite: np.ndarray, quantization: Quantization) -> np.ndarray:
    """A preview's real values. Making no integers on the way takes a third of the time."""
    lowest, highest = (code - int(quantization.zero_point) for code in quantization.code_range)
    with np.errstate(over="ignore"):
        steps = np.divide(finite, quantization.scale, dtype=np.float32)
    np.rint(steps, out=steps).clip(lowest, highest, out=steps)
    steps *= quantization.scale
    return steps


def worst_element(observed: Observed, row: Row | None = None) -> Index | None:
    """The first NaN or infinity that the other side lacks, or else the largest error."""
    if observed.identical or not observed.comparable or not observed.reference.data.size:
        return None
    arrangement = Arrangement.of(observed.reference)
    if row and math.isfinite(row.sqnr_db) and 1 < arrangement.channels == row.statistics.channels:
        # The figures say in which channel it lies, which spares a search of the others.
        channel = int(np.nan_to_num(row.channels.max_abs_error).argmax())
        plane = Scene.of(observed, [channel], Metric.ABSOLUTE).error
        assert plane is not None
        return arrangement.index(channel, *divmod(int(plane.argmax()), plane.shape[1]))
    expected, found = (to_host(real_values(t)) for t in (observed.reference, observed.candidate))
    with np.errstate(all="ignore"):
        error = np.where(
            (expected == found) | (np.isnan(expected) & np.isnan(found)),
            0,
            np.abs(found - expected),
        )
    return tuple(int(i) for i in np.unravel_index(np.argmax(error), error.shape))


def colour_order(observed: Observed, stages: Sequence[Observed]) -> list[int] | None:
    """The red, green and blue channels of a stage or input. None if it is no colour picture."""
    sides = [Arrangement.of(side) for side in (observed.reference, observed.candidate)]
    is_fed = observed.pair.kind in ("stage", "input")
    if not (is_fed and sides[0].grid and all(side.channels == 3 for side in sides)):
        return None
    # The model's input has its colours in the order of the last stage.
    stage = stages[-1] if stages and observed.pair.kind == "input" else observed
    return [2, 1, 0] if getattr(stage.expected, "channels", "") == "BGR" else [0, 1, 2]


def telling_channel(row: Row, arrangement: Arrangement) -> int:
    """The worst. Off a grid that is mostly one that is all but dead, so there the largest error."""
    if arrangement.grid or row.pair.kind == "weight" or math.isnan(row.sqnr_db):
        return row.worst_channel
    return int(np.nan_to_num(row.channels.max_abs_error).argmax())
