"""The candidate's outputs alone, from a session like the one that a user would open."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from quantscope.cancel import Cancel
from quantscope.compare.editor import Edited
from quantscope.compare.pairing import Pairing
from quantscope.compare.pairs import Pair
from quantscope.compare.probes import Probes
from quantscope.graph.flow import Probe
from quantscope.kernels.quantize import quantize
from quantscope.runtimes.onnx_source import Feeds
from quantscope.runtimes.providers import Provider
from quantscope.runtimes.session import Session
from quantscope.tensors import Quantization, Tensor


class _Output(NamedTuple):
    name: str
    quantization: Quantization | None


class EditedOutputs:
    """`pairing` is the unedited model's: pairing afresh would take longer than the run."""

    def __init__(self, pairing: Pairing, edited: Edited, provider: Provider) -> None:
        self.probes: dict[Pair, Probes] = {}
        self._outputs: dict[str, _Output] = {}
        flow = pairing.matching.candidate
        for pair, (expected, found) in pairing.probes.items():
            outputs = flow.by_name[found.name].outputs if pair.kind == "output" else {}
            for name in [name for name, deciding in outputs.items() if deciding == found][:1]:
                quantization = found.encoding.fixed if found.encoding else None
                if name in edited.outputs:
                    codes, quantization = edited.outputs[name]
                    dtype = quantization.dtype if quantization else "float32"
                    pair = replace(pair, candidate=codes, dtype=dtype)
                self.probes[pair] = Probes(expected, Probe(pair.candidate))
                self._outputs[pair.candidate] = _Output(name, quantization)
        self._session = Session(edited.model, provider)

    def run(self, feeds: Feeds, cancel: Cancel) -> Mapping[str, Tensor]:
        """Tensors by the name of their probe."""
        arrays = self._session.run(feeds, [name for name, _ in self._outputs.values()], cancel)
        tensors = {}
        for probe, (name, quantization) in self._outputs.items():
            array = arrays[name]
            if hasattr(array, "dtype") and array.dtype.kind in "biuf":
                if quantization and array.dtype.kind == "f":
                    # These values came out of a DQ, so this gives its very codes back.
                    array = quantize(array, quantization)
                tensors[probe] = Tensor(array, "", quantization)
        return tensors
