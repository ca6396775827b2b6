"""Run the kernels' tests on this machine's GPU, then time the kernels.

    python benchmarks/kernels.py [--skip-tests] [--json FILE]

Needs NumPy, Pillow, numba, CuPy and pytest; quantscope need not be installed. CV-CUDA is timed
too where it can be imported. Exit codes: 0 done, 1 a test or a result was wrong, 2 no GPU.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.kernels.checkout import ROOT, make_importable

make_importable()

from quantscope.kernels import prepare_resize, resize  # noqa: E402
from quantscope.kernels.arrays import cupy, gpu_available  # noqa: E402
from quantscope.kernels.histogram import histogram  # noqa: E402
from quantscope.kernels.pixels import PixelSteps, convert_pixels  # noqa: E402
from quantscope.kernels.quantize import dequantize, quantize  # noqa: E402
from quantscope.kernels.reduce import reduce_by_magnitude  # noqa: E402
from quantscope.kernels.statistics import Statistics  # noqa: E402
from quantscope.tensors import Array, Quantization, Tensor  # noqa: E402

Work = Callable[[], object]


class ResizeCase(NamedTuple):
    """An NHWC batch, to be halved. `separate` passes it as images that each have their own size."""

    shape: tuple[int, int, int, int]
    dtype: str
    filter: str
    separate: bool = False


@dataclass(frozen=True)
class Settings:
    # The shapes for which CV-CUDA publishes PillowResize timings.
    resizes: tuple[ResizeCase, ...] = (
        ResizeCase((96, 1080, 1920, 3), "uint8", "bicubic", separate=True),
        ResizeCase((96, 1080, 1920, 3), "uint8", "bilinear"),
        ResizeCase((192, 720, 1280, 3), "uint8", "bilinear"),
        ResizeCase((64, 720, 1280, 4), "float32", "bilinear"),
    )
    # Far larger than any L2 cache, and long enough to hide the launchers' Python.
    frames: tuple[int, int, int, int] = (64, 1080, 1920, 4)
    tensor: tuple[int, int, int, int] = (64, 64, 256, 256)
    rounds: int = 7
    calls: int = 20


@dataclass(frozen=True)
class Result:
    """`share` is bytes read and written per second, as a share of what `of` names."""

    name: str
    microseconds: float
    share: float
    of: str
    goal: float
    cvcuda_microseconds: float | None = None

    def __str__(self) -> str:
        verdict = "met" if self.share >= self.goal else "missed"
        line = f"{self.name:<58} {self.microseconds:8.0f} µs {self.share:6.1%} of {self.of}"
        line += f" (goal {self.goal:.0%}: {verdict})"
        if other := self.cvcuda_microseconds:
            line += f"; CV-CUDA {other:.0f} µs, {other / self.microseconds:.2f}× as long"
        return line


def seconds_per_call(work: Work, settings: Settings) -> float:
    """The median round, by the wall clock, so that a launcher slower than its kernel shows."""
    device = cupy().cuda.Device()
    rounds = []
    for _ in range(1 + settings.rounds):
        device.synchronize()
        start = time.perf_counter()
        for _ in range(settings.calls):
            work()
        device.synchronize()
        rounds.append((time.perf_counter() - start) / settings.calls)
    return statistics.median(rounds[1:])  # the first compiles, and raises the clocks


def peak_bandwidth() -> float:
    """Bytes per second: two transfers for each tick of the memory clock, which is in kHz."""
    attributes = cupy().cuda.Device().attributes
    return 2e3 * attributes["MemoryClockRate"] * attributes["GlobalMemoryBusWidth"] / 8


def random_batch(shape: tuple[int, ...], dtype: str) -> Array:
    """One random image, repeated on the GPU."""
    rng = np.random.default_rng(0)
    one = rng.integers(0, 256, shape[1:]) if dtype == "uint8" else rng.normal(size=shape[1:])
    batch = cupy().empty(shape, dtype)
    batch[...] = cupy().asarray(one.astype(dtype))
    return batch


def cvcuda_resize(cvcuda: ModuleType, case: ResizeCase, batch: Array, out: Array) -> Work:
    form = cvcuda.Format.RGB8 if case.dtype == "uint8" else cvcuda.Format.RGBAf32
    filter = cvcuda.Interp.CUBIC if case.filter == "bicubic" else cvcuda.Interp.LINEAR
    if not case.separate:
        source, target = (cvcuda.as_tensor(array, "NHWC") for array in (batch, out))
        return lambda: cvcuda.pillowresize_into(target, source, form, filter)
    source, target = (cvcuda.ImageBatchVarShape(len(batch)) for _ in range(2))
    source.pushback([cvcuda.as_image(image, form) for image in batch])
    target.pushback([cvcuda.as_image(image, form) for image in out])
    return lambda: cvcuda.pillowresize_into(target, source, filter)


def time_resize(case: ResizeCase, settings: Settings, cvcuda: ModuleType | None) -> Result:
    count, height, width, channels = case.shape
    size = height // 2, width // 2
    batch = random_batch(case.shape, case.dtype)
    out = cupy().empty((count, *size, channels), case.dtype)
    # Both libraries are given their batches ready made.
    images, outputs = (list(batch), list(out)) if case.separate else (batch, out)
    seconds = seconds_per_call(prepare_resize(images, size, case.filter, out=outputs), settings)

    name = f"resize {'×'.join(map(str, case.shape))} {case.dtype} {case.filter}"
    name += ", separate images" * case.separate
    expected = cupy().asarray(resize(batch[0].get(), size, case.filter))
    if not (out == expected).all():
        sys.exit(f"{name}: the result differs from Pillow's.")

    other = cvcuda and 1e6 * seconds_per_call(cvcuda_resize(cvcuda, case, batch, out), settings)
    share = (batch.nbytes + out.nbytes) / seconds / peak_bandwidth()
    return Result(name, 1e6 * seconds, share, "peak", 0.45 if batch.itemsize == 1 else 0.7, other)


def other_kernels(settings: Settings) -> Iterator[tuple[str, int, Work]]:
    """Each kernel's name, the bytes that it must read and write, and a call of it."""
    frames = random_batch(settings.frames, "uint8")
    per_tensor = Quantization.of(0.02, 3)
    to_float = PixelSteps("BGRA", "RGB", divisor=255, mean=0.45, std=0.225)
    for steps in to_float, replace(to_float, quantization=per_tensor):
        out = convert_pixels(frames, steps).data
        work = partial(convert_pixels, frames, steps, out)
        yield f"pixels, BGRA to NCHW {out.dtype}", frames.nbytes + out.nbytes, work

    values = random_batch(settings.tensor, "float32")
    codes = quantize(values, per_tensor)
    both = values.nbytes + codes.nbytes
    per_channel = Quantization.of(np.linspace(0.01, 0.03, values.shape[1]), axis=1)
    yield "quantize to int8", both, partial(quantize, values, per_tensor)
    yield "quantize to int8, per channel", both, partial(quantize, values, per_channel)
    yield "dequantize int8", both, partial(dequantize, codes, per_tensor)

    reference = Tensor(values, "NCHW")
    rounded = dequantize(codes, per_tensor)
    for candidate in Tensor(codes, "NCHW", per_tensor), Tensor(rounded, "NCHW"):
        work = partial(Statistics.for_pair(reference, candidate).add, reference, candidate)
        yield f"statistics against {candidate.dtype}", values.nbytes + candidate.data.nbytes, work

    yield "histogram, 256 bins", values.nbytes, partial(histogram, values, -4, 4, 256)
    plane = values.reshape(-1, values.shape[1] * values.shape[3])
    yield "reduce 8×8", values.nbytes * 65 // 64, partial(reduce_by_magnitude, plane, 8, 8)


def copy_bandwidth(settings: Settings) -> float:
    """Bytes read and written per second by a device-to-device copy."""
    source, target = (cupy().zeros(settings.tensor, "float32") for _ in range(2))
    copy = partial(target.data.copy_from_device_async, source.data, source.nbytes)
    return 2 * source.nbytes / seconds_per_call(copy, settings)


def measure(settings: Settings, cvcuda: ModuleType | None) -> Iterator[Result]:
    for case in settings.resizes:
        yield time_resize(case, settings, cvcuda)
    copy = copy_bandwidth(settings)
    for name, moved, work in other_kernels(settings):
        seconds = seconds_per_call(work, settings)
        yield Result(name, 1e6 * seconds, moved / seconds / copy, "a copy", 0.7)


def import_cvcuda() -> ModuleType | None:
    try:
        import cvcuda
    except ImportError as error:
        print(f"CV-CUDA is not timed: {error}")
        return None
    return cvcuda


def main(arguments: list[str], settings: Settings) -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--skip-tests", action="store_true", help="only time the kernels")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the figures here")
    options = parser.parse_args(arguments)
    if not gpu_available():
        print("CuPy is missing or finds no GPU, so nothing was tested or timed.", file=sys.stderr)
        return 2
    tests = [sys.executable, "-m", "pytest", "-q", "--confcutdir=tests/kernels", "tests/kernels"]
    if not options.skip_tests and subprocess.run(tests, cwd=ROOT).returncode:
        return 1

    runtime = cupy().cuda.runtime
    gpu = runtime.getDeviceProperties(runtime.getDevice())["name"].decode()
    print(f"{gpu}, peak memory bandwidth {peak_bandwidth() / 1e9:,.0f} GB/s")
    results = []
    for result in measure(settings, import_cvcuda()):
        print(result, flush=True)
        results.append(asdict(result))
    if options.json:
        report = {"gpu": gpu, "peak_bytes_per_second": peak_bandwidth(), "results": results}
        options.json.write_text(json.dumps(report, indent=2))
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:], Settings()))
