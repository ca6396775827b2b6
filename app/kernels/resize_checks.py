"""What the resize accepts, and what it says of everything else."""

import functools
import operator
from typing import Any

import numpy as np

from quantscope.errors import KernelError
from quantscope.kernels.arrays import is_on_gpu
from quantscope.kernels.resize_plan import ALIGNMENT
from quantscope.kernels.resize_weights import SUPPORTS, Size
from quantscope.tensors import Array

LAYOUTS = ("NHWC", "HWC", "NCHW", "CHW")
DTYPES = ("uint8", "int8", "uint16", "int16", "int32", "float32")
MAX_SIDE = 2**20
MAX_PIXELS = 2**31 - 1

_DTYPES = frozenset(map(np.dtype, DTYPES))


def check_format(channels: int, dtype: Any, filter: str, layout: str) -> None:
    if layout not in LAYOUTS:
        raise KernelError(f"Cannot resize layout {layout!r}. Use one of {', '.join(LAYOUTS)}.")
    if filter not in SUPPORTS:
        raise KernelError(f"There is no filter {filter!r}. Use one of {', '.join(SUPPORTS)}.")
    if np.dtype(dtype) not in _DTYPES:
        raise KernelError(
            f"Cannot resize {np.dtype(dtype)} images. Convert them to one of {', '.join(DTYPES)}."
        )
    if not 1 <= channels <= 4:
        raise KernelError(
            f"Read as {layout}, the images have {channels} channels; the resize takes 1 to 4. "
            "Check the layout."
        )


def check_images(images: list[Array], filter: str, layout: str) -> None:
    """The images must be alike in all but size."""
    first = images[0]
    check_format(1, first.dtype, filter, layout)
    axis = layout.index("C")
    for index, image in enumerate(images):
        if image.ndim != len(layout):
            raise KernelError(
                f"Image {index} has shape {image.shape}, but layout {layout} has {len(layout)} "
                "axes. Name its layout, or give a grey image a channel axis with image[..., None]."
            )
        alike = image.dtype == first.dtype and image.shape[axis] == first.shape[axis]
        if not alike or is_on_gpu(image) != is_on_gpu(first):
            raise KernelError(
                f"Image {index} is {_describe(image)} and image 0 is {_describe(first)}. "
                "Give a batch one type, number of channels and place."
            )
    check_format(first.shape[axis], first.dtype, filter, layout)


def as_size(size: Any) -> Size:
    try:
        height, width = map(operator.index, size)
    except (TypeError, ValueError) as error:
        raise KernelError(
            f"{size!r} is not a size. Give (height, width) as two whole numbers."
        ) from error
    return height, width


def as_sizes(size: Any, count: int) -> list[Size]:
    """One size for all images, or one for each, as a size for each."""
    if not hasattr(size, "__len__") or (len(size) and not np.iterable(size[0])):
        return [as_size(size)] * count
    if len(size) != count:
        raise KernelError(
            f"There are {len(size)} sizes for {count} arrays. Give one size, "
            "or a list of arrays with a size for each."
        )
    return [as_size(each) for each in size]


@functools.lru_cache(maxsize=1024)
def check_sizes(source: Size, target: Size) -> None:
    pixels = max(source[0], target[0]) * max(source[1], target[1])
    if min(source + target) < 1 or max(source + target) > MAX_SIDE or pixels > MAX_PIXELS:
        raise KernelError(
            f"Cannot resize {source[0]}×{source[1]} to {target[0]}×{target[1]}. Keep each side "
            f"from 1 to {MAX_SIDE:,}, and the greater height times the greater width within "
            f"{MAX_PIXELS:,}."
        )


def has_dense_rows(array: Array, layout: str) -> bool:
    """Whether each row's elements lie end to end. Rows and planes may be any distance apart."""
    step = array.itemsize
    for axis in (-1, -2) if layout.endswith("C") else (-1,):
        if array.shape[axis] > 1 and array.strides[axis] != step:
            return False
        step *= array.shape[axis]
    return True


def check_output(out: Array, image: Array, shape: tuple[int, ...]) -> None:
    if (out.shape, out.dtype, is_on_gpu(out)) != (shape, image.dtype, is_on_gpu(image)):
        raise KernelError(
            f"The output is {_describe(out)}, but the result is {_describe(image, shape)}. "
            "Pass an output like the result, or none."
        )


def check_workspace(workspace: Array, size: int) -> None:
    if not is_on_gpu(workspace) or not workspace.flags.c_contiguous:
        raise KernelError(
            "The workspace must be a contiguous array on the GPU. "
            f"Pass cupy.empty({size}, 'uint8')."
        )
    if workspace.nbytes < size:
        raise KernelError(
            f"The workspace has {workspace.nbytes:,} bytes, but this batch needs {size:,}. "
            "Size it with resize_workspace_size or resize_workspace_bound."
        )
    if workspace.data.ptr % ALIGNMENT:
        raise KernelError(
            f"The workspace must start at a multiple of {ALIGNMENT} bytes. Pass a whole array, "
            "or slice it at such an offset."
        )


def _describe(array: Array, shape: tuple[int, ...] | None = None) -> str:
    place = "GPU" if is_on_gpu(array) else "host"
    return f"{array.dtype} of shape {shape or array.shape} on the {place}"
