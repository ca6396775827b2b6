"""One way of comparing two models on some images, timed in a process of its own.

    python benchmarks/compare_contenders.py NAME REFERENCE CANDIDATE FOLDER COUNT

Prints the seconds taken, imports aside, and the process's peak memory. Needs Linux or macOS.
"""

import json
import logging
import os
import resource
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime
from PIL import Image

Work = Callable[[str, str, list[Path]], None]

MEAN, DEVIATION = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])


def feeds(path: Path) -> dict[str, np.ndarray]:
    """timm's preprocessing, as a user of the other tools writes it."""
    image = Image.open(path).convert("RGB")
    width, height = (int(256 * side / min(image.size)) for side in image.size)
    left, top = round((width - 224) / 2), round((height - 224) / 2)
    image = image.resize((width, height), Image.Resampling.BICUBIC)
    pixels = np.asarray(image.crop((left, top, left + 224, top + 224)), np.float32)
    return {"input": ((pixels / 255 - MEAN) / DEVIATION).transpose(2, 0, 1)[None].copy()}


def floor(workers: int) -> Work:
    def work(reference: str, candidate: str, images: list[Path]) -> None:
        options = onnxruntime.SessionOptions()
        # Without this, the idle session's threads spin and make the floor look higher.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        options.intra_op_num_threads = int(workers > 1)
        sessions = [
            onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
            for model in (reference, candidate)
        ]

        def both(path: Path) -> None:
            inputs = feeds(path)
            for session in sessions:
                session.run(None, inputs)

        with ThreadPoolExecutor(workers) as pool:
            list(pool.map(both, images))

    return work


def quantscope() -> Work:
    import numba  # noqa: F401 (imports are not timed)

    from quantscope import Comparison
    from quantscope.compare.document import as_json

    def work(reference: str, candidate: str, images: list[Path]) -> None:
        as_json(Comparison(reference, candidate, recipe="timm").measure(images))

    return work


def qdq_loss_debug() -> Work:
    from onnxruntime.quantization import CalibrationDataReader
    from onnxruntime.quantization import qdq_loss_debug as debug

    class Reader(CalibrationDataReader):
        def __init__(self, images: list[Path]) -> None:
            self._feeds = map(feeds, images)

        def get_next(self) -> dict[str, np.ndarray] | None:
            return next(self._feeds, None)

    def work(reference: str, candidate: str, images: list[Path]) -> None:
        activations = []
        with tempfile.TemporaryDirectory() as folder:
            for model in (candidate, reference):
                augmented = str(Path(folder) / "augmented.onnx")
                debug.modify_model_output_intermediate_tensors(model, augmented)
                activations.append(debug.collect_activations(augmented, Reader(images)))
        errors = debug.compute_activation_error(debug.create_activation_matching(*activations))
        assert any("xmodel_err" in each for each in errors.values())

    return work


def polygraphy() -> Work:
    from polygraphy import constants
    from polygraphy.backend.onnx import BytesFromOnnx, ModifyOutputs, OnnxFromPath
    from polygraphy.backend.onnxrt import OnnxrtRunner, SessionFromOnnx
    from polygraphy.comparator import Comparator, SimpleCompareFunc
    from polygraphy.logger import G_LOGGER

    G_LOGGER.module_severity = G_LOGGER.CRITICAL

    def runner(model: str) -> OnnxrtRunner:
        marked = ModifyOutputs(OnnxFromPath(model), outputs=constants.MARK_ALL)
        return OnnxrtRunner(SessionFromOnnx(BytesFromOnnx(marked), ["cpu"]), name=model)

    def loader(images: list[Path]) -> Iterator[dict[str, np.ndarray]]:
        yield from map(feeds, images)

    def work(reference: str, candidate: str, images: list[Path]) -> None:
        results = Comparator.run([runner(reference), runner(candidate)], loader(images))
        Comparator.compare_accuracy(results, compare_func=SimpleCompareFunc())

    return work


CONTENDERS: dict[str, Callable[[], Work]] = {
    "floor": lambda: floor(1),
    "floor, an image a core": lambda: floor(os.cpu_count() or 1),
    "quantscope": quantscope,
    "qdq_loss_debug": qdq_loss_debug,
    "Polygraphy": polygraphy,
}


def main(name: str, reference: str, candidate: str, folder: str, count: str) -> None:
    logging.disable(logging.WARNING)
    onnxruntime.set_default_logger_severity(3)
    work, images = CONTENDERS[name](), sorted(Path(folder).iterdir())[: int(count)]
    start = time.perf_counter()
    work(reference, candidate, images)
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(
        json.dumps({"seconds": seconds, "bytes": peak * (1 if sys.platform == "darwin" else 1024)})
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
