"""`fix`: from a float model and unlabelled images to a model that works, with the evidence."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from quantscope.cancel import Cancel
from quantscope.compare.comparison import Comparison
from quantscope.compare.feeding import Fed, Sample
from quantscope.compare.given import Images, list_images
from quantscope.compare.inspection import Inspection
from quantscope.compare.tasks import TaskChoice, choose_task
from quantscope.errors import InputError, ModelError
from quantscope.graph.half import narrowed, uses_half
from quantscope.graph.load import ModelSource
from quantscope.graph.model import Model
from quantscope.graph.operators import is_quantized
from quantscope.graph.save import MAX_INLINE_BYTES
from quantscope.repair.fix.half import halve
from quantscope.repair.fix.images import Reader, split
from quantscope.repair.fix.int8 import quantize
from quantscope.repair.fix.judging import Outputs, Score, Scorer, inspection_of, time_ratio
from quantscope.repair.fix.layers import nested_layers
from quantscope.repair.fix.prepare import prepared, with_constants_folded
from quantscope.repair.fix.result import POOR, Fixed
from quantscope.repair.fix.steps import Progress, Values, Work
from quantscope.repair.fix.story import half_changes, int8_changes
from quantscope.repair.plain import per_channel
from quantscope.runtimes.inputs import RecipeSource
from quantscope.runtimes.onnx_source import OnnxSource
from quantscope.runtimes.source import Source

TARGETS = ("int8", "tensorrt", "fp16")
_ENOUGH_IMAGES = 32
# The time of ONNX Runtime's quantizer grows with the square of their number.
_MOST_NODES_FOR_BEFORE = 1000
_KERNELS = (
    "ONNX Runtime's kernels give a worse result for this model than exact arithmetic does. "
    "`quantscope diagnose` can show where."
)

Inspect = Callable[[Sample, Fed, Values], Inspection]


def fix(
    source: Comparison | ModelSource,
    images: Images = (),
    *,
    recipe: RecipeSource | None = None,
    inputs: Mapping[str, str | Path | np.ndarray] | None = None,
    wide: float = 10,
    target: str = "int8",
    held_out: Images = (),
    task: TaskChoice = None,
    class_names: Sequence[str] = (),
    progress: Progress | None = None,
    cancel: Cancel | None = None,
) -> Fixed:
    """An accurate model for `target`, one of `TARGETS`, from a float model or a comparison's.

    A comparison brings its own recipe and inputs, and its candidate is the "before". `wide` is the
    largest percentage of layers whose input may stay float. Without `held_out`, every fifth image
    is kept back to judge the result. `progress` gets a stage's name, its count and its total.
    """
    _check_settings(wide, target)
    if not isinstance(source, Comparison):
        source = Comparison(source, recipe=recipe, inputs=inputs)
    elif recipe is not None or inputs:
        raise InputError("A comparison has its own recipe and inputs. Give those to it instead.")
    _check_reference(source.reference)
    work = Work(progress or Work().progress, cancel or Cancel())
    samples = source.samples(images)
    apart = source.samples(listed) if (listed := list_images(held_out)) else []
    calibrating, judging = split(samples, apart)
    if not calibrating:
        raise InputError("Every image is held out, so none is left to calibrate on. Give others.")
    given = (*(inputs or {}).values(), *(sample.image for sample in (*samples, *apart)))
    files = [*source.files, *(Path(file) for file in given if isinstance(file, str | Path))]
    # Between products, the BLAS's idle threads would spin on the cores that the runtime needs.
    with threadpool_limits(1, "blas"):
        job = _Job(source, calibrating, work, task, class_names)
        return job.run(target, wide, judging, files)


def _check_settings(wide: float, target: str) -> None:
    if target not in TARGETS:
        raise InputError(f"There is no target '{target}'. Choose one of: {', '.join(TARGETS)}.")
    if not 0 <= wide <= 100:
        raise InputError(f"--wide is {wide:g}, but is a percentage of the layers. Give 0 to 100.")


def _check_reference(reference: Source) -> None:
    model = reference.model
    if not isinstance(reference, OnnxSource):
        raise ModelError(
            f"{model.name} is no ONNX model, so it cannot be fixed. Export it to ONNX."
        )
    if is_quantized(model):
        raise ModelError(f"{model.name} is quantized already. Give its float original.")
    if 4 * sum(math.prod(stored.dims) for stored in model.initializers.values()) > MAX_INLINE_BYTES:
        raise ModelError(
            f"{model.name} has 2 GB of float32 weights or more, too much to fix. Split the model."
        )


class _Job:
    def __init__(
        self,
        comparison: Comparison,
        calibrating: Sequence[Sample],
        work: Work,
        task: TaskChoice,
        class_names: Sequence[str],
    ) -> None:
        self._comparison, self._reference = comparison, comparison.reference.model
        self._work, self._task, self._class_names = work, task, class_names
        self._reader = Reader(comparison.feeder, work)
        self._feeds = self._reader.calibration(calibrating)
        self._expect = Outputs(self._reference)
        self._notes: list[str] = []

    def run(self, target: str, wide: float, judging: Sequence[Sample], files: list[Path]) -> Fixed:
        feeds, scores, quantized = list(self._feeds.values()), self._scores(), None
        if target == "fp16":
            model = with_constants_folded(self._reference)
            halved = halve(model, feeds, self._work)
            fixed, changes = halved.model, half_changes(halved)
        else:
            model, symmetric = prepared(self._reference), target == "tensorrt"
            quantized = quantize(
                model, feeds, self._work, wide=wide, symmetric=symmetric, scores=scores
            )
            fixed = quantized.model
            changes = int8_changes(quantized, (self._reference.opset, model.opset))
            if nested := nested_layers(model):
                self._notes.append(f"Layers inside If, Loop or Scan stay in float: {nested} here.")
        name = f"{Path(self._reference.name).stem}_{'fp16' if target == 'fp16' else 'fixed'}.onnx"
        fixed = replace(fixed, name=name, path=None)
        label = name + " (simulated)" * (target == "fp16")
        before_sides, run = self._before(model, half=target == "fp16"), Outputs(fixed)
        sides = [*before_sides, (label, self._inspector(run))]
        held_out, (*before, after) = self._judge(sides, judging)
        calibrated = [sample.name for sample in self._feeds]
        ratio = time_ratio(run, self._expect, feeds[0], self._work.cancel) if quantized else None
        if after.is_poor:
            # On inputs that the model cannot bear, even sound kernels differ.
            self._notes.insert(0, POOR)
        elif quantized and not quantized.holds:
            self._notes.append(_KERNELS)
        notes = [*self._notes, *self._notes_on_images()]
        return Fixed(
            fixed,
            changes,
            next(iter(before), None),
            after,
            calibrated,
            held_out,
            notes,
            files,
            quantized,
            ratio,
        )

    def _scores(self) -> str:
        """The output with a classifier's scores. A task that does not fit fails here, early."""
        sample = next(iter(self._feeds))
        fed = self._comparison.feeder.feed(sample)
        expected = self._expect(fed.reference, self._work.cancel)
        inspection = self._inspection(sample, fed, expected, expected)
        task = choose_task(inspection, self._class_names, self._reference.metadata, self._task)
        return (
            task.outputs[0] if task and task.kind == "classes" and not callable(self._task) else ""
        )

    def _inspection(self, sample: Sample, fed: Fed, expected: Values, found: Values) -> Inspection:
        batch = self._comparison.feeder.batch_sizes[0]
        return inspection_of(self._reference, sample, fed, expected, found, batch)

    def _inspector(self, run: Outputs) -> Inspect:
        cancel = self._work.cancel
        return lambda sample, fed, expected: self._inspection(
            sample, fed, expected, run(fed.reference, cancel)
        )

    def _before(self, model: Model, *, half: bool) -> list[tuple[str, Inspect]]:
        """The comparison's candidate if it is of the kind being made, or else an ordinary one."""
        comparison, candidate = self._comparison, self._comparison.candidate.model
        alike = uses_half(candidate) if half else is_quantized(candidate)
        if alike and isinstance(comparison.candidate, OnnxSource):
            cancel = self._work.cancel
            return [(candidate.name, lambda sample, *_: comparison.inspect(sample, cancel))]
        try:
            label = "all in fp16 (simulated)" if half else "ONNX Runtime's quantizer, per channel"
            ordinary = narrowed(model) if half else self._ordinary(model)
            return [(label, self._inspector(Outputs(ordinary)))]
        except ModelError as error:
            self._notes.append(f"There is no 'before'. {error}")
            return []

    def _ordinary(self, model: Model) -> Model:
        if len(model.graph.node) > _MOST_NODES_FOR_BEFORE:
            raise ModelError(
                f"Past {_MOST_NODES_FOR_BEFORE:,} nodes, ONNX Runtime's quantizer takes too long."
            )
        feeds = self._work.counting("Quantizing in the ordinary way", list(self._feeds.values()))
        return per_channel(model, feeds)

    def _judge(
        self, sides: Sequence[tuple[str, Inspect]], samples: Sequence[Sample]
    ) -> tuple[list[str], list[Score]]:
        """The names of the held-out images that could be read, and each side's score."""
        scorers = [
            Scorer(label, self._reference, self._class_names, self._task) for label, _ in sides
        ]

        def score(stage: str, chosen: Sequence[Sample]) -> list[str]:
            names = []
            for sample, fed in self._reader.each(stage, chosen):
                expected = self._expect(fed.reference, self._work.cancel)
                for scorer, (_, inspect) in zip(scorers, sides, strict=True):
                    scorer.add(inspect(sample, fed, expected))
                names.append(sample.name)
            return names

        if not (held_out := score("Judging on held-out images", samples)):
            score("Judging", list(self._feeds))
            self._notes.append(
                "No image could be held out, so before and after are measured on what was "
                "calibrated on, which flatters them."
            )
        return held_out, [scorer.score for scorer in scorers]

    def _notes_on_images(self) -> list[str]:
        notes = []
        if len(self._feeds) < _ENOUGH_IMAGES:
            notes.append(
                f"Ranges from fewer than {_ENOUGH_IMAGES} images may not hold for others. "
                "Calibrate on more before you deploy the model."
            )
        return notes + [f"Skipped: {reason}" for reason in self._reader.skipped]
