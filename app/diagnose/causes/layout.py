"""The right values in the wrong places: axes in another order, or rows with padding."""

from collections.abc import Iterator
from functools import partial
from itertools import permutations

import numpy as np

from quantscope.diagnose.reading import Misreading, explains, noise

_MOST_AXES, _MOST_PADDING, _SAMPLE = 4, 128, 4096


def explain(expected: np.ndarray, found: np.ndarray, layout: str) -> Misreading | None:
    """The arrays are stacks of images, each with this layout."""
    one, other = expected[0], found[0]
    picks = np.random.default_rng(0).integers(one.size, size=_SAMPLE)
    places = np.arange(one.size).reshape(one.shape)

    def left_by(reading: Misreading) -> float:
        sources = reading.undo(places).ravel()[picks]
        return noise(one.ravel()[picks], other.ravel()[sources])

    best = min(_axis_orders(one.shape, layout), key=left_by, default=None)
    if best and explains(expected, found, np.stack([best.undo(each) for each in found])):
        return best
    return _padded_rows(one, other, picks)


def _axis_orders(shape: tuple[int, ...], layout: str) -> Iterator[Misreading]:
    axes = [axis for axis, size in enumerate(shape) if size > 1]
    sizes = tuple(shape[axis] for axis in axes)
    letters = [layout[axis] if layout else "*" for axis in axes]
    labels = [str(size) for size in sizes] if "*" in letters else letters
    usual, joiner = tuple(range(len(axes))), " × " * ("*" in letters)
    for order in list(permutations(usual))[1:] if len(axes) <= _MOST_AXES else ():
        right, wrong = (joiner.join(labels[axis] for axis in o) for o in (usual, order))
        yield Misreading(
            "layout",
            f"has the right values, but they are stored as {wrong} and read as {right}",
            f"Transpose it from {wrong} to {right}: a reshape does not move the values.",
            partial(_stored_as, sizes, order),
        )
        yield Misreading(
            "layout",
            f"has the right values, but they were transposed from {wrong} to {right} although "
            f"they already were {right}",
            "Leave that transpose out.",
            partial(_transposed_again, sizes, order),
        )


def _stored_as(sizes: tuple[int, ...], order: tuple[int, ...], array: np.ndarray) -> np.ndarray:
    stored = array.reshape([sizes[axis] for axis in order])
    return stored.transpose(np.argsort(order)).reshape(array.shape)


def _transposed_again(
    sizes: tuple[int, ...], order: tuple[int, ...], array: np.ndarray
) -> np.ndarray:
    return array.reshape(sizes).transpose(order).reshape(array.shape)


def _padded_rows(expected: np.ndarray, found: np.ndarray, picks: np.ndarray) -> Misreading | None:
    """Padding that is read as data shifts each row further than the one before."""
    is_interleaved = expected.ndim > 2 and expected.shape[-1] <= 4
    row = int(np.prod(expected.shape[-1 - is_interleaved :]))
    expected, found, fits = expected.ravel(), found.ravel(), {}
    for pitch in range(row + 1, row + 1 + min(_MOST_PADDING, row) * (4 * row <= found.size)):
        sources = picks // row * pitch + picks % row
        held = sources < found.size
        sample = expected[picks[held]], found[picks[held]], found[sources[held]]
        if explains(*sample):
            fits[pitch] = noise(sample[0], sample[2])
    if not fits:
        return None
    pitch = min(fits, key=fits.__getitem__)
    return Misreading(
        "layout",
        f"is sheared: its rows of {row} values lie {pitch} apart, and the padding is read as data",
        f"Copy it row by row, with a pitch of {pitch} elements.",
        partial(_without_padding, row, pitch),
    )


def _without_padding(row: int, pitch: int, array: np.ndarray) -> np.ndarray:
    """The last rows lie beyond the buffer, and take the mean."""
    whole = np.full(array.size // row * pitch, array.mean(), array.dtype)
    whole[: array.size] = array.ravel()
    return whole.reshape(-1, pitch)[:, :row].reshape(array.shape)
