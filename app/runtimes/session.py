"""One ONNX Runtime session, with its failures turned into messages."""

import re
import tempfile
import threading
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import onnxruntime

from quantscope.cancel import Cancel
from quantscope.errors import ModelError, ProviderError
from quantscope.graph.load import load_model
from quantscope.graph.model import Model
from quantscope.runtimes.providers import Provider, label_of
from quantscope.tensors import Array

_FATAL_ONLY = 4


class PlacedNode(NamedTuple):
    name: str
    op_type: str
    provider: str


class Session:
    """With `trace`, the session records the kernels that it runs until `kernels` is called."""

    def __init__(
        self, model: Model, provider: Provider, threads: int = 0, *, trace: bool = False
    ) -> None:
        self.name, self.provider = model.name, provider
        options = _options(model, provider, threads)
        if trace:
            self._traces = tempfile.TemporaryDirectory()
            options.enable_profiling = True
            options.profile_file_prefix = str(Path(self._traces.name) / "trace")
        arguments = provider.attach(options)
        try:
            self._session = onnxruntime.InferenceSession(
                model.serialized(), options, enable_fallback=False, **arguments
            )
        except Exception as cause:  # The runtime's exceptions share no base class.
            raise ModelError(
                f"ONNX Runtime cannot load {model.name} on {provider.label}: {_reason(cause)} "
                f"{_cure(model, cause)}"
            ) from cause
        # Kept only for falling back to another provider, and as large as the model.
        self._session._model_bytes = None
        if provider.name not in self._session.get_providers():
            raise ProviderError(
                f"The {provider.label} provider did not start: its driver or libraries are "
                "missing. Install them, or use the CPU provider."
            )
        # Only the CPU provider is known to take calls from several threads at once.
        self._turn: AbstractContextManager[Any] = (
            nullcontext() if provider.is_cpu else threading.Lock()
        )

    def run(
        self, feeds: Mapping[str, Array], names: Sequence[str], cancel: Cancel | None = None
    ) -> dict[str, Array]:
        cancel = cancel or Cancel()
        options = onnxruntime.RunOptions()
        options.log_severity_level = _FATAL_ONLY
        with self._turn, cancel.interrupting(lambda: setattr(options, "terminate", True)):
            try:
                return dict(zip(names, self._session.run(names, feeds, options), strict=True))
            except Exception as cause:
                cancel.check()
                shapes = ", ".join(f"{name} {list(array.shape)}" for name, array in feeds.items())
                raise ModelError(
                    f"{self.name} cannot run on {shapes}: {_reason(cause)} "
                    "Check that the recipe gives a size that the model takes."
                ) from cause

    def kernels(self) -> Counter[str]:
        """How often each operator has run since the session began, after fusion."""
        with self._traces:
            trace = Path(self._session.end_profiling()).read_text("utf-8", "replace")
        # The runtime does not escape node names, so its trace is not always valid JSON.
        return Counter(re.findall(r'"op_name" *: *"(\w+)"', trace))

    def placement(self) -> list[PlacedNode]:
        """The provider of each node. Empty for the CPU, and before ONNX Runtime 1.24."""
        if self.provider.is_cpu or not hasattr(self._session, "get_provider_graph_assignment_info"):
            return []
        return [
            PlacedNode(node.name, node.op_type, label_of(part.ep_name))
            for part in self._session.get_provider_graph_assignment_info()
            for node in part.get_nodes()
        ]


def simplified(model: Model) -> Model:
    """The graph, less its weights, as the runtime has it just before it fuses integer kernels."""
    options = _options(model, Provider(), 1)
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    with tempfile.TemporaryDirectory() as folder:
        options.optimized_model_filepath = str(Path(folder) / "simplified.onnx")
        content = model.without_weights().SerializeToString()
        try:
            onnxruntime.InferenceSession(content, options, providers=[Provider().name])
        except Exception:
            # Some operators insist on constant weights. Taps are checked by running them anyway.
            return model
        return load_model(options.optimized_model_filepath)


def _options(model: Model, provider: Provider, threads: int) -> Any:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _FATAL_ONLY
    options.intra_op_num_threads = threads
    # An idle pool would otherwise spin on the cores that the other model needs.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    if model.folder:
        key = "session.model_external_initializers_file_folder_path"
        options.add_session_config_entry(key, model.folder)
    if not provider.is_cpu:
        options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    return options


def _reason(cause: Exception) -> str:
    """The runtime's message, less its error codes and the place in its source."""
    text = re.sub(r"\[ONNXRuntimeError\] : \d+ : \w+ : ", "", str(cause))
    text = re.sub(r"\S+\.(?:cc|h|cu):\d+ (?:[^()]*\((?:[^()]|\([^()]*\))*\)(?: const)?)?", "", text)
    return " ".join(text.split())[:500].rstrip(".") + "."


def _cure(model: Model, cause: Exception) -> str:
    if model.opset < 13 and "axis" in str(cause) and "uantizeLinear" in str(cause):
        return "Per-channel scales need opset 13: convert the float model, then quantize again."
    return "Export the model again, with an opset and operators that this runtime has."
