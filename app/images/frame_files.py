"""Files of raw frames, whose names say how to read them: door_1920x1080_stride2048.nv12.

A name goes wherever a path does, so dialogs, globs, label files and projects need nothing more.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from quantscope.errors import ImageError
from quantscope.files import mistake
from quantscope.images.frames import FRAME_FORMATS, Frame

_FORMAT_WORDS = {name: name for name in FRAME_FORMATS} | {
    **dict.fromkeys(("bgra", "bgrx"), "bgra8"),
    **dict.fromkeys(("rgba", "rgbx"), "rgba8"),
    **dict.fromkeys(("rgb8", "rgb24"), "rgb"),
    **dict.fromkeys(("bgr8", "bgr24"), "bgr"),
    **dict.fromkeys(("gray", "gray8", "grey8"), "grey"),
    "yuv420p": "i420",
    "yuy2": "yuyv",
}
FRAME_SUFFIXES = frozenset(f".{word}" for word in (*_FORMAT_WORDS, "yuv"))
# Tensors have these too, so such a file is a frame only if its name has a format and a size.
_VAGUE_SUFFIXES = (".raw", ".bin")

_SIZE = re.compile(r"(?<![0-9])(?<![0-9]x)([0-9]{1,9})x([0-9]{1,9})(?![0-9]|x[0-9])")
_STRIDE = re.compile(r"stride[_=]?(-?[0-9]{1,9})")
_ROWS = re.compile(r"(?<![a-z])rows[_=]?([0-9]{1,9})")
_MATRIX = re.compile(r"(?<![a-z])bt[._]?([0-9]{3,4})(?![0-9])")
_COMMON_SIZES = (
    *((320, 240), (640, 360), (640, 480), (800, 600), (1024, 768), (1280, 720), (1280, 800)),
    *((1280, 960), (1920, 1080), (1920, 1200), (2560, 1440), (3840, 2160), (4032, 3024)),
)
_MOST_HINTS = 4

HOW_TO_NAME = (
    "name it like door_1920x1080.nv12, with its width, height and one of these formats: "
    + ", ".join(FRAME_FORMATS)
)


def is_frame_name(name: str) -> bool:
    path = Path(name.lower())
    if path.suffix in _VAGUE_SUFFIXES:
        return bool(_formats(path) and _SIZE.search(path.stem))
    return path.suffix in FRAME_SUFFIXES


def read_frame(path: Path) -> np.ndarray:
    """uint8 HWC RGB or RGBA. The length is checked before anything is read."""
    length = path.stat().st_size
    if not length:
        raise ImageError(mistake(path, "a raw frame") or f"{path} is empty. Save it as a file.")
    frame = _frame_named(path, length)
    if fault := frame.fault():
        raise ImageError(f"Cannot read {path}: {fault}.")
    if not frame.fits(length):
        raise ImageError(
            mistake(path, "a raw frame")
            or f"{path} has {length:,} bytes, but {_words(frame)} takes {frame.length:,}. "
            + _cure(frame, length)
        )
    return frame.pixels(path.read_bytes())


def _formats(path: Path) -> list[str]:
    """The extension's format, or else each that the name mentions."""
    if path.suffix[1:] in _FORMAT_WORDS:
        return [_FORMAT_WORDS[path.suffix[1:]]]
    words = re.findall("[a-z0-9]+", path.stem)
    return list(dict.fromkeys(_FORMAT_WORDS[word] for word in words if word in _FORMAT_WORDS))


def _frame_named(path: Path, length: int) -> Frame:
    name = Path(path.name.lower().replace("×", "x"))
    formats, sizes = _formats(name), set(_SIZE.findall(name.stem))
    if len(formats) != 1:
        raise ImageError(f"The name of {path} does not give one format. Re{HOW_TO_NAME}.")
    if len(sizes) != 1:
        common = (Frame(formats[0], *size) for size in _COMMON_SIZES)
        size = next((f"{f.width}x{f.height}" for f in common if f.fits(length)), None)
        raise ImageError(
            f"{path} is a raw frame, and its name does not give one size. Rename it like "
            f"frame_{size or 'WIDTHxHEIGHT'}.{formats[0]}"
            + (f", which would fit its {length:,} bytes." if size else ".")
        )
    size_at = _SIZE.search(name.stem)
    assert size_at is not None
    # Only what follows the size counts, so that parking_full_640x480.nv12 is not full range.
    settings = name.stem[size_at.end() :]
    stride, rows, matrix = (each.search(settings) for each in (_STRIDE, _ROWS, _MATRIX))
    return Frame(
        formats[0],
        int(size_at[1]),
        int(size_at[2]),
        int(stride[1]) if stride else 0,
        int(rows[1]) if rows else 0,
        f"bt{matrix[1]}" if matrix else "bt601",
        "full" in re.findall("[a-z]+", settings),
    )


def _words(frame: Frame) -> str:
    stride = f"_stride{frame.stride}" if frame.stride else ""
    rows = f"_rows{frame.rows}" if frame.rows else ""
    return f"{frame.width}x{frame.height}{stride}{rows}.{frame.format}"


def _cure(frame: Frame, length: int) -> str:
    fitting = (f for f in _neighbours(frame, length) if not f.fault() and f.length == length)
    hints = list(dict.fromkeys(map(_words, fitting)))[:_MOST_HINTS]
    cure = f"These would fit: {', '.join(hints)}. Rename it." if hints else ""
    if length % frame.length == 0:
        return f"If it holds {length // frame.length} frames, save each on its own. {cure}".strip()
    if length < frame.length:
        return cure or "It is cut short, or its name is wrong. Copy it again, or rename it."
    return cure or (
        f"Remove any header ({length - frame.length:,} bytes are over), or correct its name."
    )


def _neighbours(frame: Frame, length: int) -> Iterator[Frame]:
    """Frames that differ in one respect, or in both paddings, the likeliest first."""
    tight = replace(frame, stride=0, rows=0)
    yield tight
    yield from (replace(tight, format=other) for other in FRAME_FORMATS)
    for alignment in (1, 16, 32, 64):
        rows = -(-frame.height // alignment) * alignment
        padded = replace(tight, rows=rows if rows > frame.height else 0)
        stride = round(length / padded.length * frame.row_bytes)
        yield padded
        if stride > frame.row_bytes:
            yield replace(padded, stride=-stride if frame.stride < 0 else stride)
    yield replace(frame, height=round(length / frame.length * frame.height))
    yield from (Frame(frame.format, *size) for size in _COMMON_SIZES)
