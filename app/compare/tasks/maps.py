"""Recognising an output that covers the picture: a mask, or a picture itself."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from quantscope.compare.tasks.classes import are_probabilities
from quantscope.compare.tasks.masks import MaskAnswers, class_map
from quantscope.compare.tasks.pictures import PictureAnswers, levels_of
from quantscope.compare.tasks.sides import Side, Unreadable, on_one_grid
from quantscope.compare.tasks.task import Task, fitting_names
from quantscope.kernels.arrays import to_host
from quantscope.kernels.quantize import real_values
from quantscope.tensors import Tensor

_COARSEST_STRIDE, _MOST_CLASSES_IN_VIEW = 8, 48
_LIKENESS_GRID, _LEAST_LIKENESS = 32, 0.7
_SEGMENTER_WORDS = ("logit", "seg", "mask")


@dataclass(frozen=True)
class Map:
    """An output with a height and a width."""

    name: str
    channels_last: bool

    def of(self, side: Side) -> np.ndarray:
        """[H, W, C]."""
        values = side.outputs[self.name]
        if values.ndim < 2 or not values.size or np.prod(values.shape[:-3]) != 1:
            raise Unreadable(f"Output '{self.name}' of shape {list(values.shape)} is not one map.")
        values = values.reshape((1, *values.shape)[-3:])
        return values if self.channels_last else values.transpose(1, 2, 0)


def find_map(side: Side, *, insist: bool) -> Map | None:
    """The first output with the input's proportions. Any others must be of its kind."""
    shapes = {name: tensor.shape for name, tensor in side.outputs.tensors.items()}
    if not insist and len(set(shapes.values())) != 1:
        return None
    maps = [
        Map(name, channels_last)
        for name, shape in shapes.items()
        if len(shape) in (3, 4) and np.prod(shape[:-3]) == 1 and all(shape)
        for channels_last in sorted((False, True), key=lambda last: shape[-1 if last else -3])
    ]
    fitting = (m for m in maps if _has_proportions(m.of(side).shape, side.input_size))
    return next(fitting, maps[0] if maps and insist else None)


def mask_task(found: Map, side: Side, names: Sequence[str], *, insist: bool) -> Task | None:
    values, tensor = found.of(side), side.outputs.tensors[found.name]
    channels = values.shape[2]
    finite = values if np.isfinite(values).all() else np.nan_to_num(values)
    threshold, classes = None, None
    if channels > 1:
        # Heat maps and features are coarser than the input, and flow and colour have few channels.
        named = any(word in found.name.lower() for word in _SEGMENTER_WORDS)
        whole = channels > 4 and values.shape[:2] == side.input_size
        logits = (named or whole) and finite.min() < 0
        sure = logits or channels == len(names) or are_probabilities(finite, 2)
        how, classes = "the best class of each pixel", channels
    elif tensor.data.dtype.kind in "iub" and not tensor.quantization:
        # A matte or a depth map in bytes uses most of its levels.
        how, sure = "class indices", len(np.unique(values)) <= _MOST_CLASSES_IN_VIEW
    elif finite.min() >= 0 and finite.max() <= 1:
        # A depth map in 0..1 is spread over its range, where a mask keeps to the ends.
        sure = bool(np.mean(np.abs(finite - 0.5) > 0.4) > 0.8)
        how, threshold = "probabilities, cut at 0.5", 0.5
    elif finite.min() >= 0 and (finite == finite.round()).all():
        how, sure = "class indices", False
    else:
        how, threshold, sure = "logits, cut at 0", 0.0, False
    if not (sure or insist):
        return None
    binary = threshold is not None or tensor.dtype == "bool"
    names, notes = ((), []) if binary else fitting_names(names, classes)

    def compare(sides: tuple[Side, Side]) -> MaskAnswers:
        expected, actual = (class_map(found.of(each), threshold) for each in sides)
        return MaskAnswers(*on_one_grid((expected, actual), sides), names, binary)

    return Task("masks", f"'{found.name}' as {how}", [found.name], compare, notes)


def picture_task(found: Map, side: Side, fed: Tensor | None, *, insist: bool) -> Task | None:
    values = found.of(side)
    if values.shape[2] not in (1, 3) or not (insist or (fed and _resembles(values, fed))):
        return None
    levels = levels_of(values)

    def compare(sides: tuple[Side, Side]) -> PictureAnswers:
        expected, actual = (found.of(s)[..., :: -1 if s.channels == "BGR" else 1] for s in sides)
        return PictureAnswers(*on_one_grid((expected, actual), sides), levels)

    description = f"'{found.name}' as a picture in {levels[0]:.3g}..{levels[1]:.3g}"
    return Task("image", description, [found.name], compare)


def _has_proportions(shape: tuple[int, ...], size: tuple[int, int]) -> bool:
    down, across = shape[0] / size[0], shape[1] / size[1]
    large = min(down, across) * _COARSEST_STRIDE >= 1 and min(shape[:2]) >= 8
    return large and abs(down / across - 1) < 0.05


def _resembles(values: np.ndarray, fed: Tensor) -> bool:
    """Whether its brightness follows the input's, as after denoising, upscaling or restyling."""
    order = [fed.layout.index(axis) for axis in "HW"]
    pixels = np.moveaxis(to_host(real_values(fed)), order, (0, 1))
    pixels = pixels.reshape(*pixels.shape[:2], -1)
    if values.shape[2] < min(pixels.shape[2], 3):
        return False
    return bool(np.corrcoef(_thumbnail(values), _thumbnail(pixels))[0, 1] > _LEAST_LIKENESS)


def _thumbnail(picture: np.ndarray) -> np.ndarray:
    from PIL import Image

    grey = Image.fromarray(np.nan_to_num(picture.mean(2), posinf=0, neginf=0))
    return np.asarray(grey.resize((_LIKENESS_GRID,) * 2, Image.Resampling.BOX)).ravel()
