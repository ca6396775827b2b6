"""The window's pictures as image files, for front ends that are web pages."""

import base64
import io
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from PIL import Image

from quantscope.view import text
from quantscope.view.colours import MINUS_INFINITY, NON_FINITE, SHADES, Ramp, colour_table
from quantscope.view.scene import Picture, Scene


class Encoded(NamedTuple):
    kind: str
    content: bytes

    @property
    def url(self) -> str:
        return f"data:image/{self.kind};base64,{base64.b64encode(self.content).decode()}"


class Pane(NamedTuple):
    """`size` is the height and width that the picture covers, in elements."""

    title: str
    picture: Encoded | None
    size: tuple[int, int]


class Legend(NamedTuple):
    low: str
    ramp: Encoded | None
    high: str


@dataclass(frozen=True)
class Panes:
    """`marks` are the colours of what is not a number. A pixel covers `block` elements each way."""

    panes: list[Pane]
    size: tuple[int, int]
    block: int
    values: Legend
    errors: Legend | None
    marks: dict[str, tuple[int, ...]]


def panes_of(scene: Scene, side: int, candidate_title: str = "Candidate") -> Panes:
    """Reference, candidate and difference, none of more than `side` pixels either way."""
    block = math.ceil(max(scene.size) / side)
    error = scene.error_picture(block)
    panes = [
        _pane("Reference", scene.picture(scene.reference), side),
        _pane(candidate_title, scene.picture(scene.candidate), side),
        _pane(scene.metric.value, error, side)
        if error
        else Pane("The shapes differ", None, scene.size),
    ]
    values = _legend(scene.range, None if scene.in_colour else "values")
    errors = _legend(scene.error_range, scene.error_ramp, " steps" * scene.in_steps)
    colours = colour_table("values")[:, :3].tolist()
    marks = {} if scene.range[2] else {name: tuple(colours[at]) for name, at in NON_FINITE.items()}
    return Panes(panes, scene.size, block, values, errors if error else None, marks)


def encoded_photograph(pixels: np.ndarray, side: int) -> Encoded:
    """Only for a picture that sets the scene: JPEG would add errors to a measured one."""
    return _encoded(_fitted(pixels, side), "jpeg", quality=85)


def encoded_picture(picture: Picture, side: int) -> Encoded:
    return _reduced(picture, math.ceil(max(picture.pixels.shape[:2]) / side))


def encoded_overlay(pixels: np.ndarray, side: int) -> Encoded:
    return _encoded(_fitted(pixels, side))


def _fitted(pixels: np.ndarray, side: int) -> Image.Image:
    image = Image.fromarray(pixels)
    image.thumbnail((side, side))
    return image


def _pane(title: str, picture: Picture | None, side: int) -> Pane:
    assert picture is not None
    height, width = picture.pixels.shape[:2]
    block = math.ceil(max(height, width) / side)
    covered = block * picture.block
    size = math.ceil(height / block) * covered, math.ceil(width / block) * covered
    return Pane(title, _reduced(picture, block), size)


def _reduced(picture: Picture, block: int) -> Encoded:
    pixels = picture.pixels
    if picture.ramp is None:
        return _encoded(Image.fromarray(pixels).reduce(block))
    if block > 1:
        # Values may be sampled, but a NaN or an infinity must show wherever it lies in a block.
        highest = pixels
        for axis, length in enumerate(pixels.shape):
            highest = np.maximum.reduceat(highest, np.arange(0, length, block), axis)
        pixels = np.where(highest >= MINUS_INFINITY, highest, pixels[::block, ::block])
    image = Image.fromarray(pixels)
    image.putpalette(colour_table(picture.ramp).tobytes(), "RGBA")
    return _encoded(image)


def _legend(ends: tuple[float, float, bool], ramp: Ramp | None, unit: str = "") -> Legend:
    bar = ramp and _encoded(Image.fromarray(colour_table(ramp)[None, :SHADES:5]))
    return Legend(text.number(ends[0] + 0.0), bar, text.number(ends[1] + 0.0) + unit)


def _encoded(image: Image.Image, kind: str = "png", **options: int) -> Encoded:
    stream = io.BytesIO()
    image.save(stream, kind, **options)
    return Encoded(kind, stream.getvalue())
