"""Containers that describe themselves: .npy, .npz, safetensors and ONNX's TensorProto."""

import json
import math
import zipfile
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING

import numpy as np
from numpy.lib import format as npy

from quantscope.dumps.elements import TYPES, checked_shape, type_name
from quantscope.dumps.entry import Entry, typed
from quantscope.dumps.hints import Hints
from quantscope.dumps.parsing import mapped
from quantscope.errors import InputError

if TYPE_CHECKING:
    from onnx import TensorProto

NPY, NPZ, SAFETENSORS, PROTO = "a NumPy array", "a NumPy archive", "safetensors", "an ONNX tensor"
PICKLED = (
    "It holds pickled Python objects, and reading those can run code. "
    "Save each tensor with numpy.save, or several with numpy.savez."
)
_MAX_HEADER_BYTES = 100 * 2**20


def npy_header(stream: IO[bytes], size: int) -> tuple[Hints, np.dtype, bool]:
    """What a .npy of `size` bytes states, its stored type, and whether it is in Fortran order."""
    major, _ = npy.read_magic(stream)
    read = npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0
    shape, fortran, dtype = read(stream)
    if dtype.hasobject:
        raise InputError(PICKLED)
    if dtype.kind == "V" and dtype.itemsize == 2 and not dtype.names:
        dtype = TYPES["bfloat16"]  # NumPy saves it as two bytes of no type.
    name = typed(np.empty(0, dtype)).dtype.name
    promised, held = math.prod(checked_shape(shape)) * dtype.itemsize, size - stream.tell()
    if promised > held:
        raise ValueError(f"it promises {promised:,} bytes of data and holds {held:,}")
    return Hints(name, shape), dtype, fortran


def npy_array(stream: IO[bytes], size: int, path: Path | None = None) -> np.ndarray:
    """With the path of the stream, the data stays on disk."""
    stated, dtype, fortran = npy_header(stream, size)
    shape = stated.shape or ()
    length = math.prod(shape) * dtype.itemsize
    data = mapped(path, stream.tell(), length) if path else stream.read(length)
    return typed(np.frombuffer(data, dtype).reshape(shape, order="F" if fortran else "C"))


def read_npy(path: Path, _: Hints) -> list[Entry]:
    def load() -> np.ndarray:
        with path.open("rb") as stream:
            return npy_array(stream, path.stat().st_size, path)

    with path.open("rb") as stream:
        return [Entry(path.stem, path, NPY, load, npy_header(stream, path.stat().st_size)[0])]


def npz_member(archive: Path | IO[bytes], member: str) -> np.ndarray:
    with zipfile.ZipFile(archive) as opened, opened.open(member) as stream:
        return npy_array(stream, opened.getinfo(member).file_size)


def read_npz(path: Path, _: Hints) -> list[Entry]:
    entries = []
    with zipfile.ZipFile(path) as archive:
        if any(name.endswith(".pkl") for name in archive.namelist()):
            raise InputError(PICKLED)
        for member in archive.infolist():
            name = member.filename
            if not name.endswith(".npy"):
                raise InputError(f"It is an archive that holds {name}. Unpack it first.")
            with archive.open(member) as stream:
                stated = npy_header(stream, member.file_size)[0]
            entries.append(Entry(name[:-4], path, NPZ, partial(npz_member, path, name), stated))
    return entries


def read_safetensors(path: Path, _: Hints) -> list[Entry]:
    # The safetensors package gives NumPy no bfloat16, and copies each tensor whole.
    with path.open("rb") as stream:
        length = int.from_bytes(stream.read(8), "little")
        if length > _MAX_HEADER_BYTES:
            raise ValueError(f"it promises a header of {length:,} bytes")
        header = json.loads(stream.read(length))
    header.pop("__metadata__", None)
    entries, size = [], path.stat().st_size - 8 - length
    for name, record in header.items():
        dtype, shape = type_name(record["dtype"]), checked_shape(record["shape"])
        start, end = record["data_offsets"]
        if end - start != math.prod(shape) * TYPES[dtype].itemsize or not 0 <= start <= end <= size:
            raise ValueError(f"the data of {name} is not where, or as long as, the header says")
        load = partial(_slice, path, 8 + length + start, end - start, dtype)
        entries.append(Entry(name, path, SAFETENSORS, load, Hints(dtype, shape)))
    return entries


def _slice(path: Path, start: int, size: int, dtype: str) -> np.ndarray:
    return mapped(path, start, size).view(TYPES[dtype])


def read_proto(path: Path, _: Hints) -> list[Entry]:
    """A message cannot be read in part, so it is parsed for its name and then let go."""
    from onnx import helper

    message = _proto(path)
    dtype = typed(np.empty(0, helper.tensor_dtype_to_np_dtype(message.data_type))).dtype
    stated, load = Hints(dtype.name, tuple(message.dims)), partial(_proto_array, path)
    return [Entry(path.stem, path, PROTO, load, stated, original_name=message.name or None)]


def _proto_array(path: Path) -> np.ndarray:
    from onnx import numpy_helper

    return typed(numpy_helper.to_array(_proto(path)))


def _proto(path: Path) -> "TensorProto":
    from google.protobuf.message import DecodeError
    from onnx import TensorProto

    if path.stat().st_size >= 2**31:
        raise ValueError("it is larger than a protobuf message can be")
    try:
        message = TensorProto.FromString(path.read_bytes())
    except DecodeError as cause:
        raise ValueError("it is damaged, or another kind of message") from cause
    if not message.data_type or not isinstance(message.name, str):
        raise InputError("It holds a model, sequence or optional, not a tensor. Dump a tensor.")
    if message.data_location == TensorProto.EXTERNAL:
        raise InputError("Its data is in another file. Open that file, with a type and shape.")
    checked_shape(message.dims)
    return message
