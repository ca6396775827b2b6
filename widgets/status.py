"""The bar at the bottom, with the read-out and progress, and the banner that shows errors."""

from PyQt6.QtCore import Qt, QTimer
from PyQt6.QtWidgets import QProgressBar, QSizePolicy

from quantscope.view.workspace import Workspace
from quantscope.widgets.parts import Line, Panel, button, label, row

_MESSAGE_MS = 6000


class Status(Panel):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__("")
        self._jobs = workspace.jobs
        self.readout, self.activity = Line(), Line(role="faint", align=Qt.AlignmentFlag.AlignRight)
        self.bar, self.cancel = QProgressBar(), button("Cancel", self._jobs.cancel)
        self.bar.setTextVisible(False)
        self.bar.setFixedWidth(120)
        layout = row(self.readout, self.activity, self.bar, self.cancel)
        layout.setStretchFactor(self.readout, 3)
        layout.setStretchFactor(self.activity, 2)
        self.setLayout(layout)
        self.setFixedHeight(self.cancel.sizeHint().height())
        self._message = ""
        self._fading = QTimer(self)
        self._fading.setSingleShot(True)
        self._fading.timeout.connect(self.tell)
        self.follow(self._draw, self._jobs.changed)
        self.follow(self.tell, workspace.informed)
        self._draw()

    def tell(self, message: str = "") -> None:
        self._message = message
        if message:
            self._fading.start(_MESSAGE_MS)
        self._draw()

    def _draw(self) -> None:
        progress = self._jobs.progress
        for widget in (self.bar, self.cancel):
            widget.setVisible(progress is not None)
        doing = "Press ? for the keys"
        if progress:
            self.bar.setRange(0, progress.total)
            self.bar.setValue(progress.done)
            doing = progress.title + f": {progress.done:,} of {progress.total:,}" * bool(
                progress.total
            )
        self.activity.set_text(self._message or doing)


class Notice(Panel):
    """A message that stays until it is dismissed, and never blocks the window."""

    def __init__(self) -> None:
        super().__init__("notice")
        self.message = label(wrap=True)
        self.message.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.message.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        layout = row(self.message, button("Dismiss", self.hide), margin=7)
        layout.setStretchFactor(self.message, 1)
        self.setLayout(layout)
        self.hide()

    def tell(self, message: str) -> None:
        self.message.setText(message)
        self.show()
