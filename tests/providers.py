"""Fixtures that give a provider other than the CPU.

`cuda` is the real thing where it works. Elsewhere CuPy's stand-in keeps its arrays in host memory,
so ONNX Runtime's real binding can run on them with the CPU provider under CUDA's name.
"""

import ctypes
import sys
import threading
from contextlib import contextmanager
from functools import cache
from types import SimpleNamespace

import onnxruntime
import pytest

from quantscope.cli import main
from quantscope.errors import ProviderError
from quantscope.kernels import arrays
from quantscope.runtimes.providers import CPU, Provider
from quantscope.runtimes.session import check_provider
from tests.kernels.shim import host_gpu


def command(*arguments):
    """The command line's exit code."""
    with pytest.raises(SystemExit) as stop:
        main(list(map(str, arguments)))
    return stop.value.code


@cache
def obstacle(name):
    """Why a provider does not run here, or an empty string."""
    try:
        check_provider(Provider.named(name))
    except ProviderError as error:
        return str(error)
    return ""


@pytest.fixture
def webgpu():
    if obstacle("webgpu"):
        pytest.skip(obstacle("webgpu"))
    return Provider.named("webgpu")


@pytest.fixture
def cuda(request):
    if arrays.gpu_available() and not obstacle("cuda"):
        return Provider.named("cuda")
    request.getfixturevalue("pretend_nvidia")
    return Provider.named("cuda")


@contextmanager
def without_cupy():
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "cupy", None)
        yield


@pytest.fixture
def pretend_nvidia(monkeypatch, tmp_path):
    """Gives what was asked of the runtime: each session's `providers`, each `bound` output.

    A binding fails if its thread has queued work on the GPU and has not waited for it.
    """
    record = SimpleNamespace(providers=[], bound=[], streams=set())
    pending = threading.local()

    def queue(launch):
        pending.work = True
        record.streams.add(launch[1])

    def copy(target, source, size, kind, stream):
        pending.work = True
        ctypes.memmove(target, source, size)

    class Binding(onnxruntime.IOBinding):
        def bind_input(self, name, device_type, device_id, *memory):
            assert device_type == "cuda" and not getattr(pending, "work", False)
            super().bind_input(name, "cpu", 0, *memory)

        def bind_output(self, name, device_type, device_id, *memory):
            assert device_type == "cuda" and not getattr(pending, "work", False)
            record.bound.append((name, "CuPy's" if memory else "the runtime's"))
            super().bind_output(name, "cpu", 0, *memory)

    class Session(onnxruntime.InferenceSession):
        def __init__(self, model, sess_options=None, providers=(CPU,), **more):
            self.asked = [each if each == CPU else each[0] for each in providers]
            if self.asked != [CPU]:
                record.providers.append(providers)
            super().__init__(model, sess_options, providers=[CPU], **more)

        def get_providers(self):
            return self.asked

        def get_provider_graph_assignment_info(self):
            return []

        def io_binding(self):
            return Binding(self)

    offered = ["TensorrtExecutionProvider", "CUDAExecutionProvider", CPU]
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: offered)
    monkeypatch.setattr(onnxruntime, "InferenceSession", Session)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    with host_gpu() as cupy, pytest.MonkeyPatch.context() as patch:
        patch.setattr(cupy, "launches", SimpleNamespace(append=queue))
        patch.setattr(cupy.cuda.Stream, "synchronize", lambda _: setattr(pending, "work", False))
        patch.setattr(cupy.cuda.runtime, "memcpyAsync", copy, raising=False)
        patch.setattr(cupy.cuda.runtime, "memcpyDefault", 4, raising=False)
        yield record
