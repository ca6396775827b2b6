"""Taking a tensor or the table away."""

import io
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from quantscope.files import replacing
from quantscope.kernels.arrays import to_host
from quantscope.kernels.quantize import real_values
from quantscope.tensors import Tensor


def save_tensor(
    tensor: Tensor, path: Path, inputs: Iterable[Path], *, stored: bool = False
) -> None:
    """The real values, or with `stored` the integers that stand for them."""
    array = real_values(tensor) if tensor.quantization and not stored else tensor.data
    save_array(to_host(array), path, inputs)


def save_array(array: np.ndarray, path: Path, inputs: Iterable[Path]) -> None:
    # Through memory, because np.save cannot write to a pipe.
    content = io.BytesIO()
    np.save(content, array)
    with replacing(path, inputs) as stream:
        stream.write(content.getbuffer())


def save_table(table: str, path: Path, inputs: Iterable[Path]) -> None:
    with replacing(path, inputs) as stream:
        # Without the mark, Excel reads UTF-8 as the local code page.
        stream.write(table.encode("utf-8-sig"))
