"""Reading users' files, and writing results without losing anything."""

import json
import os
import re
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from quantscope.errors import InputError, OutputError, QuantscopeError

MAX_TEXT_BYTES = 256 * 2**20

_HEAD_BYTES = 256
_BUILT_FROM = "Give the ONNX file that it was built from"
_ANOTHER = "Check that it is the right file"
# How a file starts, what it then is, and the cure. The first that matches counts.
_KINDS = (
    (rb"\Z", "empty", "Copy or save it again"),
    (rb"version https://git-lfs", "a Git LFS pointer", "Fetch the file with `git lfs pull`"),
    (rb"(\xef\xbb\xbf)?\s*<(?i:!doctype|html|head)", "a web page", "Download the file itself"),
    (rb"<\?xml[^>]*>\s*<net\b", "OpenVINO's IR", _BUILT_FROM),
    (rb"(\xef\xbb\xbf)?\s*<\?xml", "XML", _ANOTHER),
    (rb"\0\x05\x16\x07", "macOS's note on another file", "Give the one without ._ in its name"),
    (rb"PK\x03\x04.{26}[^/]*/data\.pkl", "a PyTorch checkpoint", "Export it to ONNX"),
    (rb"PK\x03\x04.{26}[ -~]*\.npy", "a NumPy archive", _ANOTHER),
    (rb"PK\x03\x04.{26}(\[Content_T|_rels/|docProps/|xl/|mimetype)", "a workbook", "Save as CSV"),
    (rb"PK\x03\x04", "a zip archive", "Unpack it first"),
    (rb"\x1f\x8b\x08|\xfd7zXZ\0|7z\xbc\xaf", "a compressed archive", "Unpack it first"),
    (rb"\x80\x02[\x8a}c]|\x80[\x04\x05]\x95", "a pickle, as PyTorch saves", "Export it to ONNX"),
    (rb"\x89HDF\r\n|PK\x03\x04.{26}metadata\.json", "a Keras or HDF5 file", "Export it to ONNX"),
    # Ultralytics puts its metadata first.
    (rb'[fp]trt|..\0\0\{"(description|author)"', "a TensorRT engine", _BUILT_FROM),
    (rb"RKNN\0|\x01HEF\0", "compiled for an NPU", _BUILT_FROM),
    (rb".{4}ORTM", "in ONNX Runtime's own format", _BUILT_FROM),
    (rb".{4}TFL3", "a TFLite model", _ANOTHER),
    (rb"\x08[\x03-\x1f](\x12[\0-\x7f][ -~\x1a]{3}|:[\x80-\xff]*.\n)", "an ONNX model", _ANOTHER),
    (rb"\x93NUMPY", "a NumPy array", _ANOTHER),
    (rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|RIFF.{4}WEBP|BM.{4}\0{4}", "an image", _ANOTHER),
    (rb"%PDF-", "a PDF document", _ANOTHER),
)


def mistake(path: Path, wanted: str) -> str:
    """A message that says what a file is instead of `wanted`, such as "an image", or else "".

    Bare numbers can start like anything, so ask about them only once they have been refused.
    """
    # os.path answers False where pathlib raises, as for a name that is too long.
    if os.path.isdir(path):  # noqa: PTH112
        return f"{path} is a folder, not {wanted}. Give the file itself."
    try:
        # What is read from a pipe is gone.
        if os.path.exists(path) and not path.is_file():  # noqa: PTH110
            return ""
        with path.open("rb") as stream:
            head = stream.read(_HEAD_BYTES)
    except OSError as cause:
        return _unreadable(path, cause)
    kind, cure = kind_by_start(head)
    return "" if kind in ("", wanted) else f"{path} is {kind}, not {wanted}. {cure}."


def kind_by_start(head: bytes) -> tuple[str, str]:
    """What a file that begins so is, and the cure where another kind is wanted. Or nothing."""
    found = (row[1:] for row in _KINDS if re.match(row[0], head[:_HEAD_BYTES], re.DOTALL))
    return next(found, ("", ""))


def _unreadable(path: Path, cause: OSError) -> str:
    cure = "its permissions" if isinstance(cause, PermissionError) else "the path"
    return f"Cannot read {path}: {cause.strerror}. Check {cure}."


def read_text(path: Path, error: type[QuantscopeError] = InputError, wanted: str = "text") -> str:
    """The text of a UTF-8 file, with or without a byte-order mark. It is never an empty file's."""
    if message := mistake(path, wanted):
        raise error(message)
    try:
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise error(f"{path} is larger than {MAX_TEXT_BYTES >> 20} MB. Is it the right file?")
        text = path.read_text(encoding="utf-8-sig")
    except OSError as cause:
        raise error(_unreadable(path, cause)) from cause
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise error(f"{path} is not UTF-8 text. Save it again as UTF-8.")
    return text


def json_bytes(document: object) -> bytes:
    """Strict, indented JSON of whatever msgspec encodes. NaN and infinity become null."""
    import msgspec

    try:
        content = msgspec.json.encode(document)
    except UnicodeEncodeError:
        # Linux allows file names that are not UTF-8, as a zip archive from Windows leaves them.
        text = json.dumps(msgspec.to_builtins(document), ensure_ascii=False)
        content = msgspec.json.encode(json.loads(text.encode(errors="replace")))
    return msgspec.json.format(content) + b"\n"


def write_file(path: Path, content: bytes | memoryview, inputs: Iterable[Path] = ()) -> None:
    with replacing(path, inputs) as stream:
        stream.write(content)


def check_report(path: Path, suffixes: tuple[str, ...], start: bytes) -> None:
    """An option that is taken for a flag swallows the next file, which must not be lost."""
    # os.path answers False where pathlib raises, as for a name that is too long.
    if path.suffix.lower() in suffixes or not os.path.isfile(path):  # noqa: PTH113
        return
    with _writing(path), path.open("rb") as stream:
        head = stream.read(len(start))
    if head not in (b"", start):
        raise OutputError(
            f"{path} is another kind of file, and would be lost. This option takes the name of "
            f"the file to write, such as result{suffixes[0]}."
        )


def check_destinations(paths: Iterable[Path | None], inputs: Iterable[Path] = ()) -> None:
    """`check_destination` for each path that is given, no two of which may be one file."""
    inputs, places = list(inputs), set()
    for path in filter(None, paths):
        check_destination(path, inputs)
        if (place := os.path.normcase(os.path.realpath(path))) in places:
            raise OutputError(f"{path} would be written twice. Give each output its own name.")
        places.add(place)


def check_destination(path: Path, inputs: Iterable[Path] = ()) -> None:
    """Refuse a path that cannot be written or is an input. Call this before long work."""
    with _writing(path):
        if path.is_dir():
            raise OutputError(f"{path} is a folder. Give the name of a file to write.")
        if not path.parent.is_dir():
            raise OutputError(f"Cannot write {path}: there is no folder {path.parent}. Create it.")
        exists = path.exists()
    if exists and any(os.path.exists(given) and path.samefile(given) for given in inputs):  # noqa: PTH110
        raise OutputError(f"{path} is one of the inputs. Choose another name for the output.")
    if exists and not os.access(path, os.W_OK):
        raise OutputError(f"Cannot write {path}: it is read-only. Choose another place.")
    # A file is replaced by a draft that is made beside it.
    if (path.is_file() or not exists) and not os.access(
        Path(os.path.realpath(path)).parent, os.W_OK
    ):
        raise OutputError(f"Cannot write {path}: its folder is read-only. Choose another place.")


@contextmanager
def replacing(path: Path, inputs: Iterable[Path] = ()) -> Iterator[BinaryIO]:
    """A stream whose content takes the place of `path` only once it is complete."""
    check_destination(path, inputs)
    # A pipe or a device, such as /dev/stdout, holds nothing that could be lost.
    is_stream = path.exists() and not path.is_file()
    with _writing(path), path.open("wb") if is_stream else _draft_of(path) as stream:
        yield stream


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except PermissionError as cause:
        # Windows refuses to replace a file that a spreadsheet or a viewer holds.
        raise OutputError(
            f"Cannot write {path}: {cause.strerror}. Close any program that has it open, "
            "or choose another place."
        ) from cause
    except OSError as cause:
        raise OutputError(
            f"Cannot write {path}: {cause.strerror or cause}. Free some space, or choose another "
            "place or name."
        ) from cause


@contextmanager
def _draft_of(path: Path) -> Iterator[BinaryIO]:
    path = Path(os.path.realpath(path))
    draft = path.with_name(f".{secrets.token_hex(6)}.part")
    try:
        nameless = _nameless(path.parent)
        with nameless or draft.open("xb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
            if nameless:
                # The unused descriptor makes Python call linkat, which follows the link.
                os.link(f"/proc/self/fd/{stream.fileno()}", draft, src_dir_fd=stream.fileno())
        with suppress(OSError):
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _nameless(folder: Path) -> BinaryIO | None:
    """A file of which even a killed process leaves nothing, where the system has such files."""
    if hasattr(os, "O_TMPFILE") and Path("/proc/self/fd").is_dir():
        with suppress(OSError):
            return os.fdopen(os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o666), "wb")
    return None
