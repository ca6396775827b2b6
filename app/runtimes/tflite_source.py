"""A TFLite model on LiteRT, giving the tensors asked of it."""

import struct
import threading
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from quantscope.cancel import Cancel
from quantscope.errors import ModelError
from quantscope.files import mistake
from quantscope.graph.flow import Flow, Probe
from quantscope.graph.load import ModelSource, load_model
from quantscope.graph.model import Model
from quantscope.graph.operators import is_quantized
from quantscope.kernels.arrays import to_host
from quantscope.runtimes.inputs import input_specs
from quantscope.runtimes.onnx_source import Feeds, RunInfo, fidelity_of
from quantscope.runtimes.plugins import without_driver_warnings
from quantscope.runtimes.providers import Provider
from quantscope.runtimes.tflite_rehearsal import crashes
from quantscope.tensors import Tensor


def is_tflite(path: Path) -> bool:
    try:
        with path.open("rb") as stream:
            return stream.read(8)[4:] == b"TFL3" or path.suffix.lower() == ".tflite"
    except OSError:
        return False


def load_either(source: ModelSource) -> Model:
    """An ONNX model, or a TFLite model's outline, which says what it takes but cannot be run."""
    if isinstance(source, str | Path) and is_tflite(Path(source)):
        return TfliteSource(Path(source)).model
    return load_model(source)


class TfliteSource:
    """It runs on the CPU with LiteRT's default kernels, as an application's interpreter would."""

    def __init__(self, path: Path, threads: int = 1) -> None:
        if message := mistake(path, "a TFLite model"):
            raise ModelError(message)
        if find_spec("ai_edge_litert") is None:
            raise ModelError(
                f"{path} is a TFLite model, which needs LiteRT. "
                "Install it with: pip install 'quantscope[tflite]'"
            )
        from quantscope.runtimes.tflite_outline import Outline

        self._path, self._threads, self._lock = path, threads, threading.Lock()
        with self._explained("is not a whole TFLite model", "Copy or convert it again"):
            self._content = path.read_bytes()
            # LiteRT verifies the file, which the schema's reader does not.
            self._tapped = self._interpreter(tapped=True)
            self._outline = Outline(self._content, path)
        self.model, self.provider = self._outline.model, Provider()
        self.flow = Flow(self.model)
        self.inputs = input_specs(self.model)
        self.info = RunInfo(path.name, "LiteRT", "")
        self._untouched: Any = None

    def open(self, probes: Sequence[Probe], feeds: Feeds, cancel: Cancel, *, check: bool) -> None:
        """Expose these tensors. Keeping them can change the kernels, so this always checks."""
        self._probes = [probe for probe in probes if probe.name in self._outline.indices]
        untouched = self._plain_interpreter(feeds)
        expected = self._invoke(untouched, feeds, self.model.outputs, cancel)
        found = self._invoke(self._tapped, feeds, self.model.outputs, cancel)
        self.info = replace(self.info, fidelity=fidelity_of(expected, found))
        self._untouched = untouched if self.info.fidelity == "changed" else None

    def run(self, feeds: Feeds, cancel: Cancel) -> dict[str, Tensor]:
        """The exposed tensors. Threads take turns, as an interpreter holds one input's state."""
        arrays = self._invoke(self._tapped, feeds, [p.name for p in self._probes], cancel)
        if self._untouched:
            arrays |= self._invoke(self._untouched, feeds, self.model.outputs, cancel)
        tensors = {}
        for probe in self._probes:
            array = arrays.get(probe.name)
            if array is not None and array.dtype.kind in "biuf":
                encoding = probe.encoding
                quantization = encoding.quantization({}, array.ndim) if encoding else None
                layout = self._outline.layouts.get(probe.name, "")
                tensors[probe.name] = Tensor(array, layout, quantization)
        return tensors

    def outputs(self, feeds: Feeds) -> dict[str, np.ndarray]:
        """As an application gets them. This needs no `open`."""
        return self._invoke(self._plain_interpreter(feeds), feeds, self.model.outputs, Cancel())

    def dtype_of(self, probe: Probe) -> str:
        return self._outline.dtypes.get(probe.name, "")

    def _plain_interpreter(self, feeds: Feeds) -> Any:
        if is_quantized(self.model) and crashes(self._content):
            raise ModelError(
                f"{self._path} crashes LiteRT, as a damaged file does, or a layer whose scale is "
                "near zero. Convert it again, calibrating on real images."
            )
        interpreter = self._interpreter(tapped=False)
        # LiteRT announces its delegate, past every log level.
        with without_driver_warnings(), self._running():
            self._allocate(interpreter, feeds)
        return interpreter

    def _interpreter(self, *, tapped: bool) -> Any:
        from ai_edge_litert.interpreter import Interpreter

        # It warns that keeping every tensor takes memory and is meant for debugging.
        warnings.filterwarnings("ignore", ".*experimental_preserve_all_tensors", UserWarning)
        return Interpreter(
            model_content=self._content,
            num_threads=self._threads,
            experimental_preserve_all_tensors=tapped,
        )

    def _invoke(
        self, interpreter: Any, feeds: Feeds, names: Iterable[str], cancel: Cancel
    ) -> dict[str, np.ndarray]:
        indices = self._outline.indices
        with self._lock, self._running():
            cancel.check()
            self._allocate(interpreter, feeds)
            for name, array in feeds.items():
                interpreter.set_tensor(indices[name], to_host(array))
            interpreter.invoke()
            stored = (name for name in names if name in indices)
            return {n: a for n in stored if (a := _held(interpreter, indices[n])) is not None}

    def _allocate(self, interpreter: Any, feeds: Feeds) -> None:
        shapes = {d["index"]: tuple(d["shape"]) for d in interpreter.get_input_details()}
        for name, array in feeds.items():
            if shapes[index := self._outline.indices[name]] != array.shape:
                interpreter.resize_tensor_input(index, array.shape)
        interpreter.allocate_tensors()

    def _running(self) -> AbstractContextManager[None]:
        return self._explained("cannot run on LiteRT", "Convert it again, with built-in ops only")

    @contextmanager
    def _explained(self, fault: str, cure: str) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, RuntimeError, TypeError, LookupError, struct.error) as cause:
            detail = " ".join(str(cause).split())[:200]
            raise ModelError(f"{self._path} {fault} ({detail}). {cure}.") from cause


def _held(interpreter: Any, index: int) -> np.ndarray | None:
    """None for a tensor that a delegate keeps to itself."""
    try:
        return interpreter.get_tensor(index)
    except ValueError:
        return None
