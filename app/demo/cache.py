"""Files that are built once and kept in the user's cache folder."""

import hashlib
from collections.abc import Callable, Iterable
from pathlib import Path

import platformdirs

from quantscope.errors import OutputError
from quantscope.files import write_file


def cache_folder(name: str, inputs: Iterable[Path] = ()) -> Path:
    """A folder that changes with this package's code and with the files in `inputs`."""
    key = hashlib.sha256()
    for source in sorted(Path(__file__).parent.glob("*.py")):
        key.update(source.read_bytes())
    for path in inputs:
        status = path.stat()
        key.update(repr((path.resolve(), status.st_size, status.st_mtime_ns)).encode())
    return platformdirs.user_cache_path("quantscope") / f"{name}-{key.hexdigest()[:12]}"


def cached(path: Path, make: Callable[[], bytes]) -> Path:
    """`path`, first filled with what `make` returns unless it is there already."""
    if path.is_file():
        return path
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as cause:
        raise OutputError(
            f"Cannot create {path.parent}: {cause.strerror}. Make the cache folder writable."
        ) from cause
    write_file(path, make())
    return path
