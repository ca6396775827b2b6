"""Two sides, ready to be run on any image."""

import copy
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from quantscope.cancel import Cancel
from quantscope.compare.dump_pairing import DumpPairing
from quantscope.compare.dump_simulation import Simulated
from quantscope.compare.dump_source import DumpSource
from quantscope.compare.editor import Edited, Editor, half_obstacle
from quantscope.compare.edits import Edit
from quantscope.compare.feeding import Feeder, Sample
from quantscope.compare.given import (
    Images,
    Labels,
    check_type,
    labels_by_index,
    list_edits,
    list_images,
    load_tensor,
)
from quantscope.compare.inspection import Inspection, Run
from quantscope.compare.matching import Matching
from quantscope.compare.measuring import About, ImageScore, Questions, TaskChoice
from quantscope.compare.outputs import EditedOutputs
from quantscope.compare.pairing import Pairing
from quantscope.compare.pairs import Observed
from quantscope.compare.probes import Probes
from quantscope.compare.reference import SharedReference
from quantscope.compare.restating import restated
from quantscope.compare.result import DumpReport, Result
from quantscope.compare.rows import Row, rows_of
from quantscope.compare.sets import Spread, measure_set
from quantscope.compare.shares import Share, ShareTally
from quantscope.compare.sources import check_simulation, feeder_for, open_sources
from quantscope.compare.streaming import threads_per_model
from quantscope.compare.weights import Weights
from quantscope.errors import Cancelled, InputError
from quantscope.graph.gains import gains_over
from quantscope.graph.layouts import infer_layouts
from quantscope.graph.load import ModelSource
from quantscope.graph.save import save_model
from quantscope.images import ImageSource
from quantscope.runtimes.inputs import RecipeSource
from quantscope.runtimes.onnx_source import Feeds, OnnxSource
from quantscope.runtimes.precision import Precision
from quantscope.runtimes.providers import Provider
from quantscope.runtimes.source import RunnableSource, Source
from quantscope.tensors import Tensor

_RETRAINED = (
    "The models have the same layers but different weights, so they come from different training "
    "runs. Give the float model that the candidate was made from as the reference."
)


class Comparison:
    """A reference on the CPU in float32, beside a candidate as it would be deployed.

    Without a candidate, the reference itself runs on `provider` at `precision`. `inputs` gives
    tensors, as arrays or .npy files, for the inputs that take no image.

    Either side may also be a TFLite model or a dump, and the candidate a scale table. `dump` and
    `scales` state what a dump leaves out. `simulation` is a quantized model or a scale table, by
    which the candidate's error is divided into quantization's share and the device's.
    """

    def __init__(
        self,
        reference: ModelSource,
        candidate: ModelSource | None = None,
        *,
        recipe: RecipeSource | None = None,
        candidate_recipe: RecipeSource | None = None,
        provider: str | Provider = "cpu",
        precision: Precision | None = None,
        inputs: Mapping[str, str | Path | np.ndarray] | None = None,
        dump: Mapping[str, object] | None = None,
        scales: str | Path | None = None,
        simulation: ModelSource | None = None,
        threads: int | None = None,
    ) -> None:
        # Another process builds its own comparison from these.
        self.arguments = {name: value for name, value in locals().items() if name != "self"}
        threads = threads or threads_per_model()
        if precision not in (None, "fp16", "fp32"):
            raise InputError(f"There is no precision '{precision}'. Choose fp16 or fp32.")
        check_type("provider", provider, str | Provider, "one name, such as 'cpu' or 'cuda'")
        check_type("inputs", inputs, Mapping | None, "a dict, such as {'input': array}")
        check_type("dump", dump, Mapping | None, "a dict of hints, and the dump as the candidate")
        check_type("scales", scales, str | Path | None, "the path of a scale table")
        if isinstance(provider, str):
            provider = Provider.named(provider)
        scales = None if scales is None else Path(scales)
        sources = open_sources(
            reference, candidate, provider, precision, dump or {}, scales, threads
        )
        self.reference, self.candidate, self._source_files, self._source_notes = sources
        given = (inputs or {}).values()
        self._tensor_files = [Path(file) for file in given if isinstance(file, str | Path)]
        self.given_tensors = {name: load_tensor(each) for name, each in (inputs or {}).items()}
        self.feeder = feeder_for(sources, (recipe, candidate_recipe), self.given_tensors)
        self.simulation: Comparison | None = None
        if simulation is not None:
            check_simulation(self.reference, simulation)
            self.simulation = Comparison(
                reference, simulation, recipe=self.feeder.recipe, inputs=inputs, threads=threads
            )
        self.edits: tuple[Edit, ...] = ()
        self._original: Comparison | None = None
        self._edited: Edited | None = None
        self._opening, self._opened = threading.Lock(), False
        self.pairing = self._first_pairing()
        if isinstance(self.reference, RunnableSource):
            self._shared = SharedReference(self.reference, self.feeder.layouts(0))

    # An edited comparison makes these on first use, since its outputs need none of them.

    @cached_property
    def candidate(self) -> Source:
        assert self._original and self._edited
        provider = self._original.candidate.provider
        return OnnxSource(self._edited.model, provider, None, threads_per_model())

    @cached_property
    def pairing(self) -> Pairing | DumpPairing:
        reference, candidate = self.onnx_sources("Editing")
        matching = Matching(reference.flow, candidate.flow, self.feeder.alike_inputs)
        return Pairing(reference, candidate, matching)

    @cached_property
    def weights(self) -> Weights:
        return Weights(self.pairing.matching)

    @property
    def files(self) -> list[Path]:
        """The files that the sources and the recipe came from."""
        recipe = [Path(self.feeder.recipe.name)] if self.feeder.recipe else []
        return [*self._source_files, *recipe, *(self.simulation.files if self.simulation else [])]

    def obstacle(self, purpose: str) -> str:
        """Why work on the graphs, such as "Editing", cannot be done. Empty if it can."""
        original = self._original or self
        for source in (original.candidate, original.reference):
            if not isinstance(source, OnnxSource):
                what = "a dump" if isinstance(source, DumpSource) else "a TFLite model"
                return f"{purpose} needs ONNX models on both sides; {source.model.name} is {what}."
        if original._is_balanced:
            return (
                f"{purpose} needs the float model that `quantscope fix --balanced` writes as the "
                f"reference, because the channels of {original.candidate.model.name} are rescaled."
            )
        return ""

    @cached_property
    def edit_obstacle(self) -> str:
        """Why no tensor can be edited. Empty if some can."""
        return self.obstacle("Editing") or half_obstacle((self._original or self).candidate.flow)

    def onnx_sources(self, purpose: str) -> tuple[OnnxSource, OnnxSource]:
        """The reference and the candidate, or the `obstacle` as an error."""
        self._check_onnx(purpose)
        assert isinstance(self.reference, OnnxSource) and isinstance(self.candidate, OnnxSource)
        return self.reference, self.candidate

    def samples(self, images: Images = ()) -> list[Sample]:
        """With a dump, give all the images that it was made from: they are matched as a set."""
        pairing = (self._original or self).pairing
        maker = pairing if isinstance(pairing, DumpPairing) else self.feeder
        return maker.samples(list_images(images))

    def inspect(
        self,
        image: str | ImageSource | Sample | None = None,
        cancel: Cancel | None = None,
        like: Inspection | None = None,
    ) -> Inspection:
        """Every stage and tensor of both sides, for one image. Threads may call this at once.

        `like`, an inspection of the same image under other edits, spares the reference's run.
        """
        cancel = cancel or Cancel()
        image = like.sample if like and image is None else image
        sample = (
            image if isinstance(image, Sample) else self.samples(() if image is None else image)[0]
        )
        with self._opening:
            pairing = self.pairing
        if isinstance(pairing, DumpPairing):
            return pairing.inspect(sample, cancel)
        run = self._expect(sample, pairing.probes.values(), like, cancel)
        run = self._with_found(run, self._run_candidate(run.fed.candidate, cancel))
        kept = None if self.obstacle("") else run
        return Inspection(sample, run.fed.stages, *run.observe(pairing.probes), kept)

    def shares(
        self, inspections: Iterable[Inspection], cancel: Cancel | None = None
    ) -> list[Share]:
        """Each tensor's error over these images, divided between quantization and the device."""
        if self.simulation is None:
            return []
        tally = ShareTally()
        for inspection in inspections:
            tally.add(inspection, self.simulation.inspect(inspection.sample, cancel))
        return tally.shares()

    def inspect_outputs(self, like: Inspection, cancel: Cancel | None = None) -> list[Observed]:
        """The outputs for `like`'s image. After an edit, this is far quicker than `inspect`."""
        cancel = cancel or Cancel()
        if not self._edited:
            return self.inspect(like.sample, cancel, like).outputs
        cancel.check()
        outputs = self._edited_outputs
        run = self._expect(like.sample, outputs.probes.values(), like, cancel)
        run = self._with_found(run, outputs.run(run.fed.candidate, cancel))
        return run.observe(outputs.probes)[0]

    def edited(self, edits: Iterable[Edit]) -> "Comparison":
        """The original candidate with these edits. Of two edits to a tensor, the later wins."""
        original, edits = self._original or self, tuple(list_edits(edits))
        if not edits:
            return original
        self._check_onnx("Editing")
        twin = copy.copy(original)
        for name in ("candidate", "pairing", "weights", "weight_rows"):
            vars(twin).pop(name, None)
        twin.edits, twin._original = edits, original
        twin._edited = original._editor.apply(list({e.tensor: e for e in edits}.values()))
        twin._opening, twin._opened = threading.Lock(), False
        if twin._edited.inputs_changed:
            chosen = original.feeder.recipe, original.feeder.candidate_recipe
            twin.feeder = Feeder(twin.onnx_sources("Editing"), chosen, twin.given_tensors)
        return twin

    def export(self, path: str | Path) -> None:
        """Write the candidate, with its edits, atomically and never over an input."""
        self._check_onnx("Exporting a model")
        model = self._edited.model if self._edited else self.candidate.model
        save_model(model, path, [*self.files, *self._tensor_files])

    def measure(
        self,
        images: Images = (),
        *,
        labels: Labels | None = None,
        class_names: Sequence[str] = (),
        task: TaskChoice = None,
        limit: int | None = None,
        workers: int | None = None,
        scheduler: str | None = None,
        resume: str | Path | None = None,
        progress: Callable[[ImageScore, int], None] | None = None,
        cancel: Cancel | None = None,
    ) -> Result:
        """Statistics over files, folders, globs, Pillow images or arrays, in constant memory.

        `progress` gets each image's score and the number of images. After a cancel, the result
        covers the images done so far. `workers` local processes, or the Dask cluster at
        `scheduler`, share the work. The file `resume` keeps the sums, for a later call to go on.
        """
        samples = self.samples(images)
        questions = Questions(labels_by_index(labels, samples, class_names), class_names, task)
        spread = Spread(workers, scheduler, None if resume is None else Path(resume))
        cancel = cancel or Cancel()
        result = measure_set(self, samples[:limit], questions, spread, progress, cancel)
        done = samples[: result.images + len(result.skipped)]
        return self._with_shares(replace(result, dump=self.dump_report(done)), done, cancel)

    def dump_report(self, samples: Sequence[Sample]) -> DumpReport | None:
        """How a dump was matched, paired and read, once an image has run. None without one."""
        return self.pairing.report(samples) if isinstance(self.pairing, DumpPairing) else None

    def about(self) -> About:
        """What a result says beside its sums. It is complete once an image has run."""
        return About(
            self.reference.info,
            self.candidate.info,
            self.feeder.recipe.name if self.feeder.recipe else None,
            self.weight_rows,
            [*self.pairing.unpaired, *self.weights.unpaired],
            self.notes,
        )

    @cached_property
    def weight_rows(self) -> list[Row]:
        return rows_of(filter(None, map(self.weights.observe, self.weights.pairs)))

    @property
    def notes(self) -> list[str]:
        """What a reader must know before trusting the figures."""
        notes = [
            f"Exposing its tensors changes how {info.model} runs on {info.provider}. Its outputs "
            "come from an untouched run; its inner tensors may differ a little from deployment."
            for info in (self.reference.info, self.candidate.info)
            if info.fidelity == "changed"
        ]
        if len(self.feeder.recipes) > 1:
            notes.append(f"The same image feeds {' and '.join(self.feeder.recipes)}.")
        if (self._original or self)._is_balanced:
            notes.append(
                "The candidate's channels are rescaled on purpose. Inner tensors of the reference "
                "are multiplied by the same factors."
            )
        if isinstance(self.pairing, DumpPairing):
            notes += self.pairing.notes
        simulated = self.simulation.notes if self.simulation else []
        return list(dict.fromkeys([*self._source_notes, *notes, *self.feeder.notes, *simulated]))

    @cached_property
    def _is_balanced(self) -> bool:
        return bool(gains_over(self.candidate.model, self.reference.model))

    @cached_property
    def _editor(self) -> Editor:
        return Editor(self.pairing.matching, self.weights)

    @cached_property
    def _edited_outputs(self) -> EditedOutputs:
        assert self._original and self._edited
        original = self._original
        assert isinstance(original.pairing, Pairing)
        return EditedOutputs(original.pairing, self._edited, original.candidate.provider)

    def _first_pairing(self) -> Pairing | DumpPairing:
        """This may put the reference in the candidate's form, which edited versions inherit."""
        reference, candidate = self.reference, self.candidate
        if not (isinstance(reference, RunnableSource) and isinstance(candidate, RunnableSource)):
            simulate = self._simulated if self.simulation else None
            return DumpPairing(reference, candidate, self.feeder, simulate)
        inputs = self.feeder.alike_inputs
        matching = Matching(reference.flow, candidate.flow, inputs)
        if isinstance(reference, OnnxSource) and matching.related:
            matching, notes = restated(matching, inputs)
            self._source_notes += notes + [_RETRAINED] * matching.retrained
            self.reference = reference = reference.with_flow(matching.reference)
        return Pairing(reference, candidate, matching)

    def _simulated(self, sample: Sample, cancel: Cancel) -> Simulated:
        assert self.simulation
        return Simulated(self.simulation.candidate.flow, self.simulation.inspect(sample, cancel))

    def _check_onnx(self, purpose: str) -> None:
        if obstacle := self.obstacle(purpose):
            raise InputError(obstacle)

    def _with_shares(self, result: Result, samples: Sequence[Sample], cancel: Cancel) -> Result:
        if self.simulation is None or not result.complete:
            return result
        skipped = {each.image for each in result.skipped}
        inspections = (self.inspect(s, cancel) for s in samples if s.origin not in skipped)
        try:
            shares = self.shares(inspections, cancel)
        except Cancelled:
            return replace(result, complete=False)
        return replace(
            result,
            shares=shares,
            simulation=self.simulation.candidate.info,
            notes=list(dict.fromkeys([*result.notes, *self.notes])),
        )

    def _with_found(self, run: Run, found: Mapping[str, Tensor]) -> Run:
        """Shapes tell whether the channels have moved, except where C, H and W are all equal."""
        shapes = {name: tensor.shape for name, tensor in found.items()}
        cubes = [n for n, shape in shapes.items() if len(shape) == 4 and len({*shape[1:]}) == 1]
        known = infer_layouts(self.candidate.flow, shapes, self.feeder.layouts(1)) if cubes else {}
        return replace(run, found=found, found_layouts={n: known.get(n, "") for n in cubes})

    def _expect(
        self, sample: Sample, probes: Iterable[Probes], like: Inspection | None, cancel: Cancel
    ) -> Run:
        """The feeds and the reference's tensors, taken from `like` as far as they are the same."""
        cancel.check()
        earlier = like.run if like and _same_input(like.sample, sample) else None
        if earlier and earlier.reference is not self._shared:
            earlier = None
        fed = earlier.fed if earlier and earlier.feeder is self.feeder else self.feeder.feed(sample)
        known = earlier.expected if earlier else {}
        expected = self._shared.tensors([p.reference for p in probes], fed.reference, known, cancel)
        return Run(self._shared, self.feeder, fed, expected, {})

    def _run_candidate(self, feeds: Feeds, cancel: Cancel) -> dict[str, Tensor]:
        assert isinstance(self.candidate, RunnableSource)
        with self._opening:
            if not self._opened:
                probes = [p.candidate for p in self.pairing.probes.values()]
                self.candidate.open(probes, feeds, cancel, check=True)
                self._opened = True
        found = self.candidate.run(feeds, cancel)
        if self._edited:
            # Exposing floats moves their last bits, and an export must give just what was shown.
            found.update(self._edited_outputs.run(feeds, cancel))
        return found


def _same_input(one: Sample, other: Sample) -> bool:
    are_files = isinstance(one.image, Path) and isinstance(other.image, Path)
    same_image = one.image == other.image if are_files else one.image is other.image
    return bool(same_image) and one.index == other.index
