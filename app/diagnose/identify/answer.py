"""From the best trial to a whole recipe, which is run and held against every value."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from msgspec import structs

from quantscope.diagnose.identify.readings import Reading
from quantscope.diagnose.identify.result import Identification, Slip, Tie, Verdict
from quantscope.diagnose.identify.trials import Trial, Trials
from quantscope.diagnose.identify.values import Line, fit_line, truncating, value_steps
from quantscope.preprocess import (
    Cast,
    Crop,
    Normalise,
    Pad,
    Recipe,
    Resize,
    Step,
    Transpose,
    describe,
)
from quantscope.preprocess.steps import channels_after
from quantscope.tensors import Quantization

# Decoders differ by a level or two here and there, and rounding to bytes makes 0.29.
_CLOSE_LEVELS = 1.0
_CLOSE_SHARE, ROUGH_SHARE = 0.01, 0.1
# Fewer values than this can agree by chance.
_LEAST_VALUES = 48

NOTHING = Identification("none")


def answer(
    trials: Trials,
    tied: Sequence[Trial],
    quantization: Quantization | None,
    expected: Normalise | None,
) -> Identification:
    """What the first of the tied trials comes to."""
    trial, reading, source = tied[0], trials.reading, trials.source
    score = trials.score(trial)
    pixels, values = trials.paired(trial)
    line = fit_line(pixels, values, reading, not score.inexact)
    if not line or score.unexplained > ROUGH_SHARE or np.isfinite(values).sum() < _LEAST_VALUES:
        return NOTHING
    if quantization and quantization.dtype != reading.dtype:
        quantization = None
    steps, notes = _filled(trial, trials, line)
    tail = _tail(reading, line, quantization, expected)
    slips = (*source.slips, *reading.slips, *_shift(reading, line))
    if (
        quantization
        and not score.inexact
        and (step := truncating(pixels, values, quantization, expected))
    ):
        tail = (step, *tail[-2:])
        slips += (Slip("truncation", "Codes are cut off by a cast. Round them to the nearest."),)
    made = source.run(steps + tail).tensor
    made_chw = made.data.reshape(-1, *reading.size, 1 if "CHW" in made.layout else len(pixels))
    misses = np.abs(made_chw.transpose(0, 3, 1, 2).reshape(reading.planes.shape) - reading.planes)
    error = float(np.sqrt(np.nanmean((misses / line.slope[:, None, None]) ** 2)))
    verdict: Verdict = "rough"
    # Codes that are coarser than pixels turn a small error into a whole step.
    coarseness = 0.5 / line.slope.min() if reading.limits else 0
    if line.table is not None and np.nanmax(misses) <= (0 if reading.limits else 2 * line.slack):
        verdict = "exact"
    elif error <= max(_CLOSE_LEVELS, coarseness) and score.unexplained <= _CLOSE_SHARE:
        verdict = "close"
    elif not notes and error**2 > 2 * ROUGH_SHARE * pixels.var():
        return NOTHING
    if verdict != "exact" and not reading.limits and len(np.unique(values[0, ::3])) > 256:
        notes.append("The values lie between pixel levels: the resize ran in floating point.")
    if reading.limits and tail[-1].op == "quantize" and quantization is None:
        notes.append(
            "No model gives the scale, and codes show only what normalise and quantize do together."
        )
    first, *later = trial.framing.steps
    if later and not isinstance(first, Resize):
        notes.append(f"The {first.op} before the resize has a size that suits this image only.")
    if missing := np.isnan(reading.planes).mean():
        notes.append(f"{missing:.1%} of the tensor is missing or not finite, and so is unchecked.")
    recipe = Recipe("identified", (source.step, *steps, *tail))
    if source.run(trial.framing.steps).content is source.decoded.content:
        notes.append("The image has the tensor's size already, so it shows nothing of the resize.")
        tied = [trial._replace(colour=other.colour) for other in tied]
    ties = () if verdict == "rough" else _ties(trial, tied)
    return Identification(verdict, recipe, error, slips, ties, tuple(notes))


def words(steps: Sequence[Step]) -> str:
    return "; ".join(f"{step.op} {describe(step)}" for step in steps)


def framing_words(steps: Sequence[Step]) -> str:
    """Without the filter, which is an aspect of its own."""
    phrases = (
        describe(step).partition(", ")[2] if isinstance(step, Resize) else words([step])
        for step in steps
    )
    down = (", rounded down" * (getattr(step, "rounding", "") == "down") for step in steps)
    return "; ".join(map(str.__add__, phrases, down)).replace(", with 0 ", ", ") or "none"


def filter_words(library: Any, name: str) -> str:
    return describe(Resize(library=library, filter=name)).partition(",")[0]


def _tail(
    reading: Reading, line: Line, quantization: Quantization | None, expected: Normalise | None
) -> tuple[Step, ...]:
    dtype: Any = reading.dtype
    layout: Any = reading.layout
    normalise, last = value_steps(line, dtype, quantization, expected)
    is_cast = not last and dtype != ("float32" if normalise else "uint8")
    steps = normalise, Transpose(layout), Cast(dtype) if is_cast else last
    return tuple(step for step in steps if step is not None)


def _filled(trial: Trial, trials: Trials, line: Line) -> tuple[tuple[Step, ...], list[str]]:
    """The steps with the padding's colour, read where the padding is."""
    top, bottom, left, right = trial.framing.box
    planes = trials.reading.planes
    padding = np.isfinite(planes[0])
    padding[top:bottom, left:right] = False
    if not padding.any():
        return trial.steps, []
    value = np.median(planes[:, padding], axis=1)
    levels = (value - line.offset) / line.slope
    levels[np.isnan(levels)] = levels[0]
    fill = np.rint(levels).clip(0, 255).astype(int)
    if line.table is not None and trials.reading.limits:
        # Several pixel values may share a code. A grey is likelier than a tint.
        codes = np.rint(line.slope[:, None] * np.arange(256) + line.offset[:, None])
        greys = np.flatnonzero((codes.clip(*trials.reading.limits) == value[:, None]).all(axis=0))
        usual = [grey for grey in (114, 0, 128, 127, 255, *greys) if grey in greys]
        fill[:] = usual[0] if usual else fill
    notes = []
    if np.abs(levels - fill).max() > 0.15 and np.ptp(value) == 0 and not trials.reading.limits:
        notes.append(
            f"The padding is {value[0]:g}, which no pixel gives: it was added after normalising. "
            "The recipe pads with the nearest pixel."
        )
    final = trials.source.run(trial.steps).channels
    steps, channels = [], trials.source.decoded.channels
    for step in trial.steps:
        if isinstance(step, Pad) or (isinstance(step, Crop) and len(trial.framing.steps) == 1):
            own = tuple(int(fill[max(final.find(channel), 0)]) for channel in channels)
            step = structs.replace(step, fill=own if len(set(own)) > 1 else own[0])
        channels = channels_after(step, channels)
        steps.append(step)
    return tuple(steps), notes


def _shift(reading: Reading, line: Line) -> tuple[Slip, ...]:
    ones = np.ones_like(line.slope)
    if reading.dtype != "int8" or not line.miss(ones, -127 * ones) <= 1 < line.miss(
        ones, -128 * ones
    ):
        return ()
    return (Slip("shift", "Pixels are shifted by 127, where int8 needs 128. Subtract 128."),)


def _ties(chosen: Trial, tied: Sequence[Trial]) -> tuple[Tie, ...]:
    def colour(trial: Trial) -> str:
        late = any(step.op == "grey" for step in trial.colour.after)
        steps = trial.colour.before + trial.colour.after
        return (words(steps) or "RGB") + " (after resizing)" * late

    ties = []
    for aspect, name in (
        ("channels", colour),
        ("geometry", lambda trial: framing_words(trial.framing.steps)),
        ("filter", lambda trial: filter_words(*trial.filter)),
    ):
        others = tuple(dict.fromkeys(name(trial) for trial in tied if name(trial) != name(chosen)))
        ties.append(Tie(aspect, others))
    if not any(isinstance(step, Resize) for step in chosen.steps):
        ties[-1] = replace(ties[-1], others=())
    return tuple(tie for tie in ties if tie.others)
