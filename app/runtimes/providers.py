"""Execution providers: naming one, and getting that one or an error."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from types import ModuleType
from typing import Any, Self

from quantscope.errors import ProviderError

_SUFFIX = "ExecutionProvider"
_SPELLINGS = {
    "cpu": "CPU",
    "cuda": "CUDA",
    "tensorrt": "Tensorrt",
    "trt": "Tensorrt",
    "webgpu": "WebGpu",
}


@dataclass(frozen=True)
class Provider:
    """`name` is ONNX Runtime's own, such as CUDAExecutionProvider."""

    name: str = "CPU" + _SUFFIX
    options: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def named(cls, name: str, options: Mapping[str, str] | None = None) -> Self:
        """Takes `cuda` as well as `CUDAExecutionProvider`, in any letter case."""
        known = {_short(full): full for full in _runtime().get_all_providers()}
        known |= {short: spelling + _SUFFIX for short, spelling in _SPELLINGS.items()}
        if _short(name) not in known:
            choices = ", ".join(offered_providers())
            raise ProviderError(f"There is no provider named '{name}'. Choose from: {choices}.")
        return cls(known[_short(name)], dict(options or {}))

    @property
    def is_cpu(self) -> bool:
        return self.name == "CPU" + _SUFFIX

    @property
    def label(self) -> str:
        return label_of(self.name)

    def attach(self, session_options: Any) -> dict[str, Any]:
        """Set a session up for this provider, and give the arguments for `InferenceSession`."""
        runtime = _runtime()
        if self.name == "WebGpu" + _SUFFIX and _register_webgpu():
            devices = [device for device in runtime.get_ep_devices() if device.ep_name == self.name]
            if not devices:
                raise ProviderError("WebGPU finds no device. Install a Vulkan driver for the GPU.")
            session_options.add_provider_for_devices(devices[:1], dict(self.options))
            return {}
        if self.name not in runtime.get_available_providers():
            raise ProviderError(
                f"This build of ONNX Runtime has no {self.label} provider. Install one that "
                f"has, or choose from: {', '.join(offered_providers())}."
            )
        providers = [(self.name, dict(self.options))]
        if self.label == "TensorRT":
            providers.append(("CUDA" + _SUFFIX, {}))
        return {"providers": providers}


def label_of(name: str) -> str:
    short = name.removesuffix(_SUFFIX)
    return {"Tensorrt": "TensorRT", "WebGpu": "WebGPU"}.get(short, short)


def offered_providers() -> list[str]:
    """The providers that are installed, CPU first. Whether one works shows when it is used."""
    from importlib.util import find_spec

    names = ["CPU", *map(label_of, _runtime().get_available_providers())]
    names += ["WebGPU"] if find_spec("onnxruntime_ep_webgpu") else []
    return [name for name in dict.fromkeys(names) if name != "Azure"]


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _short(name: str) -> str:
    return name.strip().lower().removesuffix(_SUFFIX.lower())


def _runtime() -> ModuleType:
    import onnxruntime

    return onnxruntime


@cache
def _register_webgpu() -> bool:
    try:
        import onnxruntime_ep_webgpu as plugin
    except ImportError:
        return False
    _runtime().register_execution_provider_library("webgpu", plugin.get_library_path())
    return True
