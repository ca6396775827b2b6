"""How much each quantizer harms the model's outputs, with everything else left in float."""

from collections import ChainMap
from collections.abc import Mapping, Sequence

import numpy as np

from quantscope.cancel import Cancel
from quantscope.graph.model import Model, inputs_of
from quantscope.repair.fix.sites import Trial, rounding_by
from quantscope.repair.fix.steps import Program, Values, is_real
from quantscope.repair.fix.survey import along, by_channel

_CHOOSING = ("NonMaxSuppression", "TopK", "NonZero", "ArgMax", "ArgMin", "Compress", "Unique")
_CONTENDERS = 8
_MOST_FIELDS = 1024


def judged_tensors(model: Model, values: Values) -> list[str]:
    """The outputs or, where the model ends by choosing among scores, what it chooses from."""
    chosen: set[str] = set()
    judged = list(model.outputs)
    for node in model.graph.node:
        if node.op_type in _CHOOSING or not chosen.isdisjoint(inputs_of(node)):
            chosen.update(node.output)
            judged += inputs_of(node)
        elif not any(is_real(values.get(n)) for n in node.output) and node.output[0] in judged:
            judged += inputs_of(node)
    return [n for n in dict.fromkeys(judged) if n not in chosen and is_real(values.get(n))]


class Harm:
    """Error as a share of the signal's power, measured where it changes the answer.

    For the `scores` of a classifier, that is among the classes in contention: the curvature of KL
    divergence, but as if each image were a close call, so that a few images say enough. In any
    other tensor each field counts alike, so that boxes in pixels do not drown the scores.
    """

    def __init__(self, examples: Sequence[Values], scores: str = "") -> None:
        self.names = list(examples[0])
        self._scores = scores if scores in self.names else ""
        self._fields = {name: _fields([e[name] for e in examples]) for name in self.names}
        if self._scores:
            self._logarithms = all(0 <= e[scores].min() <= e[scores].max() <= 1 for e in examples)
            tops = [np.sort(self._logits(e[scores]))[-_CONTENDERS:] for e in examples]
            self._power = float(np.mean([top.var() for top in tops])) or 1.0

    def __call__(
        self, expected: Mapping[str, np.ndarray], found: Mapping[str, np.ndarray]
    ) -> float:
        with np.errstate(all="ignore"):
            shares = [self._share(name, expected[name], found[name]) for name in self.names]
        return float(np.nan_to_num(shares, nan=1, posinf=1).sum() / max(len(shares), 1))

    def _share(self, name: str, expected: np.ndarray, found: np.ndarray) -> float:
        if expected.shape != found.shape:
            return 1.0
        if name == self._scores:
            expected, found = self._logits(expected), self._logits(found)
            return float(
                (found - expected)[np.argsort(expected)[-_CONTENDERS:]].var() / self._power
            )
        errors = np.square(np.where(np.isfinite(expected), found - expected, 0))
        return float((errors / self._fields[name]).sum() / max(errors.size, 1))

    def _logits(self, scores: np.ndarray) -> np.ndarray:
        first = scores[0] if scores.size > max(scores.shape) else scores
        return np.log(first.ravel() + 1e-12) if self._logarithms else first.ravel()


def _fields(examples: Sequence[np.ndarray]) -> np.ndarray:
    """The variance of each slice, along the axis whose slices differ most in size."""
    examples = [np.nan_to_num(e, posinf=0, neginf=0).astype(float) for e in examples if e.size]
    if not examples:
        return np.ones(())
    whole = np.concatenate([example.ravel() for example in examples])
    best, widest = np.asarray(whole.var() or 1.0), 0.0
    for axis, size in enumerate(examples[0].shape):
        steady = all(example.shape[axis] == size for example in examples)
        if steady and 1 < size <= min(_MOST_FIELDS, np.sqrt(whole.size)):
            variance = np.hstack([by_channel(example, axis) for example in examples]).var(axis=1)
            # A field that hardly moves on these images, such as a rare class, must not dominate.
            variance = variance + (np.median(variance) / 10 or variance.mean() / 1e3 or 1)
            if (width := np.log(variance).std()) > widest:
                best, widest = along(variance, axis, examples[0].ndim), width
    return best


def harms_on(
    program: Program, harm: Harm, trials: Sequence[Trial], feeds: Values, cancel: Cancel
) -> list[float]:
    """For one image, with each trial's sites quantized in turn. Only what they feed runs again."""
    values = dict(program.tensors(feeds, cancel))
    return [harm(values, _tried(program, values, trial, harm.names, cancel)) for trial in trials]


def _tried(
    program: Program, values: Values, trial: Trial, kept: Sequence[str], cancel: Cancel
) -> Mapping[str, np.ndarray]:
    rounded = rounding_by(trial)
    changed = rounded({name: values[name] for site in trial for name in site.tensors})
    current = ChainMap(changed, values)
    for step, spent in zip(program.steps, program.spent, strict=True):
        if not changed.keys().isdisjoint(step.inputs):
            made = step.run(current, cancel)
            changed.update(rounded(made))
            for name in spent:
                if name not in kept:
                    changed.pop(name, None)
    return current
