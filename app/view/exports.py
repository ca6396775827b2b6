"""Taking a tensor or the table away."""

import io
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from quantscope.files import write_file
from quantscope.kernels.arrays import to_host
from quantscope.kernels.quantize import real_values
from quantscope.tensors import Tensor


def tensor_bytes(tensor: Tensor, *, stored: bool = False) -> bytes:
    """The real values as a .npy file, or with `stored` the integers that stand for them."""
    array = real_values(tensor) if tensor.quantization and not stored else tensor.data
    return array_bytes(to_host(array))


def array_bytes(array: np.ndarray) -> bytes:
    # Through memory, because np.save cannot write to a pipe.
    content = io.BytesIO()
    np.save(content, array)
    return content.getvalue()


def save_array(array: np.ndarray, path: Path, inputs: Iterable[Path]) -> None:
    write_file(path, array_bytes(array), inputs)


def table_bytes(table: str) -> bytes:
    # Without the mark, Excel reads UTF-8 as the local code page.
    return table.encode("utf-8-sig", "replace")
