"""Builds a kernel's CUDA source as host C++ and launches it as CuPy would."""

import ctypes
import functools
import hashlib
import math
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
CACHE = Path(os.environ.get("QUANTSCOPE_SHIM_CACHE", HERE.parents[2] / "build" / "host-kernels"))
AVAILABLE = sys.platform == "linux" and shutil.which("g++") is not None

# Fortified jumps refuse to change stacks, which is how the runtime switches threads.
COMMON_FLAGS = ("-std=c++17", "-fPIC", "-U_FORTIFY_SOURCE", "-fcf-protection=none", "-pipe")
KERNEL_FLAGS = (
    "-Og",
    "-ffp-contract=off",
    "-fno-strict-aliasing",
    "-fno-exceptions",
    "-fvisibility=hidden",
    "-fsanitize=thread,alignment",
    "--param=tsan-distinguish-volatile=1",
    "--param=tsan-instrument-func-entry-exit=0",
)


class KernelFault(AssertionError):
    """A launch did something that would fail, or go silently wrong, on a GPU."""


def _gxx(*arguments, source=None):
    done = subprocess.run(["g++", *arguments], input=source, capture_output=True, text=True)
    if done.returncode:
        raise KernelFault(done.stderr)


def _build(source, flags, link_flags=()):
    flags = COMMON_FLAGS + flags
    library = CACHE / f"{hashlib.sha256(repr((source, flags)).encode()).hexdigest()[:24]}.so"
    if not library.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            # Linking apart keeps the sanitizers' own libraries out.
            _gxx(*flags, "-c", "-xc++", "-", "-o", f"{folder}/code.o", source=source)
            _gxx("-shared", f"{folder}/code.o", *link_flags, "-o", f"{folder}/code.so")
            Path(folder, "code.so").replace(library)
    return str(library)


@functools.cache
def runtime():
    # PyDLL keeps the interpreter's lock, so launches from several threads take turns.
    path = _build((HERE / "runtime.cpp").read_text(), ("-O2",))
    library = ctypes.PyDLL(path, mode=ctypes.RTLD_GLOBAL)
    library.shim_allocated.argtypes = ctypes.c_size_t, ctypes.c_size_t
    library.shim_freed.argtypes = (ctypes.c_size_t,)
    library.shim_launch.restype = ctypes.c_char_p
    return library


class HostKernel:
    """One kernel, named by its C++ expression. Call it with pointers (ints) and NumPy scalars."""

    def __init__(self, code, expression):
        runtime()
        source = f"{(HERE / 'device.h').read_text()}\n#line 1\n{code}\nEXPORT_KERNEL({expression})"
        self.expression = expression
        self._library = ctypes.PyDLL(_build(source, KERNEL_FLAGS, ("-nostdlib",)))
        self._library.parameters.restype = ctypes.POINTER(ctypes.c_int)
        self._parameters = [
            f"{chr(code & 255)}{code >> 8}"
            for code in iter(iter(self._library.parameters()).__next__, 0)
        ]

    def __call__(self, grid, block, arguments, shared_bytes):
        grid, block = ((*size, 1, 1)[:3] for size in (grid, block))
        fits = grid[0] < 2**31 and max(grid[1:]) < 2**16 and math.prod(block) <= 1024
        if not fits or min(grid + block) < 1 or shared_bytes > 48 * 1024:
            raise KernelFault(f"{self.expression}: invalid launch {grid} {block} {shared_bytes}")
        given = ["p8" if type(a) is int else f"{a.dtype.kind}{a.nbytes}" for a in arguments]
        if given != self._parameters:
            raise KernelFault(f"{self.expression} takes {self._parameters}, not {given}")
        values = [np.array(a, np.uint64 if type(a) is int else None) for a in arguments]
        pointers = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
        shape = (ctypes.c_uint * 6)(*grid, *block)
        failure = runtime().shim_launch(self._library.entry, pointers, shape, int(shared_bytes))
        if failure:
            raise KernelFault(f"{self.expression}: {failure.decode()}")
