"""Reading any other head with a function from the user."""

import inspect
import sys
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np

from quantscope.compare.settings import decoder_parts
from quantscope.compare.tasks.boxes import Boxes
from quantscope.compare.tasks.classes import compare_classes
from quantscope.compare.tasks.detection import THRESHOLD, compare_boxes
from quantscope.compare.tasks.masks import MOST_CLASSES, MaskAnswers, class_map
from quantscope.compare.tasks.sides import Side, on_one_grid
from quantscope.compare.tasks.task import Answers, Kind, Task, fitting_names
from quantscope.errors import InputError
from quantscope.files import read_text

Decoder: TypeAlias = Callable[..., Mapping[str, Any]]
Decoded: TypeAlias = dict[str, np.ndarray]

_CONTRACT = (
    'Return {"boxes": [N, 4], "scores": [N], "classes": [N]}, {"scores": [classes]} '
    'or {"mask": [H, W]}.'
)
_BOX_KEYS = {"boxes", "scores", "classes", "threshold"}


def load_decoder(choice: str) -> Decoder:
    """Run FILE.py of "FILE.py:FUNCTION", and return the function."""
    path, name = decoder_parts(choice)
    source = read_text(path)
    module = ModuleType(f"_quantscope_decoder_{path.stem}")
    module.__file__ = str(path)
    # Dataclasses look their module up by name.
    sys.modules[module.__name__] = module
    # A script may import the modules beside it. They come last, so as to shadow none of ours.
    if (folder := str(path.resolve().parent)) not in sys.path:
        sys.path.append(folder)
    try:
        exec(compile(source, str(path), "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as cause:
        raise InputError(f"Cannot load {path}: {_failure(cause, path)}. Mend the file.") from cause
    finally:
        # Left there, its functions would go to other processes by a name that those cannot import.
        del sys.modules[module.__name__]
    function = getattr(module, name, None)
    if not callable(function):
        own = [
            n for n, f in vars(module).items() if getattr(f, "__module__", "") == module.__name__
        ]
        raise InputError(
            f"{path} has no function '{name}'. "
            + (f"Name one of: {', '.join(own)}." if own else f"Define {name}(outputs) in it.")
        )
    return function


def decoder_task(function: Decoder, reference: Side, names: Sequence[str]) -> Task:
    decoder = _Checked(function)
    first = decoder.decode(reference, "reference")
    kind = _kind(first)
    names, notes = fitting_names(names, first["scores"].size if kind == "classes" else None)
    logits = kind == "classes" and bool(((first["scores"] < 0) | (first["scores"] > 1)).any())
    binary = kind == "masks" and first["mask"].dtype == bool

    def compare(sides: tuple[Side, Side]) -> Answers:
        expected, found = decoder.decode_both(sides, kind)
        if kind == "classes":
            return compare_classes(expected["scores"], found["scores"], names, logits=logits)
        if kind == "masks":
            ours, theirs = (class_map(d["mask"][..., None] * 1.0, None) for d in (expected, found))
            return MaskAnswers(*on_one_grid((ours, theirs), sides), names, binary)
        threshold = float(expected.get("threshold", THRESHOLD))
        return compare_boxes((_boxes(expected), _boxes(found)), sides, names, threshold=threshold)

    return Task(kind, f"the decoder {decoder.name}", list(reference.outputs), compare, notes)


@dataclass(frozen=True)
class _Checked:
    function: Decoder

    @property
    def name(self) -> str:
        return getattr(self.function, "__name__", type(self.function).__name__)

    def decode_both(self, sides: tuple[Side, Side], kind: Kind) -> tuple[Decoded, Decoded]:
        expected = self.decode(sides[0], "reference")
        try:
            found = self.decode(sides[1], "candidate")
        except InputError:
            if all(np.isfinite(values).all() for values in sides[1].outputs.values()):
                raise
            # Few decoders expect NaN. It is the candidate's fault, and leaves it with no answer.
            found = {key: np.full(values.shape, np.nan) for key, values in expected.items()}
        if not _kind(expected) == _kind(found) == kind:
            raise InputError(
                f"The decoder {self.name} changes its keys. Return the same each time."
            )
        return expected, found

    def decode(self, side: Side, whose: str) -> Decoded:
        # Copies, because decoders often work in place.
        outputs = {name: values.copy() for name, values in side.outputs.items()}
        try:
            wants_size = "size" in inspect.signature(self.function).parameters
            returned = self.function(outputs, **({"size": side.input_size} if wants_size else {}))
        except (Exception, SystemExit) as cause:
            code = getattr(self.function, "__code__", None)
            given = ", ".join(f"'{name}' {list(a.shape)}" for name, a in side.outputs.items())
            raise InputError(
                f"The decoder {self.name} failed on the {whose}'s outputs: "
                f"{_failure(cause, code and Path(code.co_filename))}. "
                f"It is given one dictionary of arrays: {given}."
            ) from cause
        try:
            return _checked(returned)
        except ValueError as cause:
            raise InputError(f"The decoder {self.name} returned {cause}. {_CONTRACT}") from cause


def _checked(returned: object) -> Decoded:
    if not isinstance(returned, Mapping):
        raise ValueError("nothing" if returned is None else f"a {type(returned).__name__}")
    keys = set(returned)
    if keys not in ({"scores"}, {"mask"}) and not {"boxes", "scores"} <= keys <= _BOX_KEYS:
        raise ValueError(f"the keys {sorted(map(str, keys))}")
    decoded = {key: _numbers(key, value) for key, value in returned.items()}
    if "boxes" in decoded:
        return _checked_boxes(decoded)
    ((key, array),) = decoded.items()
    rank = 2 if key == "mask" else 1
    array = array if array.ndim == rank else array.squeeze()
    if array.ndim != rank or not array.size:
        raise ValueError(f"'{key}' of shape {list(decoded[key].shape)}")
    if key == "mask" and ((array % 1 > 0) | (array < 0) | (array * 1.0 > MOST_CLASSES)).any():
        raise ValueError("a mask that holds neither class indices nor booleans")
    return {key: array}


def _checked_boxes(decoded: Decoded) -> Decoded:
    boxes, scores = decoded["boxes"], decoded["scores"].ravel()
    classes = decoded.get("classes", np.zeros(scores.size)).ravel()
    if (
        boxes.size and boxes.shape[-1:] != (4,)
    ) or not boxes.size / 4 == scores.size == classes.size:
        shapes = (f"'{key}' {list(array.shape)}" for key, array in decoded.items() if array.ndim)
        raise ValueError(f"shapes that do not fit: {', '.join(shapes)}")
    threshold = decoded.get("threshold", np.array(THRESHOLD))
    if threshold.ndim or not threshold > 0:
        raise ValueError("a threshold that is not one positive number")
    return decoded | {"boxes": boxes.reshape(-1, 4), "scores": scores * 1.0, "classes": classes}


def _numbers(key: str, value: object) -> np.ndarray:
    try:
        array = np.asarray(value)
    except (ValueError, TypeError):
        array = np.array(None)
    if array.dtype.kind not in "biuf":
        raise ValueError(f"'{key}' that is no array of numbers")
    return array


def _kind(decoded: Decoded) -> Kind:
    return "detection" if "boxes" in decoded else "masks" if "mask" in decoded else "classes"


def _boxes(decoded: Decoded) -> Boxes:
    return Boxes(decoded["boxes"], decoded["scores"], decoded["classes"])


def _failure(error: BaseException, file: Path | None) -> str:
    frames = [f for f in traceback.extract_tb(error.__traceback__) if Path(f.filename) == file]
    where = f" ({file.name}, line {frames[-1].lineno})" if file and frames else ""
    return f"{type(error).__name__}: {error}{where}"
