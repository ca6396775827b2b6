"""Pillow's resize, to the bit, for arrays on the GPU or the host. Sizes are (height, width)."""

import functools
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np

from quantscope.errors import KernelError
from quantscope.kernels import resize_checks as checks
from quantscope.kernels.arrays import array_module, as_array, cupy, is_on_gpu, upload_into
from quantscope.kernels.launch import check_device, instance, launch
from quantscope.kernels.resize_cpu import resize_into
from quantscope.kernels.resize_plan import Plan, Run, plan_batch, plane_bound
from quantscope.kernels.resize_weights import Size
from quantscope.tensors import Array

Images = Array | Sequence[Array]


def resize(
    images: Images,
    size: Size | Sequence[Size],
    filter: str = "bicubic",
    *,
    layout: str | None = None,
    out: Images | None = None,
    workspace: Array | None = None,
    stream: Any = None,
) -> Images:
    """Resize one array to `size`, or a list of arrays to one size or to a size each.

    Arrays are NumPy, CuPy or DLPack, with 1 to 4 channels, each resized on its own. `layout` is
    NHWC, HWC, NCHW or CHW; by default channels come last. The result has the same layout, type and
    place, and is `out` if that is given; `out` must not overlap the images.

    On the GPU the work is queued on `stream`, or the current one, in at most three launches, and
    nothing waits for it. Given `out` and `workspace`, no GPU memory is allocated unless an image
    has gaps inside its rows.
    """
    if stream is not None and not hasattr(stream, "ptr"):
        stream = cupy().cuda.Stream.from_external(stream)  # another library's
    with stream or nullcontext():
        return prepare_resize(images, size, filter, layout=layout, out=out, workspace=workspace)()


def prepare_resize(
    images: Images,
    size: Size | Sequence[Size],
    filter: str = "bicubic",
    *,
    layout: str | None = None,
    out: Images | None = None,
    workspace: Array | None = None,
) -> Callable[[], Images]:
    """Check and plan a `resize` once, for buffers that are refilled and resized many times.

    Each call of the result resizes what the arrays then hold, on the current stream, with no
    Python work for each image.
    """
    sources = _as_arrays(images)
    sizes = checks.as_sizes(size, len(sources))
    if not sources:
        return list
    layout = layout or ("NHWC" if sources[0].ndim == 4 else "HWC")
    checks.check_images(sources, filter, layout)
    targets = _targets(sources, sizes, layout, out)
    if out is None:
        out = targets if isinstance(images, list | tuple) else targets[0]
    if is_on_gpu(sources[0]):
        work = _GpuBatch(sources, targets, filter, layout, workspace).run
    else:
        work = functools.partial(_run_on_host, sources, targets, filter, layout)

    def run() -> Images:
        work()
        return out

    return run


def resize_workspace_size(
    input_sizes: Sequence[Size],
    size: Size | Sequence[Size],
    filter: str = "bicubic",
    *,
    channels: int,
    dtype: Any,
    layout: str = "HWC",
) -> int:
    """The bytes of workspace for a batch, from the size of each of its images."""
    planes, interleaved = _split_channels(channels, dtype, filter, layout)
    runs = []
    for source, target in zip(input_sizes, checks.as_sizes(size, len(input_sizes)), strict=True):
        runs.append(Run(checks.as_size(source), target, planes))
        checks.check_sizes(runs[-1].source, target)
    return plan_batch(runs, filter, interleaved, np.dtype(dtype).itemsize).workspace_size


def resize_workspace_bound(
    count: int,
    max_input_size: Size,
    max_size: Size,
    filter: str = "bicubic",
    *,
    channels: int,
    dtype: Any,
    layout: str = "HWC",
) -> int:
    """Bytes of workspace enough for any batch of up to `count` images within these sizes."""
    planes, interleaved = _split_channels(channels, dtype, filter, layout)
    source, target = checks.as_size(max_input_size), checks.as_size(max_size)
    checks.check_sizes(source, target)
    if count < 0:
        raise KernelError(f"A batch cannot hold {count} images. Give the largest number of them.")
    each = plane_bound(source, target, filter, interleaved, np.dtype(dtype).itemsize)
    return count * planes * each


def _split_channels(channels: int, dtype: Any, filter: str, layout: str) -> tuple[int, int]:
    """An image's planes, and the channels interleaved in each."""
    checks.check_format(channels, dtype, filter, layout)
    return (1, channels) if layout.endswith("C") else (channels, 1)


def _as_arrays(images: Images) -> list[Array]:
    return [as_array(each) for each in (images if isinstance(images, list | tuple) else [images])]


def _size_of(array: Array, layout: str) -> Size:
    axis = layout.index("H")
    return array.shape[axis : axis + 2]


def _targets(
    sources: list[Array], sizes: list[Size], layout: str, out: Images | None
) -> list[Array]:
    axis = layout.index("H")
    shapes = []
    for source, size in zip(sources, sizes, strict=True):
        checks.check_sizes(_size_of(source, layout), size)
        shapes.append(source.shape[:axis] + size + source.shape[axis + 2 :])
    if out is None:
        return [array_module(sources[0]).empty(shape, sources[0].dtype) for shape in shapes]
    targets = _as_arrays(out)
    if len(targets) != len(sources):
        raise KernelError(
            f"There are {len(targets)} outputs for {len(sources)} arrays. Pass one for each."
        )
    for target, source, shape in zip(targets, sources, shapes, strict=True):
        checks.check_output(target, source, shape)
    return targets


def _run_on_host(sources: list[Array], targets: list[Array], filter: str, layout: str) -> None:
    for source, target in zip(sources, targets, strict=True):
        resize_into(source, target, filter, layout)


class _GpuBatch:
    def __init__(
        self,
        sources: list[Array],
        targets: list[Array],
        filter: str,
        layout: str,
        workspace: Array | None,
    ) -> None:
        check_device(cupy().cuda.runtime.getDevice(), *sources, *targets)
        if not all(checks.has_dense_rows(target, layout) for target in targets):
            raise KernelError("The output has gaps inside its rows. Pass a contiguous array.")
        self.copies: list[tuple[Array, Array]] = []
        sources = [self._with_dense_rows(source, layout) for source in sources]
        self.arrays = sources, targets  # the kernels know them only by address

        runs, planes = [], []
        for source, target in zip(sources, targets, strict=True):
            pairs = zip(_planes(source, layout), _planes(target, layout), strict=True)
            planes.append([read + written for read, written in pairs])
            runs.append(Run(_size_of(source, layout), _size_of(target, layout), len(planes[-1])))
        self.addresses = np.array([plane for run in planes for plane in run], np.int64)

        self.dtype = sources[0].dtype
        self.channels = sources[0].shape[-1] if layout.endswith("C") else 1
        self.plan: Plan = plan_batch(runs, filter, self.channels, self.dtype.itemsize)
        pixel = self.channels * self.dtype.itemsize
        whole_pixels = self.channels != 3 and not (self.addresses % pixel).any()
        self.alignment = pixel if whole_pixels else self.dtype.itemsize

        if workspace is None:
            self.workspace = cupy().empty(self.plan.workspace_size, np.uint8)
        else:
            self.workspace = as_array(workspace)
            checks.check_workspace(self.workspace, self.plan.workspace_size)

    def _with_dense_rows(self, source: Array, layout: str) -> Array:
        if checks.has_dense_rows(source, layout):
            return source
        self.copies.append((cupy().empty(source.shape, source.dtype), source))
        return self.copies[-1][0]

    def run(self) -> None:
        if not self.plan.launches:
            return
        for copy, source in self.copies:
            copy[...] = source
        # Sent on every run, since the caller may use the workspace for other work in between.
        upload_into(self.workspace, self.addresses, self.plan.content)
        for template, blocks, shared, arguments in self.plan.launches:
            if template == "resize_bytes":
                kernel = "resize_bytes.cu", instance(template, self.dtype, self.channels)
            else:
                kernel = "resize.cu", instance(template, self.dtype, self.channels, self.alignment)
            launch(*kernel, blocks, self.workspace, *arguments, shared=shared)


def _planes(array: Array, layout: str) -> list[tuple[int, int]]:
    """Each plane's address and row pitch."""
    axis = layout.index("H")
    addresses = [array.data.ptr]
    for count, stride in zip(array.shape[:axis], array.strides, strict=False):
        addresses = [address + k * stride for address in addresses for k in range(count)]
    return [(address, array.strides[axis]) for address in addresses]
