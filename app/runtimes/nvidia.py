"""Making NVIDIA's libraries and CuPy ready for use."""

import io
import sys
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from functools import cache
from importlib import import_module
from typing import ParamSpec, TypeVar

import numpy as np

from quantscope.errors import ProviderError
from quantscope.kernels.arrays import cupy, gpu_available, to_device, to_host
from quantscope.kernels.quantize import quantize
from quantscope.runtimes.plugins import runtime
from quantscope.tensors import Quantization

Arguments = ParamSpec("Arguments")
Outcome = TypeVar("Outcome")


@cache
def preload_cuda() -> None:
    """Libraries that pip installed lie where the system's loader does not look."""
    if hasattr(runtime(), "preload_dlls"):
        with redirect_stdout(io.StringIO()):  # It prints its failures.
            runtime().preload_dlls()


@cache
def preload_tensorrt() -> None:
    """NVIDIA's package loads its libraries on import. Without it, the system's are used."""
    with suppress(ImportError, OSError):
        import_module("tensorrt_libs")


def cupy_obstacle(device: int = 0) -> str:
    """Why kernels cannot run on this GPU. Empty if one has just been compiled and run there."""
    try:
        module = cupy()
    except ProviderError:
        return "CuPy cannot be imported"
    if not gpu_available():
        return "CuPy finds no GPU"
    try:
        with module.cuda.Device(device):
            to_host(quantize(to_device(np.ones(1, np.float32)), Quantization.of(1, 0, "int8")))
    except Exception as cause:  # The driver, the compiler and the loader each have their own.
        return f"CuPy cannot run a kernel ({' '.join(str(cause).split())[:200]})"
    return ""


def use_gpu(device: int) -> None:
    """Make this the thread's GPU, and leave it so, as ONNX Runtime's CUDA provider does.

    The thread goes on to measure the arrays that it gets, which only their own GPU can do.
    """
    cuda = cupy().cuda
    if cuda.runtime.getDevice() != device:
        cuda.Device(device).use()


def on_callers_stream(work: Callable[Arguments, Outcome]) -> Callable[Arguments, Outcome]:
    """`work`, made to use this thread's GPU and stream from whichever thread runs it.

    CuPy hands freed memory out again at once to the stream that allocated it. That is safe for
    arrays which pass between threads only if all of them queue their work on that one stream.
    """
    if "cupy" not in sys.modules or not gpu_available():
        return work
    device, stream = cupy().cuda.runtime.getDevice(), cupy().cuda.get_current_stream()

    def adopted(*arguments: Arguments.args, **options: Arguments.kwargs) -> Outcome:
        use_gpu(device)
        with stream:
            return work(*arguments, **options)

    return adopted
