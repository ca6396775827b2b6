"""What this machine has for running on a GPU. `checkup.py` judges it."""

import ctypes
import os
import platform
import re
import subprocess
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path

from quantscope.errors import ProviderError
from quantscope.runtimes.nvidia import cupy_obstacle, preload_cuda, preload_tensorrt
from quantscope.runtimes.plugins import SEE_DOCTOR, runtime
from quantscope.runtimes.providers import offered_providers

NVIDIA = ("CUDA", "TensorRT")

# Each library's file on Linux and on Windows, and the major versions worth looking for.
_LIBRARIES = {
    "CUDA runtime": ("libcudart.so.{}", "cudart64_{}.dll", range(11, 16)),
    "cuBLAS": ("libcublas.so.{}", "cublas64_{}.dll", range(11, 16)),
    "cuRAND": ("libcurand.so.{}", "curand64_{}.dll", range(10, 11)),
    "cuDNN": ("libcudnn.so.{}", "cudnn64_{}.dll", range(8, 12)),
    "TensorRT": ("libnvinfer.so.{}", "nvinfer_{}.dll", range(8, 14)),
}
_TRIAL_SECONDS = 120
_TRIAL = """
import sys
from quantscope.errors import QuantscopeError
from quantscope.runtimes.providers import Provider
from quantscope.runtimes.session import check_provider
try:
    check_provider(provider := Provider.named(sys.argv[1]))
except QuantscopeError as error:
    sys.exit(str(error))
print("emulated" * provider.is_emulated)
"""


@dataclass(frozen=True)
class Gpu:
    name: str
    capability: tuple[int, int]


@dataclass(frozen=True)
class Driver:
    """`cuda` is the newest version that it can run, and `error` what starting it gave."""

    cuda: tuple[int, int]
    gpus: tuple[Gpu, ...] = ()
    error: str = ""


@dataclass(frozen=True)
class Runtime:
    """ONNX Runtime as imported, with the major versions of the libraries that it was built for."""

    version: str
    providers: tuple[str, ...]
    cuda: int | None = None
    cudnn: int = 9
    tensorrt: int = 10


@dataclass(frozen=True)
class Trial:
    """A tiny model run on a provider. `error` is empty if that worked."""

    error: str = ""
    emulated: bool = False


@dataclass(frozen=True)
class Machine:
    """Packages map to their versions, and `libraries` to the major versions that were found."""

    system: str
    wheels: Mapping[str, str]
    runtime: Runtime | None
    driver: Driver | None = None
    visible_devices: str | None = None
    libraries: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    cupy_wheels: Mapping[str, str] = field(default_factory=dict)
    cupy_obstacle: str = ""
    trials: Mapping[str, Trial] = field(default_factory=dict)


def examine(also: Iterable[str] = ()) -> Machine:
    """Gather the facts, trying the installed providers and those in `also`."""
    packages = {
        (each.name or "").lower().replace("_", "-"): each for each in metadata.distributions()
    }
    found, driver = _runtime(), _driver()
    if found and found.cuda:
        preload_cuda()
        preload_tensorrt()
    has_gpu = bool(driver and driver.gpus)
    names = dict.fromkeys((*found.providers, *also) if found else ())
    return Machine(
        platform.system(),
        {name: each.version for name, each in packages.items() if _is_runtime(name, each)},
        found,
        driver,
        os.environ.get("CUDA_VISIBLE_DEVICES"),
        {name: _majors(*files, packages) for name, files in _LIBRARIES.items()},
        {n: each.version for n, each in packages.items() if re.fullmatch(r"cupy(-cuda\d+x?)?", n)},
        cupy_obstacle() if has_gpu else "",
        {n: try_provider(n) for n in names if n != "CPU" and (has_gpu or n not in NVIDIA)},
    )


def try_provider(name: str) -> Trial:
    """In a process of its own, because a mismatched library can abort the one that loads it."""
    command = [sys.executable, "-P", "-c", _TRIAL, name]
    try:
        done = subprocess.run(
            command, capture_output=True, text=True, errors="replace", timeout=_TRIAL_SECONDS
        )
    except subprocess.TimeoutExpired:
        return Trial(f"It did not answer in {_TRIAL_SECONDS} seconds.")
    if done.returncode == 0:
        return Trial(emulated="emulated" in done.stdout.split())
    last_words = done.stderr.strip().rpartition("\n")[2].replace(SEE_DOCTOR, "").strip()
    crash = f"It crashed with status {done.returncode}. " * (done.returncode != 1 or not last_words)
    return Trial((crash + last_words).strip())


def _is_runtime(name: str, package: metadata.Distribution) -> bool:
    """Plugins and extensions have similar names, but folders of their own."""
    return ("onnxruntime" in name or name.startswith("ort-")) and any(
        file.parts == ("onnxruntime", "__init__.py") for file in package.files or ()
    )


def _runtime() -> Runtime | None:
    try:
        module, providers = runtime(), tuple(offered_providers())
    except ProviderError:
        return None
    needs = {}
    if cuda := getattr(module, "cuda_version", ""):
        needs["cuda"] = int(cuda.split(".")[0])
    # The provider's library names the files that it needs, and nothing else does.
    for library in Path(module.__path__[0], "capi").glob("*providers_tensorrt.*"):
        content = library.read_bytes()
        for key, stem in (("cuda", b"cudart"), ("cudnn", b"cudnn"), ("tensorrt", b"nvinfer")):
            if match := re.search(stem + rb"(?:\.so\.|64_|_)(\d\d?)\b", content):
                needs[key] = int(match[1])
    return Runtime(module.__version__, providers, **needs)


def _driver() -> Driver | None:
    try:
        cuda = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None

    def number(function: str, *arguments: int) -> int:
        value = ctypes.c_int()
        getattr(cuda, function)(ctypes.byref(value), *arguments)
        return value.value

    version = number("cuDriverGetVersion")
    newest = version // 1000, version % 1000 // 10
    if status := cuda.cuInit(0):
        error = ctypes.c_char_p()
        cuda.cuGetErrorName(status, ctypes.byref(error))
        return Driver(newest, error=error.value.decode() if error.value else f"error {status}")
    gpus = []
    for ordinal in range(number("cuDeviceGetCount")):
        device, name = number("cuDeviceGet", ordinal), ctypes.create_string_buffer(256)
        cuda.cuDeviceGetName(name, len(name), device)
        # 75 and 76 ask for the two parts of the compute capability.
        major, minor = (number("cuDeviceGetAttribute", part, device) for part in (75, 76))
        gpus.append(Gpu(name.value.decode(errors="replace"), (major, minor)))
    return Driver(newest, tuple(gpus))


def _majors(
    linux: str, windows: str, majors: range, packages: Mapping[str, metadata.Distribution]
) -> tuple[int, ...]:
    """The versions that the system's loader finds, or that lie in one of NVIDIA's packages."""
    nvidia = (each for name, each in packages.items() if name.startswith(("nvidia", "tensorrt")))
    shipped = {file.name for package in nvidia for file in package.files or ()}
    names = {
        major: (windows if sys.platform == "win32" else linux).format(major) for major in majors
    }
    return tuple(major for major, name in names.items() if name in shipped or _loads(name))


def _loads(name: str) -> bool:
    with suppress(OSError):
        # Mode 0 searches PATH on Windows, as ONNX Runtime does.
        return bool(ctypes.CDLL(name, winmode=0))
    return False
