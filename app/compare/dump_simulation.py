"""Reading a dump by the simulation of its device, which it follows far better than the float."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from statistics import mode
from typing import NamedTuple

import numpy as np

from quantscope.cancel import Cancel
from quantscope.compare.dump_matching import DumpMatching, Link, Place
from quantscope.compare.inspection import Inspection
from quantscope.compare.pairs import Observed
from quantscope.dumps import Entry, Run
from quantscope.dumps.conventions import retyped
from quantscope.dumps.elements import TYPES
from quantscope.graph.flow import Flow
from quantscope.kernels.quantize import real_values
from quantscope.tensors import CODE_RANGES, Quantization, Tensor

# From here on, a solved scale is within a percent or two of the true one.
_CLOSE_DB, _SAME_SCALE = 20.0, 0.02
# An exact fit counts as this much, so that one tensor cannot outweigh all the others.
_EXACT_DB = 60.0


class Simulated(NamedTuple):
    """The simulation's graph, and its tensors for one image."""

    flow: Flow
    inspection: Inspection


class Guided(NamedTuple):
    """`grids` has the simulation's scale for each entry that is read with it."""

    matching: DumpMatching
    grids: Mapping[str, Quantization]


def guided(
    run: Run, places: Sequence[Place], simulated: Simulated, cancel: Cancel, stated: str
) -> Guided:
    """A solved scale would hide a device's error of gain, so the simulation's are preferred."""
    rounded = list(_as_simulated(places, simulated))
    unplaced = simulated.flow.by_name.keys() - {name for each in rounded for name in each.names}
    reason = "it is a step of the simulation that the reference lacks"
    left_out = {key: reason for key in run if key in unplaced and not (stated or key.isdigit())}
    match = partial(DumpMatching, cancel=cancel, stated=stated, left_out=left_out)
    plain, matching = match(run, places), match(run, rounded)
    if _total_fit(matching) < _total_fit(plain):
        return Guided(plain, {})
    grids = _grids(run, rounded, matching.links)
    return Guided(match(on_grids(run, grids), rounded) if grids else matching, grids)


def on_grids(run: Run, grids: Mapping[str, Quantization]) -> Run:
    entries = dict(run)
    for key in grids.keys() & entries.keys():
        dtype = grids[key].storage.name if run[key].raw else run[key].dtype
        entries[key] = run[key].stating(dtype=dtype, quantization=grids[key])
    return Run(run.name, partial(list, entries.values()))


def _as_simulated(places: Sequence[Place], simulated: Simulated) -> Iterator[Place]:
    twins = {each.pair.reference: each for each in simulated.inspection.outer().tensors}
    taken = {name for place in places for name in place.names}
    for place in places:
        twin = twins.get(place.pair.reference)
        if twin is None or twin.candidate.shape != place.tensor.shape:
            yield place
            continue
        found = Observed(replace(twin.pair, clamp=None), twin.expected, twin.found).candidate
        forms = simulated.flow.by_name[twin.pair.candidate].forms
        yield Place(
            replace(place.pair, gains=twin.pair.gains),
            (*place.names, *(form.name for form in forms if form.name not in taken)),
            Tensor(real_values(found), found.layout) if found.quantization else found,
            found.quantization if found.quantization and found.quantization.per_tensor else None,
        )


def _total_fit(matching: DumpMatching) -> float:
    return float(
        np.clip([link.fit.sqnr_db for link in matching.links.values()], 0, _EXACT_DB).sum()
    )


def _grids(run: Run, places: Sequence[Place], links: Mapping[str, Link]) -> dict[str, Quantization]:
    """For the entries of bare codes, if most scales that were solved well bear them out."""
    solved = {key: link for key, link in links.items() if _is_solved_well(link)}
    borne_out = {key: grid for key, link in solved.items() if (grid := _as_solved(link))}
    if 2 * len(borne_out) <= len(solved):
        return {}
    sign = mode("u" * grid.dtype.startswith("u") for grid in borne_out.values())
    named = {id(run.find(name)): place for place in places for name in place.names}
    grids = {}
    for key, entry in run.items():
        place = links[key].place if key in links else named.get(id(entry))
        is_bare = entry.stated.quantization is None and entry.stated.scale is None
        if place and place.grid and is_bare and not entry.twin:
            grid = retyped(place.grid, entry.dtype or sign + place.grid.dtype.lstrip("u"))
            if grid and _width(entry, links.get(key), place) == grid.storage.itemsize:
                grids[key] = grid
    return grids | borne_out


def _is_solved_well(link: Link) -> bool:
    reading = link.fit.reading
    return (
        bool(link.place.grid and reading and reading.scale_range) and link.fit.sqnr_db > _CLOSE_DB
    )


def _as_solved(link: Link) -> Quantization | None:
    """The place's grid, signed or unsigned, if it gives the bytes the values that solving did.

    Codes that stay in one half of their range may have been solved with either sign.
    """
    assert link.place.grid and link.fit.reading and link.fit.reading.quantization
    solved, wanted = link.fit.reading.quantization, link.place.grid
    if abs(solved.scale - wanted.scale) > _SAME_SCALE * wanted.scale or solved.bits != wanted.bits:
        return None
    for sign in ("", "u"):
        grid = retyped(wanted, sign + wanted.dtype.lstrip("u"))
        if grid and (int(solved.zero_point) - int(grid.zero_point) + 1) % 2**grid.bits <= 2:
            return grid
    return None


def _width(entry: Entry, link: Link | None, place: Place) -> float:
    """The bytes of a code. 0 for floats."""
    dtype = link.fit.reading.dtype if link and link.fit.reading else entry.dtype
    if dtype:
        return TYPES[dtype].itemsize * (dtype in CODE_RANGES)
    return entry.stored().nbytes / place.tensor.data.size * entry.raw
