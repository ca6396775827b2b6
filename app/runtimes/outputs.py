"""A model's outputs for a picture, on the CPU, whatever else the model takes."""

from collections.abc import Callable, Mapping

import numpy as np

from quantscope.graph.encodings import stated_encoding
from quantscope.graph.half import uses_half, widened
from quantscope.graph.model import Model
from quantscope.kernels.quantize import real_values
from quantscope.runtimes.inputs import input_specs
from quantscope.runtimes.providers import Provider
from quantscope.runtimes.session import Session
from quantscope.runtimes.tflite_source import TfliteSource, is_tflite
from quantscope.tensors import Tensor


class OutputRunner:
    """fp16 is simulated with its rounding. Inputs that are not given are filled with ones."""

    def __init__(self, model: Model) -> None:
        self._model, self._specs = model, input_specs(model)
        self._run: Callable[[dict[str, np.ndarray]], Mapping[str, object]]
        if model.path and is_tflite(model.path):
            self._run = TfliteSource(model.path).outputs
            return
        session = Session(
            widened(model, keep_rounding=True) if uses_half(model) else model, Provider()
        )
        self._run = lambda feeds: session.run(feeds, model.outputs)

    def real_outputs(self, pictures: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Dequantized. A model with a fixed batch gets each picture in every place."""
        feeds = {}
        for spec in self._specs:
            array = pictures.get(spec.name)
            if array is None:
                array = np.ones([size or 1 for size in spec.shape], spec.dtype)
            elif spec.layout.startswith("N"):
                array = array.repeat(spec.shape[0] or 1, axis=0)
            dtype = "float32" if spec.dtype == "float16" else spec.dtype
            feeds[spec.name] = np.ascontiguousarray(array, dtype)
        outputs = self._run(feeds)
        return {
            name: self._real(name, array)
            for name, array in outputs.items()
            if isinstance(array, np.ndarray) and array.dtype.kind in "biuf"
        }

    def _real(self, name: str, array: np.ndarray) -> np.ndarray:
        encoding = stated_encoding(self._model, name) if array.dtype.kind != "f" else None
        if encoding and encoding.fixed:
            return real_values(Tensor(array, "", encoding.quantization({}, array.ndim)))
        return array.astype(np.float64) if array.dtype.kind != "f" else array
