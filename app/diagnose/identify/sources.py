"""The pictures that an application may have started from, and recipes' steps run on them."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
from PIL import Image, ImageOps

from quantscope.diagnose.identify.result import Slip
from quantscope.images import Alpha, ImageSource, decode, variations
from quantscope.preprocess import Decode, Placement, Resize, Stage, Step
from quantscope.preprocess.geometry import size_after
from quantscope.preprocess.operations import apply
from quantscope.preprocess.steps import channels_after

_TURNS = {
    Image.Transpose.FLIP_TOP_BOTTOM: "is upside down, as when a negative stride is ignored",
    Image.Transpose.FLIP_LEFT_RIGHT: "is mirrored",
    Image.Transpose.ROTATE_90: "is turned a quarter anticlockwise",
    Image.Transpose.ROTATE_180: "is turned by half a circle",
    Image.Transpose.ROTATE_270: "is turned a quarter clockwise",
    Image.Transpose.TRANSPOSE: "has its rows and columns swapped",
}
_ALIGNMENTS = (4, 8, 16, 32, 64, 128, 256)
_KEPT_PIXELS = 2**26


@dataclass(eq=False)
class Source:
    """A decoded picture, made on first use. `sketch` is a small grey copy of it."""

    step: Decode
    size: tuple[int, int]
    sketch: np.ndarray
    make: Callable[[], Image.Image]
    slips: tuple[Slip, ...] = ()
    _done: dict[tuple[object, ...], Stage] = field(default_factory=dict, init=False)
    _pixels: int = field(default=0, init=False)

    @cached_property
    def decoded(self) -> Stage:
        return Stage("", self.make(), "", channels_after(self.step, ""), Placement())

    def run(self, steps: tuple[Step, ...]) -> Stage:
        """What the steps after decoding give. Work is shared between calls."""
        stage = self.decoded
        key: tuple[object, ...] = ()
        for step in steps:
            # Resizes of different modes that come to one size are the same work.
            resize = isinstance(step, Resize) and (
                size_after(step, stage.size),
                step.library,
                step.filter,
            )
            key += (resize or step,)
            if key not in self._done:
                self._make_room()
                channels = channels_after(step, stage.channels)
                self._done[key] = Stage("", apply(step, stage), "", channels, Placement())
                self._pixels += math.prod(self._done[key].size)
            stage = self._done[key]
        return stage

    def _make_room(self) -> None:
        while self._pixels > _KEPT_PIXELS:
            self._pixels -= math.prod(self._done.pop(next(iter(self._done))).size)


def decodings(image: ImageSource, side: int, keeps_alpha: bool) -> list[Source]:
    """Upright first, then each other way to decode it. `side` is the tensor's longest."""
    turned, transparent = variations(image)
    blends: list[Alpha] = ["drop", "white", "black"] if transparent else ["drop"]
    alphas: list[Alpha] = ["keep"] if keeps_alpha else blends
    steps = [Decode(upright, alpha) for upright in (True, False)[: 1 + turned] for alpha in alphas]
    return [decoded(image, step, side) for step in steps]


def decoded(image: ImageSource, step: Decode, side: int) -> Source:
    picture = decode(image, orient=step.exif_orientation, alpha=step.alpha)
    colours = picture if picture.mode == "RGB" else picture.convert("RGB")
    small = colours.reduce(max(1, round(min(picture.size) / side)))
    sketch = np.asarray(small).sum(axis=2, dtype=np.float32)
    return Source(step, picture.size[::-1], sketch, lambda: picture)


def mishandled(source: Source) -> Iterator[Source]:
    """What slips before the resize make of a picture."""
    picture = source.make()
    for turn, words in _TURNS.items():
        sketch = np.asarray(Image.fromarray(source.sketch).transpose(turn))
        swaps = Image.new("1", (1, 2)).transpose(turn).width == 2
        size = source.size[::-1] if swaps else source.size
        slip = Slip("orientation", f"The picture {words}.")
        yield Source(source.step, size, sketch, partial(picture.transpose, turn), (slip,))
    if picture.mode == "RGB":
        slip = Slip("inverted", "Pixels are inverted, as 255 − pixel.")
        invert = partial(ImageOps.invert, picture)
        yield replace(source, sketch=-source.sketch, make=invert, slips=(slip,))
        yield from _sheared(source)


def _sheared(source: Source) -> Iterator[Source]:
    height, width = source.size
    pixels = source.decoded.tensor.data
    for order in ("RGBX", "RGB", "BGR"):
        depth = len(order)
        pitches = {-(-width * depth // alignment) * alignment for alignment in _ALIGNMENTS}
        for pitch in sorted(pitches - {width * depth}):
            if order == "BGR" and pitch % 3 == 0:
                continue
            rows, columns = (
                ((np.arange(count) + 0.5) * side / count).astype(np.intp)
                for count, side in zip(source.sketch.shape, source.size, strict=True)
            )
            y, byte = np.divmod((rows[:, None] * width + columns) * depth, pitch)
            inside = byte < width * depth
            sketch = pixels[y, np.minimum(byte // depth, width - 1)].sum(2, np.float32) * inside
            message = (
                f"A row stride was ignored: the {width}×{height} frame's rows, of {depth} bytes a "
                f"pixel, are {pitch} bytes apart, not {width * depth}. Pass the stride on."
            )
            make = partial(_read_as_tight, source.make(), order, pitch)
            yield replace(source, sketch=sketch, make=make, slips=(Slip("stride", message),))


def _read_as_tight(picture: Image.Image, order: str, pitch: int) -> Image.Image:
    return Image.frombytes("RGB", picture.size, picture.tobytes("raw", order, pitch), "raw", order)
