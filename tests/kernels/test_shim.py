"""The host shim notices the mistakes that it is there to catch."""

import numpy as np
import pytest

from quantscope.kernels import arrays, launch
from tests.kernels.shim import KernelFault

MISTAKES = """
__global__ void rotate(u32* data, int mistake) {
    u32* shared = (u32*)shared_memory;
    const int k = threadIdx.x;
    shared[k + (mistake == 1)] = data[k + (mistake == 2)];
    if (mistake == 3 && k == 9) return;
    if (mistake != 4) __syncthreads();
    data[k - (mistake == 5)] = __shfl_xor_sync(~0u, shared[(k + 1) % 64], 1);
    if (mistake == 6) *(Words*)(data + 1) = {};
    if (mistake == 7 && k < 5) __shfl_xor_sync(~0u, k, 1);
}
"""


@pytest.fixture
def rotate(shim):
    code = launch.source("common.cuh") + MISTAKES
    kernel = shim.RawModule(code=code, name_expressions=["rotate"]).get_function("rotate")
    return lambda *arguments: kernel((1,), (64,), arguments, shared_mem=256)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (1, "out-of-bounds access to shared"),
        (2, "out-of-bounds read"),
        (3, "barrier that only part"),
        (4, "race in shared memory"),
        (5, "out-of-bounds write"),
        (6, "misaligned"),
        (7, "shuffle that only part"),
    ],
)
def test_mistakes_stop_the_launch_and_the_next_one_works(shim, rotate, mistake, message):
    with pytest.raises(KernelFault, match=message):
        rotate(shim.zeros(64, "uint32"), np.int32(mistake))
    data = shim.arange(64, dtype="uint32")
    rotate(data, np.int32(0))
    assert data.get().tolist() == [((k ^ 1) + 1) % 64 for k in range(64)]


def test_arguments_must_match_the_parameters(shim, rotate):
    with pytest.raises(KernelFault, match="takes"):
        rotate(shim.zeros(64, "uint32"), np.int64(0))
    with pytest.raises(TypeError, match="device arrays"):
        rotate(np.zeros(64, "uint32"), np.int32(0))


def test_device_arrays_refuse_implicit_host_access(gpu):
    array = arrays.to_device(np.arange(6.0).reshape(2, 3).T)
    assert arrays.is_on_gpu(array) and arrays.array_module(array) is gpu
    assert arrays.to_host(array * 2).tolist() == [[0, 6], [2, 8], [4, 10]]
    with pytest.raises(TypeError):
        np.asarray(array)
    with pytest.raises(TypeError):
        array + np.ones((3, 2))
