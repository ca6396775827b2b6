"""The best class of each pixel, and how many pixels each class has, on the CPU."""

import numpy as np

from quantscope.kernels.compiling import compiled

_NO_CLASS = -1
# A band's best scores and classes stay in the nearest cache while every plane passes over them.
_BAND = 2048


def best_channel(scores: np.ndarray) -> np.ndarray:
    """float32 [H, W, C] as int32 [H, W]: the first highest channel, or −1 if any is NaN."""
    classes = np.empty(scores.shape[:2], np.int32)
    if scores.flags.c_contiguous:
        _best_in_rows(scores.reshape(classes.size, -1), classes.reshape(-1))
    else:
        planes = np.ascontiguousarray(scores.transpose(2, 0, 1))
        _best_in_planes(planes.reshape(-1, classes.size), classes.reshape(-1))
    return classes


def class_areas(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """int64 [2, classes]: the pixels at which both maps have a class, and at which either has."""
    areas = np.zeros((2, max(first.max(), second.max()) + 2), np.int64)
    _count(*(np.ascontiguousarray(each, np.int32).reshape(-1) for each in (first, second)), areas)
    areas[1] += areas[0]
    return areas[:, 1:]


@compiled()
def _best_in_rows(rows: np.ndarray, classes: np.ndarray) -> None:
    for pixel in range(rows.shape[0]):
        best, highest, broken = 0, rows[pixel, 0], False
        for channel in range(rows.shape[1]):
            score = rows[pixel, channel]
            broken |= score != score
            best, highest = (channel, score) if score > highest else (best, highest)
        classes[pixel] = _NO_CLASS if broken else best


@compiled()
def _best_in_planes(planes: np.ndarray, classes: np.ndarray) -> None:
    for start in range(0, classes.size, _BAND):
        best, highest = classes[start : start + _BAND], planes[0, start : start + _BAND].copy()
        for channel in range(planes.shape[0]):
            scores = planes[channel, start : start + _BAND]
            for i in range(best.size):
                # Once the highest is NaN, nothing beats it.
                wins = (channel == 0) | (scores[i] > highest[i]) | (scores[i] != scores[i])
                highest[i] = scores[i] if wins else highest[i]
                best[i] = np.int32(channel) if wins else best[i]
        for i in range(best.size):
            best[i] = _NO_CLASS if highest[i] != highest[i] else best[i]


@compiled()
def _count(first: np.ndarray, second: np.ndarray, areas: np.ndarray) -> None:
    for pixel in range(first.size):
        if first[pixel] == second[pixel]:
            areas[0, first[pixel] + 1] += 1
        else:
            areas[1, first[pixel] + 1] += 1
            areas[1, second[pixel] + 1] += 1
