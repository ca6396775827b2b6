"""The benchmark's logic, at sizes that the shim can run."""

import json
import subprocess
import sys
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest

from benchmarks import kernels as benchmark
from tests.kernels.checkout import ROOT

FULL = benchmark.Settings()
TINY = benchmark.Settings(
    tuple(case._replace(shape=(2, 8, 12, case.shape[3])) for case in FULL.resizes),
    frames=(2, 8, 8, 4),
    tensor=(2, 4, 8, 8),
    rounds=1,
    calls=1,
)


def test_shares_are_bytes_over_time_and_bandwidth(shim, monkeypatch, tmp_path, capsys):
    ticks = iter(range(10**6))  # every round takes a second
    monkeypatch.setattr(benchmark, "time", SimpleNamespace(perf_counter=ticks.__next__))
    cvcuda = MagicMock()
    monkeypatch.setitem(sys.modules, "cvcuda", cvcuda)

    assert benchmark.main(["--skip-tests", "--json", str(tmp_path / "out.json")], TINY) == 0

    report = json.loads((tmp_path / "out.json").read_text())
    shares = {result["name"]: result["share"] for result in report["results"]}
    assert len(report["results"]) == 13
    assert report["peak_bytes_per_second"] == 16e6
    assert shares["resize 2×8×12×4 float32 bilinear"] == (3072 + 768) / 16e6
    assert shares["dequantize int8"] == 5 / 8
    assert cvcuda.pillowresize_into.call_count == 2 * 4
    assert capsys.readouterr().out.count("1.00× as long") == 4


def test_a_wrong_resize_is_not_reported_as_a_time(shim, monkeypatch):
    monkeypatch.setattr(benchmark, "prepare_resize", lambda *arguments, **options: list)
    with pytest.raises(SystemExit, match="differs from Pillow"):
        benchmark.time_resize(TINY.resizes[0], TINY, None)


def test_failed_tests_stop_the_run(shim, monkeypatch):
    monkeypatch.setattr(subprocess, "run", lambda *_, **__: SimpleNamespace(returncode=1))
    assert benchmark.main([], TINY) == 1


def test_without_a_gpu_it_says_so_and_has_loaded_nothing_heavy():
    heavy = "onnx onnxruntime cv2 PyQt6 msgspec typer rich ml_dtypes hypothesis cupy"
    script = (
        f"import runpy, sys; sys.modules.update(dict.fromkeys({heavy.split()}));"
        "runpy.run_path('benchmarks/kernels.py', run_name='__main__')"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 2
    assert "finds no GPU" in done.stderr
