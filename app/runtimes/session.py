"""One ONNX Runtime session, with its failures turned into messages."""

import re
import tempfile
import threading
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx

from quantscope.cancel import Cancel
from quantscope.errors import ModelError, ProviderError
from quantscope.graph.load import load_model
from quantscope.graph.model import Model
from quantscope.graph.operators import is_quantized
from quantscope.kernels.arrays import is_on_gpu, to_host
from quantscope.runtimes.binding import GpuBinding
from quantscope.runtimes.plugins import FATAL_ONLY, SEE_DOCTOR, runtime, without_driver_warnings
from quantscope.runtimes.providers import TENSORRT, WEBGPU, Provider, label_of
from quantscope.runtimes.trace import Kernel, kernels_by_run
from quantscope.tensors import Array

# A convolution, because cuDNN is not loaded until one runs.
_TRIAL = """
    <ir_version: 8, opset_import: ["" : 17]>
    trial (float[1, 1, 2, 2] x) => (float[1, 1, 2, 2] y) <float[1, 1, 1, 1] w = {2}> {
        y = Conv(x, w)
    }
"""


class PlacedNode(NamedTuple):
    name: str
    op_type: str
    provider: str


class Session:
    """With `trace`, the session records the kernels that it runs until `kernels` is called.

    Without `arena`, it keeps no memory between runs, which suits many small sessions.
    """

    def __init__(
        self,
        model: Model,
        provider: Provider,
        threads: int = 0,
        *,
        trace: bool = False,
        tapped: bool = False,
        arena: bool = True,
    ) -> None:
        self.name, self.provider = model.name, provider
        self._has_one_size = all(map(_is_fixed, model.inputs))
        options = session_options(model, provider, threads)
        # A planned block for each run at once only wastes memory where most tensors are outputs.
        options.enable_mem_pattern = not tapped
        options.enable_cpu_mem_arena = arena
        if trace:
            self._traces = scratch_folder()
            options.enable_profiling = True
            options.profile_file_prefix = str(Path(self._traces.name) / "trace")
        try:
            self._session = _start(model, provider, options)
        except ProviderError:
            raise
        except Exception as cause:  # The runtime's exceptions share no base class.
            if _lacks_memory(cause):
                raise ModelError(
                    f"There is not enough memory to load {model.name} on {provider.label}. "
                    "Close other programs."
                ) from cause
            check_provider(provider)
            raise ModelError(
                f"ONNX Runtime cannot load {model.name} on {provider.label}: {_reason(cause)} "
                f"{_cure(model, provider, cause)}"
            ) from cause
        self._binding = (
            GpuBinding(self._session, model, provider.device) if provider.is_nvidia else None
        )
        # Only the CPU provider is known to take calls from several threads at once.
        self._turn: AbstractContextManager[Any] = (
            nullcontext() if provider.is_cpu else threading.Lock()
        )

    def run(
        self, feeds: Mapping[str, Array], names: Sequence[str], cancel: Cancel | None = None
    ) -> dict[str, Array]:
        """Where a feed is on the GPU and the provider can share that memory, the outputs are."""
        with self.running(feeds, cancel) as (session, options):
            binding = self._binding if any(map(is_on_gpu, feeds.values())) else None
            if binding and binding.can_give(names):
                return dict(zip(names, binding.run(feeds, names, options), strict=True))
            feeds = {n: to_host(array) if is_on_gpu(array) else array for n, array in feeds.items()}
            return dict(zip(names, session.run(names, feeds, options), strict=True))

    @contextmanager
    def running(
        self, feeds: Mapping[str, Array], cancel: Cancel | None = None
    ) -> Iterator[tuple[Any, Any]]:
        """The runtime's own session and run options, with its failures turned into errors."""
        cancel = cancel or Cancel()
        options = runtime().RunOptions()
        options.log_severity_level = FATAL_ONLY
        with self._turn, cancel.interrupting(lambda: setattr(options, "terminate", True)):
            try:
                yield self._session, options
            except Exception as cause:
                cancel.check()
                raise self._failure(feeds, cause) from cause

    def kernels(self) -> Counter[str]:
        """How often each operator has run since the session began, after fusion."""
        return Counter(kernel.op_type for run in self.end_trace() for kernel in run)

    def end_trace(self) -> list[list[Kernel]]:
        """The kernels of each run so far. Later runs are not slowed by tracing."""
        with self._traces:
            return kernels_by_run(Path(self._session.end_profiling()).read_text("utf-8", "replace"))

    def placement(self) -> list[PlacedNode]:
        """The provider of each node. Empty for the CPU, and before ONNX Runtime 1.24."""
        if self.provider.is_cpu or not hasattr(self._session, "get_provider_graph_assignment_info"):
            return []
        return [
            PlacedNode(node.name, node.op_type, label_of(part.ep_name))
            for part in self._session.get_provider_graph_assignment_info()
            for node in part.get_nodes()
        ]

    def _failure(self, feeds: Mapping[str, Array], cause: Exception) -> ModelError:
        shapes = ", ".join(f"{name} {list(array.shape)}" for name, array in feeds.items())
        cure = "Check that the recipe gives a size that the model takes."
        if self._has_one_size:
            cure = "That is the size that it asks for, so the file is at fault: export it again."
        if _lacks_memory(cause):
            cure = "Memory ran out: use a smaller input, or free some."
        elif not self.provider.is_cpu:
            cure += " If it runs on the CPU, see `quantscope doctor`."
        where = "" if self.provider.is_cpu else f" with {self.provider.label}"
        return ModelError(f"{self.name} cannot run on {shapes}{where}: {_reason(cause)} {cure}")


def scratch_folder() -> tempfile.TemporaryDirectory[str]:
    """On Windows, a session that is still alive keeps its files from being removed."""
    return tempfile.TemporaryDirectory(ignore_cleanup_errors=True)


def check_provider(provider: Provider) -> None:
    """Raise unless the provider, with its options, can run the smallest of models."""
    if provider.name == TENSORRT:
        # These belong to the user's model.
        own = ("trt_int8", "trt_profile", "trt_engine_cache")
        kept = {key: value for key, value in provider.options.items() if not key.startswith(own)}
        provider = Provider(TENSORRT, kept | {"trt_engine_cache_enable": "False"})
    model = load_model(onnx.parser.parse_model(_TRIAL))
    try:
        session = _start(model, provider, session_options(model, provider, 1))
        session.run(None, {"x": np.ones((1, 1, 2, 2), np.float32)})
    except ProviderError:
        raise
    except Exception as cause:
        if "install TensorRT" in str(cause):
            raise _not_started(provider) from cause
        cure = f"Check its options. {SEE_DOCTOR}" if provider.options else SEE_DOCTOR
        raise ProviderError(
            f"The {provider.label} provider did not start: {_reason(cause)} {cure}"
        ) from cause


def _start(model: Model, provider: Provider, options: Any) -> Any:
    arguments = provider.attach(options, model)
    with without_driver_warnings() if provider.name == WEBGPU else nullcontext():
        session = runtime().InferenceSession(
            model.serialized(), options, enable_fallback=False, **arguments
        )
    # Kept only for falling back to another provider, and as large as the model.
    session._model_bytes = None
    # Older runtimes ignore the argument, and would repeat a failed run on the CPU.
    session.disable_fallback()
    if provider.name not in session.get_providers():
        raise _not_started(provider)
    return session


def _not_started(provider: Provider) -> ProviderError:
    return ProviderError(
        f"The {provider.label} provider did not start: its driver or libraries cannot be loaded. "
        + SEE_DOCTOR
    )


def session_options(model: Model, provider: Provider, threads: int) -> Any:
    options = runtime().SessionOptions()
    options.log_severity_level = FATAL_ONLY
    options.intra_op_num_threads = threads
    # An idle pool would otherwise spin on the cores that the other model needs.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    if model.folder:
        key = "session.model_external_initializers_file_folder_path"
        options.add_session_config_entry(key, model.folder)
    if not provider.is_cpu:
        options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    return options


def _is_fixed(value: onnx.ValueInfoProto) -> bool:
    dims = value.type.tensor_type.shape.dim
    return bool(dims) and all(dim.dim_value > 0 for dim in dims[1:])


def _lacks_memory(cause: Exception) -> bool:
    words = "(?i)allocate|bad.alloc|available memory|out of memory"
    return isinstance(cause, MemoryError) or bool(re.search(words, str(cause)))


def _reason(cause: Exception) -> str:
    """The runtime's message, less its error codes and the place in its source."""
    text = re.sub(r"\[ONNXRuntimeError\] : \d+ : \w+ : ", "", str(cause))
    text = re.sub(r"\S+\.(?:cc|h|cu):\d+ (?:[^()]*\((?:[^()]|\([^()]*\))*\)(?: const)?)?", "", text)
    return (" ".join(text.split())[:500].rstrip(".") or type(cause).__name__) + "."


def _cure(model: Model, provider: Provider, cause: Exception) -> str:
    if provider.name == TENSORRT and is_quantized(model):
        return "TensorRT needs Q/DQ in int8 with zero points of 0, and biases left in float."
    if model.opset < 13 and "axis" in str(cause) and "uantizeLinear" in str(cause):
        return "Per-channel scales need opset 13: convert the float model, then quantize again."
    if "output_dtype" in str(cause) and "y_zero_point" in str(cause):
        return "This is a fault of the runtime with int8 from opset 21 on: use uint8, or opset 19."
    return (
        "Export the model again, with an opset and operators that it has, or upgrade ONNX Runtime."
    )
