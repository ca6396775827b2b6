"""A side that gives different results for one input, which no other experiment survives."""

from collections.abc import Callable, Iterator
from itertools import cycle, islice

import numpy as np

from quantscope.compare.inspection import Inspection
from quantscope.compare.pairs import Observed
from quantscope.diagnose.case import Case, values_of
from quantscope.diagnose.finding import Finding
from quantscope.diagnose.reading import noise
from quantscope.diagnose.wording import decibels, percent
from quantscope.tensors import Tensor

# A race shows only now and then, and only off the CPU.
_REPEATS_ON_CPU, _REPEATS_ELSEWHERE = 1, 8
_TELLING = 0.01
_REMEDIES = {
    "reference": "Export the reference in evaluation mode, without dropout or random operators.",
    "candidate": "Take out random operators; on a GPU, synchronise the streams or upgrade.",
}


def findings(case: Case) -> Iterator[Finding]:
    if case.error < case.negligible:
        return
    is_steady = case.source is None or case.source.provider.is_cpu
    repeats = _REPEATS_ON_CPU if is_steady else _REPEATS_ELSEWHERE

    def least(error: float) -> float:
        """A GPU sums in no fixed order, which moves the last bits."""
        return 1e-12 if is_steady else max(_TELLING * error, case.negligible)

    for first in islice(cycle(case.inspections), repeats):
        again = case.comparison.inspect(first.sample, case.cancel)
        for side in _REMEDIES:
            if finding := _unsteady(first, again, side, least):
                yield finding
                return


def _unsteady(
    first: Inspection, again: Inspection, side: str, least: Callable[[float], float]
) -> Finding | None:
    later = {observed.pair: observed for observed in again.tensors}

    def change(observed: Observed) -> float:
        if observed.pair not in later:
            return 0.0
        return _gap(getattr(observed, side), getattr(later[observed.pair], side))

    moved = max(map(change, first.outputs), default=0.0)
    error = max((_gap(o.reference, o.candidate) for o in first.outputs), default=0.0)
    if moved <= least(error):
        return None
    place = next(o for o in first.tensors if change(o) > 1e-6 * moved)
    share = min(moved / error, 1.0) if error else 1.0
    return Finding(
        "nondeterminism",
        place.pair.reference,
        True,
        f"The {side} gives different results for one image: two runs first part at "
        f"'{place.pair.reference}', and their outputs agree to only {decibels(moved)}.",
        f"Running {first.sample.name} again moved the output by {percent(share)} of its error.",
        share,
        _REMEDIES[side],
    )


def _gap(one: Tensor, other: Tensor) -> float:
    if one.shape != other.shape:
        return 1.0
    return min(noise(*(np.nan_to_num(values_of(t), posinf=0, neginf=0) for t in (one, other))), 1e6)
