"""ONNX Runtime's static quantizer, calibrated on image files."""

import logging
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from quantscope.preprocess import fit_recipe, load_recipe, run_recipe
from quantscope.tensors import InputSpec


def quantize(reference: Path, images: Iterable[Path], recipe: str, **options: Any) -> bytes:
    """The model that `quantize_static` makes, with its defaults except for `options`."""
    from onnxruntime.quantization import quantize_static

    # Given a path, the quantizer would write a file beside it, where it may have no right to.
    model = onnx.load(reference)
    reader = _Reader(_feeds(model.graph.input[0], images, recipe))
    with tempfile.TemporaryDirectory() as folder, _quiet():
        quantized = Path(folder) / "quantized.onnx"
        quantize_static(model, quantized, reader, **options)
        return quantized.read_bytes()


def _feeds(
    described: onnx.ValueInfoProto, images: Iterable[Path], recipe: str
) -> Iterator[dict[str, np.ndarray]]:
    name = described.name
    shape = tuple(dim.dim_value or 1 for dim in described.type.tensor_type.shape.dim)
    fitted = fit_recipe(load_recipe(recipe), InputSpec(name, shape, "float32"))
    return ({name: run_recipe(fitted, image)[-1].tensor.data} for image in images)


class _Reader:
    """The quantizer's CalibrationDataReader protocol, over an iterator."""

    def __init__(self, feeds: Iterator[dict[str, np.ndarray]]) -> None:
        self._feeds = feeds

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._feeds, None)


@contextmanager
def _quiet() -> Iterator[None]:
    """Drop the advice that the quantizer gives to the root logger, and nobody else's records."""

    def is_wanted(record: logging.LogRecord) -> bool:
        return "onnxruntime" not in Path(record.pathname).parts

    root = logging.getLogger()
    # Without any handler, the first record would configure logging for the whole process.
    placeholder = logging.NullHandler()
    root.addHandler(placeholder)
    root.addFilter(is_wanted)
    try:
        yield
    finally:
        root.removeFilter(is_wanted)
        root.removeHandler(placeholder)
