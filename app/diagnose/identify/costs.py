"""Each way in which an application departs from the intended recipe, and what it costs."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from quantscope.compare.metrics import sqnr_db
from quantscope.diagnose.identify.aspects import ASPECTS, TITLES, Aspects
from quantscope.diagnose.identify.outputs import OutputRunner
from quantscope.diagnose.identify.result import Cost, Difference, Identification
from quantscope.diagnose.identify.sources import Source
from quantscope.graph.model import Model
from quantscope.kernels.quantize import real_values
from quantscope.preprocess import Decode, Quantize
from quantscope.tensors import InputSpec, Tensor

# Two ways to write one formula differ in float32's last bits, and so in a rare fp16 rounding.
_SAME_DB = 90.0


class Costs:
    """`source` decodes the image in a given way. Tensors here are HWC."""

    def __init__(
        self,
        intended: Aspects,
        layout: str,
        source: Callable[[Decode], Source],
        model: Model | None,
        spec: InputSpec | None,
    ) -> None:
        self._intended, self._layout, self._source, self._spec = intended, layout, source, spec
        self._runner = OutputRunner(model) if model else None
        self._input = self._made(intended)
        self._outputs = self._run(self._input.data)

    def added_to(self, found: Identification, elements: np.ndarray) -> Identification:
        """`elements` are the buffer's, flat, as the model gets them."""
        total = None
        if (as_read := self._as_read(elements)) is not None:
            total = self._cost(replace(self._input, data=as_read))
        differences = list(self._differences(Aspects.of(found.recipe))) if found.recipe else []
        # With other differences too, the buffer shows only what all of them cost together.
        alone = None if differences or len({s.kind for s in found.slips} - {"wrap"}) > 1 else total
        differences += [Difference(s.kind, "", s.message, alone) for s in found.slips]
        return replace(found, differences=tuple(differences), total_cost=total)

    def _differences(self, found: Aspects) -> Iterator[Difference]:
        intended = self._intended
        for aspect in ASPECTS:
            ours, theirs = getattr(intended, aspect), getattr(found, aspect)
            if ours == theirs:
                continue
            if aspect in ("filter", "padding") and None in (ours, theirs):
                continue
            changed = replace(intended, **{aspect: theirs})
            if aspect == "geometry":
                changed = replace(changed, padding=intended.padding or found.padding)
            elif aspect == "normalise":
                changed = replace(changed, typing=found.typing)
            cost = self._cost(self._made(changed))
            if cost is None or cost.input_sqnr_db < _SAME_DB:
                words = [side.words(aspect) for side in (intended, found)]
                if aspect == "normalise" and isinstance(found.typing, Quantize):
                    words[1] += f", {found.words('typing')}" * (found.typing != intended.typing)
                yield Difference(TITLES.get(aspect, aspect), words[0], words[1], cost)

    def _made(self, aspects: Aspects) -> Tensor:
        return self._source(aspects.decoding).run(aspects.steps()).tensor

    def _as_read(self, elements: np.ndarray) -> np.ndarray | None:
        wanted = self._input.data
        if elements.size < wanted.size or (elements.size > wanted.size and not self._spec):
            return None
        elements = elements[: wanted.size]
        if self._layout.endswith("C"):
            return elements.reshape(wanted.shape)
        return elements.reshape(-1, *wanted.shape[:2]).transpose(1, 2, 0)

    def _cost(self, tensor: Tensor) -> Cost | None:
        if tensor.shape != self._input.shape:
            return None
        with np.errstate(all="ignore"):
            data = tensor.data.astype(self._input.data.dtype)
        at_input = _sqnr(real_values(self._input), real_values(replace(self._input, data=data)))
        if not self._outputs:
            return Cost(at_input)
        pairs = list(zip(self._outputs, self._run(data), strict=True))
        at_output = float(np.min([_sqnr(*pair) for pair in pairs]))
        expected, found = pairs[0]
        classifies = len(pairs) == 1 and expected.size == max(expected.shape, default=0) > 1
        if not classifies or np.isnan(at_output):
            return Cost(at_input, at_output)
        return Cost(at_input, at_output, (int(expected.argmax()), int(found.argmax())))

    def _run(self, picture_hwc: np.ndarray) -> list[np.ndarray]:
        if not self._runner or not self._spec:
            return []
        layout = self._spec.layout
        picture = picture_hwc if layout.endswith("C") else picture_hwc.transpose(2, 0, 1)
        picture = picture[None] if len(layout) == 4 else picture
        return list(self._runner.real_outputs({self._spec.name: picture}).values())


def _sqnr(expected: np.ndarray, found: np.ndarray) -> float:
    """NaN where a value is not finite, or where a detector gives another number of boxes."""
    if expected.shape != found.shape or not np.isfinite(found).all():
        return float("nan")
    expected = expected.astype(np.float64)
    return float(sqnr_db(np.sum(expected**2), np.sum((expected - found) ** 2)))
