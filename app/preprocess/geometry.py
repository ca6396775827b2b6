"""Where pixels go: sizes and offsets, rounded exactly as the libraries round them.

Sizes are (height, width). Nothing here touches a pixel, so every device shares it.
"""

import math
from dataclasses import dataclass
from typing import Self

from quantscope.preprocess.steps import Crop, Pad, Resize, sides
from quantscope.tensors import Array


@dataclass(frozen=True)
class Placement:
    """Maps the decoded image to a stage: x × scale_x + offset_x, and likewise y.

    Coordinates are continuous: (0, 0) is the top left corner of the first pixel.
    """

    scale_x: float = 1.0
    scale_y: float = 1.0
    offset_x: float = 0.0
    offset_y: float = 0.0

    def to_stage(self, x: Array, y: Array) -> tuple[Array, Array]:
        return x * self.scale_x + self.offset_x, y * self.scale_y + self.offset_y

    def to_image(self, x: Array, y: Array) -> tuple[Array, Array]:
        return (x - self.offset_x) / self.scale_x, (y - self.offset_y) / self.scale_y

    def scaled(self, x: float, y: float) -> Self:
        return type(self)(self.scale_x * x, self.scale_y * y, self.offset_x * x, self.offset_y * y)

    def shifted(self, x: float, y: float) -> Self:
        return type(self)(self.scale_x, self.scale_y, self.offset_x + x, self.offset_y + y)


def size_after(step: Resize | Crop | Pad, size: tuple[int, int]) -> tuple[int, int]:
    """The size that a step, whose own size is known, makes of an image."""
    if isinstance(step, Resize):
        height, width = _resized(step, size)
        return max(height, 1), max(width, 1)
    if isinstance(step, Pad) and step.multiple:
        rows, columns = sides(step.multiple)
        return round_up(size[0], rows), round_up(size[1], columns)
    assert step.size is not None
    return sides(step.size)


def window_origin(step: Crop | Pad, size: tuple[int, int]) -> tuple[int, int]:
    """The image's row and column at the result's top left. They are negative in the padding."""
    height, width = size_after(step, size)
    return _margin(step, size[0] - height), _margin(step, size[1] - width)


def placed(step: Resize | Crop | Pad, size: tuple[int, int], before: Placement) -> Placement:
    """Where the image lies once the step has run on a stage of this size."""
    if isinstance(step, Resize):
        height, width = size_after(step, size)
        return before.scaled(width / size[1], height / size[0])
    top, left = window_origin(step, size)
    return before.shifted(-left, -top)


def resize_target(step: Resize) -> tuple[int, int]:
    """The step's size with room for the crop, by timm's rule."""
    assert step.size is not None
    height, width = sides(step.size)
    return math.floor(height / step.crop_fraction), math.floor(width / step.crop_fraction)


def round_up(length: int, multiple: int) -> int:
    return -(-length // multiple) * multiple


def _margin(step: Crop | Pad, excess: int) -> int:
    if step.align == "top_left":
        return 0
    if isinstance(step, Crop) and step.rounding == "down":
        return excess // 2
    return round(excess / 2) if excess >= 0 else -(-excess // 2)


def _resized(step: Resize, size: tuple[int, int]) -> tuple[int, int]:
    height, width = size
    to_height, to_width = resize_target(step)
    if step.mode == "stretch":
        return (
            to_height or round(height * to_width / width),
            to_width or round(width * to_height / height),
        )
    if step.mode == "letterbox":
        scale = min(to_height / height, to_width / width, math.inf if step.enlarge else 1.0)
        rounded = round if step.rounding == "nearest" else math.floor
        return rounded(height * scale), rounded(width * scale)
    if step.mode == "short_side" and to_height == to_width:
        short, long = _short_and_long(min(size), max(size), to_height, step.max_long_side)
        return (long, short) if width <= height else (short, long)
    # timm divides where YOLO multiplies, and near a tie the two round differently.
    shrink = (min if step.mode == "short_side" else max)(height / to_height, width / to_width)
    return round(height / shrink), round(width / shrink)


def _short_and_long(short: int, long: int, to_short: int, limit: int | None) -> tuple[int, int]:
    """torchvision's rule, and under a limit that of Hugging Face's detectors."""
    if limit is None or long / short * to_short <= limit:
        return to_short, int(to_short * long / short)
    exact = limit * short / long
    return (short, long) if round(exact) == short else (round(exact), int(exact * long / short))
