"""The pictures that stand for a whole result, where nobody can click for others."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from quantscope.cancel import Cancel
from quantscope.compare.comparison import Comparison
from quantscope.compare.feeding import Sample
from quantscope.compare.inspection import Inspection
from quantscope.compare.pairs import Observed, Pair
from quantscope.compare.rows import Row, rows_of
from quantscope.compare.tasks import Task
from quantscope.errors import ImageError
from quantscope.images import thumbnail
from quantscope.view.arrangement import Arrangement, grids_of
from quantscope.view.outputs import Sides, headline, sides_of
from quantscope.view.panes import Encoded, Panes, encoded_photograph, encoded_picture, panes_of
from quantscope.view.question import Question
from quantscope.view.scene import Metric, Scene, colour_order, telling_channel
from quantscope.view.snapshot import Outcome

_TENSOR_SIDE, _STAGE_SIDE, _THUMBNAIL_SIDE = 320, 256, 240
_MOST_ANSWERS = 3


class Answer(NamedTuple):
    """One image's outputs. `thumbnail` is there where the sides have no photograph themselves."""

    sample: Sample
    outcome: Outcome
    headline: str
    sides: Sides
    thumbnail: Encoded | None


class Shown(NamedTuple):
    """One picture where both sides are the same, or else three."""

    caption: str
    picture: Encoded | None
    panes: Panes | None


@dataclass
class Exhibits:
    """Stages and tensors are those of the first answer's image."""

    answers: list[Answer] = field(default_factory=list)
    pictures: dict[Pair, Shown] = field(default_factory=dict)


def exhibits(
    comparison: Comparison,
    question: Question,
    samples: Iterable[Sample],
    channels: Mapping[Row, int | None],
    cancel: Cancel,
) -> Exhibits:
    """Run the first few `samples` that can be read, and picture these rows' channels, or any."""
    found = Exhibits()
    task: Task | None = None
    for inspection in readable(comparison, samples, cancel):
        if not found.answers:
            task = question.task_in(comparison, inspection)
            found.pictures = _pictures(comparison, inspection, channels)
        found.answers.append(answer := _answer(inspection, task))
        # Masks and whole pictures take far more room than boxes or classes.
        is_large = any(frame.overlay is not None for frame in answer.sides.frames)
        if is_large or len(found.answers) == _MOST_ANSWERS:
            break
    return found


def readable(
    comparison: Comparison, samples: Iterable[Sample], cancel: Cancel
) -> Iterator[Inspection]:
    for sample in samples:
        try:
            yield comparison.inspect(sample, cancel)
        except ImageError:
            continue


def _answer(inspection: Inspection, task: Task | None) -> Answer:
    outcome, small = Outcome.of(inspection, task), None
    sides = sides_of(outcome, None)
    if inspection.stages and not sides.frames:
        pixels = thumbnail(inspection.stages[0].reference.data, _THUMBNAIL_SIDE)
        small = encoded_photograph(pixels, _THUMBNAIL_SIDE)
    return Answer(inspection.sample, outcome, headline(outcome, None), sides, small)


def _pictures(
    comparison: Comparison, inspection: Inspection, channels: Mapping[Row, int | None]
) -> dict[Pair, Shown]:
    pictures = {stage.pair: _stage(stage) for stage in inspection.stages}
    tensors = {observed.pair: observed for observed in inspection.tensors}
    for row, channel in channels.items():
        pair = row.pair
        observed = comparison.weights.observe(pair) if pair.kind == "weight" else tensors.get(pair)
        if observed is not None and observed.comparable:
            grids = None if pair.kind == "weight" else grids_of(inspection.tensors)
            if channel is None:
                channel = telling_channel(
                    rows_of([observed])[0], Arrangement.of(observed.reference, grids)
                )
            scene = Scene.of(observed, [channel], Metric.DIFFERENCE, grids=grids)
            count = scene.sheet.arrangement.channels
            caption = f"channel {min(channel, count - 1)} of {count}" * (count > 1)
            pictures[pair] = Shown(caption, None, panes_of(scene, _TENSOR_SIDE))
    return pictures


def _stage(stage: Observed) -> Shown:
    order = colour_order(stage, ())
    scene = Scene.of(stage, order or [0], Metric.DIFFERENCE, in_colour=bool(order))
    steps = (getattr(side, "description", "") for side in (stage.expected, stage.found))
    caption = "; the candidate: ".join(dict.fromkeys(steps))
    if stage.identical:
        return Shown(caption, encoded_picture(scene.picture(scene.reference), _STAGE_SIDE), None)
    return Shown(caption, None, panes_of(scene, _STAGE_SIDE))
