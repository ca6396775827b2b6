"""Where an array lives, and moving it between host and GPU. CuPy is imported only when needed."""

import sys
from types import ModuleType

import numpy as np

from quantscope.errors import ProviderError
from quantscope.tensors import Array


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


def to_host(array: Array) -> np.ndarray:
    """The array in host memory. For a CuPy array this waits for the current stream."""
    return array.get() if is_on_gpu(array) else np.asarray(array)


def to_device(array: Array) -> Array:
    """The array on the GPU. A host array goes up on the current stream, without waiting."""
    if is_on_gpu(array):
        return array
    # CuPy stages the bytes in pooled pinned memory, which it holds until the copy has run.
    return cupy().asarray(array, order="C")
