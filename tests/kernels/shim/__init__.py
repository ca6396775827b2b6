"""Runs GPU code paths on a machine without a GPU.

Import the `gpu` fixture (a real GPU if there is one, otherwise the shim) or `shim` (always the
shim) into a test module or conftest, or use `with host_gpu() as cupy:`. Inside,
`quantscope.kernels.arrays` sees a GPU, and kernels run from their own CUDA source.
"""

import sys
from contextlib import contextmanager

import pytest

from quantscope.kernels import arrays
from tests.kernels.shim import cupy as stand_in
from tests.kernels.shim.array import activity
from tests.kernels.shim.compiler import AVAILABLE, KernelFault

__all__ = ["KernelFault", "activity", "gpu", "host_gpu", "shim"]


@contextmanager
def host_gpu():
    """Puts the stand-in in CuPy's place, clears `activity`, and yields the stand-in."""
    if not AVAILABLE:
        pytest.skip("running kernels on the host needs Linux and g++")
    activity.clear()
    stand_in.launches.clear()
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "cupy", stand_in)
        yield stand_in


@pytest.fixture
def shim():
    with host_gpu() as cupy:
        yield cupy


@pytest.fixture
def gpu(request):
    return arrays.cupy() if arrays.gpu_available() else request.getfixturevalue("shim")
