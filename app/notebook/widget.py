"""The widget: sections of HTML that the kernel draws, and gestures that the page sends back."""

import secrets
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any

import anywidget
import traitlets

from quantscope.compare.edits import Edit
from quantscope.diagnose import Finding
from quantscope.notebook.desk import Desk, Diagnose
from quantscope.report.markup import asset, templates
from quantscope.view.focus import Mode
from quantscope.view.jobs import log_if_a_fault, message_of
from quantscope.view.listing import Contents
from quantscope.view.outputs import headline, sides_of
from quantscope.view.question import Measured
from quantscope.view.scales import TYPES
from quantscope.view.scene import Metric

SECTIONS = (
    *("images", "status", "strip", "controls", "pictures", "readout", "network", "tabs"),
    *("table", "outputs", "histogram", "scale", "findings", "selected"),
)
_FOR_TEMPLATE = {
    "Contents": Contents,
    "Metric": Metric,
    "Mode": Mode,
    "TYPES": TYPES,
    "headline": headline,
    "sides_of": sides_of,
    "plain": str,
}


def _section() -> traitlets.Unicode:
    return traitlets.Unicode().tag(sync=True)


class ComparisonWidget(anywidget.AnyWidget):
    """Each section is a trait, which travels only when its content changes.

    The state lives on a thread of its own. A kernel may deliver gestures on any thread, and a
    network's answer must be shown though no cell is running.
    """

    _esm = asset("parts.js") + asset("widget.js")
    _css = asset("parts.css") + asset("widget.css")

    frame, images, status, strip, controls = (_section() for _ in range(5))
    pictures, readout, network, tabs, table = (_section() for _ in range(5))
    outputs, histogram, scale, findings, selected = (_section() for _ in range(5))

    def __init__(self, measured: Measured, diagnose: Diagnose) -> None:
        self._thread = ThreadPoolExecutor(1, "quantscope-widget")
        self._stale: set[str] = set()
        self.desk = Desk(measured, diagnose, self._deliver)
        self.summary_mark = f"qs-summary-{secrets.token_hex(4)}"
        template = templates().get_template("widget.html")
        macros: Any = template.make_module({"desk": self.desk, **_FOR_TEMPLATE})
        self._macros = macros
        frame = str(macros.frame(self.summary_mark))
        super().__init__(frame=frame, **self._drawn(SECTIONS))
        self.desk.stale.connect(self._note_stale)
        self.on_msg(self._receive)
        self._deliver(self.desk.start)

    @property
    def edits(self) -> tuple[Edit, ...]:
        """Those made in the widget so far."""
        return self.desk.bench.history.edits

    def wait(self) -> None:
        """Return once the work in the background is done and drawn."""
        while self._thread.submit(lambda: bool(self.desk.jobs.current or self._stale)).result():
            time.sleep(0.02)

    def when_diagnosed(self, receive: Callable[[list[Finding]], None]) -> None:
        """Have `receive` called with the findings, as soon as there are any."""

        def tell() -> None:
            if self.desk.findings is None:
                self.desk.diagnosed.connect(tell)
            else:
                receive(self.desk.findings)

        self._deliver(tell)

    def close(self) -> None:
        if hasattr(self, "desk"):
            self._deliver(self.desk.jobs.close)
        self._thread.shutdown(wait=False)
        super().close()

    def __repr__(self) -> str:
        # The inherited one lists every trait, and would put the pictures in the saved notebook.
        return "An interactive comparison. Run the cell again to bring it back."

    def _receive(self, _widget: object, message: dict[str, Any], _buffers: object) -> None:
        self._deliver(partial(self.desk.act, message["gesture"], message.get("value")))

    def _deliver(self, action: Callable[[], None]) -> None:
        # A job may end after the widget has closed.
        with suppress(RuntimeError):
            self._thread.submit(self._guarded, action)

    def _guarded(self, action: Callable[[], None]) -> None:
        try:
            action()
        except Exception as error:
            log_if_a_fault(error)
            self.desk.complain(message_of(error))

    def _note_stale(self, sections: tuple[str, ...]) -> None:
        # Drawing queues up behind the gestures that wait, so a fast drag skips frames.
        if not self._stale:
            self._deliver(self._draw)
        self._stale.update(sections)

    def _draw(self) -> None:
        stale, self._stale = self._stale, set()
        with self.hold_sync():
            for name, content in self._drawn(stale).items():
                setattr(self, name, content)

    def _drawn(self, sections: Iterable[str]) -> dict[str, str]:
        return {name: str(getattr(self._macros, name)()).strip() for name in sections}
