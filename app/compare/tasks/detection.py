"""A detector's answers: which boxes both sides find, and which only one does."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from quantscope.compare.tasks.boxes import MOST_BOXES, MOST_CANDIDATES, Boxes, overlaps, suppress
from quantscope.compare.tasks.counts import Counts
from quantscope.compare.tasks.sides import Rectangle, Side

THRESHOLD, MARGIN, MATCH_IOU = 0.25, 0.1, 0.5
# Normalised boxes reach past the picture's edge, but not this far; no box in pixels is this small.
_LARGEST_FRACTION = 3.0

Status: TypeAlias = Literal["matched", "borderline", "missing", "extra"]
# Whether overlapping boxes have yet to be suppressed. A model that does so hides low scores too.
Nms: TypeAlias = Literal["needed", "needless", "inside"]


class Detection(NamedTuple):
    """`other_score` and `iou` tell of the other side's box on the same object, if it has one."""

    box: Rectangle
    score: float
    class_index: int
    status: Status
    other_score: float | None
    iou: float | None


@dataclass
class BoxCounts(Counts):
    """Boxes that reach the threshold, in one image or many. The sums are over matched pairs."""

    images: int = 0
    images_changed: int = 0
    images_not_finite: int = 0
    reference_boxes: int = 0
    candidate_boxes: int = 0
    matched: int = 0
    missing: int = 0
    extra: int = 0
    borderline: int = 0
    iou_sum: float = 0.0
    score_change_sum: float = 0.0

    @property
    def mean_iou(self) -> float | None:
        return self.iou_sum / self.matched if self.matched else None

    @property
    def mean_score_change(self) -> float | None:
        return self.score_change_sum / self.matched if self.matched else None

    def record(self) -> dict[str, Any]:
        counts = {name: n for name, n in vars(self).items() if not name.endswith("_sum")}
        return counts | {"mean_iou": self.mean_iou, "mean_score_change": self.mean_score_change}


@dataclass(frozen=True, eq=False)
class BoxAnswers:
    """Each side's boxes that reach `threshold`, best first, on the decoded photograph."""

    reference: list[Detection]
    candidate: list[Detection]
    threshold: float
    names: Sequence[str]
    photograph_size: tuple[int, int]
    finite: bool = True

    @property
    def counts(self) -> BoxCounts:
        statuses = [box.status for box in (*self.reference, *self.candidate)]
        matched = [box for box in self.reference if box.status == "matched"]
        return BoxCounts(
            images=1,
            images_changed=int("missing" in statuses or "extra" in statuses),
            images_not_finite=int(not self.finite),
            reference_boxes=len(self.reference),
            candidate_boxes=len(self.candidate),
            matched=len(matched),
            missing=statuses.count("missing"),
            extra=statuses.count("extra"),
            borderline=statuses.count("borderline"),
            iou_sum=sum(box.iou or 0 for box in matched),
            score_change_sum=sum((box.other_score or 0) - box.score for box in matched),
        )

    @property
    def remark(self) -> str:
        counts = self.counts
        parts = ["NaN/inf"] * (not self.finite)
        if counts.missing:
            parts.append(f"{counts.missing} of {_boxes(counts.reference_boxes)} missing")
        if counts.extra:
            parts.append(
                f"{counts.extra} extra" if counts.missing else _boxes(counts.extra, "extra ")
            )
        if not counts.images_changed:
            parts += [f"{_boxes(counts.matched)} matched"] * bool(counts.matched)
            parts += [f"{counts.borderline} borderline"] * bool(counts.borderline)
        return ", ".join(parts) or "no boxes"


def compare_boxes(
    boxes: tuple[Boxes, Boxes],
    sides: tuple[Side, Side],
    names: Sequence[str],
    *,
    threshold: float = THRESHOLD,
    nms: Nms = "needed",
    normalised: bool | None = None,
) -> BoxAnswers:
    """Units left unsaid are judged here."""
    suppressed = nms == "inside"
    most = MOST_CANDIDATES if nms == "needed" else MOST_BOXES
    kept = [each.best(max(threshold - MARGIN, threshold / 2), most) for each in boxes]
    if normalised is None:
        normalised = are_normalised((kept[0] if len(kept[0]) else kept[1]).corners)
    expected, found = (
        (suppress(each) if nms == "needed" else each).on_photograph(side, normalised=normalised)
        for each, side in zip(kept, sides, strict=True)
    )
    iou = overlaps(expected.corners, found.corners)
    iou[expected.classes[:, None] != found.classes] = 0
    forward = _partners(iou, expected.scores >= threshold, found.scores >= threshold)
    backward = {theirs: ours for ours, theirs in forward.items()}
    return BoxAnswers(
        _judged(expected, found, forward, iou, threshold, suppressed, "missing"),
        _judged(found, expected, backward, iou.T, threshold, suppressed, "extra"),
        threshold,
        names,
        sides[0].photograph_size,
        all(np.isfinite(values).all() for side in sides for values in side.outputs.values()),
    )


def are_normalised(coordinates: np.ndarray) -> bool:
    return bool(np.abs(coordinates).max(initial=0) <= _LARGEST_FRACTION)


def _partners(iou: np.ndarray, ours_count: np.ndarray, theirs_count: np.ndarray) -> dict[int, int]:
    """One to one by falling IoU. Pairs in which both boxes reach the threshold choose first."""
    rows, columns = np.nonzero((iou >= MATCH_IOU) & (ours_count[:, None] | theirs_count))
    order = np.lexsort((-iou[rows, columns], ~(ours_count[rows] & theirs_count[columns])))
    partners: dict[int, int] = {}
    taken = set()
    for row, column in zip(rows[order].tolist(), columns[order].tolist(), strict=True):
        if row not in partners and column not in taken:
            partners[row] = column
            taken.add(column)
    return partners


def _judged(
    ours: Boxes,
    theirs: Boxes,
    partners: dict[int, int],
    iou: np.ndarray,
    threshold: float,
    suppressed: bool,
    alone: Status,
) -> list[Detection]:
    # NMS inside a model may have dropped a partner that fell just short of the threshold.
    blind = suppressed and not (theirs.scores < threshold).any()
    detections = []
    for index in np.flatnonzero(ours.scores >= threshold).tolist():
        score, partner = float(ours.scores[index]), partners.get(index)
        other = overlap = None
        status: Status
        if partner is None:
            status = "borderline" if blind and score - threshold <= MARGIN / 2 else alone
        else:
            other, overlap = float(theirs.scores[partner]), float(iou[index, partner])
            status = "borderline" if score - other <= MARGIN else alone
            status = "matched" if theirs.scores[partner] >= threshold else status
        box = Rectangle(*ours.corners[index].tolist())
        detections.append(Detection(box, score, int(ours.classes[index]), status, other, overlap))
    return detections


def _boxes(count: int, adjective: str = "") -> str:
    return f"{count} {adjective}box{'' if count == 1 else 'es'}"
