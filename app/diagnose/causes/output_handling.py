"""An output that is right until it is read: wrong axes, raw codes, or one activation too many."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from quantscope.diagnose.case import Case
from quantscope.diagnose.finding import Finding
from quantscope.diagnose.misreadings import misreading, stacks
from quantscope.diagnose.output_error import Outputs
from quantscope.diagnose.reading import Misreading, explains
from quantscope.diagnose.suspect import Suspect
from quantscope.diagnose.trials import Change
from quantscope.diagnose.wording import span


def suspects(case: Case) -> Iterator[Suspect]:
    for observed in case.inspections[0].outputs:
        name = observed.pair.reference
        if name not in case.error_of.slices:
            continue
        expected, found = (
            [each[name] for each in side] for side in (case.error_of.expected, case.found)
        )
        wrong = _activation(expected, found) or misreading(
            expected, found, observed.reference.layout
        )
        if wrong:
            message = f"The output '{name}' {wrong.fault}."
            finding = Finding(wrong.kind, name, False, message, remedy=wrong.remedy)
            change = Change(reread=partial(_reread, name, wrong))
            yield Suspect(finding, "Undoing that", (change,))


def _reread(name: str, wrong: Misreading, found: Sequence[Outputs]) -> list[Outputs]:
    """An order of axes was found for the first image's shape, and holds for that alone."""
    fits = [wrong.kind != "layout" or each[name].shape == found[0][name].shape for each in found]
    return [
        {**each, name: wrong.undo(each[name])} if fit else each
        for each, fit in zip(found, fits, strict=True)
    ]


def _activation(expected: list[np.ndarray], found: list[np.ndarray]) -> Misreading | None:
    both = stacks(expected, found)
    if not both or not both[0].size:
        return None
    ends = span(both[1].min(), both[1].max())
    for fault, undo in (
        ("a sigmoid too many", _logit),
        ("a sigmoid too few", _sigmoid),
        ("a softmax too many", partial(_unsoftmax, float(both[0].mean()))),
        ("a softmax too few", _softmax),
    ):
        if explains(both[0], both[1], undo(both[1])):
            remedy = "Apply the activation once: in the model or after it, as the reference does."
            return Misreading(
                "operator-mismatch", f"runs from {ends} because it has had {fault}", remedy, undo
            )
    return None


def _sigmoid(array: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(array / 2)


def _logit(array: np.ndarray) -> np.ndarray:
    inside = array.astype(np.float64).clip(1e-9, 1 - 1e-9)
    return np.log(inside / (1 - inside))


def _softmax(array: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return np.exp(array - np.logaddexp.reduce(array, -1, keepdims=True))


def _unsoftmax(mean: float, array: np.ndarray) -> np.ndarray:
    """A softmax forgets its input's offset, so that is taken from the reference."""
    logits = np.log(array.clip(1e-30, 1))
    return logits - logits.mean(-1, keepdims=True) + mean
