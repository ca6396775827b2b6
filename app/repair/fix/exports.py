"""The chosen ranges, for tools that take a float model and a table in place of QDQ."""

import json
import struct
from typing import Any

import numpy as np

from quantscope.errors import OutputError
from quantscope.repair.fix.int8 import Quantized
from quantscope.tensors import Quantization

# TensorRT uses a cache only if this names the algorithm of the calibrator that reads it.
_TENSORRT_HEADER = "TRT-8600-EntropyCalibration2"


def tensorrt_cache(quantized: Quantized) -> bytes:
    """A tensor that is to stay wide has no line, so TensorRT leaves its layers in float."""
    lines = [_TENSORRT_HEADER]
    for site in quantized.plan.kept:
        scale = max(-site.low, site.high) / 127 or 1 / 127
        for name in site.tensors:
            if "\n" in name or "\r" in name:
                raise OutputError(
                    f"The tensor {name!r} has a line break in its name, which a TensorRT cache "
                    "cannot hold. Rename it."
                )
            lines.append(f"{name}: {struct.pack('>f', scale).hex()}")
    return "".join(f"{line}\n" for line in lines).encode()


def aimet_encodings(quantized: Quantized) -> bytes:
    """Version 0.6.1, which QNN, SNPE and AIMET all read."""
    activations = {
        name: _entries(site.quantization) for site in quantized.plan.kept for name in site.tensors
    }
    weighted = (layer for layer in quantized.layers if layer.weight)
    weights = {w.weight: _entries(quantized.fitted[w.result].quantization) for w in weighted}
    document = {"version": "0.6.1", "activation_encodings": activations, "param_encodings": weights}
    return json.dumps(document, indent=1, allow_nan=False).encode()


def _entries(quantization: Quantization) -> list[dict[str, Any]]:
    """AIMET's codes are unsigned, and stand for (code + offset) × scale."""
    offsets = quantization.code_range[0] - quantization.zero_point
    return [
        {
            "bitwidth": 8,
            "dtype": "int",
            "is_symmetric": str(quantization.dtype == "int8"),
            "min": offset * scale,
            "max": (offset + 255) * scale,
            "offset": offset,
            "scale": scale,
        }
        for scale, offset in zip(
            np.ravel(quantization.scale).tolist(), np.ravel(offsets).tolist(), strict=True
        )
    ]
