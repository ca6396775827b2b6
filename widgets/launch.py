"""The one way into the window from the rest of the package."""

import gc
import signal
import sys
from importlib import import_module
from pathlib import Path

import platformdirs
from PyQt6.QtCore import QCoreApplication, QSettings, QTimer
from PyQt6.QtWidgets import QApplication

from quantscope.compare.settings import Settings
from quantscope.view.jobs import Job, log_if_a_fault, message_of
from quantscope.view.workspace import PROJECT_SUFFIX, Workspace
from quantscope.widgets.window import Window


def application() -> QCoreApplication:
    qt = QApplication.instance() or QApplication(["quantscope"])
    QApplication.setStyle("Fusion")
    # Each of a redraw's hundreds of calls into Python waits this long for a busy worker.
    sys.setswitchinterval(0.0005)
    return qt


def load_ahead(workspace: Workspace) -> None:
    """Import the runtimes and the panels on a worker, before it opens any model."""

    def load(_: Job) -> None:
        # Each full collection would stop every thread to search what the imports make.
        gc.disable()
        try:
            for module in ("view.work", "widgets.workbench"):
                import_module(f"quantscope.{module}")
            gc.freeze()
        finally:
            gc.enable()

    workspace.jobs.start("open ahead", "", load)


def launch(settings: Settings) -> None:
    """Show the window until it is closed. The reference may be a project file."""
    qt, refuge = application(), platformdirs.user_state_path("quantscope") / "unsaved"
    window = Window(QSettings("quantscope", "quantscope"), refuge)

    def show_error(_kind: object, error: BaseException, _trace: object) -> None:
        # Without a hook, PyQt ends the program.
        log_if_a_fault(error)
        window.notice.tell(message_of(error))

    hook, sys.excepthook = sys.excepthook, show_error
    interrupt = signal.signal(signal.SIGINT, lambda *_: window.close())
    # Python only hears of Ctrl-C while some of its own code runs.
    heartbeat = QTimer(window)
    heartbeat.timeout.connect(lambda: None)
    heartbeat.start(250)
    window.show()
    QTimer.singleShot(0, lambda: _start(window, settings))
    try:
        qt.exec()
    finally:
        sys.excepthook = hook
        signal.signal(signal.SIGINT, interrupt)


def _start(window: Window, settings: Settings) -> None:
    load_ahead(window.workspace)
    if Path(settings.reference or "").suffix.lower() == PROJECT_SUFFIX:
        window.files.open_project(settings.reference, settings)
    else:
        window.workspace.open(settings)
