"""Element types, and the limits on what a file may promise."""

import math
import re
from collections.abc import Iterable

import ml_dtypes
import numpy as np

from quantscope.errors import InputError

MAX_ELEMENTS = 2**31
MAX_RANK = 12

_INTEGERS = [f"{sign}int{bits}" for bits in (8, 16, 32, 64) for sign in ("", "u")]
TYPES: dict[str, np.dtype] = {
    name: np.dtype(ml_dtypes.bfloat16 if name == "bfloat16" else name)
    for name in (*_INTEGERS, "float16", "bfloat16", "float32", "float64", "bool")
}
_ALIASES = {
    **{f"{name[0]}{name.partition('int')[2]}": name for name in _INTEGERS},
    **{f"{short}{bits}": f"float{bits}" for short in ("f", "fp") for bits in (16, 32, 64)},
    **{"bf16": "bfloat16", "half": "float16", "float": "float32", "double": "float64"},
}


def type_name(spelling: str) -> str:
    """NumPy's name for a type that vendors also spell fp16, F16, u8 and so on."""
    name = _ALIASES.get(spelling.lower(), spelling.lower())
    if name not in TYPES:
        raise InputError(f"The type {spelling} is not supported. Use one of {', '.join(TYPES)}.")
    return name


def is_float(name: str) -> bool:
    return "float" in name


def checked_shape(sizes: Iterable[int]) -> tuple[int, ...]:
    shape = tuple(sizes)
    if len(shape) > MAX_RANK:
        raise InputError(f"A shape has {len(shape)} axes; the limit is {MAX_RANK}. Check it.")
    if not all(isinstance(size, int | np.integer) and size >= 0 for size in shape):
        raise InputError(f"The shape {list(shape)} must hold whole numbers from 0 up. Check it.")
    shape = tuple(map(int, shape))
    if math.prod(size or 1 for size in shape) > MAX_ELEMENTS:
        raise InputError(
            f"The shape {shape_text(shape)} is past the limit of {MAX_ELEMENTS:,} elements. "
            "Check the shape, or dump a smaller batch."
        )
    return shape


def parse_shape(text: str) -> tuple[int, ...]:
    """From 1x3x224x224, 1,3,224,224 or [1 3 224 224]."""
    sizes = re.split(r"\s*[xX×,]\s*|\s+", text.strip("()[], "))
    if not all(size.isdecimal() and len(size) < 20 for size in sizes):
        raise InputError(f"The shape '{text}' is not understood. Give sizes, as in 1x3x224x224.")
    return tuple(map(int, sizes))


def shape_text(shape: Iterable[int]) -> str:
    return "×".join(map(str, shape)) or "scalar"


def as_type(array: np.ndarray, name: str) -> np.ndarray:
    """Bytes and integers are read anew as the type; floats keep their values."""
    dtype = TYPES[name]
    if array.dtype == dtype:
        return array
    if is_float(array.dtype.name):
        with np.errstate(all="ignore"):
            cast = array.astype(dtype)
        if not is_float(name) and not np.array_equal(cast, array):
            raise InputError(f"Its numbers are not all {name}. Leave the type out.")
        return cast
    if array.nbytes % dtype.itemsize:
        raise InputError(
            f"Its {array.nbytes:,} bytes are not a whole number of {name} elements. "
            "Check the type, and that the file is complete."
        )
    if array.itemsize == dtype.itemsize:
        return array.view(dtype)
    return np.ascontiguousarray(array).reshape(-1).view(dtype)


def as_codes(array: np.ndarray) -> np.ndarray | None:
    """Floats that are all whole, such as codes printed as text, in the narrowest integer type."""
    first = array.flat[:4096].astype(np.float64)
    if not array.size or not np.array_equal(first, np.rint(first)):
        return None
    for name in ("uint8", "int8", "uint16", "int16", "int32"):
        with np.errstate(all="ignore"):
            codes = array.astype(name)
        if np.array_equal(codes, array):
            return codes
    return None
