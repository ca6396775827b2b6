"""Choosing the few images that every experiment is run on."""

import heapq
from collections.abc import Callable, Sequence
from contextlib import closing

import numpy as np

from quantscope.cancel import Cancel
from quantscope.compare.comparison import Comparison
from quantscope.compare.feeding import Sample
from quantscope.compare.inspection import Inspection
from quantscope.compare.metrics import worst_first
from quantscope.compare.rows import rows_of
from quantscope.compare.streaming import in_order
from quantscope.errors import ImageError, ModelError

_MOST_IMAGES, _FEWEST_IMAGES = 8, 2
_MOST_BYTES = 2**29


def gather(
    comparison: Comparison, samples: Sequence[Sample], advance: Callable[[], None], cancel: Cancel
) -> list[Inspection]:
    """The images with the worst outputs, since a fault may show on one alone, and a spread."""
    first = comparison.inspect(samples[0], cancel)
    room = int(np.clip(_MOST_BYTES // max(first.size_in_bytes, 1), _FEWEST_IMAGES, _MOST_IMAGES))
    places = np.linspace(0, len(samples) - 1, room - max(room // 3, 1)).round().astype(int)
    spread = {samples[place].index for place in places}
    kept, worst = [(_score(first), 0, first)], []  # type: ignore[var-annotated]
    advance()
    runs = in_order(lambda s: comparison.inspect(s, cancel), samples[1:], first.size_in_bytes)
    with closing(runs):
        for place, (sample, future) in enumerate(runs, 1):
            advance()
            try:
                inspection = future.result()
            except (ImageError, ModelError):
                continue  # The result lists it as skipped.
            entry = _score(inspection), place, inspection
            if sample.index in spread:
                kept.append(entry)
            else:
                worst = heapq.nsmallest(room - len(spread), [*worst, entry])
    return [inspection for _, _, inspection in sorted([*kept, *worst])]


def _score(inspection: Inspection) -> float:
    return min((float(worst_first(r.sqnr_db)) for r in rows_of(inspection.outputs)), default=0.0)
