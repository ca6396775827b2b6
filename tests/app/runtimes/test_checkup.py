import json
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import onnxruntime
import pytest

from quantscope.runtimes import machine as gathering
from quantscope.runtimes.checkup import judge, usable_providers
from quantscope.runtimes.machine import Driver, Gpu, Machine, Runtime, Trial
from tests.providers import command, obstacle

RUNTIME = Runtime("1.32.0", ("CPU", "CUDA", "TensorRT"), cuda=13)
CPU_RUNTIME = Runtime("1.32.0", ("CPU",))
DRIVER = Driver((13, 1), (Gpu("NVIDIA H100", (9, 0)),))
LIBRARIES = {
    "CUDA runtime": (13,),
    "cuBLAS": (13,),
    "cuRAND": (10,),
    "cuDNN": (9,),
    "TensorRT": (10,),
}
SOUND = Machine(
    "Linux",
    {"onnxruntime-gpu": "1.32.0"},
    RUNTIME,
    DRIVER,
    libraries=LIBRARIES,
    cupy_wheels={"cupy-cuda13x": "14.3.0"},
    trials={"CUDA": Trial(), "TensorRT": Trial()},
)


def libraries(**changed):
    return {"libraries": LIBRARIES | changed}


CAUSES = [
    ("no-driver", {"driver": None}, "release 580 or later"),
    ("old-driver", {"driver": replace(DRIVER, cuda=(12, 4))}, "quantscope[cuda12]"),
    ("no-gpu", {"driver": Driver((13, 0), error="CUDA_ERROR_UNKNOWN")}, "nvidia-smi"),
    ("hidden-gpu", {"driver": Driver((13, 0)), "visible_devices": ""}, "Unset it"),
    ("old-gpu", {"driver": Driver((13, 0), (Gpu("GTX 1080", (6, 1)),))}, "quantscope[cuda12]"),
    ("no-cuda", libraries(cuBLAS=()), "onnxruntime-gpu[cuda,cudnn]==1.32.0"),
    ("wrong-cuda", libraries(cuBLAS=(12,)), "onnxruntime-gpu[cuda,cudnn]==1.32.0"),
    ("no-cudnn", libraries(cuDNN=()), "nvidia-cudnn-cu13==9.*"),
    ("wrong-cudnn", libraries(cuDNN=(8,)), "nvidia-cudnn-cu13==9.*"),
    ("no-tensorrt", libraries(TensorRT=()), "tensorrt-cu13==10.*"),
    ("wrong-tensorrt", libraries(TensorRT=(11,)), "tensorrt-cu13==10.*"),
    (
        "two-wheels",
        {"wheels": {"onnxruntime": "1.31.0", **SOUND.wheels}, "runtime": CPU_RUNTIME},
        "uninstall onnxruntime, then pip install --force-reinstall --no-deps onnxruntime-gpu==1.32",
    ),
    ("damaged-runtime", {"runtime": None}, "--force-reinstall"),
    ("damaged-runtime", {"runtime": CPU_RUNTIME}, "--force-reinstall"),
    ("no-runtime", {"runtime": None, "wheels": {}}, "pip install onnxruntime-gpu"),
    ("cpu-wheel", {"runtime": CPU_RUNTIME, "wheels": {"onnxruntime": "1"}}, "quantscope[cuda]"),
    ("no-cupy", {"cupy_wheels": {}}, "cupy-cuda13x[ctk]"),
    ("wrong-cupy", {"cupy_wheels": {"cupy-cuda12x": "14"}}, "uninstall cupy-cuda12x, then"),
    ("two-cupys", {"cupy_wheels": {"cupy": "13", **SOUND.cupy_wheels}}, "cupy cupy-cuda13x"),
    ("broken-cupy", {"cupy_obstacle": "CuPy cannot run a kernel"}, "cupy-cuda13x[ctk]"),
    ("provider-fails", {"trials": {"CUDA": Trial("out of memory")}}, "free memory"),
    ("provider-fails", {"trials": {"WebGPU": Trial("no device")}}, "Vulkan driver"),
]


def test_a_sound_machine_has_nothing_to_cure():
    assert {check.state for check in judge(SOUND)} == {"ok"}
    assert usable_providers(SOUND) == ["CPU", "CUDA", "TensorRT"]


@pytest.mark.parametrize(("cause", "facts", "cure"), CAUSES, ids=[each[0] for each in CAUSES])
def test_each_cause_is_named_alone_with_its_cure(cause, facts, cure):
    (check,) = [check for check in judge(replace(SOUND, **facts)) if check.state != "ok"]
    assert check.cause == cause and cure in check.cure


def test_cures_follow_the_cuda_that_the_runtime_was_built_for():
    machine = replace(SOUND, runtime=replace(RUNTIME, cuda=12), **libraries(TensorRT=()))
    cures = {check.cause: check.cure for check in judge(machine) if check.cause}
    assert cures.keys() == {"wrong-cuda", "no-tensorrt", "wrong-cupy"}
    assert "tensorrt-cu12" in cures["no-tensorrt"] and '"cupy-cuda12x[ctk]"' in cures["wrong-cupy"]


def test_a_mac_is_not_told_to_install_a_driver():
    mac = Machine("Darwin", {"onnxruntime": "1.32.0"}, CPU_RUNTIME)
    assert "problem" not in {check.state for check in judge(mac)}


def test_a_provider_that_aborts_does_not_take_the_doctor_with_it(monkeypatch):
    script = "import os; os.write(2, b'Could not load libcudnn_ops'); os._exit(134)"
    monkeypatch.setattr(gathering, "_TRIAL", script)
    error = gathering.try_provider("CUDA").error
    assert error == "It crashed with status 134. Could not load libcudnn_ops"


def test_the_drivers_answers_are_read(monkeypatch):
    def answer(value):
        def call(place, *_):
            getattr(place, "_obj", place).value = value

        return staticmethod(call)

    class Library:
        cuInit = staticmethod(lambda flags: 0)
        cuDriverGetVersion, cuDeviceGetCount = answer(12080), answer(1)
        cuDeviceGet, cuDeviceGetName = answer(0), answer(b"T4")

        def cuDeviceGetAttribute(self, place, attribute, device):
            place._obj.value = {75: 7, 76: 5}[attribute]

    monkeypatch.setattr(gathering.ctypes, "CDLL", lambda name: Library())
    assert gathering._driver() == Driver((12, 8), (Gpu("T4", (7, 5)),))


def test_the_command_examines_this_machine(tmp_path, monkeypatch, capfd):
    second = tmp_path / "onnxruntime_directml-1.0.dist-info"
    second.mkdir()
    (second / "METADATA").write_text("Name: onnxruntime-directml\nVersion: 1.0\n")
    (second / "RECORD").write_text("onnxruntime/__init__.py,,\n")
    (tmp_path / "onnxruntime").symlink_to(Path(onnxruntime.__file__).parent)
    monkeypatch.syspath_prepend(tmp_path)
    code = command("doctor", "--provider", "webgpu", "--json", tmp_path / "doctor.json")
    assert code == bool(obstacle("webgpu"))
    report = json.loads((tmp_path / "doctor.json").read_text())
    wheel = onnxruntime.package_name
    assert report["machine"]["wheels"] == {wheel: version(wheel), "onnxruntime-directml": "1.0"}
    assert report["checks"][0]["cause"] == "two-wheels"
    assert ("CUDA" in report["usable"]) == (not obstacle("cuda"))
    printed, errors = capfd.readouterr()
    assert "Cure: pip uninstall" in printed and not errors.strip()
