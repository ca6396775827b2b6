"""From a comparison to its findings."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import count

from quantscope.cancel import Cancel
from quantscope.compare.comparison import Comparison
from quantscope.compare.given import Images, list_images
from quantscope.compare.measuring import ImageScore, TaskChoice
from quantscope.compare.result import Result
from quantscope.diagnose import verdict
from quantscope.diagnose.case import Case
from quantscope.diagnose.causes import (
    bias_overflow,
    clipping,
    coarse_range,
    dumped_input,
    fp16_overflow,
    fp16_underflow,
    integer_saturation,
    lost_clamp,
    nondeterminism,
    operator_mismatch,
    other_recipe,
    output_handling,
    output_order,
    preprocessing,
    provider_fallback,
    quantized_io,
    shared_scale,
    tf32,
    weight_damage,
)
from quantscope.diagnose.finding import Finding
from quantscope.diagnose.gathering import MOST_IMAGES, gather
from quantscope.diagnose.trials import Change, Trials
from quantscope.diagnose.weighing import Weighing
from quantscope.errors import QuantscopeError

# In order of precedence: where two explain the same error, the more particular comes first.
_CAUSES = (
    preprocessing,
    dumped_input,
    quantized_io,
    lost_clamp,
    fp16_overflow,
    fp16_underflow,
    shared_scale,
    bias_overflow,
    integer_saturation,
    weight_damage,
    clipping,
    coarse_range,
    tf32,
    output_order,
    output_handling,
)
_RANGES = ("clipping", "coarse-range")
_USUAL_EXPERIMENTS = 12


def diagnose(
    comparison: Comparison,
    images: Images = (),
    *,
    task: TaskChoice = None,
    class_names: Sequence[str] = (),
    result: Result | None = None,
    scores: Sequence[ImageScore] = (),
    progress: Callable[[str, int, int], None] | None = None,
    cancel: Cancel | None = None,
) -> list[Finding]:
    """The findings, most important first. There is always one. A cancel raises `Cancelled`.

    `result`, from measuring the same comparison on the same images, spares that work. Where there
    are many images it needs their `scores` too, as `measure` reported them.
    `progress` gets the name of a phase, the steps done in it and their expected number.
    """
    cancel, images = cancel or Cancel(), list_images(images)
    samples = comparison.samples(images)

    def phase(name: str, total: int) -> Callable[..., None]:
        steps = count(1)
        return lambda *_: (
            progress(name, done := next(steps), max(total, done)) if progress else None
        )

    def note(score: ImageScore, _: int) -> None:
        seen.append(score)
        advance()

    seen = list(scores)
    samples = samples[: result.images + len(result.skipped)] if result else samples
    if result is None or (not seen and len(samples) > MOST_IMAGES):
        advance = phase("Comparing", len(samples))
        measured = comparison.measure(
            images,
            class_names=class_names,
            task=task,
            limit=len(samples),
            progress=note,
            cancel=cancel,
        )
        result = result or measured
    cancel.check()
    skipped = {each.image for each in result.skipped}
    samples = [sample for sample in samples if sample.origin not in skipped]
    choosing = phase("Choosing images", min(len(samples), MOST_IMAGES))
    inspections = gather(comparison, samples, seen, choosing, cancel)
    # Experiments cannot reach into an If or a Loop, so each counts as one layer.
    result = replace(result, tensors=[row for row in result.tensors if not row.pair.inside])
    case = Case(comparison, result, [each.outer() for each in inspections], cancel)
    return _findings(case, Trials(case, phase("Experimenting", _USUAL_EXPERIMENTS)))


def _findings(case: Case, trials: Trials) -> list[Finding]:
    # The comparison reads the outputs aright, so these faults are not in its error.
    unseen = list(output_order.findings(case))
    fallback = list(provider_fallback.findings(case))
    if unsteady := list(nondeterminism.findings(case)):
        return [*unsteady, *unseen, *fallback]
    weighing = Weighing(case, trials)
    weighing.undone += [Change(finding.edits) for finding in unseen if finding.edits]
    if case.error > case.negligible:
        weighing.weigh([suspect for cause in _CAUSES for suspect in cause.suspects(case)])
        weighing.weigh_by_kind()
    is_settled = weighing.causes and verdict.is_tolerable(case, weighing.left)
    if weighing.left > case.negligible and case.source and not is_settled:
        _weigh_operators(case, weighing)
    faults = [*unseen, *weighing.findings()]
    if not verdict.is_tolerable(case, weighing.left) or not case.error_of.slices:
        faults.append(verdict.unknown(case, weighing))
    faults.sort(key=lambda finding: not finding.confirmed)
    if misfed := list(other_recipe.findings(case, faults)):
        # Every later range misfits too, and nothing can be ruled out on such inputs.
        rest = [f for f in faults if f.confirmed or f.kind not in (*_RANGES, "unknown")]
        return [*misfed, *rest, *fallback]
    faults[:1] = [verdict.beside_steepest_fall(case, first) for first in faults[:1]]
    return [*faults, *fallback] if faults else [*fallback, verdict.rounding_noise(case)]


def _weigh_operators(case: Case, weighing: Weighing) -> None:
    """Putting a right tensor in place hides all before it, so these come last, earliest first."""
    settled = {cause.suspect.finding.tensor for cause in weighing.causes}
    try:
        suspects = operator_mismatch.suspects(case, settled)
    except QuantscopeError as error:
        case.obstacles.append(f"The layers could not be run one by one. {error}")
        return
    # Ranges that were calibrated behind a wrong step do not fit the right values.
    ranges = [replace(s, follows=True) for s in weighing.cleared if s.finding.kind in _RANGES]
    for suspect in suspects:
        found = len(weighing.causes)
        weighing.weigh([suspect, *ranges])
        ranges = ranges if len(weighing.causes) == found else []
