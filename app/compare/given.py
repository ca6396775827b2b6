"""The many ways in which a caller can give images, tensors and labels."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from pathlib import Path
from typing import TypeAlias

import numpy as np
from PIL import Image

from quantscope.compare.feeding import Sample
from quantscope.compare.labels import read_labels
from quantscope.dumps.arrays import NPY
from quantscope.dumps.parsing import reading
from quantscope.errors import InputError
from quantscope.files import mistake
from quantscope.images import ImageSource, find_images

Images: TypeAlias = str | ImageSource | Iterable[str | ImageSource]
Labels: TypeAlias = str | Path | Sequence[int]

# A mapped file changes under the program when it is saved again, or on Windows cannot be.
_LARGEST_COPIED = 2**28


def list_images(images: Images) -> list[ImageSource]:
    if isinstance(images, str | Path | Image.Image) or getattr(images, "ndim", 4) < 4:
        images = [images]  # type: ignore[list-item]
    given = list(images)
    if all(isinstance(image, str | Path) for image in given):
        return list(find_images(given)) if given else []  # type: ignore[arg-type]
    return [Path(image) if isinstance(image, str) else image for image in given]


def load_tensor(source: str | Path | np.ndarray) -> np.ndarray:
    if not isinstance(source, str | Path):
        return np.asarray(source)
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
    if isinstance(labels, str | Path):
        files = {s.index: s.image for s in samples if isinstance(s.image, Path)}
        by_file = read_labels(Path(labels), list(files.values()), class_names)
        return {index: by_file[file] for index, file in files.items() if file in by_file}
    if len(labels) != len(samples):
        raise InputError(
            f"There are {len(labels)} labels for {len(samples)} images. Give one each."
        )
    for label in labels:
        if not isinstance(label, Real) or not (label >= 0 and float(label).is_integer()):
            raise InputError(f"The label {label!r} is not a class. Give indices, counted from 0.")
    return {sample.index: int(label) for sample, label in zip(samples, labels, strict=True)}
