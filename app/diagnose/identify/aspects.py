"""A recipe taken apart into choices that can be swapped one at a time."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from msgspec import structs

from quantscope.diagnose.identify.answer import filter_words, framing_words, words
from quantscope.preprocess import (
    Cast,
    Crop,
    Decode,
    Grey,
    Normalise,
    Pad,
    Quantize,
    Recipe,
    Reorder,
    Resize,
    Step,
    Transpose,
    describe,
)
from quantscope.preprocess.steps import channels_after, per_channel

# In the order in which a recipe applies them.
ASPECTS = ("decoding", "geometry", "filter", "padding", "colour", "normalise")
TITLES = {"colour": "channels", "normalise": "values"}


@dataclass(frozen=True)
class Aspects:
    """`geometry` has neither filter nor fill. `padding` is in RGBA order."""

    decoding: Decode
    geometry: tuple[Resize | Crop | Pad, ...]
    filter: tuple[str, str] | None
    padding: tuple[int, ...] | None
    colour: tuple[tuple[Step, ...], tuple[Step, ...]]
    normalise: Normalise | None
    typing: Cast | Quantize | None

    @classmethod
    def of(cls, recipe: Recipe) -> Self:
        geometry: list[Any] = []
        colour: tuple[list[Step], list[Step]] = [], []
        last: dict[str, Any] = {}
        channels = ""
        for step in recipe.steps:
            channels = channels_after(step, channels)
            last[step.op] = step
            if isinstance(step, Resize):
                last["filter"] = step.library, step.filter
                geometry.append(structs.replace(step, library="pillow", filter="bilinear"))
            elif isinstance(step, Crop | Pad):
                if isinstance(step, Pad) or step.fill:
                    fill = per_channel(step.fill, len(channels))
                    last["fill"] = tuple(fill[max(channels.find(each), 0)] for each in "RGBA")
                geometry.append(structs.replace(step, fill=0))
            elif isinstance(step, Grey | Reorder):
                early = isinstance(step, Grey) and not geometry
                colour[not early].append(step)
        return cls(
            last["decode"],
            tuple(geometry),
            last.get("filter"),
            last.get("fill"),
            (tuple(colour[0]), tuple(colour[1])),
            last.get("normalise"),
            last.get("cast") or last.get("quantize"),
        )

    def steps(self) -> tuple[Step, ...]:
        """Those after decoding, without the transpose: the result is HWC."""
        count = 1 if self.colour[0] else len(channels_after(self.decoding, ""))
        library, name = self.filter or ("pillow", "bilinear")
        geometry = (
            structs.replace(step, library=library, filter=name)
            if isinstance(step, Resize)
            else structs.replace(step, fill=(self.padding or (0,))[:count])
            for step in self.geometry
        )
        tail = filter(None, (self.normalise, self.typing))
        return *self.colour[0], *geometry, *self.colour[1], *tail

    def words(self, aspect: str) -> str:
        match aspect:
            case "decoding":
                return describe(self.decoding)
            case "geometry":
                return framing_words(self.geometry)
            case "filter":
                return filter_words(*self.filter) if self.filter else "none"
            case "padding":
                return ", ".join(map(str, (self.padding or (0,))[:3]))
            case "colour":
                return words(self.colour[0] + self.colour[1]).removeprefix("reorder to ") or "RGB"
            case "normalise":
                return describe(self.normalise or Normalise())
        return describe(self.typing) if self.typing else "as it is"


def layout_of(recipe: Recipe) -> str:
    return next((step.layout for step in recipe.steps if isinstance(step, Transpose)), "HWC")


def summary(recipe: Recipe) -> str:
    """Layout, channel order and the values of black and white, as in "planar BGR, 0..255"."""
    order = "interleaved" if layout_of(recipe).endswith("C") else "planar"
    channels = "grey" if recipe.channels == "L" else f"{order} {recipe.channels}"
    aspects = Aspects.of(recipe)
    step = aspects.normalise or Normalise()
    ends = (np.array([[0.0], [255.0]]) / step.divisor - step.mean) / step.std
    if aspects.typing == Cast("int8"):
        ends -= 128
    dtype = aspects.typing.dtype if aspects.typing else "float32" if aspects.normalise else "uint8"
    verb = "quantized to" if isinstance(aspects.typing, Quantize) else "as"
    return f"{channels}, {ends.min():.3g}..{ends.max():.3g}, {verb} {dtype}"
