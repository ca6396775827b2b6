"""Timing one model on one provider at one shape."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from time import perf_counter
from typing import NamedTuple, Self, TypeVar

import numpy as np
from onnx import NodeProto, TensorProto

from quantscope.cancel import Cancel
from quantscope.graph.model import Model
from quantscope.graph.operators import WEIGHTED, is_integer_kernel, is_quantized, kind_of
from quantscope.runtimes.precision import Deployment
from quantscope.runtimes.providers import CUDA, TENSORRT, WEBGPU, Provider
from quantscope.runtimes.session import PlacedNode, Session
from quantscope.runtimes.trace import Kernel

Feeds = Mapping[str, np.ndarray]
Outcome = TypeVar("Outcome")

QUANTIZERS = ("QuantizeLinear", "DynamicQuantizeLinear")
CONVERSIONS = (*QUANTIZERS, "DequantizeLinear")

_MEMORY = {CUDA: "cuda", TENSORRT: "cuda", WEBGPU: "webgpu"}
_LEAST_RUNS, _MOST_TRACED, _MOST_SPLIT = 5, 15, 50


class Spread(NamedTuple):
    """Seconds: the median, and the 10th and 90th percentiles."""

    median: float
    low: float
    high: float
    runs: int

    @classmethod
    def of(cls, seconds: Sequence[float]) -> Self:
        median, low, high = np.percentile(seconds, (50, 10, 90)).tolist()
        return cls(median, low, high, len(seconds))


class Split(NamedTuple):
    """Median seconds. `compute` includes the copies between providers inside the graph."""

    upload: float
    compute: float
    download: float


@dataclass(frozen=True, eq=False)
class Timing:
    """`steady` goes from host arrays to host arrays. `kernels` are one run's, with median times.

    `build` is the session's creation. TensorRT builds its engine there, or where a size is free in
    `first_run`. `split` is None where there is no device memory that can be named.
    """

    model: str
    provider: Provider
    precision: str
    shapes: Mapping[str, tuple[int, ...]]
    build: float
    first_run: float
    steady: Spread
    split: Split | None = None
    nodes: tuple[PlacedNode, ...] = ()
    kernels: tuple[Kernel, ...] = ()
    quantized: bool = False
    quantized_inputs: int = 0
    emulated: bool = False
    signed_on_x86: bool = False

    @property
    def nodes_by_provider(self) -> Counter[str]:
        return Counter(node.provider for node in self.nodes)

    @property
    def fallback(self) -> list[PlacedNode]:
        return [node for node in self.nodes if node.provider != self.provider.label]

    @property
    def copies(self) -> int:
        return sum(kernel.op_type.startswith("Memcpy") for kernel in self.kernels)

    @property
    def unfused_pairs(self) -> int:
        """Places where integers became floats and had to be quantized again."""
        quantizers = sum(kernel.op_type in QUANTIZERS for kernel in self.kernels)
        return max(quantizers - self.quantized_inputs, 0)

    @property
    def integer_layers(self) -> list[Kernel]:
        return [kernel for kernel in self._layers if is_integer_kernel(kernel.op_type)]

    @property
    def float_layers(self) -> list[Kernel]:
        return [kernel for kernel in self._layers if not is_integer_kernel(kernel.op_type)]

    def share(self, kernels: Sequence[Kernel]) -> float:
        total = sum(kernel.seconds for kernel in self.kernels)
        return sum(kernel.seconds for kernel in kernels) / total if total else 0.0

    @property
    def _layers(self) -> list[Kernel]:
        """Convolutions and matrix products."""
        return [k for k in self.kernels if kind_of(NodeProto(op_type=k.op_type)) in WEIGHTED]


def time_model(
    deployment: Deployment, feeds: Feeds, seconds: float, threads: int, cancel: Cancel
) -> Timing:
    """One session serves throughout, so an engine is built once. Tracing ends before timing."""
    model, provider, note = deployment
    if provider.name == TENSORRT:
        provider = provider.with_defaults(trt_engine_cache_enable="False")
    start = perf_counter()
    session = Session(model, provider, threads, trace=True)
    build = perf_counter() - start

    def run() -> float:
        with session.running(feeds, cancel) as (inner, options):
            start = perf_counter()
            inner.run(None, feeds, options)
            return perf_counter() - start

    first_run = run()
    _repeat(run, seconds / 2, _MOST_TRACED)
    kernels = _typical(session.end_trace()[1:])
    steady = Spread.of(_repeat(run, seconds))
    split = None
    if provider.name in _MEMORY and _gives_tensors(model):
        parts = _repeat(lambda: _split_run(session, feeds, cancel), seconds / 2, _MOST_SPLIT)
        split = Split(*np.median(parts, axis=0).tolist())
    return Timing(
        model.name,
        deployment.provider,
        note,
        {name: array.shape for name, array in feeds.items()},
        build,
        first_run,
        steady,
        split,
        tuple(session.placement() or (PlacedNode(*kernel[:3]) for kernel in kernels)),
        kernels,
        is_quantized(model),
        _quantized_inputs(model),
        provider.is_emulated,
        provider.is_x86 and _has_signed_activations(model),
    )


def _repeat(measure: Callable[[], Outcome], seconds: float, most: int = 100_000) -> list[Outcome]:
    end = perf_counter() + seconds
    outcomes: list[Outcome] = []
    while len(outcomes) < _LEAST_RUNS or (perf_counter() < end and len(outcomes) < most):
        outcomes.append(measure())
    return outcomes


def _typical(runs: Sequence[Sequence[Kernel]]) -> tuple[Kernel, ...]:
    """The kernels of a run, each with its median over the runs. A loop's body adds up."""
    seconds: dict[tuple[str, str, str], np.ndarray] = {}
    for index, run in enumerate(runs):
        for kernel in run:
            seconds.setdefault(kernel[:3], np.zeros(len(runs)))[index] += kernel.seconds
    return tuple(Kernel(*key, float(np.median(each))) for key, each in seconds.items())


def _split_run(session: Session, feeds: Feeds, cancel: Cancel) -> Split:
    provider = session.provider
    device = provider.device if provider.is_nvidia else 0
    with session.running(feeds, cancel) as (inner, options):
        binding = inner.io_binding()
        for output in inner.get_outputs():
            binding.bind_output(output.name, _MEMORY[provider.name], device)
        start = perf_counter()
        for name, array in feeds.items():
            binding.bind_cpu_input(name, array)
        binding.synchronize_inputs()
        uploaded = perf_counter()
        inner.run_with_iobinding(binding, options)
        # WebGPU waits for its queue only when an output is read. A second reading is a bare copy.
        binding.copy_outputs_to_cpu()
        finished = perf_counter()
        binding.copy_outputs_to_cpu()
        download = perf_counter() - finished
    return Split(uploaded - start, max(finished - uploaded - download, 0), download)


def _gives_tensors(model: Model) -> bool:
    kinds = {output.type.WhichOneof("value") for output in model.graph.output}
    return kinds <= {"tensor_type", None} and TensorProto.STRING not in map(
        model.types.get, model.outputs
    )


def _has_signed_activations(model: Model) -> bool:
    quantizers = (node for node in model.graph.node if node.op_type == "QuantizeLinear")
    return any(model.types.get(node.output[0]) == TensorProto.INT8 for node in quantizers)


def _quantized_inputs(model: Model) -> int:
    readers = (model.consumers[value.name] for value in model.inputs)
    return sum(any(node.op_type in QUANTIZERS for node in nodes) for nodes in readers)
