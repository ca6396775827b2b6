"""Trying each way of misreading a tensor on its two sides."""

from collections.abc import Sequence

import numpy as np

from quantscope.diagnose.causes import layout, quantized_io
from quantscope.diagnose.reading import Misreading, noise

_WORTH_EXPLAINING = 2e-3
_MOST_ELEMENTS = 2**21


def stacks(expected: Sequence[np.ndarray], found: Sequence[np.ndarray]) -> list[np.ndarray]:
    """The images that have the first one's shape on both sides, as many as are quick to fit."""
    shape = expected[0].shape
    pairs = [(x, y) for x, y in zip(expected, found, strict=True) if x.shape == y.shape == shape]
    pairs = pairs[: max(_MOST_ELEMENTS // max(expected[0].size, 1), 1)]
    return [np.stack(side).astype(np.float32) for side in zip(*pairs, strict=True)]


def misreading(
    expected: Sequence[np.ndarray], found: Sequence[np.ndarray], axes: str
) -> Misreading | None:
    """`axes` is the layout of one image's array."""
    both = stacks(expected, found)
    if not (both and noise(*both) > _WORTH_EXPLAINING):
        return None
    return quantized_io.explain(both[0], both[1], axes) or layout.explain(both[0], both[1], axes)
