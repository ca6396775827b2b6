"""Which of the remaining readings is best, and whether another is as good."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from quantscope.dumps.arrangement import Arrangement
from quantscope.dumps.elements import is_float
from quantscope.dumps.fitting import Fit, evidence, fit_line, sqnr_db
from quantscope.dumps.searching import Probe
from quantscope.tensors import CODE_RANGES

_LEAST_CORRELATION = 0.5
_LEAST_EVIDENCE = 6.0
_TYPE_PRIOR_DB = 6.0


@dataclass(frozen=True, eq=False)
class Contender:
    """`tried` counts the arrangements among which it was chosen."""

    flat: np.ndarray
    arrangement: Arrangement
    probe: Probe
    tried: int

    @property
    def dtype(self) -> str:
        return self.flat.dtype.name

    @cached_property
    def positions(self) -> np.ndarray:
        return self.arrangement.positions(self.probe.places)

    @cached_property
    def target(self) -> np.ndarray:
        return self.probe.at(self.probe.places)

    @cached_property
    def fit(self) -> Fit:
        return fit_line(self.flat.take(self.positions), self.target)

    @cached_property
    def as_is_db(self) -> float:
        """The SQNR with no scale applied."""
        return sqnr_db(self.fit.values, self.target)

    @cached_property
    def prior_db(self) -> float:
        """The bits of a float rise with its value, so they pass for integers, and the other way
        round. Floats of the reference's own size are no accident; floats far from it are."""
        if not is_float(self.dtype) and self.dtype in CODE_RANGES:
            return 0.0
        size = (self.fit.values.std() or 1e-300) / self.target.std()
        if 0.4 < size < 2.5 and self.as_is_db > 0:
            return _TYPE_PRIOR_DB
        return 0.0 if 1e-3 < size < 1e3 and self._normal else -_TYPE_PRIOR_DB

    @property
    def _normal(self) -> bool:
        """Small integers read as float16 are denormal, and exactly proportional."""
        return self.dtype != "float16" or np.abs(self.fit.values).max() > 2**-12

    @property
    def score(self) -> float:
        return self.fit.line_db + (self.prior_db - 0.1 * self._wraps) * min(self.fit.line_db, 1)

    @cached_property
    def _wraps(self) -> bool:
        """Whether the codes would lie closer together with the other sign."""
        if self.flat.dtype.kind not in "iu":
            return False
        levels = np.unique(self.fit.values)
        return bool(np.diff(levels).max(initial=0) > 256.0**self.flat.itemsize - np.ptp(levels))

    @cached_property
    def fits(self) -> bool:
        if self.fit.correlation < _LEAST_CORRELATION:
            return False
        close_db = min(self.as_is_db, 60) if self.prior_db > 0 else 0
        return evidence(self.fit, self.target, close_db) > math.log(self.tried) + _LEAST_EVIDENCE

    def repeats(self, other: "Contender") -> bool:
        """Whether it is the same reading: equal numbers, or part of each of the other's."""
        difference = self.fit.values - other.fit.values
        if not np.ptp(difference) and (not difference[0] or not is_float(self.dtype)):
            return True
        ratio = other.flat.itemsize // self.flat.itemsize
        return ratio > 1 and np.array_equal(self.positions // ratio, other.positions)

    def rivals(self, best: "Contender") -> bool:
        """Whether the data cannot tell it from the best."""
        lead = best.score - self.score
        if lead > 6 or self.fit.correlation < 0.8 * _LEAST_CORRELATION:
            return False
        if best.prior_db != self.prior_db:
            return lead < 1
        if self.flat.itemsize == best.flat.itemsize and np.array_equal(
            self.positions, best.positions
        ):
            # The wrong sign spoils only a few codes, but grossly: compare likelihoods.
            return len(self.target) * lead * math.log(10) / 20 < _LEAST_EVIDENCE
        # Element by element, so that error common to both readings cancels.
        excess = self.fit.residual**2 - best.fit.residual**2
        return lead < 0.02 or excess.mean() * math.sqrt(len(excess)) < 3 * excess.std()


def ranked(contenders: list[Contender]) -> list[Contender]:
    """Best first, each reading once: in its widest type and with the least padding."""
    plain_first = sorted(
        contenders,
        key=lambda c: (
            c.prior_db < 0,
            -c.flat.itemsize,
            len(c.arrangement.padding()),
            np.abs(c.fit.values).max() > 2 ** (8 * c.flat.itemsize - 1),
        ),
    )
    distinct: list[Contender] = []
    for one in plain_first:
        same = (o for o in distinct if one.score < o.score + 3 and one.repeats(o))
        if not any(same):
            distinct.append(one)
    return sorted(distinct, key=lambda c: -c.score)
