"""From a comparison to its findings."""

from collections.abc import Callable, Sequence
from itertools import count

from quantscope.cancel import Cancel
from quantscope.compare.comparison import Comparison
from quantscope.compare.given import Images, list_images
from quantscope.compare.measuring import TaskChoice
from quantscope.compare.result import Result
from quantscope.diagnose import verdict
from quantscope.diagnose.case import Case
from quantscope.diagnose.causes import clipping, coarse_range, shared_scale
from quantscope.diagnose.finding import Finding
from quantscope.diagnose.gathering import gather
from quantscope.diagnose.trials import Trials
from quantscope.diagnose.weighing import Weighing

_CAUSES = {"shared-scale": shared_scale, "clipping": clipping, "coarse-range": coarse_range}


def diagnose(
    comparison: Comparison,
    images: Images = (),
    *,
    task: TaskChoice = None,
    class_names: Sequence[str] = (),
    result: Result | None = None,
    progress: Callable[[str, int, int], None] | None = None,
    cancel: Cancel | None = None,
) -> list[Finding]:
    """The findings, most important first. There is always one. A cancel raises `Cancelled`.

    `result`, from measuring the same comparison on the same images, spares that work.
    `progress` gets the name of a phase, the steps done in it and their expected number.
    """
    cancel, images = cancel or Cancel(), list_images(images)
    samples = comparison.samples(images)

    def phase(name: str, total: int) -> Callable[..., None]:
        steps = count(1)
        return lambda *_: (
            progress(name, done := next(steps), max(total, done)) if progress else None
        )

    if result is None:
        advance = phase("Comparing", len(samples))
        result = comparison.measure(
            images, class_names=class_names, task=task, progress=advance, cancel=cancel
        )
    cancel.check()
    skipped = {each.image for each in result.skipped}
    samples = samples[: result.images + len(result.skipped)]
    samples = [sample for sample in samples if sample.origin not in skipped]
    inspections = gather(comparison, samples, phase("Choosing images", len(samples)), cancel)
    case = Case(comparison, result, inspections, cancel)
    suspects = [suspect for cause in _CAUSES.values() for suspect in cause.suspects(case)]
    weighing = Weighing(case, Trials(case, phase("Experimenting", 12)))
    weighing.weigh(suspects)
    findings = weighing.findings()
    if not verdict.is_tolerable(case, weighing.left):
        findings.append(verdict.unknown(case, weighing, list(_CAUSES)))
    return findings or [verdict.rounding_noise(case)]
