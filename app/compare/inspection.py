"""Everything that both sides computed from one input."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from quantscope.compare.feeding import Fed, Feeder, Sample
from quantscope.compare.pairs import Observed, Pair, Unpaired
from quantscope.compare.probes import Probes
from quantscope.compare.reference import SharedReference
from quantscope.tensors import Array, Tensor


@dataclass(frozen=True, eq=False)
class Run:
    """What went into both models and what came out, by each model's own names."""

    reference: SharedReference
    feeder: Feeder
    fed: Fed
    expected: Mapping[str, Tensor]
    found: Mapping[str, Tensor]
    found_layouts: Mapping[str, str] = field(default_factory=dict)

    def observe(self, probes: Mapping[Pair, Probes]) -> tuple[list[Observed], list[Unpaired]]:
        """Each pair's tensors for one image, or the reason why they cannot be compared."""
        sources = self.expected, self.found
        layouts = (
            self.reference.layouts(self.expected),
            {**self.found_layouts, **self.feeder.layouts(1)},
        )
        batches = self.feeder.batch_sizes
        tensors, unpaired = [], []
        for pair, both in probes.items():
            sides = [
                one_image(source[probe.name], known.get(probe.name, ""), batch)
                for probe, source, known, batch in zip(both, sources, layouts, batches, strict=True)
                if probe.name in source
            ]
            if reason := _obstacle(pair, sides, both.reference.name in self.expected):
                unpaired.append(Unpaired("candidate", pair.candidate, reason))
            elif (observed := Observed(pair, *sides)).comparable:
                tensors.append(observed)
            else:
                shapes = " against ".join(str(list(side.shape)) for side in sides[::-1])
                unpaired.append(
                    Unpaired(
                        "candidate", pair.candidate, f"its shape is {shapes}", pair.kind == "output"
                    )
                )
                # NMS inside a model keeps different numbers of boxes, which a task still reads.
                tensors += [observed] * (pair.kind == "output")
        return tensors, unpaired


@dataclass(frozen=True, eq=False)
class Inspection:
    """`unpaired` lists the pairs that turned out not to be comparable for this input.

    `run` lets an edited comparison start from this one's work. It shares the arrays of `tensors`,
    and is None unless both sides are ONNX models.
    """

    sample: Sample
    stages: list[Observed]
    tensors: list[Observed]
    unpaired: list[Unpaired]
    run: Run | None = field(default=None, repr=False)

    @property
    def outputs(self) -> list[Observed]:
        return [observed for observed in self.tensors if observed.pair.kind == "output"]

    @property
    def size_in_bytes(self) -> int:
        return sum(o.reference.data.nbytes + o.candidate.data.nbytes for o in self.tensors)

    def outer(self) -> "Inspection":
        """Without the tensors of subgraphs, which cannot be cut out or edited."""
        return replace(self, tensors=[o for o in self.tensors if not o.pair.inside])

    def __getitem__(self, name: str) -> Observed:
        """A tensor or a stage, by its name in the reference or else in the candidate."""
        everything = (*self.tensors, *self.stages)
        for side in ("reference", "candidate"):
            for observed in everything:
                if getattr(observed.pair, side) == name:
                    return observed
        raise KeyError(name)


def one_image(tensor: Tensor, layout: str, batch: int) -> Tensor:
    """A fixed batch holds copies of one image, of which the first is enough."""
    data, layout = tensor.data, tensor.layout or layout
    if batch > 1 and data.ndim and len(data) == batch and not _has_batch_second(data):
        data = data[:1]
    return Tensor(data, layout if len(layout) == data.ndim else "", tensor.quantization)


def _has_batch_second(data: Array) -> bool:
    """As where a Loop stacks as many rounds as the batch has copies."""
    if data.shape[1:2] != data.shape[:1]:
        return False
    return bool((data[:, 0] != data[:, 1]).sum() < (data[0] != data[1]).sum() / 2)


def _obstacle(pair: Pair, sides: Sequence[Tensor], expected: bool) -> str:
    if pair.inside and any(side.shape == (0,) for side in sides):
        return f"its part of the {pair.inside} did not run, in one model or both, for some images"
    if not expected:
        return "it holds no array of numbers"
    if len(sides) < 2:
        return "the runtime fuses it away, and reading it would change the result"
    if pair.kind == "activation" and not (sides[0].quantization or sides[0].data.dtype.kind == "f"):
        return "it holds indices or a mask, not real values"
    if pair.kind == "activation" and not (sides[1].quantization or sides[1].data.dtype.kind == "f"):
        return "it holds integers of unknown scale"
    return ""
