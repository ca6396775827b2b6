"""From a float model and its calibration inputs to a QDQ model, one stage after another."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from quantscope.compare.streaming import threads_per_model
from quantscope.errors import ModelError
from quantscope.graph.model import Model
from quantscope.repair.fix.channels import streams
from quantscope.repair.fix.choosing import NEGLIGIBLE, Plan, choose
from quantscope.repair.fix.effects import Harm, harms_on, judged_tensors
from quantscope.repair.fix.equalise import Equalised, equalise
from quantscope.repair.fix.fitting import Fitted, fit_layers
from quantscope.repair.fix.judging import Outputs
from quantscope.repair.fix.layers import Layer, layers_of
from quantscope.repair.fix.prepare import with_arrays
from quantscope.repair.fix.sites import Trial, places_of, rounding_by, sites_of
from quantscope.repair.fix.steps import Program, Values, Work, is_real, size_of, spread
from quantscope.repair.fix.survey import survey
from quantscope.repair.fix.writing import as_qdq

# The tensors of all images, in both models, while the layers are fitted.
_FITTING_BYTES = 3 * 2**29
_EXAMPLES, _CHECKED = 12, 6
_SAME = 1e-6


@dataclass(frozen=True, eq=False)
class Quantized:
    """`floats` is `model` without its quantizers: balanced, with the rounded weights.

    `holds` says that the runtime's integer kernels gave what exact arithmetic does.
    """

    model: Model
    floats: Model
    layers: list[Layer]
    equalised: Equalised
    plan: Plan
    fitted: dict[str, Fitted]
    seven_bits: bool
    holds: bool


def quantize(
    model: Model, feeds: Sequence[Values], work: Work, *, wide: float, symmetric: bool, scores: str
) -> Quantized:
    """Of a prepared model. `wide` is in percent. `scores` names a classifier's output, if any."""
    equalised, real, harm, (peak, size) = _balance(model, feeds, work, symmetric, scores)
    model = equalised.model
    layers = layers_of(model, real | equalised.gains.keys())
    program = _program(model, layers)

    def measure(stage: str, trials: Sequence[Trial], images: Sequence[Values]) -> np.ndarray:
        on_one = partial(harms_on, program, harm, trials, cancel=work.cancel)
        return np.mean(list(work.map(stage, on_one, images, size)), axis=0)

    sites = sites_of(model, layers, equalised.extents, symmetric=symmetric)
    counted = sum(layer.node.op_type != "ConvTranspose" for layer in layers)
    plan = choose(sites, feeds, measure, int(counted * wide / 100 + 1e-9))
    fitting = spread(feeds, _FITTING_BYTES // (3 * peak))
    for largest_code in (127, 63):
        fitted = fit_layers(program, layers, plan.kept, fitting, work, largest_code)
        weighted = (layer for layer in layers if layer.weight)
        arrays = {n: a for each in weighted for n, a in fitted[each.result].arrays(each).items()}
        floats = with_arrays(model, arrays)
        written = as_qdq(floats, layers, plan.kept, fitted)
        holds = _runs_as_fitted(written, model, _program(floats, layers), plan, harm, feeds, work)
        if holds:
            break
    return Quantized(written, floats, layers, equalised, plan, fitted, largest_code < 127, holds)


def _program(model: Model, layers: Sequence[Layer]) -> Program:
    return Program(model, [layer.nodes for layer in layers])


def _balance(
    model: Model, feeds: Sequence[Values], work: Work, symmetric: bool, scores: str
) -> tuple[Equalised, set[str], Harm, tuple[int, int]]:
    """Also the float32 tensors, the measure of harm, and one run's bytes: at most alive, in all."""
    program = _program(model, layers_of(model))
    values = dict(program.tensors(max(feeds, key=lambda fed: size_of(fed.values())), work.cancel))
    real = {name for name, value in values.items() if is_real(value)}
    real |= {
        name for name, stored in model.initializers.items() if stored.data_type == stored.FLOAT
    }
    layers = layers_of(model, real)
    if not layers:
        raise ModelError(
            f"{model.name} has no float32 Conv, Gemm or MatMul outside its subgraphs, so there is "
            "nothing to quantize. Export it without control flow around its layers."
        )
    places = places_of(model, layers)
    extents = survey(program, places, feeds, work)
    judged, images = judged_tensors(model, values), spread(feeds, _EXAMPLES)
    examples = list(map(_reader(model, judged, work), images))
    harm = Harm(examples, scores)
    shapes = {name: values[name].shape for name in real & values.keys()}
    balance = partial(equalise, extents=extents, shapes=shapes, work=work, symmetric=symmetric)
    equalised = balance(model, layers, streams(program, layers, places, values))
    # Channels were followed through one run. If their way depends on the input, another shows it.
    found = map(_reader(equalised.model, judged, work), images[-2:])
    if max(map(harm, examples[-2:], found)) > _SAME:
        equalised = balance(model, layers, [])
    return equalised, real, harm, (program.peak_bytes(values), size_of(values.values()))


def _reader(model: Model, names: Sequence[str], work: Work) -> Callable[[Values], Values]:
    """Runs the whole model with the runtime's default settings."""
    return partial(Outputs(model, names, threads_per_model()), cancel=work.cancel)


def _runs_as_fitted(
    written: Model,
    original: Model,
    floats: Program,
    plan: Plan,
    harm: Harm,
    feeds: Sequence[Values],
    work: Work,
) -> bool:
    """Whether this processor's integer kernels do about as well as exact arithmetic."""
    expect, deploy = (_reader(model, harm.names, work) for model in (original, written))
    exact = deployed = 0.0
    images = spread(feeds, _CHECKED)
    for fed in work.counting("Checking the kernels", images):
        expected = expect(fed)
        tensors = floats.tensors(fed, work.cancel, rounding_by(plan.kept))
        exact += harm(expected, {name: array for name, array in tensors if name in harm.names})
        deployed += harm(expected, deploy(fed))
    return deployed <= 2 * (exact + plan.harm * len(images)) + NEGLIGIBLE
