"""What a comparison asks of each of its sides."""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

from quantscope.cancel import Cancel
from quantscope.graph.flow import Flow, Probe
from quantscope.graph.model import Model
from quantscope.runtimes.onnx_source import Feeds, RunInfo
from quantscope.runtimes.providers import Provider
from quantscope.tensors import InputSpec, Tensor

# Ends the name of a value that a fused operator never stores.
UNSTORED = " (before its activation)"


class Source(Protocol):
    """Whatever gives named tensors for an input: an ONNX model, a TFLite model or a dump.

    `model` and `flow` give its structure in ONNX's terms. A dump's are empty.
    """

    model: Model
    flow: Flow
    inputs: list[InputSpec]
    provider: Provider
    info: RunInfo


@runtime_checkable
class RunnableSource(Source, Protocol):
    """A source that computes its tensors from feeds."""

    def open(self, probes: Sequence[Probe], feeds: Feeds, cancel: Cancel, *, check: bool) -> None:
        """Expose these tensors. With `check`, hold the result against an untouched run."""

    def run(self, feeds: Feeds, cancel: Cancel) -> dict[str, Tensor]:
        """The exposed tensors, with their layouts if the source knows them."""

    def dtype_of(self, probe: Probe) -> str:
        """The type in deployment. Empty if unknown."""
