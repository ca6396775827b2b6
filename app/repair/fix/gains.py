"""Choosing a gain for each channel, so that all of them fill one quantizer's range.

A layer that reads the tensor divides the gains out in its weights, which makes those less even.
A model of both kinds of rounding noise finds the balance.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from quantscope.repair.fix.survey import Extent

_POWERS = (0.4, 0.6, 0.8, 1.0)
_NEGATIVE_SHARES = (0.03, 0.1, 0.25, 0.5, 0.75)
# A channel that is silent on these images may not be on others: each is taken to reach at least
# this share of the typical one.
_FLOORS, _LARGEST_GAIN = (0.1, 0.6), 1e4
# About what is left of a weight's 127 steps, after the room kept against saturation.
_WEIGHT_STEPS = 100


class Reader:
    """A layer's share of the noise. `channels` gives each input channel's index into the gains."""

    def __init__(
        self, matrix: np.ndarray, source: Extent, result: Extent, channels: np.ndarray
    ) -> None:
        self.channels, self._source = channels, source
        groups, self._taps = matrix.shape[:2]
        signal = result.variance + 0.05 * result.variance.mean() + 1e-30
        self._worth = (1 / signal / len(signal)).reshape(groups, -1)
        self._largest = np.abs(matrix).max(axis=1)
        self._passed = (np.square(matrix).sum(axis=1) @ self._worth[:, :, None]).ravel()

    def input_noise(self, gains: np.ndarray, symmetric: bool) -> float:
        """As a share of the power of the layer's result, averaged over its channels."""
        own = gains[self.channels]
        return self._source.scaled(own).best_range(self._passed / own**2, symmetric=symmetric)[2]

    def weight_noise(self, gains: np.ndarray) -> float:
        own = gains[self.channels].reshape(len(self._largest), -1)
        steps = (self._largest / own[:, :, None].astype(np.float32)).max(axis=1) / _WEIGHT_STEPS
        power = self._taps * (self._source.variance.reshape(own.shape) * own**2).sum(axis=1)
        return float((steps.astype(float) ** 2 / 12 * power[:, None] * self._worth).sum())


class Choice(NamedTuple):
    """`before` and `after` are the readers' noise, without the gains and with them."""

    gains: np.ndarray
    before: float
    after: float


@dataclass(frozen=True)
class Gained:
    """What was done to one tensor. `spread` is its largest gain over its smallest."""

    tensor: str
    spread: float
    benefit_db: float
    by_multiplying: bool


def best_gains(seen: np.ndarray, readers: Sequence[Reader], *, symmetric: bool) -> Choice:
    """For channels that reach this far below zero and above it: [2, channels]."""

    def input_noise(gains: np.ndarray) -> float:
        return sum(reader.input_noise(gains, symmetric) for reader in readers)

    def noise(gains: np.ndarray) -> float:
        return input_noise(gains) + sum(reader.weight_noise(gains) for reader in readers)

    (below, above), ones = seen, np.ones(seen.shape[1])
    before = noise(ones)
    if not seen.any():
        return Choice(ones, before, before)
    # The channels share a zero point too, so the share of the codes below it is chosen first.
    shares = (0.5,) if symmetric or not below.any() else _NEGATIVE_SHARES
    reaches = (np.maximum(below / share, above / (1 - share)) for share in shares)
    reach = min(reaches, key=lambda reach: input_noise(_evening(reach, _FLOORS[0])))
    tried = [_evening(reach, floor) ** power for floor in _FLOORS for power in _POWERS]
    noises = [noise(gains) for gains in tried]
    return Choice(tried[int(np.argmin(noises))], before, min(noises))


def _evening(reach: np.ndarray, floor: float) -> np.ndarray:
    """Gains that bring every channel near the size of the largest."""
    least = max(float(np.median(reach[reach > 0])) * floor, reach.max() / _LARGEST_GAIN)
    return (reach.max() + least) / (reach + least)
