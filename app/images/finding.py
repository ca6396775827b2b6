"""From the files, folders and globs that a user names to a list of image files."""

import glob
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from quantscope.errors import ImageError
from quantscope.images.frame_files import FRAME_SUFFIXES, is_frame_name
from quantscope.listing import in_order, is_hidden

# HEIC cannot be decoded, but a phone's photographs should be reported and not passed over.
PICTURE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif"}
    | {".ppm", ".pgm", ".pbm", ".pnm", ".jp2", ".heic", ".heif"}
)
IMAGE_SUFFIXES = PICTURE_SUFFIXES | FRAME_SUFFIXES


def find_images(patterns: Iterable[str | Path]) -> list[Path]:
    """The images of each pattern in turn, in natural order (2 before 10), each file once.

    Nothing is opened, so a damaged image is listed and gets reported when it is decoded.
    """
    found: dict[str, Path] = {}
    for pattern in patterns:
        for path in in_order(_images_of(os.fspath(pattern))):
            found.setdefault(os.path.realpath(path), path)
    return list(found.values())


def _images_of(pattern: str) -> list[Path]:
    if not pattern:
        raise ImageError("The path of the images is empty. Give a file, a folder or a glob.")
    # os.path answers False where pathlib raises: for unknown users and names that are too long.
    pattern = os.path.expanduser(pattern)  # noqa: PTH111
    if os.path.isdir(pattern):  # noqa: PTH112
        images = list(_walk(pattern))
        problem = f"The folder {pattern} holds no images. Give one with JPEG, PNG or other images."
    elif os.path.lexists(pattern):
        return [Path(pattern)]
    else:
        images = list(_matches(pattern))
        problem = (
            f"No image matches {pattern}. Check the pattern."
            if glob.has_magic(pattern)
            else f"There is no file or folder {pattern}. Check the path."
        )
    if not images:
        raise ImageError(problem)
    return images


def _matches(pattern: str) -> Iterator[Path]:
    # The brackets in "photos [2024]/*.jpg" are part of a name.
    whole = Path(pattern)
    root = next(filter(os.path.isdir, whole.parents), Path())
    for found in glob.iglob(str(whole.relative_to(root)), root_dir=root, recursive=True):  # noqa: PTH207
        match = root / found
        if any(is_hidden(part) and part not in whole.parts for part in Path(found).parts):
            continue
        if match.is_dir():
            # A last ** has matched the folder's files already.
            if not pattern.endswith("**"):
                yield from _walk(str(match))
        elif _is_image_name(match.name):
            yield match


def _walk(folder: str) -> Iterator[Path]:
    """Data sets are often assembled from links, so these are followed, each folder once."""
    visited = set()
    for parent, folders, files in os.walk(folder, onerror=_refuse, followlinks=True):
        real = os.path.realpath(parent)
        if real in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not is_hidden(name))
        yield from (Path(parent, name) for name in files if _is_image_name(name))


def _refuse(cause: OSError) -> None:
    raise ImageError(
        f"Cannot list {cause.filename}: {cause.strerror}. Check its permissions."
    ) from cause


def _is_image_name(name: str) -> bool:
    known = Path(name).suffix.lower() in IMAGE_SUFFIXES or is_frame_name(name)
    return known and not is_hidden(name)
