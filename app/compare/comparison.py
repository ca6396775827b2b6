"""Two sides, ready to be run on any image."""

import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from functools import cached_property
from pathlib import Path

import numpy as np

from quantscope.cancel import Cancel
from quantscope.compare.feeding import Fed, Feeder, Sample
from quantscope.compare.given import Images, Labels, labels_by_index, list_images, load_tensor
from quantscope.compare.inspection import Inspection
from quantscope.compare.measuring import ImageScore, Measurement, TaskChoice
from quantscope.compare.pairing import Pairing
from quantscope.compare.pairs import Observed, Pair, Unpaired
from quantscope.compare.result import Result
from quantscope.compare.rows import Row, rows_of
from quantscope.compare.streaming import threads_per_model
from quantscope.compare.weights import Weights
from quantscope.errors import Cancelled, InputError, ModelError
from quantscope.graph.layouts import infer_layouts
from quantscope.graph.load import ModelSource, load_model
from quantscope.graph.operators import is_quantized
from quantscope.images import ImageSource
from quantscope.runtimes.inputs import RecipeSource
from quantscope.runtimes.onnx_source import OnnxSource, Precision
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
    ) -> None:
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
        self._model_files = [*model.files, *other.files]
        self.reference = OnnxSource(model, Provider(), "fp32", threads_per_model())
        self.candidate = OnnxSource(other, provider, precision, threads_per_model())
        tensors = {name: load_tensor(given) for name, given in (inputs or {}).items()}
        self.feeder = Feeder((self.reference, self.candidate), (recipe, candidate_recipe), tensors)
        self.pairing = Pairing(self.reference, self.candidate, self.feeder.alike_inputs)
        self.weights = Weights(self.pairing.matching)
        self._opening = threading.Lock()
        self._opened = False
        self._layouts: tuple[dict[str, str], dict[str, str]] | None = None

    @property
    def files(self) -> list[Path]:
        """The files that the models and the recipe came from."""
        recipe = [Path(self.feeder.recipe.name)] if self.feeder.recipe else []
        return [*self._model_files, *recipe]

    def samples(self, images: Images = ()) -> list[Sample]:
        return self.feeder.samples(list_images(images))

    def inspect(
        self, image: str | ImageSource | Sample | None = None, cancel: Cancel | None = None
    ) -> Inspection:
        """Every stage and tensor of both sides, for one image. Threads may call this at once."""
        cancel = cancel or Cancel()
        sample = (
            image if isinstance(image, Sample) else self.samples(() if image is None else image)[0]
        )
        cancel.check()
        fed = self.feeder.feed(sample)
        self._open(fed, cancel)
        expected = self.reference.run(fed.reference, cancel)
        found = self.candidate.run(fed.candidate, cancel)
        tensors, unpaired = self._observe(expected, found, self.feeder.batch_sizes)
        return Inspection(sample, fed.stages, tensors, unpaired)

    def measure(
        self,
        images: Images = (),
        *,
        labels: Labels | None = None,
        class_names: Sequence[str] = (),
        task: TaskChoice = None,
        limit: int | None = None,
        progress: Callable[[ImageScore, int], None] | None = None,
        cancel: Cancel | None = None,
    ) -> Result:
        """Statistics over files, folders, globs, Pillow images or arrays, in constant memory.

        `progress` gets each image's score and the number of images. After a cancel, the result
        covers the images done so far.
        """
        samples = self.samples(images)
        measurement = Measurement(
            labels_by_index(labels, samples, class_names),
            class_names,
            self.reference.model.metadata,
            task,
        )
        samples = samples[:limit]
        scores = measurement.stream(lambda sample: self.inspect(sample, cancel), samples)
        with closing(scores), suppress(Cancelled):
            for score in scores:
                if progress:
                    progress(score, len(samples))
        return measurement.result(
            len(samples),
            (self.reference.info, self.candidate.info),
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
        return notes

    def _open(self, fed: Fed, cancel: Cancel) -> None:
        with self._opening:
            if not self._opened:
                probes = self.pairing.probes.values()
                self.candidate.open(
                    [p.candidate for p in probes], fed.candidate, cancel, check=True
                )
                # Fusing float operators on the CPU only moves the last bits.
                check = is_quantized(self.reference.model)
                self.reference.open(
                    [p.reference for p in probes], fed.reference, cancel, check=check
                )
                self._opened = True

    def _observe(
        self, expected: Mapping[str, Tensor], found: Mapping[str, Tensor], batches: tuple[int, int]
    ) -> tuple[list[Observed], list[Unpaired]]:
        if self._layouts is None:
            shapes = {name: tensor.shape for name, tensor in expected.items()}
            layouts = infer_layouts(self.reference.flow, shapes, self.feeder.layouts(0))
            self._layouts = layouts, self.feeder.layouts(1)
        tensors, unpaired = [], []
        for pair, probes in self.pairing.probes.items():
            sides = [
                _one_image(source[probe.name], layouts.get(probe.name, ""), batch)
                for probe, source, layouts, batch in zip(
                    probes, (expected, found), self._layouts, batches, strict=True
                )
                if probe.name in source
            ]
            if reason := _obstacle(pair, sides):
                unpaired.append(Unpaired("candidate", pair.candidate, reason))
            elif (observed := Observed(pair, *sides)).comparable:
                tensors.append(observed)
            else:
                shapes_text = " against ".join(str(list(side.shape)) for side in sides[::-1])
                unpaired.append(
                    Unpaired("candidate", pair.candidate, f"its shape is {shapes_text}")
                )
        return tensors, unpaired


def _one_image(tensor: Tensor, layout: str, batch: int) -> Tensor:
    """A fixed batch holds copies of one image, of which the first is enough."""
    data = tensor.data
    if batch > 1 and data.ndim and len(data) == batch:
        data = data[:1]
    return Tensor(data, layout if len(layout) == data.ndim else "", tensor.quantization)


def _obstacle(pair: Pair, sides: Sequence[Tensor]) -> str:
    if len(sides) < 2:
        return "it holds no array of numbers, or reading it would change the result"
    if pair.kind == "activation" and not (sides[0].quantization or sides[0].data.dtype.kind == "f"):
        return "it holds indices or a mask, not real values"
    return ""
