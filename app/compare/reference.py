"""The reference's side of a comparison, which all its edited versions share."""

import threading
from collections.abc import Collection, Mapping

from quantscope.cancel import Cancel
from quantscope.compare.streaming import threads_per_model
from quantscope.graph.flow import Probe
from quantscope.graph.layouts import infer_layouts
from quantscope.graph.operators import is_quantized
from quantscope.runtimes.onnx_source import Feeds, OnnxSource
from quantscope.runtimes.source import RunnableSource
from quantscope.tensors import Tensor


class SharedReference:
    """One session serves them all, until an edit pairs a tensor that it does not expose."""

    def __init__(self, source: RunnableSource, input_layouts: Mapping[str, str]) -> None:
        self._source, self._input_layouts = source, input_layouts
        self._exposed: dict[str, Probe] = {}
        self._layouts: dict[str, str] = {}
        self._lock = threading.Lock()

    def tensors(
        self, probes: Collection[Probe], feeds: Feeds, known: Mapping[str, Tensor], cancel: Cancel
    ) -> Mapping[str, Tensor]:
        """At least these probes' tensors. Nothing runs if `known` has them all."""
        if all(probe.name in known for probe in probes):
            return known
        return self._exposing(probes, feeds, cancel).run(feeds, cancel) | dict(known)

    def layouts(self, tensors: Mapping[str, Tensor]) -> Mapping[str, str]:
        layouts = self._layouts
        if not tensors.keys() <= layouts.keys():
            shapes = {name: tensor.shape for name, tensor in tensors.items()}
            layouts = infer_layouts(self._source.flow, shapes, self._input_layouts) | layouts
            self._layouts = layouts
        return layouts

    def _exposing(self, probes: Collection[Probe], feeds: Feeds, cancel: Cancel) -> RunnableSource:
        with self._lock:
            exposed = self._exposed | {probe.name: probe for probe in probes}
            if len(exposed) > len(self._exposed):
                source = self._source
                if self._exposed:
                    # Other threads may be running the open one.
                    source = OnnxSource(source.model, source.provider, None, threads_per_model())
                # Fusing float operators on the CPU only moves the last bits.
                source.open(list(exposed.values()), feeds, cancel, check=is_quantized(source.model))
                self._source, self._exposed = source, exposed
            return self._source
