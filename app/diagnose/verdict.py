"""The two honest answers where no cause is left: expected rounding, or not known."""

from dataclasses import replace
from typing import TYPE_CHECKING

from quantscope.compare.entry import entry_points
from quantscope.diagnose.case import Case
from quantscope.diagnose.finding import Finding
from quantscope.diagnose.scales import edits_to
from quantscope.diagnose.trials import Change
from quantscope.diagnose.wording import decibels, listed, noise_of, percent
from quantscope.errors import QuantscopeError
from quantscope.runtimes.onnx_source import OnnxSource

if TYPE_CHECKING:
    from quantscope.diagnose.weighing import Weighing

# The output error that rounding through a whole sound network stays below.
_TOLERABLE = {"integer": 0.025, "fp16": 1e-3, "tf32": 1e-4, "fp32": 1e-7}
_MOSTLY, _MUCH = 0.9, 1 / 3
_MANY_ANSWERS = 16
_ARITHMETIC = {"integer": "integer", "fp16": "fp16", "tf32": "TF32", "fp32": "float32"}


def is_tolerable(case: Case, error: float) -> bool:
    """The task's answers widen or narrow the limit, where they are known."""
    (agreeing, answers), leeway = case.answers, 1.0
    if answers and case.arithmetic == "integer":
        # Among few answers, a sound model can change a third by chance.
        mostly = max(2 / 3, _MOSTLY - answers**-0.5) * answers
        leeway = 8.0 if agreeing == answers >= _MANY_ANSWERS else 2.0 if agreeing >= mostly else 0.4
    if error < case.error / 2:
        # The wrong answers came from an error that has since been undone.
        leeway = max(leeway, 1.0)
    return error <= leeway * _TOLERABLE[case.arithmetic]


def rounding_noise(case: Case) -> Finding:
    figure, worst = "the outputs are identical", min(case.result.outputs, key=lambda row: row.rank)
    if case.error:
        figure = (
            f"the output's error is no more than {_ARITHMETIC[case.arithmetic]} rounding usually "
            f"leaves, and '{worst.pair.reference}' reaches {decibels(noise_of(worst.sqnr_db))}"
        )
    return Finding(
        "rounding-noise",
        None,
        False,
        f"No fault was found: {figure}.",
        "No signature of a fault stood up to an experiment.",
        remedy="None is needed, if the task's own figures are good enough for you.",
    )


def beside_steepest_fall(case: Case, finding: Finding) -> Finding:
    """The comparison points at the steepest fall in SQNR. A cause elsewhere must say so."""
    steepest = next((e.row.pair.reference for e in entry_points(case.result.tensors)), None)
    places = {finding.tensor, *(edit.tensor for edit in finding.edits)}
    if not (finding.removed and finding.tensor and steepest) or steepest in places:
        return finding
    remark = (
        f"SQNR falls most steeply at '{steepest}', but a fall does not show what harms the "
        f"output: start with '{finding.tensor}'."
    )
    return replace(finding, experiment=f"{finding.experiment} {remark}")


def unknown(case: Case, weighing: "Weighing") -> Finding:
    place = next((entry.row for entry in entry_points(case.result.tensors)), None)
    place = place or next(iter(case.result.outputs), None)
    share = percent(min(weighing.left / case.error, 1)) if case.error else ""
    what = f"{share} of the output's error" if weighing.causes else "the output's error"
    message = f"No experiment explains {what}, which is more than a sound model leaves"
    if not case.error_of.slices:
        message = "No output can be compared, so no cause can be confirmed"
    if place:
        reached = decibels(noise_of(place.sqnr_db))
        message += f"; the signal falls most at '{place.pair.reference}', to {reached}"
    open_kinds = {s.finding.kind for s, _ in weighing.untested}
    open_kinds |= {cause.suspect.finding.kind for cause in weighing.causes}
    # Beside other damage, a real fault can be undone without the output getting better.
    seen = {s.finding.kind: s.finding.tensor for s in weighing.cleared[::-1] if not s.faint}
    seen = {kind: tensor for kind, tensor in seen.items() if kind not in open_kinds}
    ruled_out = [kind for kind in _looked_for(case) if kind not in {*open_kinds, *seen}]
    experiment = f"Ruled out: {listed(ruled_out)}"
    if seen:
        places = [f"{kind} at '{tensor}'" if tensor else kind for kind, tensor in seen.items()]
        experiment += f". Seen, but undoing them did not restore the output: {listed(places)}"
    remedy = _next_capture(case, place.pair.reference if place else "the output")
    if (removed := _removed_by_float(case, weighing)) >= _MUCH:
        experiment += f". Leaving every activation in float removed {percent(removed)} of it"
        remedy = "Many small roundings are adding up: try `quantscope fix`."
    return Finding(
        "unknown",
        place.pair.reference if place else None,
        False,
        f"{message}.",
        " ".join([f"{experiment}.", *case.obstacles]),
        remedy=remedy,
        channel=place.worst_channel if place else None,
    )


def _removed_by_float(case: Case, weighing: "Weighing") -> float:
    """Roundings can add up to more than is tolerable, and yet to too little to count as a cause."""
    edits = edits_to((row for row, _ in case.quantized_rows()), None)
    if not (edits and case.can_edit and weighing.left):
        return 0.0
    try:
        return 1 - weighing.error_with(Change(edits)) / weighing.left
    except QuantscopeError:
        return 0.0


def _looked_for(case: Case) -> list[str]:
    kinds = ["layout", "quantized-io", "output-order"]
    if case.source is None:
        has_input = any(row.pair.kind == "input" for row in case.result.tensors)
        return kinds + ["preprocessing"] * has_input
    kinds += ["preprocessing", "nondeterminism", "weight-damage"]
    if case.arithmetic == "integer":
        kinds += ["shared-scale", "clipping", "coarse-range", "bias-overflow", "integer-saturation"]
    kinds += ["fp16-overflow", "fp16-underflow"] * (case.arithmetic == "fp16")
    return kinds + ["operator-mismatch"] * (not case.obstacles)


def _next_capture(case: Case, name: str) -> str:
    if case.source is None:
        return _without_experiments(case, name)
    if case.arithmetic == "integer":
        return f"Try `quantscope fix`, or read each layer's own error around '{name}'."
    return f"Run the layers up to '{name}' on another provider, and compare those tensors."


def _without_experiments(case: Case, name: str) -> str:
    comparison = case.comparison
    sides = comparison.reference, comparison.candidate
    if all(isinstance(side, OnnxSource) for side in sides):
        if case.arithmetic == "integer":
            return comparison.obstacle("Confirming a cause")
        return (
            "The float model that `quantscope fix` writes beside exported ranges has its weights "
            "rounded to int8 on purpose. If this is that model, diagnose the int8 one instead. "
            + comparison.obstacle("Confirming a cause")
        )
    inputs = [row.pair.reference for row in case.result.tensors if row.pair.kind == "input"]
    if name in inputs:
        return f"The error starts at the input: check the recipe, and the scale of '{name}'."
    if not case.result.dump:
        return f"Read each layer's error around '{name}', or diagnose ONNX forms of both models."
    if not inputs:
        return (
            "Dump the input tensor as the device has it, which tells preprocessing from the rest."
        )
    return f"Dump the tensors before '{name}', or compare the ONNX model that was deployed."
