"""Which tensor each entry of a dump answers to: by name, else by shape and content."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from difflib import get_close_matches
from itertools import permutations
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from quantscope.cancel import Cancel
from quantscope.compare.dump_fits import (
    Fit,
    Sketches,
    element_counts,
    fit,
    fit_as_floats,
    fit_as_others,
    is_real,
    spread_gap,
)
from quantscope.compare.pairs import Pair, clamped
from quantscope.dumps import Entry, Reading, Run
from quantscope.dumps.parsing import plain_name
from quantscope.errors import InputError
from quantscope.kernels.quantize import real_values
from quantscope.tensors import Quantization, Tensor

Basis: TypeAlias = Literal["name", "content", "shape"]

# Neighbours in a network often agree to a few dB, so a match must be good and clearly the best.
_CONVINCING_DB, _CLEAR_LEAD_DB = 10.0, 6.0
# A padded buffer is tried against a tensor that fills at least this much of it.
_LEAST_FILLED = 1 / 2
_MOST_SOLVED = 8


@dataclass(frozen=True, eq=False)
class Place:
    """A tensor of the side that knows its own shapes. `pair` names it on both sides for now.

    `grid` is the scale that a simulation gives it.
    """

    pair: Pair
    names: tuple[str, ...]
    tensor: Tensor
    grid: Quantization | None = None


class Link(NamedTuple):
    """`place` has a clamp only if the dump holds the tensor with that Relu or Clip applied."""

    place: Place
    fit: Fit
    basis: Basis


class DumpMatching:
    """`links` and `reasons` share out the run's names between them.

    `stated` names the tensor that the run's only entry answers to. `left_out` has the reasons for
    entries that are not to be paired by their content.
    """

    def __init__(
        self,
        run: Run,
        places: Sequence[Place],
        cancel: Cancel,
        stated: str = "",
        left_out: Mapping[str, str] | None = None,
    ) -> None:
        if stated:
            places = [_stated_place(run, places, stated)]
        self._run, self._places, self._cancel = run, places, cancel
        self.links: dict[str, Link] = {}
        self.reasons: dict[str, str] = {}
        self._match_names()
        if not stated:
            self._doubt_numbers()
        self.reasons |= {k: why for k, why in (left_out or {}).items() if k not in self.links}
        taken = {link.place.pair for link in self.links.values()}
        self._free = [p for p in places if p.pair not in taken and is_real(p.tensor)]
        self._sized: dict[object, _Candidates] = {}
        for key in run:
            if key not in self.links and key not in self.reasons:
                self._match_content(key)
        self._drop_rivals()

    def _match_names(self) -> None:
        keys = {id(entry): key for key, entry in self._run.items()}
        claims: dict[str, list[Place]] = defaultdict(list)
        for place in self._places:
            for key in {keys[id(e)] for name in place.names if (e := self._run.find(name))}:
                claims[key].append(place)
        unread: dict[str, Place] = {}
        for key, places in claims.items():
            self._cancel.check()
            # File names lose their slashes and dots, so that several names can come to one.
            places = [place for place in places if key in place.names] or places
            if len(places) > 1:
                continue
            try:
                self.links[key] = _named_link(self._run[key], places[0])
            except InputError as error:
                unread[key], self.reasons[key] = places[0], _reason(error, self._run[key])
        self._follow_the_others(unread)

    def _follow_the_others(self, unread: Mapping[str, Place]) -> None:
        """The layer that a device gets wrong fits no reading, yet it is the one to show."""
        readings = [link.fit.reading for link in self.links.values() if link.fit.reading]
        habits = {
            (r.dtype, r.stored_layout) for r in readings if r.arrangement.dense and _has_area(r)
        }
        for key, place in unread.items():
            entry, found = self._run[key], None
            if len(habits) == 1:
                found = fit_as_others(entry, place.tensor, *next(iter(habits)))
            if found := found or fit_as_floats(entry, place.tensor):
                self.links[key] = Link(_unclamped(place), found, "name")
                del self.reasons[key]

    def _doubt_numbers(self) -> None:
        """Exporters and users both number tensors, so one of the first must be borne out."""
        self.reasons = {k: why for k, why in self.reasons.items() if not plain_name(k).isdigit()}
        numbered = {k: link for k, link in self.links.items() if plain_name(k).isdigit()}
        first = list(numbered.values())[:3]
        if numbered and not any(link.fit.sqnr_db > _CONVINCING_DB for link in first):
            for key, link in numbered.items():
                if link.place.pair.kind != "output":
                    del self.links[key]

    def _match_content(self, key: str) -> None:
        entry, links = self._run[key], []
        alike = entry.raw, entry.shape is None, *element_counts(entry)
        if alike not in self._sized:
            self._sized[alike] = _Candidates(_of_fitting_size(entry, self._free))
        places, order = self._sized[alike].places, self._sized[alike].order
        refusals = []
        for place in self._sized[alike].shortlist(entry):
            self._cancel.check()
            try:
                links.append(Link(_unclamped(place), fit(entry, place.tensor), "content"))
            except InputError as error:
                refusals.append(_reason(error, entry))
        # Of tensors with the same values, an output wins, or else the one that computes them.
        links.sort(
            key=lambda link: (
                _level(link),
                link.place.pair.kind == "output",
                -order[link.place.pair.candidate],
            )
        )
        best = links[-1] if links and links[-1].fit.sqnr_db >= _CONVINCING_DB else None
        rivals = [link for link in links[:-1] if best and _is_rival(link, best)]
        if best and not rivals:
            self.links[key] = best
        elif best:
            names = " and ".join(f"'{link.place.pair.reference}'" for link in (best, rivals[-1]))
            self.reasons[key] = f"its name is unknown, and it fits {names} about as well"
        elif output := self._as_output(entry, links, places):
            self.links[key] = output
        elif places:
            self.reasons[key] = _unfound(places, refusals[-1] if refusals and not links else "")
        else:
            self.reasons[key] = "its name is unknown, and no tensor has its size"

    def _as_output(
        self, entry: Entry, links: Sequence[Link], places: Sequence[Place]
    ) -> Link | None:
        """A wrong answer agrees with nothing, yet its values spread as the output's do."""
        outputs = [link for link in links if link.place.pair.kind == "output"]
        if len(outputs) != 1 or len(self._run) > sum(p.pair.kind == "output" for p in self._places):
            return None
        # A reading is solved only where it follows the tensor better than chance would.
        if outputs[0].fit.reading and _level(outputs[0]) == _level(links[-1]):
            return outputs[0]._replace(basis="shape")
        gap = spread_gap(entry, outputs[0].place.tensor)
        is_nearest = gap < np.inf and all(spread_gap(entry, p.tensor) >= gap for p in places)
        return outputs[0]._replace(basis="shape") if is_nearest else None

    def _drop_rivals(self) -> None:
        """Where several nameless entries claim one tensor, only a clear winner keeps it."""
        guessed = {key: link for key, link in self.links.items() if link.basis != "name"}
        claims: dict[str, list[tuple[str, Link]]] = defaultdict(list)
        for key, link in guessed.items():
            claims[link.place.pair.candidate].append((key, link))
        for claim in claims.values():
            for (at, (key, link)), (then, (other, rival)) in permutations(enumerate(claim), 2):
                # A copy, as a Flatten makes, adds nothing and takes nothing away.
                is_copy = _level(rival) == _level(link) and then > at
                if not is_copy and rival.fit.sqnr_db + _CLEAR_LEAD_DB >= link.fit.sqnr_db:
                    self.links.pop(key, None)
                    self.reasons[key] = f"'{other}' fits '{link.place.pair.reference}' too"


class _Candidates:
    """The places that entries of one size may answer to."""

    def __init__(self, places: Sequence[Place]) -> None:
        self.places = places
        self.order = {place.pair.candidate: index for index, place in enumerate(places)}
        many = len(places) > _MOST_SOLVED
        self._sketches = Sketches([place.tensor for place in places]) if many else None

    def shortlist(self, entry: Entry) -> Sequence[Place]:
        """Of many, those that could be the match or its rivals; failing that, the outputs."""
        if not self._sketches:
            return self.places
        unexplained = 1 - np.square(self._sketches.resemblances(entry))
        limit = min(8 * unexplained.min() + 1e-4, 0.5)
        nearest = np.argsort(unexplained, kind="stable")[:_MOST_SOLVED]
        near = [self.places[i] for i in nearest if unexplained[i] <= limit]
        return near or [place for place in self.places if place.pair.kind == "output"]


def _stated_place(run: Run, places: Sequence[Place], name: str) -> Place:
    if len(run) != 1:
        raise InputError(
            f"The dump holds {len(run)} tensors, so one name cannot say which they are. "
            "Give one file, or name each file after its tensor."
        )
    for place in places:
        if name in (*place.names, place.pair.reference):
            return replace(place, names=tuple(run))
    known = get_close_matches(name, [place.pair.reference for place in places], 3, 0)
    raise InputError(f"The model has no tensor '{name}'. The nearest are: {', '.join(known)}.")


def _unfound(places: Sequence[Place], refusal: str) -> str:
    reason = (
        refusal or "its name is unknown, and no tensor of its size was found to hold such values"
    )
    outputs = [place.pair.reference for place in places if place.pair.kind == "output"]
    if len(outputs) != 1:
        return reason
    return f"{reason}. If it is the output, say so with --dump tensor={outputs[0]}"


def _named_link(entry: Entry, place: Place) -> Link:
    """A device that fuses a layer with its Relu may name the result after either."""
    links = []
    if place.pair.clamp:
        with suppress(InputError):
            links.append(Link(place, fit(entry, clamped(place.tensor, place.pair.clamp)), "name"))
    try:
        links.append(Link(_unclamped(place), fit(entry, place.tensor), "name"))
    except InputError:
        if not links:
            raise
    return max(links[::-1], key=lambda link: link.fit.sqnr_db)


def _has_area(reading: Reading) -> bool:
    """Whether its axes could be told apart."""
    return len(reading.layout) == 4 and sum(size > 1 for size in reading.arrangement.shape) > 2


def _unclamped(place: Place) -> Place:
    return replace(place, pair=replace(place.pair, clamp=None))


def _of_fitting_size(entry: Entry, places: Sequence[Place]) -> list[Place]:
    counts = element_counts(entry)
    exact = [place for place in places if place.tensor.data.size in counts]
    if not entry.raw or (entry.shape is not None and exact):
        return exact
    padded = [
        place
        for place in places
        if (place.pair.kind == "output" or not exact)
        and any(count * _LEAST_FILLED < place.tensor.data.size < count for count in counts)
    ]
    return list(dict.fromkeys([*exact, *padded]))


def _level(link: Link) -> float:
    """The fit, less the digits that depend on the order of summation."""
    return round(link.fit.sqnr_db, 3)


def _is_rival(link: Link, best: Link) -> bool:
    """A tensor that holds the very same values is no rival: either gives the same figures."""
    if link.fit.sqnr_db + _CLEAR_LEAD_DB < best.fit.sqnr_db:
        return False
    ours, theirs = (real_values(each.place.tensor) for each in (link, best))
    return not np.array_equal(np.sort(ours, None), np.sort(theirs, None), equal_nan=True)


def _reason(error: InputError, entry: Entry) -> str:
    sentence = str(error).removeprefix(f"{entry.path}: ").rstrip(".")
    return sentence[:1].lower() + sentence[1:]
