"""Inputs that already differ, before the network has done anything."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import permutations

import numpy as np

from quantscope.compare.feeding import Feeder
from quantscope.compare.inspection import Inspection
from quantscope.diagnose.case import Case, values_of
from quantscope.diagnose.causes import quantized_io
from quantscope.diagnose.finding import Finding
from quantscope.diagnose.misreadings import misreading, stacks
from quantscope.diagnose.reading import explains, line, noise
from quantscope.diagnose.suspect import Suspect
from quantscope.diagnose.trials import Change
from quantscope.diagnose.wording import decibels, listed, number
from quantscope.kernels.arrays import to_host
from quantscope.preprocess import Quantize, Recipe, Stage
from quantscope.runtimes.onnx_source import Feeds
from quantscope.tensors import InputSpec, Quantization, Tensor

_REMEDY = "Preprocess the candidate's input as the reference's is."


def suspects(case: Case) -> Iterator[Suspect]:
    comparison, feeder = case.comparison, case.comparison.feeder
    if case.source is None or feeder.candidate_recipe is None:
        return
    proper = Feeder(comparison.onnx_sources(""), (feeder.recipe, None), comparison.given_tensors)
    feeds = {like: proper.feed(like.sample).candidate for like in case.inspections}
    specs = {spec.name: spec for spec in case.source.inputs}
    for name, (recipe, _) in proper.recipes.items():
        spec = specs[proper.specs[name][1].name]
        given = [like.run.fed.candidate[spec.name] for like in feeds if like.run]
        expected, found = (
            [values_of(Tensor(array, "", spec.quantization)) for array in side]
            for side in ([each[spec.name] for each in feeds.values()], given)
        )
        if all(map(np.array_equal, expected, found)):
            continue
        steps = _other_steps(case.inspections[0])
        finding = described(name, expected, found, spec.layout, recipe.channels, steps)
        if fault := _other_quantizer(feeder.recipes[name][1], spec):
            message = f"The input '{name}' {fault}."
            finding = Finding("quantized-io", name, False, message, remedy=quantized_io.REMEDY)
        change = Change(feed=partial(_proper_feed, feeds, spec.name))
        yield Suspect(finding, "Feeding it the reference's input", (change,))


def described(
    name: str,
    expected: Sequence[np.ndarray],
    found: Sequence[np.ndarray],
    layout: str,
    channels: str,
    steps: str = "",
) -> Finding:
    """What sets the two inputs apart. `steps` says how their recipes differ, if that is known."""
    both = stacks(expected, found)
    fault, channel = "has another size than the reference's", None
    if both:
        ours, theirs = (_planes(side, layout) for side in both)
        channel = int(np.argmax([noise(x, y) for x, y in zip(ours, theirs, strict=True)]))
        fault = _colours(ours, theirs, channels) or _mirrored(ours, theirs)
        wrong = None if fault else misreading(expected, found, layout)
        if wrong:
            message = f"The input '{name}' {wrong.fault}."
            return Finding(wrong.kind, name, False, message, remedy=wrong.remedy, channel=channel)
        fault = fault or f"differs from the reference's at {decibels(noise(ours, theirs))}"
        fault += "" if steps else _hint(ours, theirs)
    message = f"The input '{name}' {fault}{steps}."
    remedy = _REMEDY + " `quantscope identify` finds the recipe that made a dump." * (not steps)
    return Finding("preprocessing", name, False, message, remedy=remedy, channel=channel)


def _proper_feed(
    feeds: Mapping[Inspection, Feeds], name: str, like: Inspection
) -> dict[str, np.ndarray]:
    return {name: to_host(feeds[like][name])}


def _other_steps(inspection: Inspection) -> str:
    steps = []
    for observed in inspection.stages:
        ours, theirs = observed.expected, observed.found
        assert isinstance(ours, Stage) and isinstance(theirs, Stage)
        if ours.name == theirs.name and ours.description != theirs.description:
            steps.append(f"“{theirs.description}” for “{ours.description}”")
    return f": its recipe has {listed(steps)}" if steps else ""


def _other_quantizer(recipe: Recipe, spec: InputSpec) -> str:
    last, wanted = recipe.steps[-1], spec.quantization
    if not (
        isinstance(last, Quantize) and wanted and wanted.per_tensor and np.size(last.scale) == 1
    ):
        return ""
    ours = quantized_io.parameters(wanted)
    theirs = quantized_io.parameters(Quantization.of(last.scale, last.zero_point))
    return f"is quantized with {theirs}, but the model reads it with {ours}" * (ours != theirs)


def _planes(stack: np.ndarray, layout: str) -> np.ndarray:
    """Channels, images, height and width."""
    if not {"C", "H", "W"} <= set(layout):
        return stack.reshape(1, -1, *stack.shape[-2:])
    moved = np.moveaxis(stack, [1 + layout.index(axis) for axis in "CHW"], [0, -2, -1])
    return moved.reshape(len(moved), -1, *moved.shape[-2:])


def _colours(expected: np.ndarray, found: np.ndarray, channels: str) -> str:
    """Another order of channels, or another gain and offset for each, if that is all."""
    count, stride = len(expected), max(expected[0].size // 20_000, 1) | 1
    ours, theirs = (side.reshape(count, -1)[:, ::stride] for side in (expected, found))
    fits = {}
    for order in permutations(range(count)) if count <= 4 else [tuple(range(count))]:
        gains, offsets = np.transpose(
            [line(ours[c], y) for c, y in zip(order, theirs, strict=True)]
        )
        if gains.all():
            mended = ((theirs - offsets[:, None]) / gains[:, None])[np.argsort(order)]
            fits[order] = noise(ours, mended), mended, gains, offsets
    order = min(fits, key=lambda order: fits[order][0], default=())
    if not order or not explains(ours, theirs, fits[order][1]):
        return ""
    (_, _, gains, offsets), faults = fits[order], []
    if order != tuple(range(count)):
        letters = channels if len(channels) == count else "0123"[:count]
        faults.append(f"has its channels as {''.join(letters[c] for c in order)} for {letters}")
    if np.abs(gains - 1).max() > 0.02:
        faults.append(f"is multiplied by {_each(gains)}")
    if np.abs(offsets).max() > 0.02 * theirs.std():
        faults.append(f"is shifted by {_each(offsets)}")
    return listed(faults)


def _each(values: np.ndarray) -> str:
    is_alike = np.ptp(values) < 0.005 * np.abs(values).max()
    values = np.where(np.abs(values) < 1e-6 * np.abs(values).max(), 0, values)
    return number(values.mean()) if is_alike else f"({', '.join(map(number, values))})"


def _mirrored(expected: np.ndarray, found: np.ndarray) -> str:
    flips = {"is upside down": (2,), "is mirrored": (3,), "is turned by half a circle": (2, 3)}
    fitting = (
        text for text, axes in flips.items() if explains(expected, found, np.flip(found, axes))
    )
    return next(fitting, "")


def _hint(expected: np.ndarray, found: np.ndarray) -> str:
    def has_border(planes: np.ndarray) -> bool:
        return any(
            np.ptp(edge, axis=-1).max() == 0 for edge in (planes[:, :1, -1], planes[:, :1, :, -1])
        )

    if has_border(expected) != has_border(found):
        return ", and only one side has a plain border, as a letterbox leaves"
    error = (found - expected)[..., : found.shape[-1] // 4 * 4]
    if error.size and error.reshape(-1, 4).mean(1).var() < 0.5 * error.var():
        return ", in fine detail only, as another resize filter would make it"
    return ""
