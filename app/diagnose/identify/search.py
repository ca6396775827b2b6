"""Narrowing readings, sources and framings down to the few that are worth running."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from quantscope.diagnose.identify.answer import NOTHING, ROUGH_SHARE, answer
from quantscope.diagnose.identify.aspects import Aspects
from quantscope.diagnose.identify.framings import Framing, framings, likeness
from quantscope.diagnose.identify.readings import Reading
from quantscope.diagnose.identify.result import Identification, Tie
from quantscope.diagnose.identify.sources import Source, mishandled
from quantscope.diagnose.identify.trials import HOPELESS, Trial, Trials
from quantscope.preprocess import describe
from quantscope.tensors import Quantization

_VERDICTS = ("exact", "close", "rough", "none")
# How many leads are followed, and how much less of the picture than the best they may explain.
_LEADS, _MARGIN = 3, 0.03


class _Lead(NamedTuple):
    likeness: float
    reading: Reading
    source: Source
    usual: list[Framing]
    shares: np.ndarray


def search(
    readings: Sequence[Reading],
    sources: Sequence[Source],
    quantization: Quantization | None,
    intended: Aspects | None,
) -> Identification:
    """Of choices that fit alike, the intended one is taken, or else the most usual."""
    leads = _likeliest(readings, sources, intended, scan=True)
    found = _followed(leads, quantization, intended)
    if not found.fits:
        plain = [reading for reading in readings if len(reading.slips) < 2]
        rough = _likeliest(plain, list(mishandled(sources[0])), intended, scan=False)
        better = [
            lead.source
            for lead in rough
            if lead.likeness > max(leads[0].likeness - _MARGIN, HOPELESS)
        ]
        if better:
            leads = _likeliest(plain, list(dict.fromkeys(better)), intended, scan=True)
            found = min(found, _followed(leads, quantization, intended), key=_rank)
    return found


def _rank(found: Identification) -> tuple[int, float]:
    # A slip has to earn its place.
    return _VERDICTS.index(found.verdict), (found.error_levels or 0) * 1.1 ** len(found.slips)


def _likeliest(
    readings: Sequence[Reading], sources: Sequence[Source], intended: Aspects | None, *, scan: bool
) -> list[_Lead]:
    leads = list(_leads(readings, sources, intended, scan))
    leads.sort(key=lambda lead: -round(lead.likeness, 5) + 1e-3 * len(lead.reading.slips))
    least = max(leads[0].likeness - _MARGIN, HOPELESS)
    chosen = [leads[0], *(lead for lead in leads[1:_LEADS] if lead.likeness >= least)]
    # A fine texture is unlike its sketch, and can lose to a misreading that has little to explain.
    plain = [lead for lead in leads if not lead.reading.slips and lead.likeness > HOPELESS]
    return chosen + plain[:1] if all(lead.reading.slips for lead in chosen) else chosen


def _leads(
    readings: Sequence[Reading], sources: Sequence[Source], intended: Aspects | None, scan: bool
) -> Iterator[_Lead]:
    for size in dict.fromkeys(reading.size for reading in readings):
        alike = [reading for reading in readings if reading.size == size]
        for source in sources:
            usual = framings(
                source.size, size, scan=scan, also=intended.geometry if intended else ()
            )
            shares = likeness(source, usual, alike)
            for reading, own in zip(alike, shares.T, strict=True):
                yield _Lead(float(own.max()), reading, source, usual, own)


def _followed(
    leads: Sequence[_Lead], quantization: Quantization | None, intended: Aspects | None
) -> Identification:
    best = NOTHING
    for lead in leads:
        trials = Trials(lead.reading, lead.source, _ranked(lead))
        trials.search(lead.likeness)
        if trials.scores[trials.best].unexplained > ROUGH_SHARE:
            continue
        tied = trials.equals(lead.usual)
        tied.insert(0, _preferred(trials, tied, intended))
        found = answer(trials, tied, quantization, intended.normalise if intended else None)
        if found.verdict == "exact":
            return _with_decodings(found, lead, leads)
        best = min(best, found, key=_rank)
    return best


def _ranked(lead: _Lead) -> list[Framing]:
    """The likeliest first, without those that would give the same pixels."""
    distinct: dict[object, Framing] = {}
    for index in np.argsort(-lead.shares, kind="stable"):
        framing = lead.usual[index]
        distinct.setdefault((framing.placement, framing.steps[0].op), framing)
    return list(distinct.values())


def _preferred(trials: Trials, tied: list[Trial], intended: Aspects | None) -> Trial:
    """Ties were found an aspect at a time. Each aspect's first choice is tried with the others'."""
    best = trials.best
    if trials.scores[best].inexact:
        return best
    colours = [t.colour for t in tied if t._replace(colour=best.colour) == best]
    filters = [t.filter for t in tied if t._replace(filter=best.filter) == best]
    if intended:
        filters.sort(key=lambda each: each != intended.filter)
        colours.sort(key=lambda each: (each.before, each.after) != intended.colour)
    usual = Trial(colours[0], tied[0].framing, filters[0])
    return best if trials.score(usual).inexact else usual


def _with_decodings(found: Identification, lead: _Lead, leads: Sequence[_Lead]) -> Identification:
    """A symmetric picture looks the same turned, and hidden colours may be the background's."""
    assert found.recipe is not None
    steps = found.recipe.steps[1:]
    others = [
        describe(other.source.step)
        for other in leads
        if other.source is not lead.source
        and not other.source.slips
        and other.source.size == lead.source.size
        and np.array_equal(other.source.run(steps).tensor.data, lead.source.run(steps).tensor.data)
    ]
    ties = (Tie("decoding", tuple(dict.fromkeys(others))),) if others else ()
    return replace(found, ties=found.ties + ties)
