"""A device array for a machine without a GPU. Like CuPy's, it refuses implicit host access."""

import ctypes
import operator
import weakref
from collections import Counter
from contextlib import nullcontext
from types import MappingProxyType

import numpy as np

from tests.kernels.shim.compiler import runtime

ALIGNMENT = 256  # what CUDA's allocator promises

# What the stand-in has done: allocations, launches, waits, bytes_up and bytes_down.
activity = Counter()


def allocate(shape, dtype=float):
    """Uncleared memory that kernels may touch, to the byte."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    block = np.full(size + 2 * ALIGNMENT, 0xCD, np.uint8)
    start = ALIGNMENT - block.ctypes.data % ALIGNMENT
    runtime().shim_allocated(block.ctypes.data + start, size)
    weakref.finalize(block, runtime().shim_freed, block.ctypes.data + start)
    activity["allocations"] += 1
    return ndarray(block[start : start + size].view(dtype).reshape(shape))


def copy_in(values):
    """A new device array, with its axes in the same order in memory."""
    values = np.asarray(values)
    order = np.argsort([-abs(stride) for stride in values.strides], kind="stable")
    memory = allocate(values.transpose(order).shape, values.dtype)._memory
    memory[...] = values.transpose(order)
    return ndarray(memory.transpose(np.argsort(order)))


def _unwrap(value):
    if isinstance(value, ndarray):
        return value._memory
    if isinstance(value, np.ndarray):
        raise TypeError("Unsupported type <class 'numpy.ndarray'>")
    if isinstance(value, list | tuple):
        return type(value)(map(_unwrap, value))
    return value


def on_device(function):
    """A NumPy function that takes and gives device arrays. Views stay views."""

    def wrapped(*arguments, **options):
        with np.errstate(all="ignore"):
            result = function(*_unwrap(arguments), **{k: _unwrap(v) for k, v in options.items()})
        if not isinstance(result, np.ndarray | np.generic):
            return result
        first = arguments[0] if arguments else None
        if isinstance(first, ndarray) and np.may_share_memory(result, first._memory):
            return first if result is first._memory else ndarray(result)
        return copy_in(result)

    return wrapped


class Device(nullcontext):
    # Made up, so that code which asks can run.
    attributes = MappingProxyType({"MemoryClockRate": 1_000, "GlobalMemoryBusWidth": 64})

    def __init__(self, device=0):
        super().__init__(self)
        self.id = device

    def synchronize(self):
        activity["waits"] += 1


class MemoryPointer:
    def __init__(self, memory):
        self.ptr = memory.ctypes.data
        self._memory = memory

    def copy_from_host_async(self, address, size, stream=None):
        assert size <= self._memory.nbytes, "the copy overruns its target"
        activity["bytes_up"] += size
        ctypes.memmove(self.ptr, address, size)

    def copy_from_device_async(self, source, size, stream=None):
        assert size <= min(self._memory.nbytes, source._memory.nbytes), "the copy overruns"
        ctypes.memmove(self.ptr, source.ptr, size)


class ndarray:
    __array_ufunc__ = None
    device = Device()

    def __init__(self, memory):
        self._memory = memory

    @property
    def data(self):
        return MemoryPointer(self._memory)

    def __array__(self, *arguments, **options):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Use `.get()`.")

    def __dlpack__(self, **options):
        return self

    def __dlpack_device__(self):
        return 2, 0  # CUDA, first device

    def __len__(self):
        return len(self._memory)

    def __bool__(self):
        return bool(self.get())

    def __int__(self):
        return int(self.get())

    def __float__(self):
        return float(self.get())

    def item(self):
        return self.get().item()

    def get(self, stream=None):
        activity.update(waits=1, bytes_down=self.nbytes)
        return self._memory.copy()

    def set(self, values, stream=None):
        assert (values.shape, values.dtype) == (self.shape, self.dtype)
        activity["bytes_up"] += values.nbytes
        self._memory[...] = values


for _name in ("shape", "dtype", "strides", "ndim", "size", "nbytes", "itemsize", "flags"):
    setattr(ndarray, _name, property(operator.attrgetter(f"_memory.{_name}")))
ndarray.T = property(on_device(np.transpose))

_METHODS = """astype reshape ravel transpose swapaxes squeeze view copy fill take clip min max sum
    mean any all argmax __getitem__ __setitem__ __neg__ __abs__ __invert__ __eq__ __ne__ __lt__
    __le__ __gt__ __ge__"""
_OPERATORS = "add sub mul truediv floordiv pow and or xor"
for _name in _METHODS.split() + [f"__{s}{o}__" for o in _OPERATORS.split() for s in ("", "r", "i")]:
    setattr(ndarray, _name, on_device(getattr(np.ndarray, _name)))
