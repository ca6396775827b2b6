"""A few sentences on how the outputs fared and where the error enters."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from quantscope.compare.entry import Entry, crushed_channels, crushed_outputs, entry_points
from quantscope.compare.inspection import Inspection
from quantscope.compare.pairs import Pair
from quantscope.compare.rows import Row
from quantscope.compare.tasks import (
    Accuracy,
    BoxCounts,
    Figures,
    MaskCounts,
    PictureErrors,
    SequenceCounts,
)
from quantscope.view import text

_SOUND_DB, _CLEAN_DB = 25, 40


class Remark(NamedTuple):
    """A sentence, and the row and channel that show what it says."""

    sentence: str
    row: Row | None = None
    channel: int | None = None


def verdict(rows: Sequence[Row], images: int, *, diagnosed: bool = False) -> list[Remark]:
    """The outputs first, then the places to look at, most telling first.

    Where the model is `diagnosed`, it is for the findings to say where most error enters.
    """
    remarks = [_outputs([row for row in rows if row.pair.kind == "output"])]
    remarks += map(_crushed, crushed_outputs(rows, images))
    # Beside lost channels, a fall that leaves a sound tensor is not worth a word.
    entries = [e for e in entry_points(rows) if len(remarks) == 1 or not e.row.sqnr_db > _SOUND_DB]
    remarks += (_entry(entry, diagnosed) for entry in entries[:1])
    return remarks


def absence(pair: Pair, inspection: Inspection) -> str:
    """Why a tensor that other images have is not there for this one."""
    reasons = [f": {each.reason}" for each in inspection.unpaired if each.name == pair.candidate]
    return f"'{pair.reference}' is not there for {inspection.sample.name}{''.join(reasons[:1])}."


def figures_sentence(figures: Figures) -> str:
    """What the error does to the task, over one image or many."""
    if isinstance(figures, Accuracy):
        return accuracy_sentence(figures)
    if isinstance(figures, SequenceCounts):
        return _sequences(figures)
    if isinstance(figures, PictureErrors):
        return _pictures(figures)
    sentence = _boxes(figures) if isinstance(figures, BoxCounts) else _masks(figures)
    if figures.images_not_finite:
        sentence += f" The outputs hold NaN or infinity{_on_broken_images(figures)}."
    return sentence


def accuracy_sentence(accuracy: Accuracy) -> str:
    agreement = (
        f"The top class agrees on {accuracy.agreeing:,} of "
        f"{text.counted(accuracy.images, 'image')} ({accuracy.agreement:.1%})."
    )
    if not accuracy.labelled:
        return agreement
    part = f" on the {accuracy.labelled:,} with labels" * (accuracy.labelled < accuracy.images)
    return (
        f"Top-1{part}: reference {accuracy.reference_top1:.1%}, "
        f"candidate {accuracy.candidate_top1:.1%}. {agreement}"
    )


def _boxes(counts: BoxCounts) -> str:
    where = f" in {counts.images:,} images" * (counts.images > 1)
    if not counts.reference_boxes and not counts.candidate_boxes:
        return f"Neither side finds an object{where}."
    expected = (
        text.counted(counts.reference_boxes, "object") if counts.reference_boxes else "nothing"
    )
    found = f"{counts.candidate_boxes:,}" if counts.candidate_boxes else "none"
    sentence = f"The reference finds {expected}{where}; the candidate finds {found}"
    if not counts.candidate_boxes and not counts.borderline:
        return f"{sentence}."
    parts = (
        [f"{counts.matched:,} matched (mean IoU {counts.mean_iou:.2f})"] if counts.matched else []
    )
    others = {"missing": counts.missing, "extra": counts.extra, "borderline": counts.borderline}
    parts += [f"{count:,} {status}" for status, count in others.items() if count]
    return f"{sentence}: {', '.join(parts)}."


def _masks(counts: MaskCounts) -> str:
    where = f" in {counts.images:,} images" * (counts.images > 1)
    if not counts.changed_pixels:
        return f"No pixel changes class{where}."
    iou = (
        "" if counts.mean_iou is None else f"; mean IoU with the reference is {counts.mean_iou:.3f}"
    )
    return f"{text.percent(counts.changed_share)} of the pixels{where} change class{iou}."


def _sequences(counts: SequenceCounts) -> str:
    sentence = f"The text agrees on {counts.agreeing:,} of {text.counted(counts.images, 'image')}"
    if counts.edits:
        changes, symbols = (
            text.counted(counts.edits, "change"),
            text.counted(counts.symbols, "symbol"),
        )
        sentence += f": {changes} to {symbols}"
    steps = f"{counts.changed_steps:,} of {text.counted(counts.steps, 'step')}"
    broken = f" The output holds NaN{_on_broken_images(counts)}." * bool(counts.images_not_finite)
    return f"{sentence}. The best class changes at {steps}.{broken}"


def _pictures(errors: PictureErrors) -> str:
    if errors.images_not_finite:
        return f"The picture holds NaN or infinity{_on_broken_images(errors)}."
    if errors.psnr_db == math.inf:
        return "Every picture equals the reference's."
    worst = f" over {errors.images:,} images, and {errors.worst_psnr_db:.1f} dB on the worst"
    return f"PSNR against the reference is {errors.psnr_db:.1f} dB{worst * (errors.images > 1)}."


def _on_broken_images(figures: BoxCounts | MaskCounts | PictureErrors | SequenceCounts) -> str:
    return f" for {text.counted(figures.images_not_finite, 'image')}" * (figures.images > 1)


def _outputs(outputs: Sequence[Row]) -> Remark:
    if not outputs:
        return Remark("No output of the candidate can be compared with the reference.")
    differing = [row for row in outputs if row.sqnr_db != math.inf]
    worst = min(differing or outputs, key=lambda row: (row.holds_indices, row.rank))
    name = f"'{worst.pair.reference}'"
    subject = (
        f"Output {name}" if len(outputs) == 1 else f"The worst of {len(outputs)} outputs, {name},"
    )
    if not worst.holds_indices and any(row.holds_indices for row in differing):
        # Indices are right or wrong, so they are not ranked by their SQNR, which may be lower.
        subject = f"Of {len(outputs)} outputs, the worst that holds real values, {name},"
    if worst.sqnr_db == math.inf:
        return Remark(
            f"{subject if len(outputs) == 1 else 'Every output'} equals the reference.", worst
        )
    if worst.holds_indices:
        return Remark(f"{subject} holds indices or flags, of which some differ.", worst)
    if math.isnan(worst.sqnr_db):
        return Remark(f"{subject} has {_non_finite(worst)}.", worst)
    if worst.sqnr_db == -math.inf:
        return Remark(f"{subject} is zero in the reference alone.", worst)
    return Remark(f"{subject} has an SQNR of {worst.sqnr_db:.1f} dB.", worst)


def _crushed(row: Row) -> Remark:
    channels = crushed_channels(row).tolist()
    return Remark(
        f"In '{row.pair.reference}' ({row.pair.op}), {len(channels)} of {row.statistics.channels} "
        f"channels ({text.ranges(channels)}) never reach one step of {text.scale(row)}, "
        "so they are lost.",
        row,
        max(channels, key=lambda channel: row.channels.reference_max[channel]),
    )


def _entry(entry: Entry, diagnosed: bool) -> Remark:
    row = entry.row
    place = f"'{row.pair.reference}' ({row.pair.op or 'input'})"
    if math.isnan(row.sqnr_db):
        return Remark(f"Values stop being finite at {place}: it has {_non_finite(row)}.", row)
    after = text.decibels(row.sqnr_db, " dB")
    if row.sqnr_db > _CLEAN_DB:
        return Remark(
            f"No layer stands out: the steepest fall in SQNR, at {place}, still leaves {after}.",
            row,
        )
    if entry.before_db is None and row.pair.kind != "input":
        return Remark(
            f"No tensor before '{row.pair.reference}' is paired, so its error may start earlier.",
            row,
        )
    start = "" if entry.before_db in (None, math.inf) else f"from {entry.before_db:.1f} "
    if diagnosed:
        return Remark(f"SQNR falls most steeply at {place}, {start}to {after}.", row)
    return Remark(f"Most error enters at {place}, where SQNR falls {start}to {after}.", row)


def _non_finite(row: Row) -> str:
    metrics = row.metrics
    sides = [
        " and ".join(
            [f"{nan:,} NaN"] * bool(nan) + [text.counted(inf, "infinite value")] * bool(inf)
        )
        + f" in the {side}"
        for side, nan, inf in (
            ("candidate", metrics.candidate_nan, metrics.candidate_inf),
            ("reference", metrics.reference_nan, metrics.reference_inf),
        )
        if nan or inf
    ]
    return ", and ".join(sides)
