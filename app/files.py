"""Reading users' text files, and writing results without losing anything."""

import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from quantscope.errors import InputError, OutputError, QuantscopeError

MAX_TEXT_BYTES = 256 * 2**20


def read_text(path: Path, error: type[QuantscopeError] = InputError) -> str:
    """The text of a UTF-8 file, with or without a byte-order mark."""
    try:
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise error(f"{path} is larger than {MAX_TEXT_BYTES >> 20} MB. Is it the right file?")
        return path.read_text(encoding="utf-8-sig")
    except OSError as cause:
        raise error(f"Cannot read {path}: {cause.strerror}. Check the path.") from cause
    except UnicodeDecodeError as cause:
        raise error(f"{path} is not UTF-8 text. Save it again as UTF-8.") from cause


def check_destination(path: Path, inputs: Iterable[Path] = ()) -> None:
    """Refuse a path that cannot be written or is an input. Call this before long work."""
    if path.is_dir():
        raise OutputError(f"{path} is a folder. Give the name of a file to write.")
    if not path.parent.is_dir():
        raise OutputError(f"Cannot write {path}: there is no folder {path.parent}. Create it.")
    if path.exists() and any(given.exists() and path.samefile(given) for given in inputs):
        raise OutputError(f"{path} is one of the inputs. Choose another name for the output.")


@contextmanager
def replacing(path: Path, inputs: Iterable[Path] = ()) -> Iterator[BinaryIO]:
    """A stream whose content takes the place of `path` only once it is complete."""
    check_destination(path, inputs)
    try:
        if path.exists() and not path.is_file():
            # A pipe or a device, such as /dev/stdout, holds nothing that could be lost.
            with path.open("wb") as stream:
                yield stream
        else:
            with _draft_of(path.resolve()) as stream:
                yield stream
    except OSError as cause:
        raise OutputError(
            f"Cannot write {path}: {cause.strerror}. Free some space or choose another place."
        ) from cause


@contextmanager
def _draft_of(path: Path) -> Iterator[BinaryIO]:
    draft = path.with_name(f".{secrets.token_hex(6)}.part")
    try:
        with draft.open("xb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
