"""Everything that both sides computed from one input."""

from dataclasses import dataclass

from quantscope.compare.feeding import Sample
from quantscope.compare.pairs import Observed, Unpaired


@dataclass(frozen=True, eq=False)
class Inspection:
    """`unpaired` lists the pairs that turned out not to be comparable for this input."""

    sample: Sample
    stages: list[Observed]
    tensors: list[Observed]
    unpaired: list[Unpaired]

    @property
    def outputs(self) -> list[Observed]:
        return [observed for observed in self.tensors if observed.pair.kind == "output"]

    @property
    def size_in_bytes(self) -> int:
        return sum(o.reference.data.nbytes + o.candidate.data.nbytes for o in self.tensors)

    def __getitem__(self, name: str) -> Observed:
        """A tensor or a stage, by its name in either model."""
        for observed in (*self.tensors, *self.stages):
            if name in (observed.pair.reference, observed.pair.candidate):
                return observed
        raise KeyError(name)
