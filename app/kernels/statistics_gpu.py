"""The GPU's one pass over a tensor pair. `statistics.py` says what the sums mean."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from quantscope.errors import KernelError
from quantscope.kernels.arrays import cupy, to_device
from quantscope.kernels.launch import ceil_div, constant, dense, instance, launch
from quantscope.tensors import Array

_CHUNK = 32768  # elements for each block: enough that its closing atomics are a small cost
_SHARED_HEADER_BYTES = 1024  # as in statistics.cu


class GpuTables:
    """Sums and seen codes that gather on the GPU, through the stream that was current at first."""

    def __init__(self, sums: np.ndarray, seen_shape: tuple[int, ...]) -> None:
        cuda = cupy().cuda
        self._device, self._stream = cuda.runtime.getDevice(), cuda.get_current_stream()
        self._sums, self._seen = to_device(sums), cupy().zeros(seen_shape, np.uint8)

    def is_current(self) -> bool:
        """Whether a launch from this thread would be ordered after the earlier ones."""
        cuda = cupy().cuda
        current = cuda.runtime.getDevice(), cuda.get_current_stream().ptr
        return current == (self._device, self._stream.ptr)

    def accumulate(
        self,
        reference: Array,
        candidate: Array,
        scale: np.ndarray,
        zero_point: np.ndarray,
        lowest: int,
        highest: int,
    ) -> Callable[[], np.ndarray]:
        """Queue what `statistics_cpu.accumulate` does. Calling the result waits for its totals."""
        outer, channels, inner = reference.shape
        if scale.size not in (1, channels) or candidate.shape != reference.shape:
            raise KernelError(
                f"Cannot compare {reference.size} values in {channels} channels with "
                f"{candidate.size} values that have {scale.size} scales. Pass tensors of one shape."
            )
        seen_bytes = self._seen.shape[1] if lowest < highest else 0
        seen_step = seen_bytes if len(self._seen) > 1 else 0
        totals = cupy().zeros(3, np.float64)
        launch(
            "statistics.cu",
            instance("accumulate", candidate.dtype, 1 if inner % 4 else 4),
            channels * ceil_div(outer * inner, _CHUNK),
            dense(reference),
            dense(candidate),
            constant(scale),
            constant(zero_point),
            self._sums,
            totals,
            self._seen,
            *map(np.int64, (outer, channels, inner, _CHUNK)),
            *map(np.int32, (scale.size > 1, lowest, highest, seen_bytes, seen_step)),
            shared=_SHARED_HEADER_BYTES + seen_bytes,
        )
        return functools.partial(_download, totals, self._stream)

    def download(self) -> tuple[np.ndarray, np.ndarray]:
        return _download(self._sums, self._stream), _download(self._seen, self._stream)


def _download(array: Array, stream: Any) -> np.ndarray:
    with array.device, stream:
        return array.get()
