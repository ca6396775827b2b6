"""Memory over ten times the images, and what a Dask cluster's scheduler and client cost an image.

    python benchmarks/large_sets.py

The cluster is two one-thread workers on loopback. Needs the extras `cluster` and `test`.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import distributed
import psutil

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benchmarks import models
from benchmarks.compare import VALIDATION, run
from quantscope import Comparison


def repeated(folder: Path, times: int) -> Path:
    for copy in range(times):
        for image in VALIDATION.iterdir():
            (folder / f"{copy}_{image.name}").write_bytes(image.read_bytes())
    return folder


def memory(pair: list[Path], folder: Path) -> None:
    for count in (336, 3360):
        figures = run("quantscope", pair, count, folder)
        print(f"{count:,} images: {figures['bytes'] / 1e6:.0f} MB, {figures['seconds']:.1f} s")


def cluster(name: str, pair: list[Path], folder: Path, counts: tuple[int, int]) -> None:
    """Processor time per extra image. The scheduler has a process of its own, to be counted."""
    quiet = {"stderr": subprocess.DEVNULL, "stdout": subprocess.DEVNULL}
    dask, file = [sys.executable, "-m", "dask"], folder / "scheduler.json"
    local = ["--host", "127.0.0.1", "--no-dashboard", "--scheduler-file", str(file)]
    free_port = ["--port", "0", "--dashboard-address", "127.0.0.1:0"]
    processes = [psutil.Popen([*dask, "scheduler", *local, *free_port], **quiet)]
    processes += [
        psutil.Popen([*dask, "worker", *local, "--nthreads", "1", "--no-nanny"], **quiet)
        for _ in range(2)
    ]
    try:
        with distributed.Client(scheduler_file=str(file), timeout=60) as client:
            client.wait_for_workers(2, 60)
            address = client.scheduler.address
        comparison = Comparison(*pair, recipe="timm")
        comparison.measure(folder, limit=8, scheduler=address)
        spent = []
        for count in counts:
            before = [time.process_time(), *(sum(p.cpu_times()[:2]) for p in processes)]
            comparison.measure(folder, limit=count, scheduler=address)
            after = [time.process_time(), *(sum(p.cpu_times()[:2]) for p in processes)]
            spent.append([end - start for start, end in zip(before, after, strict=True)])
    finally:
        for process in processes:
            process.kill()
        file.unlink(missing_ok=True)
    client_ms, scheduler_ms, *workers = (
        1e3 * (many - few) / (counts[1] - counts[0]) for few, many in zip(*spent, strict=True)
    )
    worker_ms = sum(workers)
    print(
        f"{name}: ms an image: worker {worker_ms:.1f}, scheduler {scheduler_ms:.2f}, client "
        f"{client_ms:.2f}; one run feeds {worker_ms / max(client_ms, scheduler_ms):.0f} workers"
    )


def main() -> None:
    mobilenet = [models.mobilenetv3(), models.mobilenetv3_int8()]
    with tempfile.TemporaryDirectory() as name:
        folder = repeated(Path(name), 10)
        memory(mobilenet, folder)
        cluster("MobileNetV3", mobilenet, folder, (300, 1900))
        cluster("ResNet-50", [models.resnet50(), models.resnet50_int8()], folder, (160, 416))


if __name__ == "__main__":
    main()
