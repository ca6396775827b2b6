"""What there is to go on: the sums over all images, and every tensor of a few."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from quantscope.cancel import Cancel
from quantscope.compare.comparison import Comparison
from quantscope.compare.inspection import Inspection
from quantscope.compare.matching import Matching, Twins
from quantscope.compare.pairs import Observed, Pair
from quantscope.compare.result import Result
from quantscope.compare.rows import Row
from quantscope.compare.tasks import BoxCounts
from quantscope.compare.tasks.classes import are_probabilities
from quantscope.diagnose.layers import Layer, layers_of
from quantscope.diagnose.output_error import OutputError, Outputs
from quantscope.diagnose.own import OwnNoise
from quantscope.diagnose.reading import grid_step
from quantscope.diagnose.walking import reachable
from quantscope.graph.flow import Op, Value
from quantscope.graph.operators import MOVING
from quantscope.kernels.arrays import to_host
from quantscope.kernels.quantize import real_values
from quantscope.runtimes.onnx_source import OnnxSource
from quantscope.tensors import Quantization, Tensor

# The output error that rounding in each kind of arithmetic stays far below, in one place.
_NEGLIGIBLE = {"integer": 2e-4, "fp16": 2e-5, "tf32": 1e-9, "fp32": 1e-9}


def values_of(tensor: Tensor) -> np.ndarray:
    return to_host(real_values(tensor))


@dataclass(eq=False)
class Case:
    """`inspections` are the images that experiments run on, the worst first.

    `obstacles` collects the checks that could not run, each with its reason.
    """

    comparison: Comparison
    result: Result
    inspections: Sequence[Inspection]
    cancel: Cancel
    obstacles: list[str] = field(default_factory=list)

    @cached_property
    def rows(self) -> dict[Pair, Row]:
        return {row.pair: row for row in self.result.tensors}

    @cached_property
    def source(self) -> OnnxSource | None:
        """The candidate, if both sides are ONNX models, so that it can be changed and run again."""
        return None if self.comparison.obstacle("") else self.comparison.onnx_sources("")[1]

    @property
    def matching(self) -> Matching:
        return self.comparison.pairing.matching

    @cached_property
    def twins(self) -> dict[Op, Twins]:
        """By the candidate's operator."""
        return {each.candidate: each for each in self.matching.twins}

    @cached_property
    def matched(self) -> set[Op | None]:
        """The operators of either side that the other accounts for."""
        each = (
            (t.reference, t.candidate, t.candidate_bias, *t.folded) for t in self.matching.twins
        )
        return {op for ops in each for op in ops}

    @cached_property
    def measured_values(self) -> set[Value]:
        """Of both sides."""
        flows = self.matching.reference, self.matching.candidate
        probes = [both for pair, both in self.comparison.pairing.probes.items() if not pair.inside]
        return {flows[side].by_name[both[side].name] for both in probes for side in (0, 1)}

    @cached_property
    def can_edit(self) -> bool:
        return not self.comparison.edit_obstacle

    @cached_property
    def layers(self) -> list[Layer]:
        return layers_of(self)

    @cached_property
    def own_noise(self) -> OwnNoise:
        return OwnNoise(self)

    @cached_property
    def arithmetic(self) -> str:
        """The coarsest that the candidate uses: integer, fp16, tf32 or fp32."""
        rows, note = [*self.result.tensors, *self.result.weights], self.result.candidate.precision
        if any(row.statistics.code_bits or row.dtype.startswith("float8") for row in rows):
            return "integer"
        if self.result.dump:
            # A device does not say how it computed, but integers leave its outputs on a grid.
            outputs = self.found[0].values()
            return "integer" if any(map(grid_step, outputs)) else "fp16"
        if "fp16" in note or any("float16" in row.dtype for row in rows):
            return "fp16"
        return "tf32" if "TF32" in note else "fp32"

    @property
    def negligible(self) -> float:
        return _NEGLIGIBLE[self.arithmetic]

    @property
    def answers(self) -> tuple[int, int]:
        """How many of the reference's classes or boxes the candidate gives too, of how many."""
        figures, accuracy = (
            self.result.task.figures if self.result.task else None,
            self.result.accuracy,
        )
        if isinstance(figures, BoxCounts):
            return figures.matched, figures.reference_boxes
        return (accuracy.agreeing, accuracy.images) if accuracy else (0, 0)

    @cached_property
    def found(self) -> list[Outputs]:
        return self._outputs(lambda observed: observed.candidate)

    @cached_property
    def error_of(self) -> OutputError:
        expected = self._outputs(lambda observed: observed.reference)
        outputs = [o for o in self.inspections[0].outputs if o.pair.reference in expected[0]]
        axes = {o.pair.reference: _slice_axis(o.reference) for o in outputs}
        scores = [o.pair.reference for o in outputs if _is_activated(o.pair)]
        return OutputError(expected, axes, self._logits(outputs), scores)

    @cached_property
    def error(self) -> float:
        return self.error_of(self.found)

    def observed(self, pair: Pair) -> list[Observed]:
        return [each[pair] for each in self._by_pair if pair in each and each[pair].comparable]

    def value_of(self, pair: Pair) -> Value:
        """The candidate's value."""
        return self.matching.candidate.by_name[self.comparison.pairing.probes[pair].candidate.name]

    def row_of(self, value: Value) -> Row | None:
        return self._by_value.get(value)

    def row_after(self, value: Value) -> Row | None:
        """The value's row, or where it cannot be read the first one downstream."""
        while value not in self._by_value and value.consumers:
            value = value.consumers[0].outputs[0]
        return self._by_value.get(value)

    def quantized_rows(self) -> Iterator[tuple[Row, Quantization]]:
        """The activations that have one fixed scale."""
        for row in self.result.tensors:
            if row.quantization and row.quantization.per_tensor and row.quantization.bits < 32:
                yield row, row.quantization

    @cached_property
    def _by_pair(self) -> list[dict[Pair, Observed]]:
        return [{o.pair: o for o in inspection.tensors} for inspection in self.inspections]

    @cached_property
    def _by_value(self) -> dict[Value, Row]:
        return {self.value_of(row.pair): row for row in self.result.tensors}

    def _outputs(self, side: Callable[[Observed], Tensor]) -> list[Outputs]:
        each = [{o.pair.reference: o for o in i.outputs} for i in self.inspections]
        names = [name for name in each[0] if all(name in outputs for outputs in each)]
        return [{name: values_of(side(outputs[name])) for name in names} for outputs in each]

    def _logits(self, outputs: Sequence[Observed]) -> str | None:
        if self.result.accuracy is None:
            return None
        for observed in outputs:
            scores = values_of(observed.reference)
            is_vector = sum(size > 1 for size in scores.shape) == 1
            if is_vector and observed.pair.op != "Sigmoid" and not are_probabilities(scores):
                return observed.pair.reference
        return None


def _is_activated(pair: Pair) -> bool:
    before = reachable(pair, lambda each: each.parents if each.op in MOVING else ())
    return any(each.op in ("Sigmoid", "Softmax") for each in before)


def _slice_axis(tensor: Tensor) -> int | None:
    """The channels, or else the shortest axis, as a detector has more anchors than fields."""
    sizes = {axis: size for axis, size in enumerate(tensor.shape) if size > 1}
    if tensor.channel_axis in sizes:
        return tensor.channel_axis
    return min(sizes, key=sizes.__getitem__, default=None)
