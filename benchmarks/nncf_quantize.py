"""Quantize one model with NNCF, and print the seconds that it took as JSON.

NNCF has an environment of its own, so this file imports nothing from the project:

    python nncf_quantize.py MODEL FEEDS.npz OUT.onnx fast|thorough

FEEDS holds one array an image, for the model's only input.
"""

import json
import os
import sys
import time

# NNCF reports its use to its makers unless this is set, and so does ONNX Runtime.
os.environ.update(NNCF_CI="1", ORT_DISABLE_TELEMETRY="1")


def main(source: str, feeds: str, destination: str, correction: str) -> None:
    import nncf
    import numpy as np
    import onnx
    import onnx.version_converter

    arrays = list(np.load(feeds).values())
    wall, processor = time.perf_counter(), time.process_time()
    model = onnx.load(source)
    if max(s.version for s in model.opset_import if not s.domain) < 13:
        # Below opset 13, NNCF would fall back to one scale for each weight tensor.
        model = onnx.version_converter.convert_version(model, 13)
    name = model.graph.input[0].name
    quantized = nncf.quantize(
        model,
        nncf.Dataset([{name: array} for array in arrays]),
        preset=nncf.QuantizationPreset.MIXED,
        subset_size=len(arrays),
        fast_bias_correction=correction == "fast",
    )
    onnx.save(quantized, destination)
    spent = {"wall": time.perf_counter() - wall, "processor": time.process_time() - processor}
    print(json.dumps(spent))


if __name__ == "__main__":
    main(*sys.argv[1:])
