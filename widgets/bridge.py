"""The one way from a worker to the interface thread."""

from collections.abc import Callable

from PyQt6.QtCore import QObject, Qt, pyqtSignal, pyqtSlot


class Bridge(QObject):
    _posted = pyqtSignal(object)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._posted.connect(self._run, Qt.ConnectionType.QueuedConnection)

    def deliver(self, function: Callable[[], None]) -> None:
        self._posted.emit(function)

    @pyqtSlot(object)
    def _run(self, function: Callable[[], None]) -> None:
        function()
