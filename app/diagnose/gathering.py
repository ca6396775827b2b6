"""Choosing the few images that every experiment is run on."""

from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial

import numpy as np

from quantscope.cancel import Cancel
from quantscope.compare.comparison import Comparison
from quantscope.compare.feeding import Sample
from quantscope.compare.inspection import Inspection
from quantscope.compare.measuring import ImageScore
from quantscope.compare.metrics import worst_first
from quantscope.compare.rows import rows_of
from quantscope.compare.streaming import in_order

MOST_IMAGES, _FEWEST_IMAGES = 8, 2
_MOST_BYTES = 2**29


def gather(
    comparison: Comparison,
    samples: Sequence[Sample],
    scores: Sequence[ImageScore],
    advance: Callable[[], None],
    cancel: Cancel,
) -> list[Inspection]:
    """The images with the worst outputs, since a fault may show on one alone, and a spread."""
    ranks = {score.sample.index: float(worst_first(score.sqnr_db)) for score in scores}
    worst = sorted(samples, key=lambda sample: ranks.get(sample.index, np.inf))
    inspect = partial(comparison.inspect, cancel=cancel)
    inspections = [inspect(worst[0])]
    advance()
    size = inspections[0].size_in_bytes
    room = int(np.clip(_MOST_BYTES // max(size, 1), _FEWEST_IMAGES, MOST_IMAGES))
    bad = max(room // 3, 1)
    spread = (samples[round(place)] for place in np.linspace(0, len(samples) - 1, room - bad))
    chosen = {sample.index: sample for sample in (*worst[:bad], *spread, *worst[bad:room])}
    with closing(in_order(inspect, list(chosen.values())[1:room], size)) as runs:
        for _, future in runs:
            inspections.append(future.result())
            advance()
    return sorted(inspections, key=_score)


def _score(inspection: Inspection) -> float:
    return min((float(worst_first(r.sqnr_db)) for r in rows_of(inspection.outputs)), default=0.0)
