"""A device whose input was not the reference's.

A dump cannot be run again, but the reference can. If giving it the wrong input makes it go wrong
just as the dump did, the cause is proved. Where the dump holds no input, the usual slips are tried.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from quantscope.compare.dump_source import DumpSource
from quantscope.compare.inspection import one_image
from quantscope.diagnose.case import Case, values_of
from quantscope.diagnose.causes.preprocessing import described
from quantscope.diagnose.finding import Finding
from quantscope.diagnose.output_error import Outputs
from quantscope.diagnose.reading import noise
from quantscope.diagnose.suspect import Suspect
from quantscope.diagnose.trials import Change
from quantscope.preprocess import Cast, Normalise, Recipe, Reorder, Transpose, describe, run_recipe
from quantscope.preprocess.steps import Step, per_channel
from quantscope.runtimes.source import RunnableSource

# An 8-bit input is rounded to about 45 dB.
_NOTICEABLE = 2e-4
_NORMALISATIONS = (
    Normalise(),
    Normalise(255),
    Normalise(127.5, 1.0),
    Normalise(255, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
)
# A guess among many must reproduce the dump closely, not merely come nearer to it.
_LEFT_BY_A_GUESS = 0.2


def suspects(case: Case) -> Iterator[Suspect]:
    comparison = case.comparison
    if not isinstance(comparison.candidate, DumpSource):
        return
    inputs = [row for row in case.result.tensors if row.pair.kind == "input"]
    for row in inputs:
        observed, name = case.observed(row.pair), row.pair.reference
        expected = [values_of(each.reference) for each in observed]
        found = [values_of(each.candidate) for each in observed]
        if not all(noise(x, y) < _NOTICEABLE for x, y in zip(expected, found, strict=True)):
            recipes = comparison.feeder.recipes.get(name)
            channels = recipes[0].channels if recipes else ""
            finding = described(name, expected, found, observed[0].reference.layout, channels)
            yield _suspect(
                case,
                finding,
                found,
                "Allowing for the dumped input, by running the reference on it,",
            )
    if not inputs and case.found[0]:
        for name, (recipe, _) in comparison.feeder.recipes.items():
            yield from _guessed(case, name, recipe)


def _suspect(case: Case, finding: Finding, given: Sequence[np.ndarray], undoing: str) -> Suspect:
    if len(given) < len(case.inspections):
        return Suspect(finding, undoing, ())
    outputs = [_outputs(case, place, finding.tensor or "", x) for place, x in enumerate(given)]
    return Suspect(finding, undoing, (Change(reread=partial(_allowing_for, case, outputs)),))


def _allowing_for(case: Case, wrong: Sequence[Outputs], found: Sequence[Outputs]) -> list[Outputs]:
    """The dump's outputs, less what the wrong input does to the reference's."""
    return [
        {
            n: x - (off[n] - right[n]) if x.shape == off[n].shape == right[n].shape else x
            for n, x in each.items()
        }
        for each, off, right in zip(found, wrong, case.error_of.expected, strict=True)
    ]


def _outputs(case: Case, place: int, name: str, array: np.ndarray) -> Outputs:
    """The reference's, for one of the images, with this array as its input `name`."""
    reference, feeder = case.comparison.reference, case.comparison.feeder
    assert isinstance(reference, RunnableSource)
    feeds = feeder.feed(case.inspections[place].sample).reference
    feeds[name] = np.broadcast_to(array, feeds[name].shape).astype(feeds[name].dtype, order="C")
    tensors, values = reference.run(feeds, case.cancel), reference.flow.by_name
    held = {n: tensors[values[n].outputs[n].name] for n in case.error_of.slices}
    return {n: values_of(one_image(t, "", feeder.batch_sizes[0])) for n, t in held.items()}


def _guessed(case: Case, name: str, recipe: Recipe) -> Iterator[Suspect]:
    slips = _slips(recipe)
    first = case.inspections[0]

    def given(slip: Recipe, place: int) -> np.ndarray:
        image = case.inspections[place].sample.image
        assert image is not None
        array = run_recipe(slip, image)[-1].tensor.data
        return array.reshape(case.inspections[place].stages[-1].reference.shape)

    def left(outputs: Outputs) -> float:
        pairs = ((outputs[n], x) for n, x in case.found[0].items() if x.shape == outputs[n].shape)
        return float(np.nan_to_num(sum(noise(x, y) for y, x in pairs), nan=np.inf))

    lefts = {slip: left(_outputs(case, 0, name, given(slip, 0))) for slip in slips}
    best = min(lefts, key=lefts.__getitem__, default=None)
    if best is None or not lefts[best] < _LEFT_BY_A_GUESS * left(case.error_of.expected[0]):
        return
    places = range(len(case.inspections))
    expected, found = ([given(each, place) for place in places] for each in (recipe, best))
    finding = described(name, expected, found, first.stages[-1].reference.layout, recipe.channels)
    message = f"The dump is what the reference gives if t{finding.message[1:]}"
    if slips[best]:
        message = f"The dump is what the reference gives if the input '{name}' {slips[best]}."
    yield _suspect(case, replace(finding, message=message), found, "Allowing for that input")


def _slips(recipe: Recipe) -> dict[Recipe, str]:
    """The recipe with other channels, another normalisation, both, or another layout.

    Each comes with the fault in words, unless the values tell it better.
    """
    last = recipe.steps[-1]
    if recipe.gives_pixels or recipe.call or not (isinstance(last, Cast | Transpose | Normalise)):
        return {}
    pixels = [s for s in recipe.steps if not isinstance(s, Normalise | Transpose | Cast)]
    own = next((s for s in recipe.steps if isinstance(s, Normalise)), Normalise())
    ending = [s for s in recipe.steps if isinstance(s, Transpose | Cast)]
    is_colour = recipe.channels in ("RGB", "BGR")
    others = [each for each in _NORMALISATIONS[: 3 + is_colour] if each != own]
    variants: dict[tuple[Step, ...], str] = {(*pixels, each, *ending): "" for each in others}
    if is_colour:
        swap = Reorder("BGR" if recipe.channels == "RGB" else "RGB")
        swapped = f"has its channels as {swap.channels} for {recipe.channels}"
        late = Normalise(own.divisor, *(per_channel(each, 3)[::-1] for each in (own.mean, own.std)))
        variants[*pixels, swap, own, *ending] = swapped
        for each in others:
            variants[*pixels, swap, each, *ending] = f"{swapped}, and is “{describe(each)}”"
        if np.ptp(own.mean) or np.ptp(own.std):
            variants[*pixels, swap, late, *ending] = f"{swapped}, swapped after normalising"
        is_planar = any(isinstance(s, Transpose) and s.layout.endswith("CHW") for s in ending)
        variants[*pixels, own, Transpose("NHWC" if is_planar else "NCHW")] = ""
    return {replace(recipe, steps=steps): fault for steps, fault in variants.items()}
