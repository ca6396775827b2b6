"""Which format a file is in: by its content, and by its name only where it has no header."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from quantscope.dumps import (
    aimet,
    arrays,
    openvino,
    ort,
    polygraphy,
    qnn,
    rknn,
    tensorrt,
    text,
    tidl,
    winml,
)
from quantscope.dumps.entry import Entry
from quantscope.dumps.hints import Hints
from quantscope.dumps.parsing import mapped, reading
from quantscope.dumps.table import ScaleTable
from quantscope.errors import InputError
from quantscope.files import kind_by_start
from quantscope.images import PICTURE_SUFFIXES

_HEAD_BYTES = 16384
_RAW_SUFFIXES = (".raw", ".bin", ".dat", ".y", ".out", ".dump", ".buf", ".tensor")
_MODELS = (".onnx", ".ort", ".tflite", ".engine", ".plan", ".trt", ".dlc", ".rknn", ".hef", ".so")
_PICKLES = (".pkl", ".pickle", ".pt", ".pth")
_TEXT_SUFFIXES = (".txt", ".csv", ".tsv", ".json", ".cache", ".encodings", ".prototxt")
DUMP_SUFFIXES = (*_RAW_SUFFIXES, ".npy", ".npz", ".pb", ".ieb", ".safetensors", ".csv")
# What a failed copy or download leaves under the right name.
LOST = ("empty", "a Git LFS pointer", "a web page")
# Bare numbers can start like a file of any other kind.
_SURE_KINDS = (
    *(*LOST, "a zip archive", "a workbook", "a PyTorch checkpoint", "a Keras or HDF5 file"),
    *("a TFLite model", "OpenVINO's IR", "XML"),
)


@dataclass(frozen=True)
class Format:
    """A format gives tensors, or scales, or else `explanation` follows the file's name.

    In that, {wanted} stands for what the file was given as.
    """

    name: str
    tensors: Callable[[Path, Hints], list[Entry]] | None = None
    scales: Callable[[Path, Hints], ScaleTable] | None = None
    explanation: str = ""

    def why_no_tensors(self, path: Path, wanted: str = "a dump") -> str:
        if self.scales:
            return (
                f"{path} is {self.name}, which holds scales and no tensor. "
                "Give it as the side file of a dump, or as a scale table."
            )
        return f"{path} {self.explanation.format(wanted=wanted)}"


def plain_bytes(path: Path, _: Hints) -> list[Entry]:
    return [Entry(path.stem, path, "plain bytes", partial(mapped, path), raw=True)]


BYTES = Format("plain bytes", plain_bytes)
# Binary, but with nothing to say that it is a dump: read only where the user names the file.
UNMARKED = Format("plain bytes of an unknown kind", plain_bytes)
UNKNOWN_TEXT = Format(
    "text",
    explanation="is text that holds neither a tensor nor a scale table in a known format. "
    "Check that it is the right file, and complete.",
)
_MODEL = Format("a model", explanation="is a model, not {wanted}. Give what it computed.")
_IMAGE = Format("an image", explanation="is an image, not {wanted}. Check the order of the files.")
_PICKLE = Format(
    "a pickle",
    explanation="is a pickle or a PyTorch checkpoint, and reading those can run code. Export a "
    "model to ONNX, and save tensors with numpy.save.",
)


def recognise(path: Path) -> Format:
    with reading(path, "a dump"):
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is not an ordinary file. Give the path of a file.")
        with path.open("rb") as stream:
            head = stream.read(_HEAD_BYTES)
    if found := _by_signature(head) or _mistaken(path, head) or _by_name(path):
        return found
    raw = path.suffix.lower() in _RAW_SUFFIXES
    if not re.search(rb"[\x00-\x08\x0e-\x1f]", head):
        found = _text_format(path, head.decode("utf-8-sig", "replace"))
        # Codes that stay near 128 have no control characters either.
        if not raw or (found is not UNKNOWN_TEXT and head.removeprefix(b"\xef\xbb\xbf").isascii()):
            return found
    if path.suffix.lower() in _TEXT_SUFFIXES:
        return Format("text", explanation="is not UTF-8 text. Save it again as UTF-8.")
    if raw and qnn.result_folder(path):
        return Format(qnn.RESULT, qnn.read_result)
    return BYTES if raw else UNMARKED


def _by_signature(head: bytes) -> Format | None:
    if head.startswith(b"\x93NUMPY"):
        return Format(arrays.NPY, arrays.read_npy)
    if kind_by_start(head)[0] == arrays.NPZ or head.startswith(b"PK\x05\x06"):
        return Format(arrays.NPZ, arrays.read_npz)
    if head[4:10] == b'\0\0\0\0{"':
        return Format(arrays.SAFETENSORS, arrays.read_safetensors)
    if head.startswith(b"IEB0"):
        return Format(openvino.BLOB, openvino.read_blob)
    if ort.is_flatbuffers(head):
        return Format(ort.FLATBUFFERS, scales=ort.read_flatbuffers)
    return None


def _mistaken(path: Path, head: bytes) -> Format | None:
    (kind, cure), suffix = kind_by_start(head), path.suffix.lower()
    is_bare = suffix in _RAW_SUFFIXES or suffix not in (*DUMP_SUFFIXES, *_TEXT_SUFFIXES)
    is_sure = kind in _SURE_KINDS or re.match(rb"\x89PNG\r\n|\x80[\4\5]\x95.{4}\0{4}", head, re.S)
    kind = kind if is_sure or not is_bare else ""
    if suffix in _MODELS or kind.endswith(" model"):
        return _MODEL
    if kind == "an image" or (suffix in PICTURE_SUFFIXES and kind not in LOST):
        return _IMAGE
    if "PyTorch" in kind or suffix in _PICKLES:
        return _PICKLE
    return Format(kind, explanation=f"is {kind}, not {{wanted}}. {cure}.") if kind else None


def _by_name(path: Path) -> Format | None:
    if tidl.TRACE_NAME.fullmatch(path.name):
        return Format(tidl.TRACE, tidl.read_trace)
    if tensorrt.BINDING_NAME.fullmatch(path.name):
        return Format(tensorrt.BINDING, tensorrt.read_binding)
    if re.search(r"tidl_io_.*\.bin$", path.name):
        return Format("TIDL's I/O descriptor", explanation=tidl.IO_DESCRIPTOR)
    if re.search(r"tidl_net.*\.bin$", path.name):
        return Format("a model", explanation="is a TIDL model, not a dump. Give its traces.")
    # A file with one of these suffixes and no signature is damaged, and its reader says how.
    return {
        ".pb": Format(arrays.PROTO, arrays.read_proto),
        ".ieb": Format(openvino.BLOB, openvino.read_blob),
        ".npy": Format(arrays.NPY, arrays.read_npy),
        ".npz": Format(arrays.NPZ, arrays.read_npz),
        ".safetensors": Format(arrays.SAFETENSORS, arrays.read_safetensors),
        ".flatbuffers": Format(ort.FLATBUFFERS, scales=ort.read_flatbuffers),
    }.get(path.suffix.lower())


def _text_format(path: Path, head: str) -> Format:
    if re.match(r'\s*(?:\[\s*)?\{\s*"', head):
        return _json_format(head)
    if tensorrt.CACHE_HEADER.search(head):
        return Format(tensorrt.CACHE, scales=tensorrt.read_cache)
    if winml.HEADER.search(head.replace("\r", "\n")):
        return Format(winml.WINML, winml.read_csv)
    if re.search(r"layers\s*+:?\s*+\{", head) and "layer_name" in head:
        return Format(tidl.PROTOTXT, scales=tidl.read_prototxt)
    for signs, name, explanation in (
        (("meandifference", "scale"), "TIDL's paramDebug.csv", tidl.PARAM_DEBUG),
        (("num of layer detected",), "TIDL's netLog.txt", tidl.NET_LOG),
        (("layer_name", "file_name"), rknn.NAME_MAP, rknn.NAME_MAP_ALONE),
        (("layer_name", "entire"), "RKNN's error_analysis.txt", rknn.ANALYSIS),
    ):
        if all(sign in head.lower() for sign in signs):
            return Format(name, explanation=explanation)
    return _lines_format(path, head)


def _lines_format(path: Path, head: str) -> Format:
    lines = [line.strip() for line in head.splitlines()]
    lines = [line for line in lines if line.strip(",;") and not re.match("#|```", line)][:200]
    if not lines:
        return UNKNOWN_TEXT

    def share(pattern: str) -> float:
        return sum(bool(re.fullmatch(pattern, line[:500])) for line in lines) / len(lines)

    word = r"(?![-+]?(?i:nan|inf))[A-Za-z_/]"
    named = share(rf"\d+\s+\d+\s+(?:\d+\s+)?{word}.*")
    if "layer_info" in path.name or (named and share(r"\d+\s+\d+\s+.+") > 0.9):
        return Format(tidl.LAYER_INFO, explanation=tidl.LAYER_INFO_ALONE)
    # Tensors may be named by numbers, but the input seldom is.
    ranges = share(ort.CACHE_LINE) > 0.6 and share(r"\S+\s+\S+") > 0.6
    if ranges and (path.suffix.lower() == ".cache" or share(rf"{word}\S*\s+\d+\.\d\S*")):
        return Format(ort.CACHE, scales=ort.read_cache)
    # The last line of the head may be cut short. The reader names any line that is not numbers.
    rows = list(map(text.is_numbers, lines))
    if any(rows[:11]) and (any(rows[-2:]) or sum(rows) > len(rows) / 2):
        return Format(text.TEXT, text.read_numbers)
    return UNKNOWN_TEXT


def _json_format(head: str) -> Format:
    if '"polygraphy_class"' in head or re.search(r'"(?:lst|array)"\s*:', head):
        return Format(polygraphy.POLYGRAPHY, polygraphy.read_results)
    if '"dimensions"' in head and '"values"' in head:
        return Format(tensorrt.OUTPUTS, tensorrt.read_outputs)
    if re.search(r'"(?:activation_|param_)?encodings"\s*:', head):
        return Format(aimet.AIMET, scales=aimet.read_encodings)
    if re.search(r'"(?:graph|converter_command|model\.cpp)"\s*:', head):
        return Format(qnn.NET, scales=qnn.read_net)
    if '"CLS"' in head or re.match(r'\s*\{\s*"[^"]*"\s*:\s*\[\s*[-\dIN]', head):
        return Format(ort.JSON, scales=ort.read_ranges)
    return UNKNOWN_TEXT


def read_scale_table(path: str | Path, hints: Hints | None = None) -> ScaleTable:
    path = Path(path)
    found = recognise(path)
    if found is UNMARKED:
        raise InputError(f"{path} is no scale table of a known kind, or is not saved as UTF-8.")
    if found.tensors:
        raise InputError(f"{path} is {found.name}, not a scale table. Open it as a dump.")
    if not found.scales:
        raise InputError(found.why_no_tensors(path, "a scale table"))
    with reading(path, found.name):
        table = found.scales(path, hints or Hints())
    if not (table.activations or table.weights or table.skipped):
        raise InputError(f"{path} is {found.name} but lists no tensor. Calibrate again.")
    return table
