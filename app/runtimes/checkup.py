"""What stands between a machine and a working GPU, and the cure for each thing."""

from dataclasses import dataclass
from typing import Literal

from quantscope.runtimes.machine import NVIDIA, Machine, Runtime

# The oldest driver of each CUDA version, and the oldest GPU that it compiles for.
_DRIVERS = {12: 525, 13: 580}
_CAPABILITIES = {12: (5, 0), 13: (7, 5)}
_TO_CUDA_12 = 'pip uninstall onnxruntime-gpu cupy-cuda13x, then pip install "quantscope[cuda12]"'


@dataclass(frozen=True)
class Check:
    """A note is worth knowing, and stops nothing. `cause` names a problem for scripts."""

    subject: str
    state: Literal["ok", "note", "problem"]
    finding: str
    cure: str = ""
    cause: str = ""


def judge(machine: Machine) -> list[Check]:
    """In the order in which to put things right."""
    checks = [_runtime(machine)]
    if machine.system == "Darwin":
        checks.append(Check("Driver", "note", "macOS has no CUDA.", "Use CoreML or WebGPU."))
    else:
        checks.append(_driver(machine))
    if machine.runtime and machine.runtime.cuda:
        checks += _libraries(machine, machine.runtime)
        checks.append(_cupy(machine, machine.runtime.cuda))
    return checks + _trials(machine, {check.subject for check in checks if check.cause})


def usable_providers(machine: Machine) -> list[str]:
    working = [name for name, trial in machine.trials.items() if not trial.error]
    return ["CPU", *working] if machine.runtime else []


def _problem(subject: str, cause: str, finding: str, cure: str) -> Check:
    return Check(subject, "problem", finding, cure, cause)


def _runtime(machine: Machine) -> Check:
    subject, wheels, runtime = "ONNX Runtime", machine.wheels, machine.runtime
    listed = " and ".join(f"{name} {version}" for name, version in sorted(wheels.items()))
    usual = "onnxruntime" if machine.system == "Darwin" else "onnxruntime-gpu"
    # Keep the wheel that does more than the plain one, and its version, which suits some CUDA.
    kept = min(wheels, key=lambda name: (name != usual, name == "onnxruntime"), default=usual)
    pinned = f"{kept}=={wheels[kept]}" if wheels else kept
    reinstall = f"pip install --force-reinstall --no-deps {pinned}"
    if len(wheels) > 1:
        others = " ".join(sorted(wheels.keys() - {kept}))
        finding = f"{listed} share one folder, and overwrite each other's files."
        return _problem(subject, "two-wheels", finding, f"pip uninstall {others}, then {reinstall}")
    if runtime is None and not wheels:
        return _problem(subject, "no-runtime", "It is not installed.", f"pip install {usual}")
    if runtime is None or ("onnxruntime-gpu" in wheels and "CUDA" not in runtime.providers):
        finding = f"{listed} has lost files, as it does when another wheel shares its folder."
        return _problem(subject, "damaged-runtime", finding, reinstall)
    if "CUDA" not in runtime.providers and machine.driver:
        cure = f'pip uninstall {kept}, then pip install "quantscope[cuda]"'
        finding = f"{listed or runtime.version} is built without CUDA."
        return _problem(subject, "cpu-wheel", finding, cure)
    built = f", built for CUDA {runtime.cuda}" if runtime.cuda else ""
    return Check(subject, "ok", f"{listed or runtime.version}{built}")


def _driver(machine: Machine) -> Check:
    subject, driver = "Driver", machine.driver
    cuda = machine.runtime.cuda if machine.runtime else None
    release = f"release {_DRIVERS[cuda]} or later" if cuda in _DRIVERS else "the newest release"
    if driver is None:
        cure = (
            f"If this machine has an NVIDIA GPU, install its driver, {release}. In a container, "
            "start it with --gpus all."
        )
        return _problem(subject, "no-driver", "There is no NVIDIA driver.", cure)
    if not driver.gpus:
        if machine.visible_devices is not None and driver.error in ("", "CUDA_ERROR_NO_DEVICE"):
            finding = f"CUDA_VISIBLE_DEVICES is '{machine.visible_devices}', which leaves no GPU."
            return _problem(subject, "hidden-gpu", finding, "Unset it, or name a GPU that exists.")
        finding = f"The driver finds no GPU{f' ({driver.error})' * bool(driver.error)}."
        cure = "Restart after a driver update, and see whether nvidia-smi lists the GPU."
        return _problem(subject, "no-gpu", finding, cure)
    version = "CUDA {}.{}".format(*driver.cuda)
    if cuda and driver.cuda[0] < cuda:
        finding = f"It runs up to {version}, but ONNX Runtime is built for CUDA {cuda}."
        other = f" Or stay on CUDA 12: {_TO_CUDA_12}" if driver.cuda[0] == 12 else ""
        return _problem(subject, "old-driver", finding, f"Update the driver to {release}.{other}")
    best = max(driver.gpus, key=lambda gpu: gpu.capability)
    if best.capability < _CAPABILITIES.get(cuda or 0, (0, 0)):
        capability = "{}.{}".format(*best.capability)
        finding = f"{best.name} has compute capability {capability}, too old for CUDA {cuda}."
        cure = _TO_CUDA_12 if best.capability >= _CAPABILITIES[12] else "Use WebGPU, or the CPU."
        return _problem(subject, "old-gpu", finding, cure)
    return Check(subject, "ok", f"{', '.join(gpu.name for gpu in driver.gpus)}; up to {version}")


def _libraries(machine: Machine, runtime: Runtime) -> list[Check]:
    cuda, cudnn, tensorrt = runtime.cuda or 0, runtime.cudnn, runtime.tensorrt
    toolkit = f'pip install "onnxruntime-gpu[cuda,cudnn]=={runtime.version}"'
    parts = {"CUDA runtime": cuda, "cuBLAS": cuda, "cuRAND": 10}
    checks = [
        _library(machine, "CUDA", parts, toolkit),
        _library(
            machine, "cuDNN", {"cuDNN": cudnn}, f'pip install "nvidia-cudnn-cu{cuda}=={cudnn}.*"'
        ),
    ]
    if "TensorRT" in runtime.providers:
        cure = f'pip install "tensorrt-cu{cuda}=={tensorrt}.*" (only --provider tensorrt needs it)'
        checks.append(_library(machine, "TensorRT", {"TensorRT": tensorrt}, cure))
    return checks


def _library(machine: Machine, subject: str, needs: dict[str, int], cure: str) -> Check:
    found = {name: machine.libraries.get(name, ()) for name in needs}
    lacking = [name for name, major in needs.items() if major not in found[name]]
    if not lacking:
        return Check(subject, "ok", f"version {next(iter(needs.values()))}")
    wanted = ", ".join(f"{name} {needs[name]}" for name in lacking)
    others = ", ".join(f"{name} {major}" for name in lacking for major in found[name])
    if others:
        finding = f"ONNX Runtime needs {wanted}, but finds only {others}."
        return _problem(subject, f"wrong-{subject.lower()}", finding, cure)
    return _problem(subject, f"no-{subject.lower()}", f"Missing: {wanted}.", cure)


def _cupy(machine: Machine, cuda: int) -> Check:
    subject, wheels, right = "CuPy", machine.cupy_wheels, f"cupy-cuda{cuda}x"
    install = f'pip install "{right}[ctk]"'
    replace = f"pip uninstall {' '.join(sorted(wheels))}, then {install}"
    listed = " and ".join(f"{name} {version}" for name, version in sorted(wheels.items()))
    if not wheels:
        finding = "It is not installed, so preprocessing and statistics stay on the CPU."
        return Check(subject, "note", finding, install, "no-cupy")
    if len(wheels) > 1:
        return _problem(subject, "two-cupys", f"{listed} overwrite each other's files.", replace)
    # Plain `cupy` is conda's, or built from source, for whichever CUDA was at hand.
    if wheels.keys().isdisjoint((right, "cupy")):
        finding = f"{listed} does not match ONNX Runtime's CUDA {cuda}."
        return _problem(subject, "wrong-cupy", finding, replace)
    if machine.cupy_obstacle:
        cure = f"Put right what is listed above, then {install}"
        return _problem(subject, "broken-cupy", f"{machine.cupy_obstacle}.", cure)
    return Check(subject, "ok", listed)


def _trials(machine: Machine, faulty: set[str]) -> list[Check]:
    checks = []
    for name, trial in machine.trials.items():
        subject = f"{name} provider"
        if trial.emulated:
            finding = "It runs, on a software driver: right for accuracy, useless for speed."
            checks.append(Check(subject, "note", finding))
        elif not trial.error:
            checks.append(Check(subject, "ok", "ran a small model"))
        else:
            checks.append(_problem(subject, "provider-fails", trial.error, _cure(name, faulty)))
    return checks


def _cure(provider: str, faulty: set[str]) -> str:
    if provider in NVIDIA and faulty & {"ONNX Runtime", "Driver", "CUDA", "cuDNN", provider}:
        return "Put right what is listed above."
    if provider in NVIDIA:
        return (
            "See whether nvidia-smi shows free memory, and whether LD_LIBRARY_PATH (on Windows, "
            "PATH) leads to another copy of CUDA, cuDNN or TensorRT."
        )
    if provider == "WebGPU":
        return (
            "It needs a GPU's driver: on Linux, libvulkan1 and a Vulkan driver such as "
            'mesa-vulkan-drivers. If its package is missing, pip install "quantscope[webgpu]".'
        )
    return "Install the provider's package and its device's driver."
