"""An ONNX model on a provider, giving the tensors asked of it."""

import copy
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np
from onnx import helper

from quantscope.cancel import Cancel
from quantscope.graph.flow import Flow, Probe
from quantscope.graph.half import uses_half, widened
from quantscope.graph.model import Model
from quantscope.graph.operators import is_integer_kernel
from quantscope.graph.taps import shifted_by_runtime, shifted_in_bodies, signed_pairs, tap
from quantscope.kernels.arrays import is_on_gpu, to_host
from quantscope.kernels.quantize import quantize
from quantscope.runtimes.inputs import input_specs
from quantscope.runtimes.optimising import simplified, stored_tensors
from quantscope.runtimes.precision import Precision, deployed
from quantscope.runtimes.providers import Provider
from quantscope.runtimes.session import PlacedNode, Session
from quantscope.tensors import Array, Tensor

Fidelity: TypeAlias = Literal["unchecked", "identical", "float-rounding", "changed"]
Feeds: TypeAlias = Mapping[str, Array]

# Fusing float operators moves results by a few parts in a million.
_FLOAT_ROUNDING = 1e-4


@dataclass(frozen=True)
class RunInfo:
    """What ran. `fidelity` says how exposing tensors affected the outputs of the first input."""

    model: str
    provider: str
    precision: str
    fidelity: Fidelity = "unchecked"
    nodes: tuple[PlacedNode, ...] = ()

    @property
    def fallback(self) -> list[PlacedNode]:
        """Nodes that did not run on the provider asked for."""
        return [node for node in self.nodes if node.provider != self.provider]

    @property
    def label(self) -> str:
        places = Counter(node.provider for node in self.fallback)
        elsewhere = [f"{n} node{'s' * (n > 1)} on {place}" for place, n in places.items()]
        details = ", ".join(filter(None, [self.precision, *elsewhere]))
        return f"{self.model} · {self.provider}" + (f" ({details})" if details else "")


class OnnxSource:
    """`precision` of fp32 widens an fp16 file, fp16 narrows a float32 one, None leaves it be."""

    def __init__(
        self, model: Model, provider: Provider, precision: Precision | None = None, threads: int = 0
    ) -> None:
        model, provider, note = deployed(model, provider, precision)
        self.provider, self._threads = provider, threads
        self.model = self._runnable = model
        self._simulated = provider.is_cpu and precision != "fp32" and uses_half(model)
        if self._simulated:
            self._runnable, note = widened(model, keep_rounding=True), "simulated fp16"
        self.flow = Flow(model)
        self.inputs = input_specs(model)
        self.info = RunInfo(model.name, provider.label, note)
        self._untouched: Session | None = None

    def with_flow(self, flow: Flow) -> "OnnxSource":
        """This source, yet to be opened, running another float32 graph for the same results."""
        other = copy.copy(self)
        other.flow = flow
        other.model = other._runnable = flow.model
        return other

    def open(self, probes: Sequence[Probe], feeds: Feeds, cancel: Cancel, *, check: bool) -> None:
        """Expose these tensors. With `check`, hold the result against an untouched run."""
        if not check:
            self._expose(probes, trace=False)
            return
        feeds = self._as_run(feeds)
        untouched = Session(self._runnable, self.provider, self._threads, trace=True)
        expected = untouched.run(feeds, self.model.outputs, cancel)
        kernels = _integer_kernels(untouched)
        for attempt in self._attempts(probes) if kernels else [probes]:
            self._expose(attempt, trace=True)
            fidelity = fidelity_of(expected, self._session.run(feeds, self.model.outputs, cancel))
            if _integer_kernels(self._session) != kernels:
                fidelity = "changed"
            if fidelity != "changed":
                break
        else:
            if attempt is not probes:
                self._expose(probes, trace=False)
            self._untouched = untouched
        self.info = replace(self.info, fidelity=fidelity, nodes=tuple(untouched.placement()))

    def run(self, feeds: Feeds, cancel: Cancel) -> dict[str, Tensor]:
        """The exposed tensors. Safe to call from several threads once the source is open."""
        running = self._as_run(feeds)
        shown = self._session.run(running, self._names, cancel)
        arrays = {name: shown.get(output) for name, output in self._tapped.outputs.items()}
        arrays.update(running)
        for name in self._tapped.shifted:
            codes = arrays[name]
            assert codes is not None
            codes ^= 128
            arrays[name] = codes.view(np.int8)
        tensors = {}
        for name, probe in self._probes.items():
            array = arrays[name]
            if array is not None and hasattr(array, "dtype") and array.dtype.kind in "biuf":
                encoding = probe.encoding
                for parameter in encoding.run_time_names if encoding else ():
                    arrays[parameter] = _on_host(arrays.get(parameter))
                quantization = encoding.quantization(arrays, array.ndim) if encoding else None
                tensors[name] = Tensor(array, "", quantization)
        if self._untouched:
            self._replace_outputs(tensors, self._untouched.run(running, self.model.outputs, cancel))
        return tensors

    def dtype_of(self, probe: Probe) -> str:
        """The type in deployment, which a simulation holds in a wider one. Empty if unknown."""
        if probe.encoding:
            return probe.encoding.dtype
        element_type = self.model.types.get(probe.name)
        return helper.tensor_dtype_to_np_dtype(element_type).name if element_type else ""

    @cached_property
    def made_unsigned(self) -> set[str]:
        """On x86 the runtime fuses only uint8 activations, and converts int8 ones for that."""
        if not self.provider.is_x86:
            return set()
        inner = shifted_in_bodies(self.flow)
        if not signed_pairs(self._runnable):
            return inner
        return inner | shifted_by_runtime(self._runnable, simplified(self._runnable))

    def _attempts(self, probes: Sequence[Probe]) -> Iterator[Sequence[Probe]]:
        """Ever fewer tensors. Reading a float can undo a fusion, which tips later roundings."""
        yield probes
        ends = {*self.model.outputs, *(spec.name for spec in self.inputs)}
        safe = [probe for probe in probes if probe.encoding or probe.name in ends]
        if len(safe) == len(probes):
            return
        stored = ends | stored_tensors(self._runnable)
        unfused = [probe for probe in probes if probe.encoding or probe.name in stored]
        if len(safe) < len(unfused) < len(probes):
            yield unfused
        # With no integers to show, inner floats that differ a little are better than none.
        if any(probe.name not in ends for probe in safe):
            yield safe

    def _expose(self, probes: Sequence[Probe], *, trace: bool) -> None:
        fed = {spec.name for spec in self.inputs}
        self._probes = {probe.name: probe for probe in probes}
        inner = [probe for probe in probes if probe.name not in fed]
        self._tapped = tap(self._runnable, inner, self.made_unsigned, on_cpu=self.provider.is_cpu)
        self._names = list(dict.fromkeys(self._tapped.outputs.values()))
        self._session = Session(
            self._tapped.model, self.provider, self._threads, trace=trace, tapped=True
        )

    def _replace_outputs(self, tensors: dict[str, Tensor], outputs: Feeds) -> None:
        """An output that was dequantized is shown as its integers, which its values give back."""
        for name, array in outputs.items():
            value = self.flow.by_name.get(name)
            shown = value.outputs[name].name if value else name
            if tapped := tensors.get(shown):
                if tapped.quantization and shown != name:
                    array = quantize(array, tapped.quantization)
                tensors[shown] = replace(tapped, data=array)

    def _as_run(self, feeds: Feeds) -> Feeds:
        if not self.provider.is_nvidia:
            feeds = {name: _on_host(array) for name, array in feeds.items()}
        if not self._simulated:
            return feeds
        return {n: a.astype(np.float32) if a.dtype == np.float16 else a for n, a in feeds.items()}


def _integer_kernels(session: Session) -> int:
    return sum(count for op_type, count in session.kernels().items() if is_integer_kernel(op_type))


def _on_host(value: Array) -> Array:
    """An output may also be a list or a map."""
    return to_host(value) if is_on_gpu(value) else value


def fidelity_of(expected: Feeds, found: Feeds) -> Fidelity:
    expected, found = ({n: _on_host(a) for n, a in side.items()} for side in (expected, found))
    fidelity: Fidelity = "identical"
    for name, array in expected.items():
        if not isinstance(array, np.ndarray) or array.dtype.kind not in "biuf":
            continue
        if np.array_equal(array, found[name], equal_nan=True):
            continue
        if array.shape != found[name].shape or array.dtype.kind != "f":
            return "changed"
        tolerance = _FLOAT_ROUNDING * np.abs(array[np.isfinite(array)]).max(initial=0)
        if not np.allclose(found[name], array, rtol=0, atol=tolerance, equal_nan=True):
            return "changed"
        fidelity = "float-rounding"
    return fidelity
