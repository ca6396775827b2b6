"""The many ways in which a caller can give images, tensors, labels and edits."""

from collections.abc import Iterable, Mapping, Sequence, Sized
from numbers import Real
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from PIL import Image

from quantscope.compare.edits import Edit
from quantscope.compare.feeding import Sample
from quantscope.compare.labels import labels_by_name, read_labels
from quantscope.dumps.arrays import NPY
from quantscope.dumps.parsing import reading
from quantscope.errors import InputError
from quantscope.files import mistake
from quantscope.images import ImageSource, find_images

Images: TypeAlias = str | ImageSource | Iterable[str | ImageSource]
Labels: TypeAlias = str | Path | Sequence[int] | Mapping[str, int | str]

# A mapped file changes under the program when it is saved again, or on Windows cannot be.
_LARGEST_COPIED = 2**28


def check_type(argument: str, value: object, kinds: Any, wanted: str) -> None:
    if not isinstance(value, kinds):
        raise InputError(f"'{argument}' cannot take {type(value).__name__}. Give {wanted}.")


def list_edits(edits: Edit | Iterable[Edit]) -> list[Edit]:
    given: list[Any] = list(edits) if isinstance(edits, Iterable) else [edits]
    for edit in given:
        check_type("edits", edit, Edit, "a list of Edit, such as findings[0].edits")
    return given


def list_images(images: Images) -> list[ImageSource]:
    if isinstance(images, str | Path | Image.Image) or getattr(images, "ndim", 4) < 4:
        images = [images]  # type: ignore[list-item]
    check_type("images", images, Iterable, "files, a folder, Pillow images or arrays")
    given = list(images)
    if all(isinstance(image, str | Path) for image in given):
        return list(find_images(given)) if given else []  # type: ignore[arg-type]
    return [Path(image) if isinstance(image, str) else image for image in given]


def load_tensor(source: str | Path | np.ndarray) -> np.ndarray:
    if not isinstance(source, str | Path):
        try:
            return np.asarray(source)
        except (ValueError, TypeError, RuntimeError) as cause:
            raise InputError(f"An input is not one array ({cause}). Give a NumPy array.") from cause
    if message := mistake(Path(source), NPY):
        raise InputError(message)
    with reading(Path(source), f"{NPY}, as numpy.save writes"):
        array = np.lib.format.open_memmap(source, mode="r")
    if array.dtype.kind not in "biuf":
        raise InputError(f"{source} holds {array.dtype}, not real numbers. Save it as float32.")
    return array if array.nbytes > _LARGEST_COPIED else np.array(array)


def labels_by_index(
    labels: Labels | None, samples: Sequence[Sample], class_names: Sequence[str]
) -> Mapping[int, int]:
    if labels is None:
        return {}
    if isinstance(labels, str | Path | Mapping):
        files = {s.index: s.image for s in samples if isinstance(s.image, Path)}
        by_file = (
            labels_by_name(labels, list(files.values()), class_names)
            if isinstance(labels, Mapping)
            else read_labels(Path(labels), list(files.values()), class_names)
        )
        return {index: by_file[file] for index, file in files.items() if file in by_file}
    check_type("labels", labels, Sized, "a file, a list of indices or a dict by file name")
    if len(labels) != len(samples):
        raise InputError(
            f"There are {len(labels)} labels for {len(samples)} images. Give one each."
        )
    for label in labels:
        if not isinstance(label, Real) or not (label >= 0 and float(label).is_integer()):
            raise InputError(f"The label {label!r} is not a class. Give indices, counted from 0.")
    return {sample.index: int(label) for sample, label in zip(samples, labels, strict=True)}
