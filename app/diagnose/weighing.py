"""Which suspects are causes, and how much each one costs.

One grave fault hides all others: with it in place, undoing a second changes nothing. So all
suspects are undone together, and then put back one at a time. One that does no harm stays put
back, so that of two explanations for the same error only one is left standing.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from quantscope.compare.entry import falls
from quantscope.diagnose.case import Case
from quantscope.diagnose.finding import Finding
from quantscope.diagnose.grouping import by_kind, narrowed, shortlist
from quantscope.diagnose.suspect import SERIOUS, Suspect
from quantscope.diagnose.trials import Change, Trials
from quantscope.diagnose.verdict import is_tolerable
from quantscope.diagnose.wording import counted, percent
from quantscope.errors import QuantscopeError

# The share of the error in its presence that a cause must account for.
_TELLING = 1 / 3
# Beside a fault that makes this share of the error by itself, undoing another shows nothing.
_HIDING = 2 / 3
# To name fewer places, this share of a faint group's effect may be given up. For a plain fault it
# is a share of the error that is left without it.
_SPARE = 0.2
_MOST_SUSPICIONS = 3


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
        """One place that does as much harm as many says more.

        Rounded, so that faults that each ruin all keep their order of precedence.
        """
        return float(f"{self.effect / (len(self.suspect.members) or 1) ** 0.5:.3g}")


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
        suspects = self._worth_trying(suspects)
        obstacle = self._case.comparison.obstacle("It")
        stuck = {s for s in suspects if not s.changes or (obstacle and not s.changes[0].reread)}
        self.untested += [(s, obstacle) for s in suspects if s in stuck]
        suspects = shortlist([s for s in suspects if s not in stuck], self._promise)
        try:
            self._weigh_plain_first(suspects)
        except QuantscopeError:
            self._weigh_plain_first([s for s in suspects if self._can_run(s)])

    def weigh_by_kind(self) -> None:
        """Suspects that were each too small to count may together be too much to bear."""
        curable = [s for s in self.cleared if s.finding.edits]
        if is_tolerable(self._case, self.left) or len(curable) < 2:
            return
        if self._error(curable) <= (1 - _TELLING) * self.left:
            self.cleared = [s for s in self.cleared if s not in curable]
            self._weigh_together(by_kind(curable[::-1], self._promise))

    def findings(self) -> list[Finding]:
        causes = sorted(self.causes, key=lambda cause: (cause.suspect.follows, -cause.weight))
        findings = [self._confirmed(cause, is_first=cause is causes[0]) for cause in causes]
        if not is_tolerable(self._case, self.left):
            least = _TELLING * self.left
            telling = [(s, why) for s, why in self.untested if not s.faint or s.strength >= least]
            strongest = sorted(telling, key=lambda entry: -entry[0].strength)
            findings += [_suspicion(*entry) for entry in strongest[:_MOST_SUSPICIONS]]
        return findings

    def error_with(self, change: Change) -> float:
        """The output's error with this change on top of the cures so far."""
        return self._trials.error([*self.undone, change])

    def _worth_trying(self, suspects: Sequence[Suspect]) -> list[Suspect]:
        is_harmless = is_tolerable(self._case, self.left)
        return [s for s in suspects if self._floor(s) < self.left and not (s.faint and is_harmless)]

    def _weigh_plain_first(self, suspects: list[Suspect]) -> None:
        """The cure for faint signatures is float, which hides any fault of integers as well."""
        plain = [s for s in suspects if not s.faint]
        # A wider range is a coarser one, which can cancel the gain from another cure.
        options = (plain, [s for s in plain if s.finding.kind != "clipping"]) * (plain != suspects)
        enough = max((1 - _TELLING) * self.left, SERIOUS)
        if first := next((each for each in options if self._error(each) <= enough), None):
            self._weigh_together(first)
            suspects = self._worth_trying(
                [s for s in suspects if s not in first or s in self.cleared]
            )
            suspects = suspects if any(s.faint for s in suspects) else []
            self.cleared = [s for s in self.cleared if s not in suspects]
        self._weigh_together(suspects)

    def _weigh_together(self, suspects: list[Suspect]) -> None:
        if len(suspects) > 1 and self._error(suspects) > (1 - _TELLING) * self.left:
            # Undoing what the model needs does harm, and can hide the gain from a true cause.
            if self._error(suspects) > (1 + _TELLING) * self.left or self.left > SERIOUS:
                helpful = [s for s in suspects if self._counts(s, self.left, self._error([s]))]
            else:
                helpful = []
            self.cleared += [s for s in suspects if s not in helpful]
            suspects = helpful
        causes: list[Cause] = []
        for suspect in suspects[::-1]:
            earlier = suspects[: suspects.index(suspect)]
            later = [_sparing(suspect, cause.suspect) for cause in causes]
            before, after = (self._error([*earlier, *own, *later]) for own in ([], [suspect]))
            if self._counts(suspect, before, after):
                others = len(earlier) + len(later) + len(self.undone)
                causes.insert(0, Cause(suspect, before, after, others))
            else:
                self.cleared.append(suspect)
        suspects = [cause.suspect for cause in causes]
        left = self._error(suspects)
        self.causes += [self._narrowed(cause, suspects, left) for cause in causes]
        self.left = left
        self.undone += _changes(suspects)

    def _narrowed(self, cause: Cause, suspects: Sequence[Suspect], left: float) -> Cause:
        """Of many places that were tried as one, a few may be all that matter."""

        def loss(part: Suspect) -> float:
            return self._error([part if s is cause.suspect else s for s in suspects]) - left

        spare = _SPARE * (cause.effect if cause.suspect.faint else min(cause.effect, left))
        part = narrowed(cause.suspect, lambda half: loss(half) <= spare + self._case.negligible)
        return cause._replace(suspect=part, after=cause.after + loss(part))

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


def _sparing(suspect: Suspect, rival: Suspect) -> Suspect:
    """The rival without its edits to the suspect's tensors, which would hide the suspect."""
    own = {edit.tensor for change in suspect.changes for edit in change.edits}
    changes = (
        replace(c, edits=tuple(e for e in c.edits if e.tensor not in own)) if c.edits else c
        for c in rival.changes
    )
    return replace(rival, changes=tuple(changes))


def _suspicion(suspect: Suspect, obstacle: str) -> Finding:
    experiment = f"{suspect.undoing} would confirm it, but could not be tried. {obstacle}"
    return replace(suspect.finding, experiment=experiment.strip(), edits=())
