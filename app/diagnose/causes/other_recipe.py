"""A recipe that is not the one which the candidate was calibrated with.

Both sides get the same input, so no experiment on the candidate can show it. But the range of the
input's quantizer records what calibration was fed.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from quantscope.compare.rows import Row
from quantscope.diagnose.case import Case
from quantscope.diagnose.finding import Finding
from quantscope.diagnose.scales import is_symmetric
from quantscope.diagnose.wording import listed, percent, span
from quantscope.preprocess import Normalise, Recipe
from quantscope.preprocess.presets import PRESETS, preset
from quantscope.tensors import Quantization

# Overlap over union of two ranges. 0..1 and -1..1, the nearest that are unlike, have a half.
_GROSSLY_OFF, _FITTING = 0.6, 0.85


def findings(case: Case, faults: Sequence[Finding]) -> Iterator[Finding]:
    """`faults` are what the experiments have left standing."""
    if case.result.dump:
        return
    for row, quantization in case.quantized_rows():
        recipes = case.comparison.feeder.recipes.get(row.pair.reference)
        if row.pair.kind != "input" or not recipes:
            continue
        fed = row.metrics.reference_min, row.metrics.reference_max
        # Dull images fill little of the right range, so the recipe's own reach counts too.
        spans = [fed, *(_reach(recipe) for recipe in recipes if not recipe.call)]
        if not all(_overlap(each, quantization) < _GROSSLY_OFF for each in spans):
            continue
        overlaps = {name: _overlap(_reach(preset(name)), quantization) for name in PRESETS}
        fitting = [name for name in PRESETS if overlaps[name] >= _FITTING]
        if fitting or not _lies_in_this_range_alone(row, faults):
            yield _finding(row, quantization, sorted(fitting, key=lambda name: -overlaps[name]))


def _lies_in_this_range_alone(row: Row, faults: Sequence[Finding]) -> bool:
    """Calibrating on other values would have spoiled the later ranges too."""
    here = [fault for fault in faults if fault.confirmed and fault.tensor == row.pair.reference]
    return not faults or any((fault.removed or 0) > 0.5 for fault in here)


def _reach(recipe: Recipe) -> tuple[float, float]:
    """What becomes of black and of white."""
    step = next((step for step in recipe.steps if isinstance(step, Normalise)), Normalise())
    ends = (np.array([[0], [255]]) / step.divisor - np.array(step.mean)) / np.array(step.std)
    return float(ends.min()), float(ends.max())


def _overlap(values: tuple[float, float], quantization: Quantization) -> float:
    """With the range that this quantizer would have been given for these values."""
    low, high = quantization.real_range
    end = max(map(abs, values))
    given = [(min(values[0], 0), max(values[1], 0))] + [(-end, end)] * is_symmetric(quantization)
    return max((min(b, high) - max(a, low)) / (max(b, high) - min(a, low)) for a, b in given)


def _finding(row: Row, quantization: Quantization, fitting: Sequence[str]) -> Finding:
    name, metrics = row.pair.reference, row.metrics
    cut = f", and {percent(metrics.clipped_share)} of them are cut off"
    presets = f"The presets that fit this range: {listed(fitting)}."
    return Finding(
        "preprocessing",
        name,
        False,
        "The recipe is probably not the one that the candidate was calibrated with. It gives "
        f"'{name}' values from {span(metrics.reference_min, metrics.reference_max)}, but that "
        f"input's range is {span(*quantization.real_range)}{cut * bool(metrics.clipped_share)}.",
        remedy="Give --recipe the preprocessing that the model was trained with. "
        f"{presets if fitting else 'No preset fits this range.'} If the recipe is right, the "
        "calibration was not: quantize again with this one.",
    )
