"""Finding image files, and decoding any of them to 8-bit pixels."""

from quantscope.images.decoding import (
    MAX_PIXELS,
    Alpha,
    ImageSource,
    decode,
    source_name,
    thumbnail,
)
from quantscope.images.finding import IMAGE_SUFFIXES, find_images

__all__ = [
    "IMAGE_SUFFIXES",
    "MAX_PIXELS",
    "Alpha",
    "ImageSource",
    "decode",
    "find_images",
    "source_name",
    "thumbnail",
]
