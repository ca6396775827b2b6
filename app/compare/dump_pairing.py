"""Pairing and reading where a side is a dump, and so has no graph to walk."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from quantscope.cancel import Cancel
from quantscope.compare.dump_fits import Fit, element_counts
from quantscope.compare.dump_matching import DumpMatching, Link, Place
from quantscope.compare.dump_simulation import Guided, Simulated, guided, on_grids
from quantscope.compare.dump_source import DumpedSample, DumpSource
from quantscope.compare.feeding import Feeder, Sample
from quantscope.compare.inspection import Inspection, one_image
from quantscope.compare.matching import Matching
from quantscope.compare.pairs import Kind, Observed, Pair, SideName, Unpaired, aligned
from quantscope.compare.probes import Probes, readable
from quantscope.compare.result import DumpedTensor, DumpReport, Match
from quantscope.dumps import Run
from quantscope.errors import ImageError, InputError
from quantscope.graph.flow import Probe, Value
from quantscope.graph.layouts import infer_layouts
from quantscope.graph.operators import is_quantized
from quantscope.images import ImageSource
from quantscope.kernels.arrays import to_host
from quantscope.kernels.quantize import real_values
from quantscope.runtimes.onnx_source import Feeds
from quantscope.runtimes.source import RunnableSource, Source
from quantscope.tensors import Quantization, Tensor


class _Settled(NamedTuple):
    """`guide` names the tensor that the dump's is read to fit."""

    guide: str
    fit: Fit
    about: DumpedTensor


class DumpPairing:
    """The first image settles the pairs and their readings, and every other is read alike.

    The dump is read to fit the other side, the guide. Of two dumps, the reference is the guide.
    """

    def __init__(
        self,
        reference: Source,
        candidate: Source,
        feeder: Feeder,
        simulate: Callable[[Sample, Cancel], Simulated] | None = None,
    ) -> None:
        self._is_reference = not isinstance(candidate, DumpSource)
        dump, guide = (reference, candidate) if self._is_reference else (candidate, reference)
        assert isinstance(dump, DumpSource)
        self._dump, self._guide, self._feeder = dump, guide, feeder
        self._simulate = simulate
        self._grids: Mapping[str, Quantization] = {}
        self.matching = Matching(reference.flow, candidate.flow, {})
        self.probes: dict[Pair, Probes] = {}
        self.unpaired: list[Unpaired] = []
        self._values = readable(guide) if isinstance(guide, RunnableSource) else {}
        self._links: dict[Pair, _Settled] = {}
        self._layouts: Mapping[str, str] | None = None
        self._settling, self._opened = threading.Lock(), False

    def samples(self, images: Sequence[ImageSource]) -> list[Sample]:
        """An error unless each has a run of its own in the dump."""
        if isinstance(self._guide, RunnableSource):
            plain = self._feeder.samples(images)
        else:
            count = max(source.input_count for source in self._dumps)
            plain = [Sample(i, image) for i, image in enumerate(images or [None] * count)]
        samples = DumpedSample.all_of(plain)
        for source in self._dumps:
            source.run_of(samples[0])
        return samples

    def inspect(self, sample: Sample, cancel: Cancel) -> Inspection:
        cancel.check()
        fed = self._feeder.feed(sample) if isinstance(self._guide, RunnableSource) else None
        run = self._dump.run_of(sample)
        known = self._computed(fed.candidate, cancel) if fed else self._stated(sample, run)
        with self._settling:
            if not self._links:
                self._settle(sample, list(self._places(known)), cancel)
        run = on_grids(run, self._grids) if self._grids else run
        tensors, unpaired = [], []
        for pair, link in self._links.items():
            cancel.check()
            like, key = known.get(link.guide), link.about.name
            try:
                if like is None or key not in run:
                    unpaired.append(Unpaired(self._side, key, "the dump lacks it for some inputs"))
                    continue
                found = aligned(link.fit.read(run[key], _real(like)), like)
            except InputError as error:
                # One damaged run is skipped like one damaged image.
                raise ImageError(str(error)) from error
            tensors.append(
                Observed(pair, *((found, like) if self._is_reference else (like, found)))
            )
        return Inspection(sample, fed.stages if fed else [], tensors, unpaired)

    def report(self, samples: Sequence[Sample]) -> DumpReport:
        matches = [Match(sample.name, self._dump.run_of(sample).name) for sample in samples]
        return DumpReport(matches, [link.about for link in self._links.values()])

    @property
    def notes(self) -> list[str]:
        links = [link.about for link in self._links.values()]
        notes = [note for source in self._dumps for note in source.dumps.notes]
        notes += filter(None, (source.dumps.losses for source in self._dumps))
        if any(link.paired_by == "shape" for link in links):
            notes.append(
                "The dump agrees well with no tensor, and is taken for the output, which it is "
                "most like. Check that the recipe and the images are the device's."
            )
        if self._grids:
            notes.append(
                "The dump's codes are read with the simulation's scales, since most of those "
                "that could be solved agree with them."
            )
        if any("(q " in link.solved for link in links):
            notes.append(
                "A solved scale is the one that fits the first input best, so it hides an error "
                "of gain or offset. State the device's own with --scales or --dump scale=…"
            )
        return notes

    @property
    def _side(self) -> SideName:
        return "reference" if self._is_reference else "candidate"

    @property
    def _dumps(self) -> list[DumpSource]:
        return [side for side in (self._guide, self._dump) if isinstance(side, DumpSource)]

    def _computed(self, feeds: Feeds, cancel: Cancel) -> dict[str, Tensor]:
        guide = self._guide
        assert isinstance(guide, RunnableSource)
        with self._settling:
            if not self._opened:
                check = self._is_reference or is_quantized(guide.model)
                guide.open(list(self._values.values()), feeds, cancel, check=check)
                self._opened = True
        tensors = {n: replace(t, data=to_host(t.data)) for n, t in guide.run(feeds, cancel).items()}
        if self._layouts is None:
            shapes = {name: tensor.shape for name, tensor in tensors.items()}
            self._layouts = infer_layouts(guide.flow, shapes, self._feeder.layouts(1))
        batch = self._feeder.batch_sizes[1]
        return {n: one_image(t, self._layouts.get(n, ""), batch) for n, t in tensors.items()}

    def _stated(self, sample: Sample, beside: Run) -> dict[str, Tensor]:
        """A flat reference takes the shape that is stated for the candidate."""
        assert isinstance(self._guide, DumpSource)
        tensors = {}
        for key, entry in self._guide.run_of(sample).items():
            tensor, other = entry.read(), beside.find(key)
            other = next(iter(beside.values())) if len(beside) == 1 else other
            if (
                tensor.data.ndim == 1
                and other
                and other.shape
                and tensor.data.size in element_counts(other)
            ):
                tensor = Tensor(tensor.data.reshape(other.shape), other.layout, tensor.quantization)
            layout = tensor.layout or {2: "NC", 4: "NCHW"}.get(tensor.data.ndim, "")
            tensors[key] = replace(tensor, layout=layout)
        return tensors

    def _places(self, known: Mapping[str, Tensor]) -> Iterator[Place]:
        if not self._values:
            for name, tensor in known.items():
                yield Place(Pair("output", name, name), (name,), _real(tensor))
        for value, probe in self._values.items():
            if probe.name in known:
                names = tuple(form.name for form in value.forms)
                yield Place(self._pair_of(value, probe), names, _real(known[probe.name]))

    def _pair_of(self, value: Value, probe: Probe) -> Pair:
        """Its `reference` is the name to show, and its `candidate` the tensor that was read."""
        op = value.producer.node.op_type if value.producer else ""
        if value.outputs:
            return Pair("output", next(iter(value.outputs)), probe.name, op)
        clamp = self._guide.flow.bounds(value.consumers[0]) if len(value.consumers) == 1 else None
        kind: Kind = "activation" if value.producer else "input"
        return Pair(kind, probe.name, probe.name, op, clamp=clamp)

    def _settle(self, sample: Sample, places: Sequence[Place], cancel: Cancel) -> None:
        run = self._dump.run_of(sample)
        matching, self._grids = (
            guided(run, places, self._simulate(sample, cancel), cancel, self._dump.tensor)
            if self._simulate
            else Guided(DumpMatching(run, places, cancel, self._dump.tensor), {})
        )
        if not matching.links:
            raise self._nothing_pairs(matching.reasons)
        spare = (link.fit.room > 1 for link in matching.links.values())
        if run.name.endswith(f"[{sample.index}]") and any(spare):
            raise InputError(
                f"The batch in {self._dump.dumps.path} does not divide evenly among the images. "
                "Give the images that the device ran."
            )
        found: dict[str, list[tuple[str, Link]]] = {place.pair.candidate: [] for place in places}
        for key, link in matching.links.items():
            found[link.place.pair.candidate].append((key, link))
        links, nearest = {}, dict[Value | None, tuple[Pair, ...]]()
        order: list[tuple[Value | None, str]] = [
            (v, self._values[v].name if v in self._values else "") for v in self._guide.flow.values
        ]
        for value, name in order or [(None, name) for name in found]:
            inputs = value.producer.inputs if value and value.producer else []
            parents = nearest[value] = tuple(dict.fromkeys(p for i in inputs for p in nearest[i]))
            for key, link in found.get(name, []):
                pair = replace(link.place.pair, candidate=key, parents=parents)
                if self._is_reference:
                    pair = replace(pair, reference=key, candidate=link.place.pair.reference)
                about = DumpedTensor(key, link.place.pair.reference, link.basis, link.fit.solved)
                links[pair] = _Settled(name, link.fit, about)
                nearest[value] = (pair,)
        other: SideName = "candidate" if self._is_reference else "reference"
        self.unpaired = [Unpaired(self._side, *reason) for reason in matching.reasons.items()]
        self.unpaired += [
            Unpaired(other, place.pair.reference, "nothing in the dump answers to it")
            for place in places
            if not found[place.pair.candidate]
        ]
        self._links = links

    def _nothing_pairs(self, reasons: Mapping[str, str]) -> InputError:
        listed = "".join(f" '{key}': {why}." for key, why in list(reasons.items())[:3])
        return InputError(
            f"Nothing in {self._dump.dumps.path} pairs with {self._guide.model.name}.{listed} "
            "If the model, the recipe and the images are the device's, state what the dump holds, "
            "as in --dump dtype=int8."
        )


def _real(tensor: Tensor) -> Tensor:
    return Tensor(real_values(tensor), tensor.layout) if tensor.quantization else tensor
