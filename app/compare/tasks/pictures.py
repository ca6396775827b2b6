"""The answers of a model that makes a picture."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from quantscope.compare.tasks.sides import Rectangle

_USUAL_RANGES = ((0.0, 1.0), (-1.0, 1.0), (0.0, 255.0))


@dataclass(frozen=True, eq=False)
class PictureAnswers:
    """float32 [H, W, 1 or 3] in RGB order, over `extent` of the photograph.

    `levels` are the values of black and of white.
    """

    reference: np.ndarray
    candidate: np.ndarray
    extent: Rectangle
    levels: tuple[float, float]

    @cached_property
    def error(self) -> np.ndarray:
        """As a share of the distance from black to white."""
        with np.errstate(invalid="ignore", over="ignore"):
            return (self.candidate - self.reference) / (self.levels[1] - self.levels[0])

    @cached_property
    def mean_square(self) -> float:
        mean = float(np.square(self.error, dtype=np.float64).mean())
        return mean if math.isfinite(mean) else math.nan

    @property
    def psnr_db(self) -> float:
        """Infinite for equal pictures, NaN where either holds NaN or infinity."""
        return _psnr_db(self.mean_square)

    @property
    def remark(self) -> str:
        if math.isnan(self.psnr_db):
            return "NaN/inf"
        return "same picture" if self.psnr_db == math.inf else f"PSNR {self.psnr_db:.1f} dB"


@dataclass
class PictureErrors:
    """The PSNR over a set is that of the mean square error, so one exact image cannot swamp it."""

    images: int = 0
    images_not_finite: int = 0
    mean_square_sum: float = 0.0
    worst_mean_square: float = 0.0
    levels: tuple[float, float] = (0.0, 1.0)

    def add(self, answers: PictureAnswers) -> None:
        self.images += 1
        self.images_not_finite += math.isnan(answers.mean_square)
        self.mean_square_sum += answers.mean_square
        self.worst_mean_square = float(np.maximum(self.worst_mean_square, answers.mean_square))
        self.levels = answers.levels

    @property
    def psnr_db(self) -> float:
        return _psnr_db(self.mean_square_sum / self.images)

    @property
    def worst_psnr_db(self) -> float:
        return _psnr_db(self.worst_mean_square)

    def record(self) -> dict[str, Any]:
        return {
            "images_not_finite": self.images_not_finite,
            "psnr_db": self.psnr_db,
            "worst_psnr_db": self.worst_psnr_db,
            "levels": list(self.levels),
        }


def levels_of(picture: np.ndarray) -> tuple[float, float]:
    """The first usual range that holds the picture but for some overshoot, or else its own."""
    finite = picture[np.isfinite(picture)]
    if not finite.size:
        return _USUAL_RANGES[0]
    low, high = np.percentile(finite, [1, 99]).tolist()
    for black, white in _USUAL_RANGES:
        slack = (white - black) / 10
        if black - slack <= low and high <= white + slack and (white == 1 or high > 8):
            return black, white
    low, high = float(finite.min()), float(finite.max())
    return low, high if high > low else low + 1


def _psnr_db(mean_square: float) -> float:
    return math.inf if mean_square == 0 else -10 * math.log10(mean_square)
