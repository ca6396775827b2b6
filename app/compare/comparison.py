"""Two sides, ready to be run on any image."""

import copy
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from quantscope.cancel import Cancel
from quantscope.compare.editor import Edited, Editor
from quantscope.compare.edits import Edit
from quantscope.compare.feeding import Feeder, Sample
from quantscope.compare.given import Images, Labels, labels_by_index, list_images, load_tensor
from quantscope.compare.inspection import Inspection, Run
from quantscope.compare.measuring import About, ImageScore, Questions, TaskChoice
from quantscope.compare.outputs import EditedOutputs
from quantscope.compare.pairing import Pairing, Probes
from quantscope.compare.pairs import Observed
from quantscope.compare.reference import SharedReference
from quantscope.compare.result import Result
from quantscope.compare.rows import Row, rows_of
from quantscope.compare.sets import Spread, measure_set
from quantscope.compare.streaming import threads_per_model
from quantscope.compare.weights import Weights
from quantscope.errors import InputError, ModelError
from quantscope.graph.load import ModelSource, load_model
from quantscope.graph.operators import is_quantized
from quantscope.graph.save import save_model
from quantscope.images import ImageSource
from quantscope.runtimes.inputs import RecipeSource
from quantscope.runtimes.onnx_source import Feeds, OnnxSource
from quantscope.runtimes.precision import Precision
from quantscope.runtimes.providers import Provider
from quantscope.tensors import Tensor


class Comparison:
    """A reference on the CPU in float32, beside a candidate as it would be deployed.

    Without a candidate, the reference itself runs on `provider` at `precision`. `inputs` gives
    tensors, as arrays or .npy files, for the inputs that take no image.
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
        threads: int | None = None,
    ) -> None:
        # Another process builds its own comparison from these.
        self.arguments = {name: value for name, value in locals().items() if name != "self"}
        threads = threads or threads_per_model()
        if precision not in (None, "fp16", "fp32"):
            raise InputError(f"There is no precision '{precision}'. Choose fp16 or fp32.")
        if isinstance(provider, str):
            provider = Provider.named(provider)
        model = load_model(reference)
        other = model if candidate is None else load_model(candidate)
        if is_quantized(model) and not is_quantized(other):
            raise ModelError(
                f"The reference, {model.name}, is quantized and the candidate, {other.name}, is "
                "not. They look swapped: give the float model first."
            )
        given = (inputs or {}).values()
        self._model_files = [*model.files, *other.files]
        self._tensor_files = [Path(file) for file in given if isinstance(file, str | Path)]
        self._tensors = {name: load_tensor(each) for name, each in (inputs or {}).items()}
        self.reference = OnnxSource(model, Provider(), "fp32", threads)
        self.candidate = OnnxSource(other, provider, precision, threads)
        self.feeder = Feeder(
            (self.reference, self.candidate), (recipe, candidate_recipe), self._tensors
        )
        self._shared = SharedReference(self.reference, self.feeder.layouts(0))
        self.edits: tuple[Edit, ...] = ()
        self._original: Comparison | None = None
        self._edited: Edited | None = None
        self._opening, self._opened = threading.Lock(), False
        # Models that have nothing in common are refused now, not at their first use.
        self.pairing = Pairing(self.reference, self.candidate, self.feeder.alike_inputs)

    # An edited comparison makes these on first use, since its outputs need none of them.

    @cached_property
    def candidate(self) -> OnnxSource:
        assert self._original and self._edited
        provider = self._original.candidate.provider
        return OnnxSource(self._edited.model, provider, None, threads_per_model())

    @cached_property
    def pairing(self) -> Pairing:
        return Pairing(self.reference, self.candidate, self.feeder.alike_inputs)

    @cached_property
    def weights(self) -> Weights:
        return Weights(self.pairing.matching)

    @property
    def files(self) -> list[Path]:
        """The files that the models and the recipe came from."""
        recipe = [Path(self.feeder.recipe.name)] if self.feeder.recipe else []
        return [*self._model_files, *recipe]

    def samples(self, images: Images = ()) -> list[Sample]:
        return self.feeder.samples(list_images(images))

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
            probes = self.pairing.probes
        run = self._expect(sample, probes.values(), like, cancel)
        run = replace(run, found=self._run_candidate(run.fed.candidate, cancel))
        return Inspection(sample, run.fed.stages, *run.observe(probes), run)

    def inspect_outputs(self, like: Inspection, cancel: Cancel | None = None) -> list[Observed]:
        """The outputs for `like`'s image. After an edit, this is far quicker than `inspect`."""
        cancel = cancel or Cancel()
        if not self._edited:
            return self.inspect(like.sample, cancel, like).outputs
        cancel.check()
        outputs = self._edited_outputs
        run = self._expect(like.sample, outputs.probes.values(), like, cancel)
        return replace(run, found=outputs.run(run.fed.candidate, cancel)).observe(outputs.probes)[0]

    def edited(self, edits: Iterable[Edit]) -> "Comparison":
        """The original candidate with these edits. Of two edits to a tensor, the later wins."""
        original, edits = self._original or self, tuple(edits)
        if not edits:
            return original
        twin = copy.copy(original)
        for name in ("candidate", "pairing", "weights", "weight_rows"):
            vars(twin).pop(name, None)
        twin.edits, twin._original = edits, original
        twin._edited = original._editor.apply(list({e.tensor: e for e in edits}.values()))
        twin._opening, twin._opened = threading.Lock(), False
        if twin._edited.inputs_changed:
            chosen = original.feeder.recipe, original.feeder.candidate_recipe
            twin.feeder = Feeder((twin.reference, twin.candidate), chosen, twin._tensors)
        return twin

    def export(self, path: str | Path) -> None:
        """Write the candidate, with its edits, atomically and never over an input."""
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
        return measure_set(self, samples[:limit], questions, spread, progress, cancel or Cancel())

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
        return [*notes, *self.feeder.notes]

    @cached_property
    def _editor(self) -> Editor:
        return Editor(self.pairing.matching, self.weights)

    @cached_property
    def _edited_outputs(self) -> EditedOutputs:
        assert self._original and self._edited
        original = self._original
        return EditedOutputs(original.pairing, self._edited, original.candidate.provider)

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
