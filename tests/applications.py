"""Random preprocessing, written directly with Pillow, OpenCV and NumPy as applications write it."""

from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image, ImageOps

from tests.graphs import Net

FILTERS = [
    *(("pillow", name) for name in ("NEAREST", "BOX", "BILINEAR", "HAMMING", "BICUBIC", "LANCZOS")),
    *(("opencv", name) for name in ("NEAREST", "LINEAR", "CUBIC", "AREA", "LANCZOS4")),
]
IMAGENET = (255, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
VALUES = [(1, 0, 1), (255, 0, 1), (127.5, 1, 1), (1, (103.939, 116.779, 123.68), 1), IMAGENET]
GEOMETRIES = ["stretch", "short side", "squash and crop", "letterbox", "corner", "crop first"]


@dataclass
class Application:
    size: tuple = (64, 64)
    geometry: str = "stretch"
    margin: float = 1.0
    filter: tuple = ("pillow", "BILINEAR")
    fill: int = 114
    bgr: bool = False
    values: tuple = (255, 0, 1)
    planar: bool = True
    dtype: str = "float32"
    upright: bool = True

    @classmethod
    def random(cls, seed, sides=(96, 160, 224, 256, 299, 320)):
        random = np.random.default_rng(seed)

        def pick(options):
            return options[random.integers(len(options))]

        height, geometry = pick(sides), pick(GEOMETRIES)
        square = geometry not in ("stretch", "letterbox", "corner") or random.random() < 0.6
        own = (255, *(tuple(random.uniform(*r, 3).round(3)) for r in ((0.3, 0.6), (0.15, 0.35))))
        return cls(
            (height, height if square else pick(sides)),
            geometry,
            pick([1.0, 256 / 224, random.uniform(1, 1.4)]),
            pick(FILTERS),
            pick([0, 114, int(random.integers(256))]),
            pick([False, True]),
            pick([*VALUES, own]),
            pick([False, True]),
            pick(["float32", "float32", "float16", "int8", "uint8"]),
        )

    def pixels(self, path):
        image = Image.open(path)
        pixels = np.asarray(
            (ImageOps.exif_transpose(image) if self.upright else image).convert("RGB")
        )
        (rows, columns), (height, width) = pixels.shape[:2], self.size
        side, short = int(height * self.margin), min(rows, columns)
        if self.geometry == "stretch":
            pixels = self._resized(pixels, height, width)
        elif self.geometry == "short side":
            pixels = self._resized(pixels, side * rows // short, side * columns // short)
            pixels = _centre(pixels, height)
        elif self.geometry == "squash and crop":
            pixels = _centre(self._resized(pixels, side, side), height)
        elif self.geometry == "crop first":
            pixels = self._resized(_centre(pixels, short), height, width)
        else:
            ratio, centred = min(height / rows, width / columns), self.geometry == "letterbox"
            rows, columns = ((round if centred else int)(n * ratio) for n in (rows, columns))
            top, left = (height - rows) // 2 * centred, (width - columns) // 2 * centred
            canvas = np.full((height, width, 3), self.fill, np.uint8)
            canvas[top : top + rows, left : left + columns] = self._resized(pixels, rows, columns)
            pixels = canvas
        return pixels[..., ::-1] if self.bgr else pixels

    def tensor(self, path):
        return self.finished(self.pixels(path))

    def finished(self, pixels):
        values = self._normalised(pixels)
        if "int" in self.dtype:
            scale, zero_point = self.encoding()
            limits = np.iinfo(self.dtype)
            values = (np.rint(values / scale) + zero_point).clip(limits.min, limits.max)
        values = values.transpose(2, 0, 1) if self.planar else values
        return np.ascontiguousarray(values[None], self.dtype)

    def encoding(self):
        low, high = np.percentile(self._normalised(np.array([[0], [255]])), [0, 100])
        scale = np.float32((high - low) / 255)
        return scale, np.array(round(-low / scale) + np.iinfo(self.dtype).min, self.dtype)

    def model(self):
        """Takes this application's tensor, and gives the mean of each of its slices."""
        net = Net()
        x = net.input("x", (1, 3, *self.size) if self.planar else (1, *self.size, 3), self.dtype)
        if "int" in self.dtype:
            x = net.node("DequantizeLinear", x, *self.encoding())
        return net.model(net.node("ReduceMean", x, np.int64([2, 3]), keepdims=0))

    def _normalised(self, pixels):
        divisor, mean, std = map(np.float32, self.values)
        return (pixels.astype(np.float32) / divisor - mean) / std

    def _resized(self, pixels, height, width):
        library, name = self.filter
        if library == "opencv":
            return cv2.resize(pixels, (width, height), interpolation=getattr(cv2, f"INTER_{name}"))
        return np.asarray(Image.fromarray(pixels).resize((width, height), Image.Resampling[name]))


def _centre(pixels, side):
    top, left = (round((length - side) / 2) for length in pixels.shape[:2])
    return pixels[top : top + side, left : left + side]


def reproduces(made, tensor):
    """Whether two tensors are equal, to the rounding of their type."""
    if made.shape != tensor.shape or made.dtype != tensor.dtype:
        return False
    slack = 0 if tensor.dtype.kind != "f" else max(np.finfo(tensor.dtype).eps, 2e-6)
    return np.abs(made.astype(float) - tensor).max() <= slack * np.abs(tensor.astype(float)).max()
