"""How much of a device's error its quantization explains, and how much is the device's own."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from quantscope.compare.inspection import Inspection
from quantscope.compare.metrics import sqnr_db
from quantscope.compare.pairs import Observed, Pair
from quantscope.compare.rows import Row, Tally
from quantscope.kernels.sums import Sum


class Part(NamedTuple):
    """One difference between two of the three sides. Steps are None where there is no scale."""

    sqnr_db: float
    rms_steps: float | None
    max_steps: float | None


@dataclass(frozen=True, eq=False)
class Share:
    """`quantization` is simulation − float, `device` is candidate − simulation, `total` their sum.

    All three are counted in one `step`, the simulation's or else the candidate's, and their SQNR
    is against the float's signal. `fed_alike` says that the device is known to have computed the
    tensor from the very codes that the simulation did.
    """

    pair: Pair
    step: float | None
    total: Part
    quantization: Part
    device: Part
    fed_alike: bool = False

    @property
    def beyond_rounding(self) -> bool:
        """Whether the device is further from the simulation than one other rounding puts it."""
        return self.device.max_steps is None or self.device.max_steps > 1.5


class ShareTally:
    def __init__(self) -> None:
        self._tallies = Tally(), Tally(), Tally()
        self._parents: dict[Pair, list[str]] = {}

    def add(self, inspection: Inspection, simulated: Inspection) -> None:
        """Both inspections are of one image. Only tensors that all three sides have count."""
        twins = {o.pair.reference: o for o in simulated.tensors if o.comparable}
        for observed in inspection.tensors:
            twin = twins.get(observed.pair.reference)
            if twin is None or observed.candidate.shape != twin.candidate.shape:
                continue
            if (observed.pair.gains is None) != (twin.pair.gains is None):
                continue
            # The reference has had its gains by now.
            pair = replace(observed.pair, clamp=observed.pair.clamp or twin.pair.clamp, gains=None)
            self._parents[pair] = [parent.reference for parent in twin.pair.parents]
            exact, rounded, found = observed.reference, twin.candidate, observed.candidate
            differences = (exact, found), (exact, rounded), (rounded, found)
            for tally, sides in zip(self._tallies, differences, strict=True):
                tally.add(Observed(pair, *sides))

    def shares(self) -> list[Share]:
        shares = [_share(*rows) for rows in zip(*(t.rows() for t in self._tallies), strict=True)]
        exact = {share.pair.reference for share in shares if share.device.max_steps == 0}
        return [
            replace(share, fed_alike=set() < set(self._parents[share.pair]) <= exact)
            for share in shares
        ]


def device_entry(shares: Iterable[Share]) -> Share | None:
    """The first tensor where the device strays further than rounding and its simulation do.

    Kernels that round differently drift apart by about as much as each is from the float.
    That is no excuse where they have not drifted yet.
    """
    for share in shares:
        worse = not share.total.sqnr_db >= share.quantization.sqnr_db - 3
        is_first = share.fed_alike and share.step is not None
        if np.isnan(share.device.sqnr_db) or (share.beyond_rounding and (worse or is_first)):
            return share
    return None


def _share(total: Row, quantization: Row, device: Row) -> Share:
    grids = (row.quantization for row in (quantization, total))
    step = next((float(grid.scale) for grid in grids if grid and grid.per_tensor), None)
    signal = total.statistics.sums[:, Sum.SIGNAL].sum()

    def part(row: Row) -> Part:
        count, noise, broken = row.statistics.sums[:, [Sum.COUNT, Sum.NOISE, Sum.BROKEN]].sum(0)
        decibels = float(sqnr_db(signal, noise, broken))
        if step is None or not count:
            return Part(decibels, None, None)
        rms = float(np.sqrt(noise / count))
        return Part(decibels, rms / step, row.metrics.max_abs_error / step)

    return Share(total.pair, step, part(total), part(quantization), part(device))
