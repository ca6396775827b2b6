"""The sums of a long run in a file, so that it can go on after a stop."""

import hashlib
import inspect
import io
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
import numpy as np

from quantscope.compare.feeding import Sample
from quantscope.compare.measuring import Measurement, Questions
from quantscope.compare.partial import Partial
from quantscope.compare.result import Skipped
from quantscope.errors import InputError, OutputError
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
        path = self._path
        if path is None:
            return None
        check_destination(path)
        if not path.exists():
            return None
        # Another kind of file would be lost to the next save, and a device to the last.
        if not path.is_file() or not _MAGIC.startswith(_read(path, len(_MAGIC))):
            raise InputError(f"{path} is not the state of a run. Name another file to resume from.")
        if not (stored := io.BytesIO(_read(path))).read(len(_MAGIC)):
            return None
        run, checksum, content = stored.read(32), stored.read(32), stored.read()
        if hashlib.sha256(content).digest() != checksum:
            raise InputError(f"{path} is damaged. Delete it to start from the first image.")
        if run != self._identity:
            raise InputError(
                f"{path} is from a run with other models, images or settings, or from another "
                "release. Repeat that command as it was, or delete the file to start from the "
                "first image."
            )
        return msgspec.msgpack.decode(content, type=Partial)

    def keep_up(self, measurement: Measurement) -> None:
        # A full disk is no reason to end the run that the file is there to protect.
        if self._path and time.monotonic() - self._saved_at > SAVE_EVERY_SECONDS:
            with suppress(OutputError):
                self._save(self._path, measurement)

    def finish(self, measurement: Measurement, *, complete: bool) -> list[str]:
        """Save or remove the file. Gives a note if the sums could not be kept."""
        if self._path and complete:
            with suppress(OSError):
                self._path.unlink()
        elif self._path:
            try:
                self._save(self._path, measurement)
            except OutputError as error:
                return [f"The latest sums are not kept for a later run. {error}"]
        return []

    def _save(self, path: Path, measurement: Measurement) -> None:
        self._saved_at = time.monotonic()
        content = msgspec.msgpack.encode(
            _encodable(measurement.partial()), enc_hook=np.generic.item
        )
        with replacing(path) as stream:
            stream.writelines([_MAGIC, self._identity, hashlib.sha256(content).digest(), content])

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
        yield version("quantscope")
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
        yield dict(questions.labels), list(questions.class_names)
        yield getattr(questions.task, "__name__", questions.task)
        with suppress(TypeError, OSError):
            yield inspect.getsource(questions.task)  # type: ignore[arg-type]
        for sample in self._samples:
            image = sample.image
            if isinstance(image, Path):
                yield image.name, image.stat().st_size if image.exists() else None
            elif image is not None:
                yield image.tobytes()


def _encodable(partial: Partial) -> Partial:
    """The name of a file that is not UTF-8 holds surrogates, which MessagePack cannot."""

    def escaped(text: str) -> str:
        return text.encode(errors="backslashreplace").decode()

    skipped = [Skipped(escaped(each.image), escaped(each.reason)) for each in partial.skipped]
    task = partial.task | {"why": escaped(partial.task["why"])}
    return msgspec.structs.replace(partial, skipped=skipped, task=task)


def _read(path: Path, size: int = -1) -> bytes:
    try:
        with path.open("rb") as stream:
            return stream.read(size)
    except OSError as cause:
        raise InputError(f"Cannot read {path}: {cause.strerror}. Check its permissions.") from cause
