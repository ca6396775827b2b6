"""Each way in which an application departs from the intended recipe, and what it costs."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from quantscope.compare.metrics import sqnr_db
from quantscope.diagnose.identify.aspects import ASPECTS, TITLES, Aspects
from quantscope.diagnose.identify.result import Cost, Difference, Identification
from quantscope.diagnose.identify.sources import Source
from quantscope.graph.model import Model
from quantscope.kernels.quantize import real_values
from quantscope.preprocess import Decode, Quantize
from quantscope.runtimes.outputs import OutputRunner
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
        as_read = self._as_read(elements)
        total = None if as_read is None else self._cost(as_read)
        if not found.recipe:
            return replace(found, total_cost=total)
        aspects = Aspects.of(found.recipe)
        # Slips cost what lies between the buffer and the application's own recipe without them.
        unslipped = self._typed(self._made(self._with_values(aspects, aspects)).data)
        slipped = None if as_read is None else self._cost(as_read, unslipped)
        # A shift of 127 is in the recipe, and so among its differences.
        slips = [
            Difference(s.kind, "", s.message, slipped) for s in found.slips if s.kind != "shift"
        ]
        return replace(found, differences=(*self._differences(aspects), *slips), total_cost=total)

    def _with_values(self, aspects: Aspects, found: Aspects) -> Aspects:
        """Integers mean something only with the application's own way of making them."""
        is_float = found.typing.dtype.startswith("float") if found.typing else found.normalise
        typing = self._intended.typing if is_float and self._input.quantization else found.typing
        return replace(aspects, normalise=found.normalise, typing=typing)

    def _typed(self, data: np.ndarray) -> np.ndarray:
        """In the model's type. Bytes of the other sign keep their order."""
        dtype = self._input.data.dtype
        if {data.dtype.name, dtype.name} == {"int8", "uint8"}:
            return (data.view(np.uint8) ^ np.uint8(128)).view(dtype)
        with np.errstate(all="ignore"):
            return data.astype(dtype)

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
                changed = self._with_values(intended, found)
            cost = self._cost(self._typed(self._made(changed).data))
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
        with np.errstate(all="ignore"):
            elements = elements[: wanted.size].astype(wanted.dtype)
        if self._layout.endswith("C"):
            return elements.reshape(wanted.shape)
        return elements.reshape(-1, *wanted.shape[:2]).transpose(1, 2, 0)

    def _cost(self, data: np.ndarray, baseline: np.ndarray | None = None) -> Cost | None:
        """Against the intended input, unless there is another baseline."""
        sides = self._input.data if baseline is None else baseline, data
        if any(side.shape != self._input.shape for side in sides):
            return None
        at_input = _sqnr(*(real_values(replace(self._input, data=side)) for side in sides))
        if not self._outputs:
            return Cost(at_input)
        outputs = self._outputs if baseline is None else self._run(baseline)
        pairs = list(zip(outputs, self._run(data), strict=True))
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
