"""How far each channel of a tensor reaches, over the calibration images."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from quantscope.errors import ModelError
from quantscope.repair.fix.steps import Program, Values, Work

_HEADROOMS = np.array([1, 1.05, 1.1, 1.2, 1.35, 1.5, 1.75, 2, 2.5, 3, 4, 6, 8])


class Place(NamedTuple):
    """A tensor, and the axis of its channels. With None it counts as a single channel."""

    name: str
    axis: int | None


@dataclass(frozen=True)
class Extent:
    """For each channel. `seen` and `feared` are [2, channels]: how far below zero, and above.

    `feared` is where a new image may take the channel, and `risk` the share of its values that
    would go there. Once channels are balanced each one touches the end of the range, so without
    this, nearly every new image would be clipped somewhere. `size` counts the tensor's elements.
    """

    seen: np.ndarray
    feared: np.ndarray
    risk: float
    variance: np.ndarray
    size: float

    def scaled(self, gains: np.ndarray) -> "Extent":
        seen, feared = self.seen * gains, self.feared * gains
        return replace(self, seen=seen, feared=feared, variance=self.variance * gains**2)

    def best_range(
        self, weights: np.ndarray | None = None, *, symmetric: bool = False
    ) -> tuple[float, float, float]:
        """The ends with the least rounding and clipping error, and that error's weighted power.

        Without `weights`, each channel's error counts against that channel's own variance.
        """
        if weights is None:
            weights = 1 / (self.variance + np.median(self.variance) + 1e-30)
        ends = self.seen.max(axis=1)[:, None] * _HEADROOMS
        excess = np.maximum(self.feared[:, None] - ends[:, :, None], 0)
        clipping = self.risk * excess**2 @ weights
        span = 2 * np.maximum.outer(*ends) if symmetric else np.add.outer(*ends)
        errors = np.add.outer(*clipping) + (span / 255) ** 2 / 12 * weights.sum()
        below, above = np.unravel_index(errors.argmin(), errors.shape)
        return -float(ends[0, below]), float(ends[1, above]), float(errors.min())


def survey(
    program: Program, places: Iterable[Place], feeds: Sequence[Values], work: Work
) -> dict[Place, Extent]:
    wanted = defaultdict(list)
    for place in dict.fromkeys(places):
        wanted[place.name].append(place)

    def one_image(fed: Values) -> dict[Place, np.ndarray]:
        tensors = program.tensors(fed, work.cancel)
        return {p: _sums(array, p.axis) for name, array in tensors for p in wanted.get(name, ())}

    images = list(work.map("Measuring ranges", one_image, feeds))
    extents = {}
    for place in images[0]:
        lows, highs, means, squares, counts = np.stack([image[place] for image in images], axis=1)
        if not (np.isfinite(lows).all() and np.isfinite(highs).all()):
            raise ModelError(
                f"{program.model.name} gives NaN or infinity at '{place.name}' in float32, so that "
                "tensor has no range. Check the recipe and the model's weights."
            )
        variance = np.maximum(squares.mean(axis=0) - means.mean(axis=0) ** 2, 0)
        peaks = np.sort([-lows, highs], axis=1)
        # A peak is one among all of the channel's values: a rare thing, unless it is pooled.
        risk = 1 / counts[:, 0].sum()
        size = float(counts.sum() / len(images))
        extents[place] = Extent(peaks[:, -1], _feared(peaks), float(risk), variance, size)
    return extents


def by_channel(array: np.ndarray, axis: int | None) -> np.ndarray:
    """[channels, everything else]"""
    if axis is None:
        return array.reshape(1, array.size)
    return np.moveaxis(array, axis, 0).reshape(array.shape[axis], array.size // array.shape[axis])


def along(values: np.ndarray, axis: int, rank: int) -> np.ndarray:
    """One value a channel, shaped to broadcast against a tensor of this rank."""
    return values.reshape((-1,) + (1,) * (rank - 1 - axis % rank))


def _sums(array: np.ndarray, axis: int | None) -> np.ndarray:
    flat = by_channel(array, axis)
    count = max(flat.shape[1], 1)
    with np.errstate(all="ignore"):
        moments = flat.sum(axis=1) / count, np.einsum("ij,ij->i", flat, flat) / count
    ends = flat.min(axis=1, initial=0), flat.max(axis=1, initial=0)
    return np.array([*ends, *moments, np.full(len(flat), count)], float)


def _feared(peaks: np.ndarray) -> np.ndarray:
    """The next image may pass the highest peak as far as that passed the second highest.

    A limit that many images touch, such as a pixel's 255, so gets no room above it.
    """
    first, second = peaks[:, -1], peaks[:, max(peaks.shape[1] - 2, 0)]
    faint = np.median(first.sum(axis=0)) / 10 + 1e-30
    # No channel is expected far beyond what the whole tensor is.
    whole = peaks.max(axis=2)
    ceiling = whole[:, -1:] * np.minimum(
        (whole[:, -1:] + faint) / (whole[:, -2:][:, :1] + faint), 2
    )
    return np.minimum(first * (first + faint) / (second + faint), ceiling)
