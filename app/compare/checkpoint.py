"""The sums of a long run in a file, so that it can go on after a stop."""

import hashlib
import time
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
import numpy as np

from quantscope.compare.feeding import Sample
from quantscope.compare.measuring import Measurement, Questions
from quantscope.compare.partial import Partial
from quantscope.errors import InputError
from quantscope.files import check_destination, replacing

if TYPE_CHECKING:
    from quantscope.compare.comparison import Comparison

SAVE_EVERY_SECONDS = 60
_MAGIC = b"quantscope sums 1\n"


class Checkpoint:
    """With no path it does nothing. The file is removed once the run is complete."""

    def __init__(
        self,
        path: Path | None,
        comparison: "Comparison",
        samples: Sequence[Sample],
        questions: Questions,
    ) -> None:
        self._path, self._comparison = path, comparison
        self._samples, self._questions = samples, questions
        self._saved_at = time.monotonic()

    def load(self) -> Partial | None:
        if self._path is None:
            return None
        check_destination(self._path)
        if not self._path.exists():
            return None
        try:
            with self._path.open("rb") as stream:
                magic, run, checksum = (stream.read(n) for n in (len(_MAGIC), 32, 32))
                if magic != _MAGIC:
                    raise InputError(
                        f"{self._path} is not the state of a run. Name another file to resume from."
                    )
                content = stream.read()
        except OSError as cause:
            raise InputError(
                f"Cannot read {self._path}: {cause.strerror}. Check the path."
            ) from cause
        if hashlib.sha256(content).digest() != checksum:
            raise InputError(f"{self._path} is damaged. Delete it to start from the first image.")
        if run != self._identity:
            raise InputError(
                f"{self._path} is from a run with other models, images or settings. Repeat that "
                "command as it was, or delete the file to start from the first image."
            )
        return msgspec.msgpack.decode(content, type=Partial)

    def keep_up(self, measurement: Measurement) -> None:
        if self._path and time.monotonic() - self._saved_at > SAVE_EVERY_SECONDS:
            self._save(self._path, measurement)

    def finish(self, measurement: Measurement, *, complete: bool) -> None:
        if self._path and complete:
            self._path.unlink(missing_ok=True)
        elif self._path:
            self._save(self._path, measurement)

    def _save(self, path: Path, measurement: Measurement) -> None:
        content = msgspec.msgpack.encode(measurement.partial(), enc_hook=np.generic.item)
        with replacing(path) as stream:
            stream.writelines([_MAGIC, self._identity, hashlib.sha256(content).digest(), content])
        self._saved_at = time.monotonic()

    @cached_property
    def _identity(self) -> bytes:
        digest = hashlib.sha256()
        for part in self._deciding_parts():
            digest.update(
                hashlib.sha256(part if isinstance(part, bytes) else repr(part).encode()).digest()
            )
        return digest.digest()

    def _deciding_parts(self) -> Iterator[object]:
        """All that the sums depend on. Image files count by name and length, to stay quick."""
        comparison, questions = self._comparison, self._questions
        for file in filter(Path.is_file, comparison.files):
            if file.suffix.lower() == ".onnx":
                with file.open("rb") as stream:
                    yield hashlib.file_digest(stream, "sha256").digest()
            else:
                # Dumps can be far too large to read for this.
                yield file.name, file.stat().st_size, file.stat().st_mtime_ns
        arguments = comparison.arguments
        for model in (arguments["reference"], arguments["candidate"]):
            yield (
                model.SerializeToString() if hasattr(model, "SerializeToString") else model is None
            )
        for name, given in (arguments["inputs"] or {}).items():
            yield (
                name,
                Path(given).stat().st_mtime_ns
                if isinstance(given, str | Path)
                else np.asarray(given).tobytes(),
            )
        settings = arguments.keys() - {"reference", "candidate", "inputs", "threads"}
        yield [arguments[name] for name in sorted(settings)], comparison.edits
        yield dict(questions.labels), getattr(questions.task, "__name__", questions.task)
        for sample in self._samples:
            image = sample.image
            if isinstance(image, Path):
                yield image.name, image.stat().st_size if image.exists() else None
            elif image is not None:
                yield image.tobytes()
