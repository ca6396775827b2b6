"""NVRTC compiles every kernel, for the oldest GPU that it knows and for Hopper, without spills.

By default this takes each kernel's most demanding instances. QUANTSCOPE_ALL_KERNELS=1 takes all.
"""

import itertools
import os

import numpy as np
import pytest

from quantscope.kernels.launch import instance
from quantscope.kernels.resize_checks import DTYPES
from tests.kernels.checkout import ROOT
from tests.kernels.nvrtc import compile_kernels

DEMANDING = {
    "resize_bytes.cu": ["resize_bytes<u8, 3>", "resize_bytes<i8, 4>"],
    "resize.cu": [
        "resize_fused<float, 4, 16>",
        "resize_fused<i16, 4, 2>",
        "resize_fused<int, 3, 4>",
        "resize_pass<u8, 4, 1>",
        "resize_nearest<float, 4, 4>",
    ],
    "pixels.cu": ["convert_pixels<u32, 4, 4, 0>", "convert_pixels<u16, 3, 3, 1>"],
    "quantize.cu": ["quantize<i8, 0>", "quantize<int, 2>", "dequantize<i8, 1>"],
    "statistics.cu": ["accumulate<i8, 4>", "accumulate<float, 4>", "accumulate<u16, 1>"],
    "histogram.cu": ["histogram<0>", "histogram<1>"],
    "reduce.cu": ["reduce_by_magnitude<1>", "reduce_by_magnitude<4>"],
}


def all_instances():
    types = [np.dtype(name) for name in DTYPES]
    codes, channels = types[:-1], (1, 2, 3, 4)
    alignments = [(1, 1), (2, 1), (2, 2), (3, 1), (4, 1), (4, 4)]  # channels, elements
    pixels = [(t, count, t.itemsize * elements) for t in types for count, elements in alignments]
    widths = [np.dtype(f"u{size}") for size in (1, 2, 4)]
    orders = [(1, 1), *itertools.product((1, 3, 4), (3, 4))]
    parameters = {
        ("resize_bytes.cu", "resize_bytes"): itertools.product(types[:2], channels),
        ("resize.cu", "resize_fused"): [p for p in pixels if p[0].itemsize > 1],
        ("resize.cu", "resize_pass"): pixels,
        ("resize.cu", "resize_nearest"): pixels,
        ("pixels.cu", "convert_pixels"): [
            (t, *o, p) for t in widths for o in orders for p in (0, 1)
        ],
        ("quantize.cu", "quantize"): itertools.product(codes, range(3)),
        ("quantize.cu", "dequantize"): itertools.product(codes, range(3)),
        ("statistics.cu", "accumulate"): itertools.product(types, (1, 4)),
    }
    found = {file: set(expressions) for file, expressions in DEMANDING.items()}
    for (file, template), each in parameters.items():
        found[file].update(instance(template, *values) for values in each)
    return found


@pytest.fixture(scope="module")
def nvrtc():
    module = pytest.importorskip("cuda.bindings.nvrtc", reason="cuda-bindings is not installed")
    try:
        module.nvrtcVersion()
    except RuntimeError as error:
        pytest.skip(f"NVRTC cannot be loaded: {error}")
    return module


@pytest.mark.parametrize("architecture", ["sm_75", "sm_90"])
@pytest.mark.parametrize("file", sorted(path.name for path in ROOT.glob("resources/kernels/*.cu")))
def test_kernels_compile_cleanly_and_stay_in_registers(nvrtc, file, architecture):
    expressions = (all_instances() if os.environ.get("QUANTSCOPE_ALL_KERNELS") else DEMANDING)[file]
    compiled = compile_kernels(nvrtc, file, sorted(expressions), architecture)
    assert len(compiled.figures("registers")) == len(expressions)
    for label in ("bytes spill stores", "bytes spill loads", "bytes stack frame"):
        assert set(compiled.figures(label)) == {0}, compiled.report
    assert "warning" not in compiled.report
    if file == "resize.cu":
        # Pillow rounds each product. A product without a rounding mode could be fused later.
        assert "mul.rn.f64" in compiled.ptx
        assert "fma.rn.f64" not in compiled.ptx and "mul.f64" not in compiled.ptx
