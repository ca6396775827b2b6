"""Noticing that a model or a recipe has been written again."""

from collections.abc import Callable, Iterable
from pathlib import Path

from PyQt6.QtCore import QObject, QTimer

_POLL_MS = 500

Stamp = tuple[int, int] | None


class Watcher(QObject):
    """Polls, because exporters replace files and network drives send no events.

    A change counts once the files have stayed the same for a whole interval.
    """

    def __init__(self, parent: QObject, changed: Callable[[], None]) -> None:
        super().__init__(parent)
        self._changed = changed
        self._loaded: dict[Path, Stamp] = {}
        self._seen: dict[Path, Stamp] = {}
        self._timer = QTimer(self)
        self._timer.timeout.connect(self._look)

    def watch(self, files: Iterable[Path]) -> None:
        """Files that are watched already keep their stamps: one may change while it is read."""
        stamps = {file: self._loaded.get(file) or _stamp(file) for file in files}
        self._loaded = self._seen = {file: stamp for file, stamp in stamps.items() if stamp}
        if self._loaded:
            self._timer.start(_POLL_MS)
        else:
            self._timer.stop()

    def _look(self) -> None:
        before, self._seen = self._seen, {file: _stamp(file) for file in self._loaded}
        if self._seen == before != self._loaded and all(self._seen.values()):
            self._loaded = self._seen
            self._changed()


def _stamp(file: Path) -> Stamp:
    try:
        status = file.stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size
