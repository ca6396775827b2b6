"""Compiling the kernels in resources/kernels on first use, and launching them."""

import functools
import re
from importlib import resources
from types import ModuleType
from typing import Any

import numpy as np

from quantscope.errors import KernelError
from quantscope.kernels.arrays import cupy, is_on_gpu, to_device
from quantscope.tensors import Array

THREADS = 256  # per block, as in common.cuh
SHARED_BYTES = 48 * 1024  # what every GPU gives a block unasked
OPTIONS = ("-std=c++17",)

C_TYPES = {
    "uint8": "u8",
    "int8": "i8",
    "uint16": "u16",
    "int16": "i16",
    "uint32": "u32",
    "int32": "int",
    "float32": "float",
}


@functools.cache
def source(file: str) -> str:
    """A kernel file with its includes written out, so that CuPy's cache notices their changes."""
    text = (resources.files("quantscope.resources") / "kernels" / file).read_text("utf-8")
    # CuPy saves the source in the system's encoding, which may lack the comments' symbols.
    text = text.encode("ascii", "replace").decode()
    return re.sub(r'^#include "(.+)"$', lambda line: source(line[1]), text, flags=re.MULTILINE)


@functools.cache
def instance(template: str, *parameters: np.dtype | int) -> str:
    """The C++ expression that names a template's instance."""
    words = (C_TYPES[p.name] if isinstance(p, np.dtype) else str(int(p)) for p in parameters)
    return f"{template}<{', '.join(words)}>"


def launch(file: str, expression: str, blocks: int, *arguments: Any, shared: int = 0) -> None:
    """Queue a kernel on the current stream. Arguments are CuPy arrays and sized NumPy scalars."""
    if not blocks:
        return
    module = cupy()
    device = module.cuda.runtime.getDevice()
    check_device(device, *filter(is_on_gpu, arguments))
    kernel = _compiled(module, device, file, expression)
    kernel((blocks,), (THREADS,), arguments, shared_mem=shared)


def check_device(device: int, *arrays: Array) -> None:
    for array in arrays:
        if array.device.id != device:
            raise KernelError(
                f"An array is on GPU {array.device.id}, but GPU {device} is the current one. "
                "Keep a call's arrays on one GPU, and make the call inside `with array.device:`."
            )


@functools.cache
def _compiled(module: ModuleType, device: int, file: str, expression: str) -> Any:
    compiled = module.RawModule(code=source(file), options=OPTIONS, name_expressions=[expression])
    return compiled.get_function(expression)


def constant(values: np.ndarray) -> Array:
    """A small table, flattened, on the GPU. Equal tables go up once; do not write to them."""
    module = cupy()
    # A copy for each stream, because only its own stream is sure to see it uploaded.
    place = module, module.cuda.runtime.getDevice(), module.cuda.get_current_stream().ptr
    return _constant(place, values.dtype, values.tobytes())


@functools.lru_cache(maxsize=1024)
def _constant(place: object, dtype: np.dtype, content: bytes) -> Array:
    return to_device(np.frombuffer(content, dtype))


def dense(array: Array) -> Array:
    """The array, or a copy, in C order and starting where 16-byte loads may."""
    return array if array.flags.c_contiguous and array.data.ptr % 16 == 0 else array.copy("C")


def ceil_div(count: int, size: int) -> int:
    return -(-count // size)
