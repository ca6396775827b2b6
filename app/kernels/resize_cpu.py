"""The resize on the host: Pillow itself, which also defines the GPU's result."""

import numpy as np

from quantscope.kernels.resize_weights import Size


def resize_into(image: np.ndarray, out: np.ndarray, filter: str, layout: str) -> None:
    if layout.startswith("N"):
        for each, into in zip(image, out, strict=True):
            resize_into(each, into, filter, layout[1:])
    elif layout == "CHW":
        for plane, into in zip(image, out, strict=True):
            into[...] = _resize(plane, into.shape, filter)
    elif image.itemsize == 1 and image.shape[2] == 3:
        out[...] = _resize(image, out.shape[:2], filter)
    else:
        # One channel at a time, since Pillow would take a second or a fourth for alpha.
        resize_into(image.transpose(2, 0, 1), out.transpose(2, 0, 1), filter, "CHW")


def _resize(pixels: np.ndarray, size: Size, filter: str) -> np.ndarray:
    from PIL import Image

    if pixels.dtype in (np.int8, np.int16):
        # Pillow has no such modes. Flipping the top bit shifts them onto the unsigned ones.
        top_bit = np.iinfo(pixels.dtype).min
        unsigned = (pixels ^ top_bit).view(f"u{pixels.itemsize}")
        return _resize(unsigned, size, filter).view(pixels.dtype) ^ top_bit
    return np.asarray(Image.fromarray(pixels).resize(size[::-1], Image.Resampling[filter.upper()]))
