"""Finding image files, and decoding any of them to 8-bit pixels."""

from quantscope.images.decoding import (
    Alpha,
    ImageSource,
    decode,
    source_name,
    thumbnail,
    variations,
)
from quantscope.images.finding import IMAGE_SUFFIXES, PICTURE_SUFFIXES, find_images
from quantscope.images.frames import FRAME_FORMATS, MAX_PIXELS, Frame

__all__ = [
    "FRAME_FORMATS",
    "IMAGE_SUFFIXES",
    "MAX_PIXELS",
    "PICTURE_SUFFIXES",
    "Alpha",
    "Frame",
    "ImageSource",
    "decode",
    "find_images",
    "source_name",
    "thumbnail",
    "variations",
]
