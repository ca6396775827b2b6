"""The ways in which applications bring a picture to a tensor's size, and which of them fit."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from msgspec import structs

from quantscope.diagnose.identify.readings import Reading
from quantscope.diagnose.identify.sources import Source
from quantscope.preprocess import Crop, Pad, Placement, Resize, Step
from quantscope.preprocess.geometry import placed, size_after
from quantscope.preprocess.steps import MAX_SIDE, Rounding, Size

Size2 = tuple[int, int]
Steps = tuple[Resize | Crop | Pad, ...]

# The least share of the resized picture that a centre crop keeps.
_LEAST_FRACTION = 0.6
_USUAL_FRACTIONS = (1.0, 0.875, 0.9, 0.95, 0.8)
_MOST_SCANNED = 500
_GRID = 72
_ROUNDINGS: tuple[Rounding, ...] = ("nearest", "down")


@dataclass(frozen=True)
class Framing:
    """Steps that end in the tensor's size, and where they put the picture."""

    steps: Steps
    placement: Placement
    # Top, bottom, left and right of what is picture rather than padding.
    box: tuple[int, int, int, int]

    def using(self, library: str, name: str) -> tuple[Step, ...]:
        return tuple(
            structs.replace(step, library=library, filter=name)
            if isinstance(step, Resize)
            else step
            for step in self.steps
        )


def framings(image: Size2, size: Size2, *, scan: bool, also: Steps = ()) -> list[Framing]:
    """The most usual first. With `scan`, every size before a centre crop is among them."""
    options = dict.fromkeys([*([also] if also else []), *_options(image, size, scan)])
    return list(filter(None, (_framing(steps, image, size) for steps in options)))


def likeness(source: Source, options: Sequence[Framing], readings: Sequence[Reading]) -> np.ndarray:
    """For each framing and reading, the share of the brightness's variance that is explained.

    Padding must be even. Neither the filter nor the channel order matters much here.
    """
    import cv2

    height, width = readings[0].size
    step_y, step_x = -(-height // _GRID), -(-width // _GRID)
    rows, columns = np.arange(0, height, step_y), np.arange(0, width, step_x)
    sketch = source.sketch - source.sketch.mean()
    shrink_y, shrink_x = np.divide(sketch.shape, source.size)
    drawn = np.zeros((len(options), len(rows), len(columns)), np.float32)
    inside = np.zeros_like(drawn)
    for index, framing in enumerate(options):
        place, (top, bottom, left, right) = framing.placement, framing.box
        x, y = place.to_image(0.5, 0.5)
        matrix = [
            [step_x * shrink_x / place.scale_x, 0, x * shrink_x - 0.5],
            [0, step_y * shrink_y / place.scale_y, y * shrink_y - 0.5],
        ]
        drawn[index] = cv2.warpAffine(
            sketch,
            np.array(matrix),
            (len(columns), len(rows)),
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )
        inside[index, slice(*rows.searchsorted([top, bottom]))][
            :, slice(*columns.searchsorted([left, right]))
        ] = 1
    seen = np.stack([r.brightness(step_y, step_x).ravel() for r in readings], 1)
    flat = len(options), -1
    return _explained((drawn * inside).reshape(flat), inside.reshape(flat), seen)


def _explained(drawn: np.ndarray, inside: np.ndarray, seen: np.ndarray) -> np.ndarray:
    present = np.isfinite(seen).astype(np.float32)
    y = np.nan_to_num(seen)
    y = (y - y.sum(axis=0) / np.maximum(present.sum(axis=0), 1)) * present
    y /= np.abs(y).max(axis=0) + np.float32(1e-30)
    count, sum_x, sum_y = _sums(inside, present), _sums(drawn, present), _sums(inside, y)
    with np.errstate(all="ignore"):
        covariance = _sums(drawn, y) - sum_x * sum_y / count
        variance = _sums(drawn * drawn, present) - sum_x**2 / count
        outside = (y.sum(axis=0) - sum_y) ** 2 / np.maximum(present.sum(axis=0) - count, 1)
        total = (y * y).sum(axis=0) - sum_y**2 / count - outside
        share = covariance * np.abs(covariance) / (variance * total)
    return np.where(np.isfinite(share) & (np.abs(share) < 1.01), share, 0)


def _sums(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """A matrix product without BLAS, whose threads cost more than this on a busy machine."""
    return np.einsum("ip,jp->ij", rows, np.ascontiguousarray(columns.T)).astype(np.float64)


def _options(image: Size2, size: Size2, scan: bool) -> Iterator[Steps]:
    target = _size(*size)
    yield (Resize(size=target),)
    for fraction in _USUAL_FRACTIONS:
        yield from _cropped(size, math.floor(max(size) / fraction))
    for align in ("centre", "top_left"):
        for rounding in _ROUNDINGS:
            yield Resize("letterbox", target, rounding=rounding), Pad(target, align=align)
        if image[0] <= size[0] and image[1] <= size[1]:
            yield Resize("letterbox", target, enlarge=False), Pad(target, align=align)
    yield Resize("short_side", target), Crop(target, "top_left")
    yield (Crop(target, "top_left"),)
    windows = [image[0] * 0.875, image[1] * 0.875], *_windows(image, size, min, (1, 0.875))
    for rounding in _ROUNDINGS:
        yield (Crop(target, rounding=rounding),)
        for height, width in windows:
            yield Crop(_size(int(height), int(width)), rounding=rounding), Resize(size=target)
    for height, width in _windows(image, size, max, (1,)):
        padded = _size(max(round(height), image[0]), max(round(width), image[1]))
        yield from ((Pad(padded, align=at), Resize(size=target)) for at in ("centre", "top_left"))
    longest = max(size)
    for side in range(longest + 1, math.ceil(longest / _LEAST_FRACTION))[: _MOST_SCANNED * scan]:
        yield from _cropped(size, side)


def _cropped(size: Size2, longest: int) -> Iterator[Steps]:
    """A resize with room to spare, then a centre crop."""
    larger = _size(*(side * longest // max(size) for side in size))
    for mode in ("short_side", "stretch"):
        for rounding in _ROUNDINGS if mode == "short_side" or longest > max(size) else ():
            yield Resize(mode, larger), Crop(_size(*size), rounding=rounding)


def _windows(
    image: Size2, size: Size2, pick: Callable[..., Any], fractions: Sequence[float]
) -> list[list[float]]:
    """The tensor's proportions at the picture's scale: inside it with min, around it with max."""
    side, own = pick(zip(image, size, strict=True), key=lambda pair: pair[0] / pair[1])
    return [[length * side / own * fraction for length in size] for fraction in fractions]


def _size(height: int, width: int) -> Size:
    return height if height == width else (height, width)


def _framing(steps: Steps, image: Size2, size: Size2) -> Framing | None:
    placement, now = Placement(), image
    for step in steps:
        after = size_after(step, now)
        if not 0 < min(after) <= max(after) <= MAX_SIDE:
            return None
        placement, now = placed(step, now, placement), after
    (left, top), (right, bottom) = placement.to_stage(0, 0), placement.to_stage(*image[::-1])
    box = max(round(top), 0), min(round(bottom), size[0]), max(round(left), 0)
    return Framing(steps, placement, (*box, min(round(right), size[1]))) if now == size else None
