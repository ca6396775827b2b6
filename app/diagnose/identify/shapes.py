"""The shapes that a buffer may have, from the model, the dump and the picture in it."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from quantscope.tensors import InputSpec

_CHANNELS = (3, 1, 4)
_LEAST_SIDE, _MOST_ASPECT, _GUESSES = 4, 8, 4
_PROBES = 4096


class Shape(NamedTuple):
    """`layout` is the one that the model or the dump states, if either does."""

    channels: int
    height: int
    width: int
    layout: str = ""

    @property
    def elements(self) -> int:
        return self.channels * self.height * self.width


def stated_shape(
    dumped: tuple[int, ...], spec: InputSpec | None, size: tuple[int, int] | None
) -> dict[str, int | None]:
    """What is known of C, H and W. The model comes first, then the user, then the dump."""
    known: dict[str, int | None] = dict.fromkeys("CHW")
    own = InputSpec("", dumped, "float32").layout if min(dumped[-2:], default=0) else ""
    if own and min(dumped[own.index("H")], dumped[own.index("W")]) >= _LEAST_SIDE:
        known |= {axis: side for axis, side in zip(own, dumped, strict=True) if axis in "CHW"}
    if size:
        known |= {"H": size[0], "W": size[1]}
    if spec:
        axes = {"C": 1} | dict(zip(spec.layout, spec.shape, strict=True))
        known |= {axis: axes[axis] for axis in "CHW" if axes[axis]}
    return known


def shapes_of(values: np.ndarray, known: dict[str, int | None], layout: str) -> list[Shape]:
    """Where sides are unknown, those with which neighbouring rows are most alike."""
    channels, height, width = (known[axis] for axis in "CHW")
    if channels and height and width:
        return [Shape(channels, height, width, layout)]
    options = [
        shape
        for count in ([channels] if channels else _CHANNELS)
        for shape in _factorings(values.size, count, layout)
        if height in (None, shape.height) and width in (None, shape.width)
    ]

    def unlikeness(shape: Shape) -> float:
        return min(roughness(values, shape.width), roughness(values, shape.width * shape.channels))

    # The same lag serves several shapes. Of those, three channels are the likeliest.
    return sorted(options, key=unlikeness)[:_GUESSES]


def roughness(values: np.ndarray, lag: int) -> float:
    """The mean distance between elements this far apart."""
    return float(roughnesses(values, lag, 1)[0])


def roughnesses(values: np.ndarray, lag: int, count: int) -> np.ndarray:
    """For `count` lags from this one on. Infinite where nothing can be measured."""
    if lag + count > values.size:
        return np.full(count, math.inf)
    at = probes(values.size - lag - count + 1)
    steps = np.abs(sliding_window_view(values, count)[at + lag] - values[at, None])
    present = np.isfinite(steps)
    sums, counts = np.where(present, steps, 0).sum(axis=0, dtype=np.float64), present.sum(axis=0)
    return np.where(counts, sums / np.maximum(counts, 1), math.inf)


def probes(size: int) -> np.ndarray:
    """Places that are spread evenly over an array."""
    return np.linspace(0, size - 1, _PROBES).astype(np.intp)


def _factorings(count: int, channels: int, layout: str) -> Iterator[Shape]:
    pixels, rest = divmod(count, channels)
    for short in range(_LEAST_SIDE, 0 if rest else math.isqrt(pixels) + 1):
        long = pixels // short
        if short * long == pixels and long <= _MOST_ASPECT * short:
            yield from {Shape(channels, short, long, layout), Shape(channels, long, short, layout)}
