"""Which suspects are causes, and how much each one costs.

One grave fault hides all others: with it in place, undoing a second changes nothing. So all
suspects are undone together, and then put back one at a time. One that does no harm stays put
back, so that of two explanations for the same error only one is left standing.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from quantscope.diagnose.case import Case
from quantscope.diagnose.finding import Finding
from quantscope.diagnose.suspect import SERIOUS, Suspect
from quantscope.diagnose.trials import Change, Trials
from quantscope.diagnose.wording import counted, percent
from quantscope.errors import QuantscopeError

# The share of the error in its presence that a cause must account for.
_TELLING = 1 / 3
_MOST_TRIED, _MOST_FAINT = 8, 5


class Cause(NamedTuple):
    """`before` and `after` are the output's error with and without it, all `others` undone."""

    suspect: Suspect
    before: float
    after: float
    others: int

    @property
    def effect(self) -> float:
        return self.before - self.after


class Weighing:
    """`undone` holds the changes that cure the causes so far, and `left` the error with them."""

    def __init__(self, case: Case, trials: Trials) -> None:
        self._case, self._trials = case, trials
        self.causes: list[Cause] = []
        self.untested: list[tuple[Suspect, str]] = []
        self.cleared: list[Suspect] = []
        self.undone: list[Change] = []
        self.left = case.error

    def weigh(self, suspects: Sequence[Suspect]) -> None:
        """`suspects` are in order of precedence: the first of two rival explanations wins."""
        suspects = [s for s in suspects if self._floor(s) < self.left]
        self.untested += [(s, "") for s in suspects if s.change is None]
        suspects = [s for s in suspects if s.change]
        try:
            self._weigh_together(suspects)
        except QuantscopeError:
            self._weigh_together([s for s in suspects if self._can_run(s)])

    def findings(self) -> list[Finding]:
        # Faults that each turn everything to NaN tie, and stay in their order of precedence.
        causes = sorted(self.causes, key=lambda cause: -float(f"{cause.effect:.3g}"))
        findings = [self._confirmed(cause) for cause in causes]
        if self.left > _TELLING * self._case.error:
            strongest = sorted(self.untested, key=lambda entry: -entry[0].strength)
            findings += [_suspicion(*entry) for entry in strongest[:_MOST_FAINT]]
        return findings

    def _weigh_together(self, suspects: list[Suspect]) -> None:
        plain = [s for s in suspects if not s.faint]
        if plain != suspects and self._error(plain) < SERIOUS:
            suspects = plain
        if not suspects:
            return
        tried = _strongest(suspects)
        if self._error(suspects) > (1 - _TELLING) * self.left:
            # Undoing what the model needs does harm, and can hide the gain from a true cause.
            helpful = [s for s in tried if self._counts(s, self.left, self._error([s]))]
            self.cleared += [s for s in tried if s not in helpful]
            suspects = tried = helpful
        causes = []
        for suspect in tried[::-1]:
            others = [s for s in suspects if s is not suspect]
            before, after = self._error(others), self._error(suspects)
            if self._counts(suspect, before, after):
                causes.append(Cause(suspect, before, after, len(others) + len(self.undone)))
            else:
                self.cleared.append(suspect)
                suspects = others
        if not causes and suspects:
            # The untried ones did the harm, or all did it between them.
            self.untested += [(s, "Many tensors share the blame.") for s in _strongest(suspects)]
            return
        self.causes += causes[::-1]
        self.left = self._error(suspects)
        self.undone += _changes(suspects)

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

    def _confirmed(self, cause: Cause) -> Finding:
        suspect, whole = cause.suspect, self._case.error
        removed = max(1 - self._trials.error(_changes([suspect])) / whole, 0.0)
        images = counted(len(self._case.inspections), "image")
        experiment = (
            f"{suspect.undoing} removed {percent(removed)} of the output's error on {images}"
        )
        if cause.others and removed < _TELLING:
            share = percent(cause.effect / cause.before)
            experiment += f"; with the other faults undone, it removed {share} of what they left"
        finding = suspect.locate(suspect.finding) if suspect.locate else suspect.finding
        return replace(finding, confirmed=True, experiment=f"{experiment}.", removed=removed)


def _changes(suspects: Sequence[Suspect]) -> list[Change]:
    """Last first, so that where two edit one tensor, the one with precedence has its way."""
    return [suspect.change for suspect in suspects[::-1] if suspect.change]


def _strongest(suspects: Sequence[Suspect]) -> list[Suspect]:
    """As many as there is time to try, in their given order."""
    ranked = sorted(suspects, key=lambda suspect: -suspect.strength)
    chosen = [s for s in ranked if not s.faint][:_MOST_TRIED]
    chosen += [s for s in ranked if s.faint][:_MOST_FAINT]
    return [suspect for suspect in suspects if suspect in chosen]


def _suspicion(suspect: Suspect, obstacle: str) -> Finding:
    experiment = f"{suspect.undoing} would confirm it, but that was not tried. {obstacle}"
    edits = () if obstacle.startswith("Cannot edit") else suspect.finding.edits
    return replace(suspect.finding, experiment=experiment.strip(), edits=edits)
