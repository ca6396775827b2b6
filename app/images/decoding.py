"""From a file, a raw frame, a Pillow image or an array to upright 8-bit RGB."""

import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, TypeAlias

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from quantscope.errors import ImageError
from quantscope.files import mistake
from quantscope.images.frame_files import HOW_TO_NAME, is_frame_name, read_frame
from quantscope.images.frames import MAX_PIXELS

# Arrays are HWC RGB or RGBA, or HW grey.
ImageSource: TypeAlias = Path | Image.Image | np.ndarray
Alpha: TypeAlias = Literal["drop", "keep", "white", "black"]

# Pillow warns from half of MAX_PIXELS.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
# It also warns of damaged metadata, which does not change the pixels.
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.\w+Plugin")

# Left to itself Pillow also opens EPS, by running the file in Ghostscript.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "WEBP", "TIFF", "JPEG2000", "AVIF")
# The most pixels that a byte can hold: a bit for each block of 8×8, and deflate's best on one bit.
_DENSEST = {"JPEG": 512, "MPO": 512, "PNG": 8 * 1032, "BMP": 8 * 128, "PPM": 8}

_TO_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def decode(source: ImageSource, *, orient: bool = True, alpha: Alpha = "drop") -> Image.Image:
    """The first frame in mode RGB, or RGBA where alpha is kept. It shares no memory with `source`.

    `orient` applies the EXIF orientation. Dropping alpha exposes the colours beneath it, as
    Pillow's `convert("RGB")` and OpenCV's `imread` do; "white" and "black" blend onto that colour.
    """
    with _opened(source) as image:
        pixels = _as_rgb(image, alpha, orient, source_name(source))
        return pixels.copy() if pixels is source else pixels


def thumbnail(source: ImageSource, side: int) -> np.ndarray:
    """An upright uint8 HWC RGB picture whose longer side is at most `side`."""
    with _opened(source) as image:
        if image is not source:
            # JPEG can decode at an eighth of its size, for a fraction of the work.
            image.draft(None, (side, side))
        pixels = _as_rgb(image, "drop", True, source_name(source))
        shrink = max(1.0, max(pixels.size) / side)
        width, height = (max(1, round(length / shrink)) for length in pixels.size)
        return np.array(pixels.resize((width, height), Image.Resampling.BILINEAR, reducing_gap=2))


def variations(source: ImageSource) -> tuple[bool, bool]:
    """Whether `orient` and `alpha` can change what `decode` gives."""
    with _opened(source) as image:
        return _orientation(image) in _TO_UPRIGHT, image.has_transparency_data


def source_name(source: ImageSource) -> str:
    """What messages call an image."""
    if isinstance(source, np.ndarray):
        return "the image array"
    if isinstance(source, Image.Image):
        return str(getattr(source, "filename", "") or "the image")
    return str(source)


@contextmanager
def _opened(source: ImageSource) -> Iterator[Image.Image]:
    """Pillow decodes lazily, so failures inside the block are the file's too."""
    try:
        if isinstance(source, np.ndarray):
            yield _from_array(source)
        elif isinstance(source, Image.Image):
            yield source
        elif is_frame_name(Path(source).name):
            yield Image.fromarray(read_frame(Path(source)))
        else:
            with Path(source).open("rb") as stream:
                image = Image.open(stream, formats=_FORMATS)
                _check_promise(image, Path(source))
                yield image
    except ImageError:
        raise
    # On damaged data Pillow's decoders raise anything from SyntaxError to struct.error.
    except Exception as cause:
        raise ImageError(_explain(source, cause)) from cause


def _check_promise(image: Image.Image, path: Path) -> None:
    """A JPEG decoder would allocate the whole picture, and fill in what is missing with grey."""
    pixels, length = image.width * image.height, path.stat().st_size
    if path.is_file() and pixels > length * _DENSEST.get(image.format or "", MAX_PIXELS):
        raise ValueError(f"{length:,} bytes cannot hold {image.width}×{image.height} pixels")


def _explain(source: ImageSource, cause: Exception) -> str:
    name = source_name(source)
    if isinstance(cause, Image.DecompressionBombError):
        return f"{name} has more than {MAX_PIXELS // 10**6} megapixels. Reduce or tile it."
    if isinstance(cause, MemoryError):
        return f"{name} needs more memory than is free. Reduce or tile it."
    if isinstance(source, str | Path) and (message := mistake(Path(source), "an image")):
        return message
    if not isinstance(cause, UnidentifiedImageError):
        return f"Cannot decode {name}: it is damaged or cut short ({cause}). Copy or save it again."
    if _is_heic(Path(name)):
        return f"{name} is a HEIC photograph, which cannot be decoded. Export it as JPEG or PNG."
    if Path(name).suffix.lower() in (".raw", ".bin", ".dat", ""):
        return f"{name} is not an image file. If it is a raw frame, {HOW_TO_NAME}."
    return f"{name} is not an image, or its header is damaged. Save it again as JPEG or PNG."


def _is_heic(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        return stream.read(12)[4:] in (b"ftypheic", b"ftypheix", b"ftypmif1")


def _from_array(array: np.ndarray) -> Image.Image:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if array.ndim != 2 and array.shape[2:] not in ((3,), (4,)):
        raise ImageError(
            f"The image array has shape {array.shape}. Give (height, width, 3) in RGB order, "
            "(height, width, 4) or (height, width)."
        )
    if array.dtype.name not in ("uint8", "uint16", "bool"):
        raise ImageError(
            f"The image array is {array.dtype}, so the value of white is unknown. "
            "Give uint8 pixels, 0..255."
        )
    if array.dtype == bool:
        return Image.fromarray(array * np.uint8(255))
    return Image.fromarray(_high_byte(array) if array.dtype.itemsize == 2 else array.copy())


def _as_rgb(image: Image.Image, alpha: Alpha, orient: bool, name: str) -> Image.Image:
    if not image.width or not image.height:
        raise ImageError(f"Cannot use {name}: it has no pixels. Check how it was cropped.")
    image.load()
    # Read after loading, because Pillow turns a TIFF upright by itself and removes the tag.
    turn = _TO_UPRIGHT.get(_orientation(image)) if orient else None
    if image.mode.startswith(("I", "F")):
        image = _deep_grey_as_bytes(image, name)
    image = _in_rgb_mode(image, alpha)
    return image if turn is None else image.transpose(turn)


def _orientation(image: Image.Image) -> int:
    try:
        return image.getexif().get(ExifTags.Base.Orientation, 1)
    except (SyntaxError, ValueError, struct.error):
        # Viewers show a picture whose EXIF block is unreadable as it is stored.
        return 1


def _in_rgb_mode(image: Image.Image, alpha: Alpha) -> Image.Image:
    if alpha == "keep" or image.has_transparency_data:
        image = image.convert("RGBA")
        if alpha == "keep":
            return image
        if alpha != "drop":
            image = Image.alpha_composite(Image.new("RGBA", image.size, alpha), image)
    return image if image.mode == "RGB" else image.convert("RGB")


def _deep_grey_as_bytes(image: Image.Image, name: str) -> Image.Image:
    """Pillow's own conversion would clip 16-bit grey at 255."""
    # Pillow widens 16-bit PGM to 32 bits.
    if not image.mode.startswith("I;16") and (image.mode, image.format) != ("I", "PPM"):
        raise ImageError(
            f"Cannot use {name}: its pixels are signed, 32-bit or floating-point, so the value "
            "of white is unknown. Save it with 8 or 16 unsigned bits."
        )
    values = np.asarray(image)
    grey = Image.fromarray(_high_byte(values))
    if "transparency" in image.info:
        grey.putalpha(Image.fromarray(values != image.info["transparency"]))
    return grey


def _high_byte(values: np.ndarray) -> np.ndarray:
    """What OpenCV keeps of any 16-bit image, and Pillow of a coloured one."""
    return (values >> 8).astype(np.uint8)
