"""What runs in another process: a comparison that stays open, fed chunks of images."""

import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from quantscope.compare.comparison import Comparison
from quantscope.compare.edits import Edit
from quantscope.compare.feeding import Sample
from quantscope.compare.inspection import Inspection
from quantscope.compare.measuring import Measurement, Questions
from quantscope.compare.partial import Partial
from quantscope.compare.tasks.scoring import Scoring
from quantscope.errors import ImageError


class Parcel(NamedTuple):
    """A sample, with its file's content where the worker cannot be expected to see the file."""

    sample: Sample
    content: bytes | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        # A worker under Linux cannot unpickle a path of Windows.
        if isinstance(image := self.sample.image, Path):
            return _parcel_of_file, (self.sample.index, image.as_posix(), self.content)
        return Parcel, tuple(self)


def _parcel_of_file(index: int, path: str, content: bytes | None) -> Parcel:
    return Parcel(Sample(index, Path(path)), content)


class Measured(NamedTuple):
    """`scores` holds the SQNR, the problem and the remark of each sample."""

    partial: Partial
    scores: list[tuple[float, str, str]]


@dataclass(frozen=True)
class Assignment:
    """All that a worker needs, sent to it once. `first` settles the task as it did at home."""

    key: str
    arguments: Mapping[str, Any]
    edits: tuple[Edit, ...]
    questions: Questions
    first: Parcel


_assignments: dict[str, Assignment] = {}
_opened: dict[str, tuple[Comparison, Scoring]] = {}
_opening = threading.Lock()


def accept(assignment: Assignment) -> None:
    _assignments[assignment.key] = assignment


def forget(key: str) -> None:
    _assignments.pop(key, None)
    _opened.pop(key, None)


def measure_chunk(key: str, parcels: Sequence[Parcel], labels: Mapping[int, int]) -> Measured:
    comparison, scoring = _open(key)
    measurement = Measurement(scoring.fresh(labels))
    scores = [measurement.take(p.sample, partial(_inspect, comparison, p)) for p in parcels]
    return Measured(measurement.partial(), [(s.sqnr_db, s.problem, s.remark) for s in scores])


def _open(key: str) -> tuple[Comparison, Scoring]:
    with _opening:
        if key not in _opened:
            assignment = _assignments[key]
            comparison = Comparison(**assignment.arguments).edited(assignment.edits)
            scoring = assignment.questions.scoring(comparison.reference.model.metadata)
            scoring.choose(_inspect(comparison, assignment.first))
            _opened[key] = comparison, scoring
        return _opened[key]


def _inspect(comparison: Comparison, parcel: Parcel) -> Inspection:
    with _unpacked(parcel) as sample:
        return comparison.inspect(sample)


@contextmanager
def _unpacked(parcel: Parcel) -> Iterator[Sample]:
    """The content as a file of the same name, since the name of a raw frame gives its format."""
    if parcel.content is None:
        yield parcel.sample
        return
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, parcel.sample.name)
        file.write_bytes(parcel.content)
        try:
            yield replace(parcel.sample, image=file)
        except ImageError as error:
            raise ImageError(str(error).replace(str(file), parcel.sample.origin)) from error
