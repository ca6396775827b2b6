"""Stands in for the part of CuPy that quantscope uses. Work runs at once, on the host."""

import functools
import threading
import time
from collections import deque
from types import SimpleNamespace

import numpy as np

from tests.kernels.shim.array import Device, activity, allocate, copy_in, ndarray, on_device
from tests.kernels.shim.compiler import HostKernel

# The latest launches, as (C++ expression, stream).
launches = deque(maxlen=1000)

_FUNCTIONS = """ascontiguousarray zeros ones full zeros_like empty_like arange concatenate stack
    moveaxis transpose broadcast_to expand_dims copyto where abs isfinite isnan minimum maximum
    clip rint take pad array_equal nan_to_num count_nonzero"""
globals().update({name: on_device(getattr(np, name)) for name in _FUNCTIONS.split()})

empty = allocate


def asarray(values, dtype=None, order=None):
    if isinstance(values, ndarray):
        return on_device(np.asarray)(values, dtype, order=order)
    array = copy_in(np.asarray(values, dtype, order=order))
    activity["bytes_up"] += array.nbytes
    return array


def asnumpy(array):
    return array.get() if isinstance(array, ndarray) else np.asarray(array)


def from_dlpack(exporter):
    return exporter.__dlpack__(stream=get_current_stream().ptr or 1)


class RawModule:
    def __init__(self, *, code, options=(), name_expressions=()):
        self._code = code
        self._expressions = name_expressions

    def get_function(self, expression):
        assert expression in self._expressions, "a template must be named before it is compiled"
        return functools.partial(_launch, HostKernel(self._code, expression))


def _launch(kernel, grid, block, arguments, *, shared_mem=0):
    values = []
    for argument in arguments:
        if isinstance(argument, ndarray):
            values.append(argument.data.ptr)
        elif isinstance(argument, np.generic):
            values.append(argument)
        else:
            raise TypeError(f"Pass device arrays and sized NumPy scalars, not {type(argument)}")
    activity["launches"] += 1
    launches.append((kernel.expression, get_current_stream()))
    kernel(grid, block, values, shared_mem)


class Event:
    done = True

    def __init__(self, block=False, disable_timing=False):
        self.time = None

    def record(self, stream=None):
        self.time = time.perf_counter()

    def synchronize(self):
        activity["waits"] += 1


class Stream:
    def __init__(self, null=False, non_blocking=False):
        self.ptr = 0 if null else id(self)

    @classmethod
    def from_external(cls, owner):
        stream = cls()
        stream.ptr = owner.__cuda_stream__()[1]
        return stream

    def __enter__(self):
        _streams.entered.append(self)
        return self

    def __exit__(self, *error):
        _streams.entered.pop()

    def record(self, event=None):
        event = event or Event()
        event.record(self)
        return event

    def wait_event(self, event):
        assert event.time is not None, "the event was never recorded"

    def synchronize(self):
        activity["waits"] += 1


Stream.null = Stream(null=True)


class _Streams(threading.local):
    def __init__(self):
        self.entered = [Stream.null]


_streams = _Streams()


def get_current_stream():
    return _streams.entered[-1]


class PinnedMemory(bytearray):
    @property
    def ptr(self):
        return np.frombuffer(self, np.uint8).ctypes.data


cuda = SimpleNamespace(
    Device=Device,
    Event=Event,
    Stream=Stream,
    alloc_pinned_memory=PinnedMemory,
    get_current_stream=get_current_stream,
    get_elapsed_time=lambda start, end: 1000 * (end.time - start.time),
    is_available=lambda: True,
    runtime=SimpleNamespace(
        getDevice=lambda: 0,
        getDeviceCount=lambda: 1,
        getDeviceProperties=lambda device: {"name": b"host shim"},
    ),
)
