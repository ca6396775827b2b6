"""Where an array lives, and moving it between host and GPU. CuPy is imported only when needed."""

import sys
import threading
from collections import deque
from types import ModuleType
from typing import Any

import numpy as np

from quantscope.errors import KernelError, ProviderError
from quantscope.tensors import Array

_DLPACK_HOSTS = (1, 3)  # ordinary and pinned host memory

# Pinned buffers that a queued copy may still read, each with the event that follows its copy.
_in_flight: deque[tuple[Any, Any]] = deque()
_in_flight_lock = threading.Lock()


def cupy() -> ModuleType:
    """CuPy. Everything gets it here, so that tests can put a stand-in in `sys.modules`."""
    try:
        import cupy as module
    except ImportError as error:
        raise ProviderError(
            "Work on the GPU needs CuPy, which cannot be imported. "
            "Install quantscope[cuda], or run `quantscope doctor`."
        ) from error
    return module


def gpu_available() -> bool:
    """Whether CuPy is installed and sees a GPU."""
    try:
        return bool(cupy().cuda.is_available())
    except (ProviderError, RuntimeError):
        return False


def is_on_gpu(array: Array) -> bool:
    # No CuPy array can exist before CuPy has been imported, or while it is being imported.
    return isinstance(array, getattr(sys.modules.get("cupy"), "ndarray", ()))


def array_module(array: Array) -> ModuleType:
    """CuPy for a CuPy array, otherwise NumPy."""
    return cupy() if is_on_gpu(array) else np


def as_array(value: object) -> Array:
    """A NumPy or CuPy array as it is, or a view of another library's through DLPack."""
    if isinstance(value, np.ndarray) or is_on_gpu(value):
        return value
    if not hasattr(value, "__dlpack_device__"):
        raise KernelError(
            f"A {type(value).__name__} is not an array. Pass a NumPy, CuPy or DLPack array."
        )
    module = np if value.__dlpack_device__()[0] in _DLPACK_HOSTS else cupy()
    return module.from_dlpack(value)


def to_host(array: Array) -> np.ndarray:
    """The array in host memory. For a CuPy array this waits for the current stream."""
    return array.get() if is_on_gpu(array) else np.asarray(array)


def to_device(array: Array) -> Array:
    """The array on the GPU. A host array goes up on the current stream, without waiting."""
    if is_on_gpu(array):
        return array
    # CuPy stages the bytes in pooled pinned memory, which it holds until the copy has run.
    return cupy().asarray(array, order="C")


def upload_into(target: Array, *parts: np.ndarray) -> None:
    """Copy host arrays' bytes, end to end, to the start of a contiguous GPU array.

    This neither waits nor allocates on the GPU, and the parts may be changed as soon as it returns.
    """
    cuda = cupy().cuda
    size = sum(part.nbytes for part in parts)
    with _in_flight_lock:
        while _in_flight and _in_flight[0][0].done:
            _in_flight.popleft()
        pinned = cuda.alloc_pinned_memory(size)
        staged = np.frombuffer(pinned, np.uint8, size)
        np.concatenate([part.reshape(-1).view(np.uint8) for part in parts], out=staged)
        stream = cuda.get_current_stream()
        target.data.copy_from_host_async(pinned.ptr, size, stream)
        _in_flight.append((stream.record(), pinned))
