"""Execution providers: naming one, and getting that one or an error."""

import os
import platform
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from quantscope.errors import ProviderError
from quantscope.runtimes import plugins
from quantscope.runtimes.nvidia import preload_cuda, preload_tensorrt
from quantscope.runtimes.plugins import SEE_DOCTOR, runtime
from quantscope.runtimes.provider_options import (
    SESSION_PREFIXES,
    is_on,
    native_option,
    native_options,
)

if TYPE_CHECKING:
    from quantscope.graph.model import Model

_SUFFIX = "ExecutionProvider"
CPU, CUDA, TENSORRT, WEBGPU = (name + _SUFFIX for name in ("CPU", "CUDA", "Tensorrt", "WebGpu"))
_SPELLINGS = {"cpu": CPU, "cuda": CUDA, "tensorrt": TENSORRT, "trt": TENSORRT, "webgpu": WEBGPU}
_SHARED_WITH_CUDA = ("device_id", "user_compute_stream", "has_user_compute_stream")


@dataclass(frozen=True)
class Provider:
    """`name` and `options` are ONNX Runtime's own, such as CUDAExecutionProvider and use_tf32."""

    name: str = CPU
    options: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def named(cls, name: str, options: Mapping[str, str] | None = None) -> Self:
        """Takes `cuda` as well as `CUDAExecutionProvider`, in any letter case, or a plugin's file.

        Options go by their plain names or the runtime's.
        """
        full = _full_name(name)
        return cls(full, native_options(label_of(full), options or {}))

    @property
    def is_cpu(self) -> bool:
        return self.name == CPU

    @property
    def is_x86(self) -> bool:
        return self.is_cpu and platform.machine().lower() in ("x86_64", "amd64")

    @property
    def is_nvidia(self) -> bool:
        return self.name in (CUDA, TENSORRT)

    @property
    def label(self) -> str:
        return label_of(self.name)

    @property
    def device(self) -> int:
        return int(self.options.get("device_id") or self.options.get("device") or 0)

    @property
    def is_emulated(self) -> bool:
        """Whether this is WebGPU on a driver that does a GPU's work on the processor."""
        devices = plugins.plugin_devices(self.name) if self.name == WEBGPU else []
        return any(each.device.type.name == "CPU" for each in devices[self.device :][:1])

    @property
    def builds_in_fp16(self) -> bool:
        return is_on(self.options.get("trt_fp16_enable"))

    def with_defaults(self, **options: str) -> Self:
        return replace(self, options={**options, **self.options})

    def attach(self, session_options: Any, model: "Model | None" = None) -> dict[str, Any]:
        """Set a session up for this provider, and give the arguments for `InferenceSession`."""
        options = dict(self.options)
        for key in [key for key in options if key.startswith(SESSION_PREFIXES)]:
            session_options.add_session_config_entry(key, options.pop(key))
        if self.is_cpu:
            return {"providers": [CPU]}
        if self.is_nvidia:
            preload_cuda()
        plugin, devices = _plugin_for(self.name), plugins.plugin_devices(self.name)
        if plugin and not devices:
            devices = plugins.plugin_devices(plugins.register_package(plugin))
        if plugin or devices:
            options.pop("device", None)
            session_options.add_provider_for_devices([self._chosen(devices)], options)
            return {}
        if self.name not in runtime().get_available_providers():
            raise ProviderError(
                f"This build of ONNX Runtime has no {self.label} provider, only "
                f"{', '.join(offered_providers())}. For the cure, run "
                f"`quantscope doctor --provider {self.label.lower()}`."
            )
        if self.name == TENSORRT:
            return {"providers": _tensorrt_then_cuda(options, model)}
        if "device" in options:
            options["device_id"] = options.pop("device")
        return {"providers": [(self.name, options)]}

    def _chosen(self, devices: Sequence[Any]) -> Any:
        if not devices:
            raise ProviderError(f"The {self.label} provider finds no device. {SEE_DOCTOR}")
        if self.device >= len(devices):
            raise ProviderError(
                f"{self.label} has no device {self.device}: it finds {len(devices)}. "
                "Count them from 0."
            )
        return devices[self.device]


def providers_named(names: Sequence[str], options: Mapping[str, str]) -> list[Provider]:
    """Several providers, each with those of the options that it takes."""
    taken: dict[str, dict[str, str]] = {_full_name(name): {} for name in names}
    for key, value in options.items():
        refusals = []
        for full, own in taken.items():
            try:
                native_option(label_of(full), key, value)
                own[key] = value
            except ProviderError as error:
                refusals.append(error)
        if len(refusals) == len(taken):
            # One that has the option, and objects to its value, has the most to say.
            raise min(refusals[::-1], key=lambda error: "has no option" in str(error))
    return [Provider(full, native_options(label_of(full), own)) for full, own in taken.items()]


def label_of(name: str) -> str:
    short = _SPELLINGS.get(_short(name), name).removesuffix(_SUFFIX)
    return {"Tensorrt": "TensorRT", "WebGpu": "WebGPU"}.get(short, short)


def offered_providers() -> list[str]:
    """The providers that are installed, CPU first. Whether one works shows when it is used."""
    built_in = sorted(runtime().get_available_providers(), key=lambda name: (name != CPU, name))
    labels: dict[str, str] = {}
    for label in map(label_of, (*built_in, *plugins.installed_plugins())):
        labels.setdefault(_short(label), label)
    return [label for label in labels.values() if label != "Azure"]


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _full_name(name: str) -> str:
    if _short(name) in _SPELLINGS:
        return _SPELLINGS[_short(name)]
    if set(Path(name.lower()).suffixes) & set(plugins.LIBRARY_SUFFIXES):
        return plugins.register_library(Path(name).expanduser())
    if plugin := _plugin_for(name):
        return plugins.register_package(plugin)
    for full in (*runtime().get_all_providers(), *runtime().get_available_providers()):
        if _short(full) == _short(name):
            return full
    choices = ", ".join(offered_providers())
    raise ProviderError(f"There is no provider named '{name}'. Choose from: {choices}.")


def _plugin_for(name: str) -> str | None:
    return next(
        (each for each in plugins.installed_plugins() if _short(each) == _short(name)), None
    )


def _short(name: str) -> str:
    return name.strip().lower().removesuffix(_SUFFIX.lower()).replace("_", "").replace("-", "")


def _tensorrt_then_cuda(
    options: Mapping[str, str], model: "Model | None"
) -> list[tuple[str, dict[str, str]]]:
    """CUDA takes the nodes that TensorRT cannot, on the same GPU."""
    from quantscope.graph.operators import is_quantized
    from quantscope.runtimes.engine_cache import with_engine_cache

    preload_tensorrt()
    cuda = {key: value for key, value in options.items() if not key.startswith("trt_")}
    own = {k: value for k, value in options.items() if k not in cuda or k in _SHARED_WITH_CUDA}
    if model is not None:
        if is_quantized(model):
            own.setdefault("trt_int8_enable", "True")
        elif is_on(own.get("trt_int8_enable")) and "trt_int8_calibration_table_name" not in own:
            raise ProviderError(
                f"TensorRT cannot run {model.name} in int8: it has no scales. Give a quantized "
                "model, or a table with trt_int8_calibration_table_name."
            )
        own = with_engine_cache(model, own)
    return [(TENSORRT, own), (CUDA, cuda)]
