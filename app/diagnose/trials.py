"""Running the candidate again with something changed, to see what becomes of the outputs."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias

import numpy as np

from quantscope.compare.edits import Edit
from quantscope.compare.inspection import Inspection, one_image
from quantscope.compare.pairs import aligned
from quantscope.diagnose.case import Case, values_of
from quantscope.diagnose.output_error import Outputs
from quantscope.graph.encodings import stated_encoding
from quantscope.graph.half import uses_half, widened
from quantscope.graph.model import Model
from quantscope.kernels.arrays import to_host
from quantscope.runtimes.session import Session
from quantscope.tensors import Tensor

Rewrite: TypeAlias = Callable[[Model], Model]
Feeding: TypeAlias = Callable[[Inspection], Mapping[str, np.ndarray]]


@dataclass(frozen=True, eq=False)
class Change:
    """What an experiment does, in the order of the fields. Most use one of them.

    With `in_float32`, an fp16 graph is widened before `rewrite`, each rounding kept as a Cast.
    `options` are the provider's, `feed` replaces inputs, and `reread` maps the outputs.
    """

    edits: tuple[Edit, ...] = ()
    in_float32: bool = False
    rewrite: Rewrite | None = None
    options: Mapping[str, str] = field(default_factory=dict)
    feed: Feeding | None = None
    reread: Callable[[Sequence[Outputs]], Sequence[Outputs]] | None = None

    @property
    def needs_session(self) -> bool:
        return bool(self.rewrite or self.options or self.feed or self.in_float32)


class Trials:
    """Each combination of changes runs once. `advance` is told of every run."""

    def __init__(self, case: Case, advance: Callable[[], None]) -> None:
        self._case, self._advance = case, advance
        self._errors: dict[frozenset[object], float] = {frozenset(): case.error}

    def error(self, changes: Iterable[Change]) -> float:
        """The output's error with all these changes.

        Of two edits to a tensor the later wins, unless the earlier leaves it in float32: that cures
        whatever the other would, and any harm that the other would do.
        """
        changes = list(changes)
        asked = sorted((e for c in changes for e in c.edits), key=lambda e: e.dtype == "float32")
        edits = list({edit.tensor: edit for edit in asked}.values())
        key = frozenset([*edits, *(c for c in changes if c.needs_session or c.reread)])
        if key not in self._errors:
            self._case.cancel.check()
            found = self._run(edits, changes)
            for reread in (change.reread for change in changes if change.reread):
                found = reread(found)
            self._errors[key] = self._case.error_of(found)
            self._advance()
        return self._errors[key]

    def _run(self, edits: Sequence[Edit], changes: Sequence[Change]) -> Sequence[Outputs]:
        case, comparison = self._case, self._case.comparison
        needs_session = any(change.needs_session for change in changes)
        if not (edits or needs_session):
            return case.found
        source = comparison.onnx_sources("The experiment")[1]
        if edits:
            comparison = comparison.edited([*comparison.edits, *edits])
        if not needs_session:
            runs = (comparison.inspect_outputs(like, case.cancel) for like in case.inspections)
            return [{o.pair.reference: values_of(o.candidate) for o in run} for run in runs]
        model, provider = comparison.candidate.model, source.provider
        is_widened = uses_half(model) and (provider.is_cpu or any(c.in_float32 for c in changes))
        if is_widened:
            model = widened(model, keep_rounding=True)
        for change in changes:
            model = change.rewrite(model) if change.rewrite else model
            provider = replace(provider, options={**provider.options, **change.options})
        session, found = Session(model, provider), []
        for like in case.inspections:
            assert like.run is not None
            same = comparison.feeder is like.run.feeder
            feeds = dict((like.run.fed if same else comparison.feeder.feed(like.sample)).candidate)
            for change in changes:
                feeds.update(change.feed(like) if change.feed else {})
            found.append(self._outputs(session, model, _on_host(feeds, is_widened), like))
        return found

    def _outputs(
        self, session: Session, model: Model, feeds: Mapping[str, np.ndarray], like: Inspection
    ) -> Outputs:
        case, outputs = self._case, {}
        arrays = session.run(feeds, model.outputs, case.cancel)
        for observed in like.outputs:
            name = output_name(case, observed.pair.candidate)
            array, encoding = arrays[name], stated_encoding(model, name)
            quantization = encoding.fixed if encoding and array.dtype.kind != "f" else None
            assert isinstance(observed.found, Tensor)
            tensor = Tensor(array, observed.found.layout, quantization)
            tensor = one_image(tensor, "", case.comparison.feeder.batch_sizes[1])
            outputs[observed.pair.reference] = values_of(aligned(tensor, observed.reference))
        return outputs


def output_name(case: Case, probe: str) -> str:
    """The name under which the candidate hands out the tensor that a pair reads."""
    outputs = case.matching.candidate.by_name[probe].outputs
    return next(name for name, deciding in outputs.items() if deciding.name == probe)


def _on_host(feeds: Mapping[str, np.ndarray], is_widened: bool) -> dict[str, np.ndarray]:
    arrays = {name: to_host(array) for name, array in feeds.items()}
    halves = [name for name, array in arrays.items() if is_widened and array.dtype == np.float16]
    return arrays | {name: arrays[name].astype(np.float32) for name in halves}
