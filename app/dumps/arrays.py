"""Containers that describe themselves: .npy, .npz, safetensors and ONNX's TensorProto."""

import json
import math
import os
import struct
import zipfile
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import IO, TYPE_CHECKING, NamedTuple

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
# Before it refuses a longer header, NumPy reads all that the file promises.
_NPY_HEADER_BYTES = 2**14
_ZIP_MEMBER = struct.Struct("<26xHH")


class NpyHeader(NamedTuple):
    """`dtype` is as stored, and `start` is where the data begins."""

    stated: Hints
    dtype: np.dtype
    fortran: bool
    start: int

    def array(self, content: np.ndarray | bytes) -> np.ndarray:
        """From the bytes of the whole file."""
        shape = self.stated.shape or ()
        flat = np.frombuffer(content, self.dtype, math.prod(shape), self.start)
        return typed(flat.reshape(shape, order="F" if self.fortran else "C"))


def npy_header(stream: IO[bytes], size: int) -> NpyHeader:
    """Of a .npy of `size` bytes."""
    head = BytesIO(stream.read(_NPY_HEADER_BYTES))
    major, _ = npy.read_magic(head)
    read = npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0
    shape, fortran, dtype = read(head)
    if dtype.hasobject:
        raise InputError(PICKLED)
    if dtype.kind == "V" and dtype.itemsize == 2 and not dtype.names:
        dtype = TYPES["bfloat16"]  # NumPy saves it as two bytes of no type.
    name = typed(np.empty(0, dtype)).dtype.name
    promised, held = math.prod(checked_shape(shape)) * dtype.itemsize, size - head.tell()
    if promised > held:
        raise ValueError(f"it promises {promised:,} bytes of data and holds {held:,}")
    return NpyHeader(Hints(name, shape), dtype, fortran, head.tell())


def npy_array(content: np.ndarray | bytes) -> np.ndarray:
    """The array in a .npy's bytes, whose memory it shares."""
    return npy_header(BytesIO(bytes(content[:_NPY_HEADER_BYTES])), len(content)).array(content)


def read_npy(path: Path, _: Hints) -> list[Entry]:
    with path.open("rb") as stream:
        header = npy_header(stream, path.stat().st_size)

    def load() -> np.ndarray:
        return npy_array(mapped(path))

    return [Entry(path.stem, path, NPY, load, header.stated, parsed=not header.dtype.isnative)]


def npz_member(archive: IO[bytes], member: zipfile.ZipInfo) -> np.ndarray:
    """Not through ZipFile, which would list all the members again for each of them."""
    archive.seek(member.header_offset)
    archive.seek(sum(_ZIP_MEMBER.unpack(archive.read(_ZIP_MEMBER.size))), os.SEEK_CUR)
    return npy_array(zipfile.ZipExtFile(archive, "r", member).read(member.file_size))


def read_npz(path: Path, _: Hints) -> list[Entry]:
    def load(member: zipfile.ZipInfo) -> np.ndarray:
        with path.open("rb") as stream:
            return npz_member(stream, member)

    entries = []
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            name = member.filename
            if not name.endswith(".npy"):
                raise InputError(f"It is an archive that holds {name}. Unpack it first.")
            with archive.open(member) as stream:
                stated = npy_header(stream, member.file_size).stated
            entries.append(Entry(name[:-4], path, NPZ, partial(load, member), stated, parsed=True))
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
    name = message.name or None
    return [Entry(path.stem, path, PROTO, load, stated, original_name=name, parsed=True)]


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
