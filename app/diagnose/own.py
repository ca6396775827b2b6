"""What each layer gets wrong by itself, as a share of its signal."""

import copy
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from quantscope.compare.comparison import Comparison
from quantscope.compare.own_error import own_errors
from quantscope.compare.pairs import Pair
from quantscope.diagnose.layers import Layer, saturates
from quantscope.graph.model import attribute
from quantscope.runtimes.onnx_source import OnnxSource

if TYPE_CHECKING:
    from quantscope.diagnose.case import Case

EXACT_INTEGERS = {"session.x64quantprecision": "1"}
# Two products of 255 and a code this large still fit in 16 bits.
_SAFE_CODE = 64


class OwnNoise:
    """Measured on the worst image when first asked for, since that opens two more sessions."""

    def __init__(self, case: "Case") -> None:
        self._case = case

    @cached_property
    def saturable(self) -> list[Layer]:
        return [layer for layer in self._case.layers if self._can_saturate(layer)]

    @cached_property
    def deployed(self) -> dict[Pair, float]:
        return self._measured(self._case.comparison)

    @cached_property
    def exact(self) -> dict[Pair, float]:
        """With integer kernels that do not saturate."""
        source = self._case.source
        if not (source and self.saturable):
            return self.deployed
        twin = copy.copy(self._case.comparison)
        provider = replace(source.provider, options={**source.provider.options, **EXACT_INTEGERS})
        twin.candidate = OnnxSource(source.model, provider)
        return self._measured(twin)

    def _measured(self, comparison: Comparison) -> dict[Pair, float]:
        errors = own_errors(comparison, self._case.inspections[0], self._case.cancel)
        return {pair: np.inf if np.isnan(db) else 10 ** (-db / 10) for pair, db in errors.items()}

    def _can_saturate(self, layer: Layer) -> bool:
        weight = layer.weight
        if not (weight and weight.dtype == "int8" and layer.op.inputs[0].quantized):
            return False
        is_depthwise = attribute(layer.op.node, "group", 1) > 1 and weight.shape[1] == 1
        if is_depthwise or not saturates(self._case):
            return False
        observed = self._case.comparison.weights.observe(weight.pair)
        return bool(observed and np.abs(observed.candidate.data, dtype=np.int16).max() > _SAFE_CODE)
