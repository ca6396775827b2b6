"""Which suspects are causes, and how much each one costs.

One grave fault hides all others: with it in place, undoing a second changes nothing. So all
suspects are undone together, and then put back one at a time. One that does no harm stays put
back, so that of two explanations for the same error only one is left standing.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from quantscope.compare.entry import falls
from quantscope.diagnose.case import Case
from quantscope.diagnose.finding import Finding
from quantscope.diagnose.suspect import SERIOUS, Suspect
from quantscope.diagnose.trials import Change, Trials
from quantscope.diagnose.verdict import is_tolerable
from quantscope.diagnose.wording import counted, percent
from quantscope.errors import QuantscopeError

# The share of the error in its presence that a cause must account for.
_TELLING = 1 / 3
# Beside a fault that makes this share of the error by itself, undoing another shows nothing.
_HIDING = 2 / 3
_MOST_TRIED_SINGLY, _MOST_SUSPICIONS = 6, 3


class Cause(NamedTuple):
    """`before` and `after` are the output's error with and without it, all `others` undone."""

    suspect: Suspect
    before: float
    after: float
    others: int

    @property
    def effect(self) -> float:
        return self.before - self.after

    @property
    def weight(self) -> float:
        """Rounded, so that faults that each ruin all keep their order of precedence."""
        return float(f"{self.effect / self.suspect.places:.3g}")


class Weighing:
    """`undone` holds the changes that cure the causes so far, and `left` the error with them."""

    def __init__(self, case: Case, trials: Trials) -> None:
        self._case, self._trials = case, trials
        self.causes: list[Cause] = []
        self.untested: list[tuple[Suspect, str]] = []
        self.cleared: list[Suspect] = []
        self.undone: list[Change] = []
        self.left = case.error
        self._falls = {p.reference: e.fall_db for p, e in falls(case.result.tensors).items()}

    def weigh(self, suspects: Sequence[Suspect]) -> None:
        """`suspects` are in order of precedence: the first of two rival explanations wins."""
        is_harmless = is_tolerable(self._case, self.left)
        suspects = [
            s for s in suspects if self._floor(s) < self.left and not (s.faint and is_harmless)
        ]
        obstacle = self._case.comparison.obstacle("It")
        stuck = [s for s in suspects if not s.changes or (obstacle and not s.changes[0].reread)]
        self.untested += [(s, obstacle) for s in stuck]
        suspects = _shortlist([s for s in suspects if s not in stuck], self._promise)
        try:
            self._weigh_together(suspects)
        except QuantscopeError:
            self._weigh_together([s for s in suspects if self._can_run(s)])

    def findings(self) -> list[Finding]:
        causes = sorted(self.causes, key=lambda cause: (cause.suspect.follows, -cause.weight))
        findings = [self._confirmed(cause, is_first=cause is causes[0]) for cause in causes]
        if not is_tolerable(self._case, self.left):
            strongest = sorted(self.untested, key=lambda entry: -entry[0].strength)
            findings += [_suspicion(*entry) for entry in strongest[:_MOST_SUSPICIONS]]
        return findings

    def error_with(self, change: Change) -> float:
        """The output's error with this change on top of the cures so far."""
        return self._trials.error([*self.undone, change])

    def _weigh_together(self, suspects: list[Suspect]) -> None:
        plain = [s for s in suspects if not s.faint]
        if plain != suspects and self._error(plain) < SERIOUS:
            suspects = plain
        if len(suspects) > 1 and self._error(suspects) > (1 - _TELLING) * self.left:
            # Undoing what the model needs does harm, and can hide the gain from a true cause.
            if self._error(suspects) > (1 + _TELLING) * self.left or self.left > SERIOUS:
                helpful = [s for s in suspects if self._counts(s, self.left, self._error([s]))]
            else:
                helpful = []
            self.cleared += [s for s in suspects if s not in helpful]
            suspects = helpful
        causes = []
        for suspect in suspects[::-1]:
            others = [s for s in suspects if s is not suspect]
            before, after = self._error(others), self._error(suspects)
            if self._counts(suspect, before, after):
                causes.append(Cause(suspect, before, after, len(others) + len(self.undone)))
            else:
                self.cleared.append(suspect)
                suspects = others
        self.causes += causes[::-1]
        self.left = self._error(suspects)
        self.undone += _changes(suspects)

    def _promise(self, suspect: Suspect) -> float:
        """A signature is worth more where the signal also falls."""
        return suspect.strength * 10 ** (
            min(self._falls.get(suspect.finding.tensor or "", 0), 60) / 10
        )

    def _error(self, suspects: Sequence[Suspect]) -> float:
        return self._trials.error([*_changes(suspects), *self.undone])

    def _floor(self, suspect: Suspect) -> float:
        return SERIOUS if suspect.faint else self._case.negligible

    def _counts(self, suspect: Suspect, before: float, after: float) -> bool:
        return before - after >= max(self._floor(suspect), _TELLING * before)

    def _can_run(self, suspect: Suspect) -> bool:
        try:
            self._error([suspect])
        except QuantscopeError as error:
            self.untested.append((suspect, str(error)))
            return False
        return True

    def _confirmed(self, cause: Cause, *, is_first: bool) -> Finding:
        suspect, whole = cause.suspect, self._case.error
        images = counted(len(self._case.inspections), "image")
        is_hidden = any(c.effect > _HIDING * whole for c in self.causes if c is not cause)
        alone = 0.0
        if is_first or not is_hidden:
            alone = max(1 - self._trials.error(_changes([suspect])) / whole, 0.0)
        removed, experiment = alone, f"{suspect.undoing} removed"
        if cause.others and alone < _TELLING:
            removed = min(cause.effect / whole, 1.0)
            experiment = (
                f"{suspect.undoing}, once the other faults were undone, removed "
                f"{percent(cause.effect / cause.before)} of what was left, or"
            )
        experiment += f" {percent(removed)} of the output's error on {images}"
        if removed > alone and (is_first or not is_hidden):
            experiment += f"; with them in place it removed {percent(alone)}"
        finding = suspect.locate(suspect.finding) if suspect.locate else suspect.finding
        return replace(finding, confirmed=True, experiment=f"{experiment}.", removed=removed)


def _changes(suspects: Sequence[Suspect]) -> list[Change]:
    """Last first, so that where two edit one tensor, the one with precedence has its way."""
    return [change for suspect in suspects[::-1] for change in suspect.changes]


def _shortlist(suspects: Sequence[Suspect], promise: Callable[[Suspect], float]) -> list[Suspect]:
    """The strongest of each kind, and one that stands for its others. Faint ones come last."""
    groups: dict[tuple[bool, str], list[Suspect]] = {}
    for suspect in suspects:
        groups.setdefault((suspect.faint, suspect.finding.kind), []).append(suspect)
    ranks = {
        suspect: rank
        for group in groups.values()
        for rank, suspect in enumerate(sorted(group, key=promise, reverse=True))
    }
    ranked = sorted(suspects, key=lambda s: (ranks[s] > 0, s.faint and ranks[s] > 1, -promise(s)))
    single, rests = set(ranked[: max(_MOST_TRIED_SINGLY, len(groups))]), []
    for group in groups.values():
        if rest := [suspect for suspect in ranked if suspect in group and suspect not in single]:
            rests.append(_as_one(rest) if len(rest) > 1 else rest[0])
    return sorted([*(s for s in suspects if s in single), *rests], key=lambda s: s.faint)


def _as_one(suspects: Sequence[Suspect]) -> Suspect:
    first, count = suspects[0], len(suspects)
    finding = replace(
        first.finding,
        message=f"{count} more places show the same, each more faintly. The plainest: "
        f"{first.finding.message}",
        edits=tuple(edit for suspect in suspects for edit in suspect.finding.edits),
    )
    changes = tuple(_changes(suspects))
    return replace(
        first, finding=finding, undoing=f"Undoing all {count}", changes=changes, places=count
    )


def _suspicion(suspect: Suspect, obstacle: str) -> Finding:
    experiment = f"{suspect.undoing} would confirm it, but could not be tried. {obstacle}"
    return replace(suspect.finding, experiment=experiment.strip(), edits=())
