"""Raw frames, as a camera, a screen or a video decoder leaves them in memory."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from quantscope.errors import ImageError

# Pillow's own limit, which leaves room for a phone's 108 megapixels.
MAX_PIXELS = 178_956_970

# Each packed format's bytes within a pixel. Grey is repeated.
_PACKED = {"bgra8": "BGRA", "rgba8": "RGBA", "rgb": "RGB", "bgr": "BGR", "grey": "L"}
FRAME_FORMATS = (*_PACKED, "nv12", "nv21", "i420", "yuyv")
# The weights of red and blue in luma.
_MATRICES = {"bt601": (0.299, 0.114), "bt709": (0.2126, 0.0722), "bt2020": (0.2627, 0.0593)}
# Rows converted at once, so that their floats stay in the processor's cache.
_BAND = 32


class _Plane(NamedTuple):
    rows: int
    row_bytes: int
    pitch: int
    stored_rows: int


@dataclass(frozen=True)
class Frame:
    """How a frame's bytes lie.

    `stride` is the bytes from one row to the next: 0 where rows are tight, negative where the
    bottom row comes first. `rows` is the height with its padding, such as 1088 for 1080.
    `matrix` and `full_range` apply to the YUV formats.
    """

    format: str
    width: int
    height: int
    stride: int = 0
    rows: int = 0
    matrix: str = "bt601"
    full_range: bool = False

    @property
    def is_yuv(self) -> bool:
        return self.format not in _PACKED

    @property
    def row_bytes(self) -> int:
        """The least stride."""
        if self.format == "yuyv":
            return 4 * _half(self.width)
        return self.width * len(_PACKED.get(self.format, "Y"))

    @property
    def length(self) -> int:
        return sum(plane.pitch * plane.stored_rows for plane in self._planes())

    def fits(self, length: int) -> bool:
        """Android, among others, leaves the padding off the very last row."""
        last = self._planes()[-1]
        return length in (self.length, self.length - last.pitch + last.row_bytes)

    def fault(self) -> str:
        """Why no frame can be like this, or nothing."""
        if self.format not in FRAME_FORMATS:
            return f"there is no format '{self.format}'. Use one of: {', '.join(FRAME_FORMATS)}"
        if self.matrix not in _MATRICES:
            return f"there is no matrix '{self.matrix}'. Use one of: {', '.join(_MATRICES)}"
        if min(self.width, self.height) < 1 or self.width * self.height > MAX_PIXELS:
            return f"a frame has from one pixel to {MAX_PIXELS // 10**6} million. Correct the size"
        if 0 < abs(self.stride) < self.row_bytes:
            return (
                f"a row of {self.width} pixels in {self.format} takes {self.row_bytes} bytes, more "
                f"than the stride of {abs(self.stride)}. Give the stride in bytes"
            )
        if self.rows and self.rows < self.height:
            return f"{self.rows} rows cannot hold a height of {self.height}. Correct one of them"
        return ""

    def pixels(self, content: bytes | np.ndarray) -> np.ndarray:
        """uint8 HWC in RGB order, or RGBA for the formats with alpha. Chroma is repeated."""
        if fault := self.fault():
            raise ImageError(f"Cannot read the frame: {fault}.")
        planes = self._split(np.frombuffer(content, np.uint8))
        if not self.is_yuv:
            order = _PACKED[self.format]
            packed = planes[0].reshape(self.height, self.width, -1)
            wanted = "RGBA" if "A" in order else "RGB"
            return np.dstack([packed[..., max(order.find(channel), 0)] for channel in wanted])
        if self.format == "i420":
            return self._to_rgb(*planes)
        if self.format == "yuyv":
            packed = planes[0]
            return self._to_rgb(packed[:, : 2 * self.width : 2], packed[:, 1::4], packed[:, 3::4])
        chroma = planes[1][:, 0::2], planes[1][:, 1::2]
        return self._to_rgb(planes[0], *(chroma if self.format == "nv12" else chroma[::-1]))

    def _planes(self) -> list[_Plane]:
        pitch, stored = abs(self.stride) or self.row_bytes, self.rows or self.height
        first = _Plane(self.height, self.row_bytes, pitch, stored)
        rows, columns = _half(self.height), _half(self.width)
        if self.format == "i420":
            return [first, *[_Plane(rows, columns, _half(pitch), _half(stored))] * 2]
        if self.format in ("nv12", "nv21"):
            return [first, _Plane(rows, 2 * columns, max(pitch, 2 * columns), _half(stored))]
        return [first]

    def _split(self, content: np.ndarray) -> list[np.ndarray]:
        if not self.fits(content.size):
            raise ImageError(
                f"The frame has {content.size:,} bytes, but {self.width}x{self.height} in "
                f"{self.format} takes {self.length:,}. Check its format, size and stride."
            )
        planes, start = [], 0
        for rows, row_bytes, pitch, stored_rows in self._planes():
            plane: np.ndarray = np.ndarray((rows, row_bytes), np.uint8, content, start, (pitch, 1))
            planes.append(plane[::-1] if self.stride < 0 else plane)
            start += pitch * stored_rows
        return planes

    def _to_rgb(self, luma: np.ndarray, u: np.ndarray, v: np.ndarray) -> np.ndarray:
        rgb = np.empty((self.height, self.width, 3), np.uint8)
        shared = 1 if len(u) == self.height else 2
        for top in range(0, self.height, _BAND):
            rows, chroma = slice(top, top + _BAND), slice(top // shared, (top + _BAND) // shared)
            self._convert(luma[rows], u[chroma], v[chroma], rgb[rows])
        return rgb

    def _convert(self, luma: np.ndarray, u: np.ndarray, v: np.ndarray, rgb: np.ndarray) -> None:
        red, blue = _MATRICES[self.matrix]
        black, luma_gain, gain = (0, 1.0, 1.0) if self.full_range else (16, 255 / 219, 255 / 224)
        y = (luma.astype(np.float32) - black) * luma_gain
        to_red = (v.astype(np.float32) - 128) * (gain * 2 * (1 - red))
        to_blue = (u.astype(np.float32) - 128) * (gain * 2 * (1 - blue))
        to_green = -(red * to_red + blue * to_blue) / (1 - red - blue)
        for channel, offset in enumerate((to_red, to_green, to_blue)):
            spread = np.stack([offset, offset], 2).reshape(len(offset), -1)[:, : self.width]
            values = spread.repeat(1 if len(offset) == len(y) else 2, 0)[: len(y)]
            values += y
            rgb[..., channel] = np.rint(values, out=values).clip(0, 255, out=values)


def _half(length: int) -> int:
    return (length + 1) // 2
