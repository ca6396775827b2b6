"""Which quantizers to keep, narrow or leave out, by their measured effect on the outputs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from quantscope.repair.fix.sites import Site, Trial
from quantscope.repair.fix.steps import Values, spread

Measure = Callable[[str, Sequence[Trial], Sequence[Values]], np.ndarray]

# Every site is tried on a few images, and the worst on more.
_FIRST_IMAGES, _ALL_IMAGES = 4, 12
_RETRIED, _NARROWED = 14, 6
# Each trial runs the rest of the model, so their number must not grow with it.
_MOST_TRIED_SINGLY, _GROUPS, _SPLIT_AT_ONCE, _PARTS = 200, 64, 14, 4
_FACTORS = (0.7, 0.45)
# Clipping does most harm on rare images, so a narrower range must win clearly on those tried.
_CLEAR_WIN = 0.7
# An output 40 dB above its noise needs no more help.
NEGLIGIBLE = 1e-4
_WORTH_A_LAYER, _WORTH_A_SUM, _SPARE_ALLOWANCE = 0.04, 0.06, 0.2
_HEADROOM_ALLOWANCE, _MOST_HEADROOM = 0.4, 2.5


class Omitted(NamedTuple):
    """`share` is this quantizer's part in the harm done by those of layers' inputs and of sums."""

    site: Site
    share: float


@dataclass(frozen=True)
class Plan:
    """`harm` is the sum of the kept sites' own harms."""

    kept: list[Site]
    omitted: list[Omitted]
    narrowed: list[Site]
    harm: float


def choose(sites: Sequence[Site], feeds: Sequence[Values], measure: Measure, wide: int) -> Plan:
    """`wide` layers may read floats. `measure` gives each trial's mean harm on some images."""
    images = spread(feeds, _ALL_IMAGES)
    first, rest = images[:_FIRST_IMAGES], images[_FIRST_IMAGES:]
    harms = _first_harms(sites, first, measure)
    worst = _worst({s: harm for s, harm in harms.items() if s.layers or s.summed}, _RETRIED)
    if rest and worst:
        again = measure("Trying the worst again", _singly(worst), rest)
        for site, harm in zip(worst, again, strict=True):
            harms[site] = (harms[site] * len(first) + harm * len(rest)) / len(images)
    narrowed = _narrow(harms, images, measure)
    total = sum(harm for site, harm in harms.items() if site.layers or site.summed)
    omitted = _too_harmful(harms, wide)
    omitted += _not_spared(_without(harms, omitted))
    kept = _without(harms, omitted)
    return Plan(
        _with_headroom(kept),
        [Omitted(site, harms[site] / total if total else 0) for site in omitted],
        [site for site in narrowed if site in kept],
        sum(kept.values()),
    )


def _first_harms(
    sites: Sequence[Site], images: Sequence[Values], measure: Measure
) -> dict[Site, float]:
    """Many sites are tried in groups, since small harms add up, and the worst groups are split."""
    waiting = _parts(sites, len(sites) if len(sites) <= _MOST_TRIED_SINGLY else _GROUPS)
    groups: dict[Trial, float] = {}
    while waiting:
        found = measure("Trying each quantizer", waiting, images)
        groups.update(zip(waiting, found, strict=True))
        # Only the parts of what was just split compete, which bounds the number of rounds.
        worst = sorted((g for g in waiting if len(g) > 1), key=lambda group: -groups[group])
        waiting = []
        for group in worst[:_SPLIT_AT_ONCE]:
            del groups[group]
            waiting += _parts(group, _PARTS)
    shares = {site: harm / len(group) for group, harm in groups.items() for site in group}
    return {site: shares[site] for site in sites}


def _parts(sites: Sequence[Site], count: int) -> list[Trial]:
    ends = [len(sites) * part // max(count, 1) for part in range(count + 1)]
    return [tuple(sites[start:end]) for start, end in pairwise(ends) if end > start]


def _singly(sites: Sequence[Site]) -> list[Trial]:
    return _parts(sites, len(sites))


def _without(harms: dict[Site, float], sites: Sequence[Site]) -> dict[Site, float]:
    gone = set(sites)
    return {site: harm for site, harm in harms.items() if site not in gone}


def _with_headroom(harms: dict[Site, float]) -> list[Site]:
    """Where rounding does next to no harm, a wider range is cheap insurance against clipping."""
    affordable = _HEADROOM_ALLOWANCE * sum(harms.values()) / max(len(harms), 1)
    factors = (np.sqrt(affordable / max(harm, 1e-30)) for harm in harms.values())
    pairs = zip(harms, factors, strict=True)
    return [site.widened(float(np.clip(factor, 1, _MOST_HEADROOM))) for site, factor in pairs]


def _worst(harms: dict[Site, float], most: int) -> list[Site]:
    notable = (site for site, harm in harms.items() if harm > NEGLIGIBLE / len(harms))
    return sorted(notable, key=lambda site: -harms[site])[:most]


def _narrow(harms: dict[Site, float], images: Sequence[Values], measure: Measure) -> list[Site]:
    """Put a narrower site in the place of any of the worst that it beats."""
    needed = {site: harm for site, harm in harms.items() if site.layers}
    floor = _WORTH_A_LAYER * sum(needed.values())
    trying = [site for site in _worst(needed, _NARROWED) if harms[site] > floor]
    best = {site: site for site in trying}
    # With few images there is no telling what a narrower range would cut off.
    for factor in _FACTORS if len(images) == _ALL_IMAGES else ():
        trials = [site.narrowed(factor) for site in trying]
        if not trials:
            break
        found = measure("Trying narrower ranges", _singly(trials), images)
        winners = []
        for site, trial, harm in zip(trying, trials, found, strict=True):
            if harm < _CLEAR_WIN * harms[best[site]]:
                del harms[best[site]]
                best[site], harms[trial] = trial, harm
                winners.append(site)
        trying = winners
    return [narrower for site, narrower in best.items() if narrower != site]


def _too_harmful(harms: dict[Site, float], wide: int) -> list[Site]:
    """Worst first, for as long as one more makes a real difference to what is left."""
    left = {site: harm for site, harm in harms.items() if site.layers or site.summed}
    elements = sum(site.size for site in harms) or 1
    omitted: list[Site] = []
    reading_floats: set[str] = set()
    total = sum(left.values())
    for site in sorted(left, key=lambda site: -left[site] / max(len(site.layers), 1)):
        # A sum in float costs time, the more the larger its tensors are.
        worth = _WORTH_A_LAYER * len(site.layers) or _WORTH_A_SUM + 4 * site.size / elements
        fits = len(reading_floats.union(site.layers)) <= wide
        if fits and total > NEGLIGIBLE and left[site] >= min(worth, 0.5) * total:
            reading_floats.update(site.layers)
            omitted.append(site)
            total -= left[site]
    return omitted


def _not_spared(harms: dict[Site, float]) -> list[Site]:
    """Sites that only buy speed are kept while together they add little to the others' harm."""
    spare = sorted((s for s in harms if not s.layers and not s.summed), key=harms.__getitem__)
    others = sum(harms.values()) - sum(harms[site] for site in spare)
    allowance = max(_SPARE_ALLOWANCE * others, NEGLIGIBLE / 4)
    sums = np.cumsum([harms[site] for site in spare])
    return [site for site, total in zip(spare, sums, strict=True) if total > allowance][::-1]
