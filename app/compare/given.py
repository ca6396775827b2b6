"""The many ways in which a caller can give images, tensors and labels."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from pathlib import Path
from tokenize import TokenError
from typing import TypeAlias

import numpy as np
from PIL import Image

from quantscope.compare.feeding import Sample
from quantscope.compare.labels import read_labels
from quantscope.errors import InputError
from quantscope.images import ImageSource, find_images

Images: TypeAlias = str | ImageSource | Iterable[str | ImageSource]
Labels: TypeAlias = str | Path | Sequence[int]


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
    try:
        array = np.lib.format.open_memmap(source, mode="r")
    except OSError as cause:
        raise InputError(f"Cannot read {source}: {cause.strerror}. Check the path.") from cause
    except (ValueError, OverflowError, EOFError, SyntaxError, TokenError) as cause:
        raise InputError(
            f"{source} is no whole .npy file of numbers. Save it with numpy.save."
        ) from cause
    if array.dtype.kind not in "biuf":
        raise InputError(f"{source} holds {array.dtype}, not real numbers. Save it as float32.")
    return array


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
