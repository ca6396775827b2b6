"""From many thousands of arrangements to the few that follow the reference.

A few dozen elements are enough to drop nearly all, so the cost hardly grows with the tensor.
"""

from dataclasses import dataclass

import numpy as np

from quantscope.dumps.arrangement import Arrangement
from quantscope.dumps.candidates import Family
from quantscope.dumps.fitting import correlations, finite

_SAMPLE = 2**15
# Elements looked at, and arrangements kept.
_ROUNDS = ((64, 1024), (512, 48), (4096, 6))
_CHUNK = 2**18


@dataclass(frozen=True, eq=False)
class Probe:
    """Flat indices into the reference: `places` drawn evenly, `telling` for the early rounds."""

    values: np.ndarray
    places: np.ndarray
    telling: np.ndarray

    @classmethod
    def of(cls, reference: np.ndarray) -> "Probe":
        values, random = reference.reshape(-1), np.random.default_rng(0)
        places = random.choice(values.size, min(values.size, _SAMPLE), replace=False)
        places = places[np.isfinite(values[places])]
        if not places.size:
            return cls(values, places, places)
        # An even draw from a sparse tensor would be all zeros, so half is drawn by magnitude.
        with np.errstate(all="ignore"):
            size = np.abs(values - np.median(values[places]))
        size[~np.isfinite(size)] = 0
        total = np.cumsum(size, dtype=np.float64)
        count = min(len(places), _ROUNDS[-1][0])
        large = np.searchsorted(total, (1 - random.random(count)) * total[-1])
        large = large[np.isfinite(values[large])]
        mixed = np.stack([large, places[: len(large)]], 1).reshape(-1)
        telling = mixed[np.sort(np.unique(mixed, return_index=True)[1])]
        if values.size > _SAMPLE and np.count_nonzero(size[places]) < 64:
            places = np.union1d(places, telling)
        return cls(values, places, telling if telling.size else places)

    def at(self, places: np.ndarray) -> np.ndarray:
        return self.values[places].astype(np.float64)


def finalists(flat: np.ndarray, families: list[Family], probe: Probe) -> list[Arrangement]:
    for elements, kept in _ROUNDS:
        if sum(len(family.pitches) for family in families) > kept:
            families = _best(flat, families, probe, probe.telling[:elements], kept)
    return [family.member(i) for family in families for i in range(len(family.pitches))]


def _best(
    flat: np.ndarray, families: list[Family], probe: Probe, places: np.ndarray, kept: int
) -> list[Family]:
    target = probe.at(places)
    scores = [_scores(flat, family, places, target) for family in families]
    # A stable sort leaves ties to the plainer arrangement, which comes first.
    chosen = np.zeros(sum(map(len, scores)), bool)
    chosen[np.argsort(-np.concatenate(scores), kind="stable")[:kept]] = True
    masks = np.split(chosen, np.cumsum([len(part) for part in scores])[:-1])
    pairs = zip(families, masks, strict=True)
    return [Family(family.base, family.pitches[mask]) for family, mask in pairs if mask.any()]


def _scores(flat: np.ndarray, family: Family, places: np.ndarray, target: np.ndarray) -> np.ndarray:
    terms, rest = family.base.terms(places)
    rows, scores = max(_CHUNK // len(places), 1), []
    for start in range(0, len(family.pitches), rows):
        positions = np.einsum("ij,jk->ik", family.pitches[start : start + rows], terms) + rest
        scores.append(correlations(finite(flat.take(positions), np.float32), target))
    return np.concatenate(scores)
