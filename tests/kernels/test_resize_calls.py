"""The resize's promises about streams, memory and errors."""

import numpy as np
import pytest

from quantscope.errors import KernelError
from quantscope.kernels import prepare_resize, resize, resize_workspace_bound, resize_workspace_size
from tests.kernels.oracles import assert_same_bits, pillow_resize, random_image
from tests.kernels.shim import activity

RGB = {"channels": 3, "dtype": "uint8"}
# One image for the fused kernel and one for the two passes.
SOURCES, SIZES = [(20, 30), (2, 20_000)], [(9, 14), (3, 2)]


class Foreign:
    """Another library's array."""

    def __init__(self, array):
        self._array = array

    def __dlpack__(self, **options):
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()


def test_a_call_with_its_own_memory_neither_allocates_nor_waits(shim, rng):
    images = [random_image(rng, (*source, 3), "uint8") for source in SOURCES]
    on_gpu = [shim.asarray(image) for image in images]
    out = [shim.empty((*size, 3), "uint8") for size in SIZES]
    workspace = shim.empty(resize_workspace_size(SOURCES, SIZES, "box", **RGB), "uint8")
    stream = shim.cuda.Stream(non_blocking=True)
    activity.clear()

    assert resize(on_gpu, SIZES, "box", out=out, workspace=workspace, stream=stream) is out

    assert activity["allocations"] == activity["waits"] == 0
    assert [used for _, used in shim.launches] == [stream] * 3
    for image, size, result in zip(images, SIZES, out, strict=True):
        assert_same_bits(result.get(), pillow_resize(image, size, "box"))
    with pytest.raises(KernelError, match=f"needs {workspace.nbytes:,}"):
        resize(on_gpu, SIZES, "box", workspace=workspace[:-1])


def test_launches_do_not_grow_with_the_batch(shim):
    images = [shim.zeros((3 + k, 40 - k, 3), "uint8") for k in range(30)]
    resize(images, [(2 + k % 7, 3 + k) for k in range(30)])
    assert activity["launches"] == 1


def test_calls_queued_on_a_stream_may_share_a_workspace(gpu, rng):
    images = [random_image(rng, (20 + k, 30, 3), "uint8") for k in range(8)]
    with gpu.cuda.Stream(non_blocking=True) as stream:
        workspace = gpu.empty(resize_workspace_bound(1, (28, 30), (9, 9), **RGB), "uint8")
        on_gpu = [gpu.asarray(image) for image in images]
    results = [resize(image, (9, 9), workspace=workspace, stream=stream) for image in on_gpu]
    stream.synchronize()
    for image, result in zip(images, results, strict=True):
        assert_same_bits(result.get(), pillow_resize(image, (9, 9), "bicubic"))


def test_another_librarys_stream_is_used(shim):
    class Stream:
        def __cuda_stream__(self):
            return 0, 1234

    resize(shim.zeros((4, 4, 3), "uint8"), (2, 2), stream=Stream())
    assert shim.launches[-1][1].ptr == 1234


@pytest.mark.parametrize("step", [1, -1])
def test_a_prepared_resize_reads_what_its_buffers_hold_now(gpu, rng, step):
    frame = gpu.empty((10, 12, 3), "uint8")
    run = prepare_resize(frame[..., ::step], (4, 5))
    for _ in range(2):
        image = random_image(rng, frame.shape, "uint8")
        frame.set(image)
        assert_same_bits(run().get(), pillow_resize(image[..., ::step], (4, 5), "bicubic"))


def test_dlpack_arrays_are_taken_on_either_side(gpu, rng):
    image = random_image(rng, (10, 12, 3), "uint8")
    expected = pillow_resize(image, (4, 5), "bicubic")
    assert_same_bits(resize(Foreign(image), (4, 5)), expected)
    out = gpu.empty(expected.shape, "uint8")
    resize(Foreign(gpu.asarray(image)), (4, 5), out=Foreign(out))
    assert_same_bits(out.get(), expected)


def test_empty_batches_give_empty_results(gpu):
    assert resize([], (4, 5)) == []
    assert resize(gpu.empty((0, 8, 8, 3), "uint8"), (4, 5)).shape == (0, 4, 5, 3)


@pytest.mark.parametrize("filter", ["nearest", "box", "bicubic", "lanczos"])
def test_the_bound_covers_every_batch_within_it(rng, filter):
    for _ in range(30):
        form = {
            "channels": int(rng.integers(1, 5)),
            "dtype": rng.choice(["uint8", "int16", "float32"]),
            "layout": str(rng.choice(["HWC", "CHW"])),
        }
        sources, sizes = (np.exp(rng.uniform(0, 8, (2, int(rng.integers(1, 4)), 2)))).astype(int)
        bound = resize_workspace_bound(len(sizes), sources.max(0), sizes.max(0), filter, **form)
        assert resize_workspace_size(sources, sizes, filter, **form) <= bound


def zeros(*shape, dtype="uint8"):
    return np.zeros(shape, dtype)


@pytest.mark.parametrize(
    ("images", "size", "options", "message"),
    [
        (zeros(4, 4, 3, dtype="float64"), (2, 2), {}, "Cannot resize float64"),
        (zeros(4, 4, 3, dtype=">u2"), (2, 2), {}, "Cannot resize >u2"),
        (zeros(4, 4, 3), (2, 2), {"layout": "WHC"}, "layout 'WHC'"),
        (zeros(4, 4, 3), (2, 2), {"layout": "NCHW"}, "has 4 axes"),
        (zeros(4, 4), (2, 2), {}, "channel axis"),
        (zeros(3, 8, 8), (2, 2), {}, "8 channels"),
        (zeros(4, 4, 3), (2, 2), {"filter": "area"}, "no filter 'area'"),
        (zeros(4, 4, 3), (0, 2), {}, "4×4 to 0×2"),
        (zeros(0, 4, 3), (2, 2), {}, "0×4 to 2×2"),
        (zeros(4, 4, 3), (2**20, 2**20), {}, "greater height"),
        (zeros(4, 4, 3), 224, {}, "not a size"),
        (zeros(4, 4, 3), (2.5, 2), {}, "not a size"),
        ([zeros(4, 4, 3)] * 2, [(2, 2)] * 3, {}, "3 sizes for 2 arrays"),
        ([zeros(4, 4, 3), zeros(4, 4, 1)], (2, 2), {}, "Image 1 is"),
        (zeros(4, 4, 3), (2, 2), {"out": zeros(2, 3, 3)}, r"result is uint8 of shape \(2, 2, 3\)"),
        ([zeros(4, 4, 3)], (2, 2), {"out": []}, "0 outputs for 1"),
        ("cat.jpg", (2, 2), {}, "str is not an array"),
    ],
)
def test_bad_arguments_are_named(images, size, options, message):
    with pytest.raises(KernelError, match=message):
        resize(images, size, **options)


def test_bad_gpu_memory_is_named(gpu):
    image, room = gpu.zeros((4, 4, 3), "uint8"), gpu.empty(10_000, "uint8")
    for options, message in [
        ({"out": zeros(2, 2, 3)}, "on the host"),
        ({"out": gpu.empty((2, 4, 3), "uint8")[:, ::2]}, "gaps"),
        ({"workspace": zeros(10_000)}, "array on the GPU"),
        ({"workspace": room[::2]}, "contiguous"),
        ({"workspace": room[1:]}, "multiple of 16"),
    ]:
        with pytest.raises(KernelError, match=message):
            resize(image, (2, 2), **options)
    with pytest.raises(KernelError, match="on the host"):
        resize([image, image.get()], (2, 2))
