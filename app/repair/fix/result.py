"""What `fix` hands back."""

from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from quantscope.errors import InputError
from quantscope.files import json_bytes, replacing
from quantscope.graph.model import Model
from quantscope.graph.save import check_onnx_name, save_model
from quantscope.repair.fix import exports
from quantscope.repair.fix.int8 import Quantized
from quantscope.repair.fix.judging import Score

NO_RANGES = "An fp16 model has no ranges to export. Choose the target int8 or tensorrt."
POOR = (
    "This result is poor: do not deploy it. First check that the recipe is the preprocessing that "
    "the model was trained with, and that the images are like those that it will meet."
)


@dataclass(frozen=True, eq=False)
class Fixed:
    """`before` and `after` are measured on `held_out`, or with a single image on that one.

    `before` is None if there is no ordinary model to set beside this one, and `notes` says why.
    `time_ratio` is the int8 model's running time over the float one's, on one thread of this CPU.
    Nothing is ever written over `inputs`.
    """

    model: Model
    changes: list[str]
    before: Score | None
    after: Score
    calibrated_on: list[str]
    held_out: list[str]
    notes: list[str]
    inputs: list[Path] = field(repr=False)
    quantized: Quantized | None = field(repr=False)
    time_ratio: float | None = None

    @property
    def balanced(self) -> Model | None:
        """A float model with the original's outputs, whose inner tensors answer to `model`'s."""
        return self.quantized.equalised.model if self.quantized else None

    @property
    def wide_layers(self) -> list[str]:
        """The layers that read floats in an int8 model, by the tensors that they make."""
        omitted = self.quantized.plan.omitted if self.quantized else []
        return list(dict.fromkeys(layer for each in omitted for layer in each.site.layers))

    def save(self, path: str | Path) -> None:
        save_model(self.model, path, self.inputs)

    def as_json(self) -> bytes:
        """Strict JSON: an SQNR that is not finite is null."""
        document = {
            "format": 1,
            "changes": self.changes,
            "before": self.before and self.before.record(),
            "after": self.after.record(),
            "wide_layers": self.wide_layers,
            "calibrated_on": self.calibrated_on,
            "held_out": self.held_out,
            "notes": self.notes,
        }
        return json_bytes(document)

    def tensorrt_cache(self) -> bytes:
        return exports.tensorrt_cache(self._ranges)

    def aimet_encodings(self) -> bytes:
        return exports.aimet_encodings(self._ranges)

    def save_ranges(
        self,
        float_model: str | Path,
        *,
        tensorrt_cache: str | Path | None = None,
        aimet_encodings: str | Path | None = None,
    ) -> None:
        """The ranges hold only for the float model written with them, not for the original."""
        check_onnx_name(float_model)
        wanted = (tensorrt_cache, self.tensorrt_cache), (aimet_encodings, self.aimet_encodings)
        contents = {Path(path): make() for path, make in wanted if path}
        # Old tables must not be left beside new weights, so all are written before any is replaced.
        with ExitStack() as drafts:
            for path, content in contents.items():
                stream = drafts.enter_context(replacing(path, [*self.inputs, Path(float_model)]))
                stream.write(content)
                stream.flush()
            save_model(self._ranges.floats, float_model, self.inputs)

    @property
    def _ranges(self) -> Quantized:
        if self.quantized is None:
            raise InputError(NO_RANGES)
        return self.quantized
