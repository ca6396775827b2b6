"""Pillow's windows, weights and order of passes, computed on the host in its own arithmetic."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import PIL

Size = tuple[int, int]  # height, width

FIXED_POINT_ONE = 1 << 22  # the unit of 8-bit images' weights
PILLOW_VERSION = tuple(int(part) for part in PIL.__version__.split(".")[:2])

# The C library's own, as Pillow calls them. NumPy's vectorised ones may differ in the last bit.
_sin = np.vectorize(math.sin, otypes=[float])
_cos = np.vectorize(math.cos, otypes=[float])


def _sinc(x: np.ndarray) -> np.ndarray:
    angle = x * math.pi
    return np.divide(_sin(angle), angle, out=np.ones_like(x), where=x != 0)


def _box(x: np.ndarray) -> np.ndarray:
    return ((x > -0.5) & (x <= 0.5)).astype(float)


def _bilinear(x: np.ndarray) -> np.ndarray:
    return np.maximum(1 - abs(x), 0)


def _hamming(x: np.ndarray) -> np.ndarray:
    x = abs(x)
    window = float(np.float32(0.54)) + float(np.float32(0.46)) * _cos(x * math.pi)
    return np.select([x == 0, x < 1], [1.0, _sinc(x) * window])


def _bicubic(x: np.ndarray) -> np.ndarray:
    x = abs(x)
    near = (1.5 * x - 2.5) * x * x + 1
    far = (((x - 5) * x + 8) * x - 4) * -0.5
    return np.select([x < 1, x < 2], [near, far])


def _lanczos(x: np.ndarray) -> np.ndarray:
    return np.where((x >= -3) & (x < 3), _sinc(x) * _sinc(x / 3), 0)


_CURVES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "box": _box,
    "bilinear": _bilinear,
    "hamming": _hamming,
    "bicubic": _bicubic,
    "lanczos": _lanczos,
}
SUPPORTS = {"nearest": 0, "box": 0.5, "bilinear": 1, "hamming": 1, "bicubic": 2, "lanczos": 3}


def is_vertical_first(source: Size, target: Size) -> bool:
    """The installed Pillow's order of passes. Each pass rounds, so the order shows."""
    (height, width), (new_height, new_width) = source, target
    if new_height >= height or PILLOW_VERSION < (12, 2):
        return False
    if PILLOW_VERSION < (13, 0):
        return height > 100 * width
    return height - new_height > 2 * (width - new_width)


@dataclass(frozen=True, eq=False)
class Weights:
    """Output i is made from `windows[i]` (start, count), weighted by `values[:, i]`."""

    inputs: int
    windows: np.ndarray
    values: np.ndarray

    @property
    def outputs(self) -> int:
        return len(self.windows)

    @property
    def taps(self) -> int:
        return len(self.values)

    @property
    def groups(self) -> int:
        """How many sets of four hold the taps."""
        return (self.taps + 3) // 4

    def travel(self, tile: int) -> int:
        """At most how far the last of `tile` neighbouring windows starts from the first."""
        steps = min(tile, self.outputs) - 1
        return min(steps * self.inputs // self.outputs + 1, self.inputs - 1)

    @functools.cached_property
    def table(self) -> bytes:
        """As resize.cu reads it."""
        return self._after_windows(self.values)

    @functools.cached_property
    def byte_table(self) -> bytes:
        """As resize_bytes.cu reads it: [group][output][byte of the weight][tap]."""
        fixed = np.zeros((4 * self.groups, self.outputs), "<i4")
        fixed[: self.taps] = self.values * FIXED_POINT_ONE
        split = fixed.view(np.uint8).reshape(self.groups, 4, self.outputs, 4)
        return self._after_windows(split.transpose(0, 2, 3, 1))

    def _after_windows(self, values: np.ndarray) -> bytes:
        parts = self.windows.astype("<i4").tobytes(), values.tobytes()
        return b"".join(part + bytes(-len(part) % 16) for part in parts)


@functools.lru_cache(maxsize=512)
def axis_weights(inputs: int, outputs: int, filter: str, itemsize: int) -> Weights:
    """The weights along one axis, for elements of `itemsize` bytes."""
    if filter == "nearest":
        starts = _nearest(inputs, outputs, itemsize)
        return Weights(inputs, np.stack([starts, np.ones_like(starts)], 1), np.empty((0, outputs)))
    if inputs == outputs:
        starts = np.arange(outputs)
        return Weights(inputs, np.stack([starts, np.ones_like(starts)], 1), np.ones((1, outputs)))

    scale = inputs / outputs
    stretch = max(scale, 1.0)
    support = SUPPORTS[filter] * stretch
    centres = (np.arange(outputs) + 0.5) * scale
    starts = np.maximum((centres - support + 0.5).astype(int), 0)
    counts = np.minimum((centres + support + 0.5).astype(int), inputs) - starts
    taps = np.arange(counts.max())[:, None]
    curve = _CURVES[filter]((taps + starts - centres + 0.5) * (1 / stretch))
    values = np.where(taps < counts, curve, 0.0)
    totals = values.cumsum(axis=0)[-1]  # unlike sum, cumsum adds strictly in order
    np.divide(values, totals, out=values, where=totals != 0)
    if itemsize == 1:
        values = np.trunc(values * FIXED_POINT_ONE + np.copysign(0.5, values)) / FIXED_POINT_ONE
    return Weights(inputs, np.stack([starts, counts], 1), values)


def _nearest(inputs: int, outputs: int, itemsize: int) -> np.ndarray:
    scale = inputs / outputs
    if itemsize == 2:
        centres = (np.arange(outputs) + 0.5) * scale
    else:
        # Pillow steps through these types' positions by addition, which rounds differently.
        centres = np.cumsum(np.r_[scale / 2, np.full(outputs - 1, scale)])
    return centres.astype(int)
