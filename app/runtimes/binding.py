"""Running a session on CuPy's memory, so that tensors never leave the GPU.

ONNX Runtime works on streams of its own, which do not wait for CuPy's. So the current stream is
drained before a run, and the runtime drains its own before it returns.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from quantscope.graph.model import Model
from quantscope.kernels.arrays import cupy, is_on_gpu
from quantscope.tensors import Array

DEVICE_TYPE = "cuda"

_PLAIN = ("bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64")
_DTYPES = {f"tensor({name})": name for name in (*_PLAIN, "float16")}
_DTYPES |= {"tensor(float)": "float32", "tensor(double)": "float64"}
_SIZED_BY_DATA = ("NonMaxSuppression", "NonZero", "Compress", "Unique", "If", "Loop")

Shapes = dict[str, tuple[int, ...]]


class GpuBinding:
    """For one session, and one call at a time."""

    def __init__(self, session: Any, model: Model, device: int) -> None:
        self._session, self._device = session, device
        self._dtypes = {output.name: _DTYPES.get(output.type) for output in session.get_outputs()}
        self._last_inputs: Shapes = {}
        self._last_outputs: Shapes = {}
        self._shapes_repeat = not any(node.op_type in _SIZED_BY_DATA for node in model.graph.node)

    def can_give(self, names: Sequence[str]) -> bool:
        """Sequences, maps, strings and packed numbers have no place in a CuPy array."""
        return all(self._dtypes.get(name) for name in names)

    def run(self, feeds: Mapping[str, Array], names: Sequence[str], options: Any) -> list[Array]:
        """Outputs are written straight into CuPy's arrays once a run has shown their shapes."""
        inputs = {name: array.shape for name, array in feeds.items()}
        with cupy().cuda.Device(self._device):
            if self._shapes_repeat and inputs == self._last_inputs:
                try:
                    return self._run(feeds, names, options, self._last_outputs)
                except Exception:
                    if options.terminate:
                        raise
                    # Any operator that takes a size as an input can make a shape follow the data.
                    # Other failures come again below.
                    self._shapes_repeat = False
            arrays = self._run(feeds, names, options, {})
        self._last_inputs = inputs
        self._last_outputs = {n: a.shape for n, a in zip(names, arrays, strict=True) if a.size}
        return arrays

    def _run(
        self, feeds: Mapping[str, Array], names: Sequence[str], options: Any, shapes: Shapes
    ) -> list[Array]:
        module = cupy()
        # The binding takes no strides and holds no reference: these names keep the memory alive.
        dense = {n: module.asarray(a, order="C") if is_on_gpu(a) else a for n, a in feeds.items()}
        outputs = {n: module.empty(shapes[n], self._dtypes[n]) for n in names if n in shapes}
        # Only now: queued kernels may still read the pooled memory that the outputs have taken.
        stream = module.cuda.get_current_stream()
        stream.synchronize()
        binding = self._session.io_binding()
        for name, array in dense.items():
            if is_on_gpu(array) and array.size:
                binding.bind_input(name, *self._place(array))
            else:
                binding.bind_cpu_input(name, array.get() if is_on_gpu(array) else array)
        for name in names:
            place = self._place(outputs[name]) if name in outputs else (DEVICE_TYPE, self._device)
            binding.bind_output(name, *place)
        self._session.run_with_iobinding(binding, options)
        if len(outputs) < len(names):
            values = dict(zip(names, binding.get_outputs(), strict=True))
            outputs |= {n: self._copied(n, values[n], stream) for n in names if n not in outputs}
            stream.synchronize()
        return [outputs[name] for name in names]

    def _place(self, array: Array) -> tuple[str, int, type[np.generic], list[int], int]:
        return DEVICE_TYPE, self._device, array.dtype.type, list(array.shape), array.data.ptr

    def _copied(self, name: str, value: Any, stream: Any) -> Array:
        """A view would not do: the runtime reuses its memory with no regard for CuPy's queue."""
        array = cupy().empty(tuple(value.shape()), self._dtypes[name])
        if array.size:
            cuda = cupy().cuda.runtime
            source = value.data_ptr()
            cuda.memcpyAsync(array.data.ptr, source, array.nbytes, cuda.memcpyDefault, stream.ptr)
        return array
