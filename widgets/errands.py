"""Commands that end in a file. Each asks where, and writes in the background."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PyQt6.QtCore import QBuffer

from quantscope.files import check_destination, write_file
from quantscope.view.jobs import Job

if TYPE_CHECKING:
    from quantscope.widgets.window import Window

_MODELS = "ONNX models (*.onnx *.ONNX)"


def export_model(window: "Window") -> None:
    bench, name = window.focus.bench, f"{window.files.stem}_edited.onnx"
    comparison, edits = bench.opened.comparison, bench.history.edits
    if path := _ask(window, "Export the edited model", name, _MODELS):
        _write(window, path, lambda _: comparison.edited(edits).export(path))


def export_tensor(window: "Window", *, side: str, stored: bool = False) -> None:
    from quantscope.view.exports import tensor_bytes

    tensor = getattr(window.focus.observed, side)
    name = "".join(c if c.isalnum() else "_" for c in window.focus.pair.reference).strip("_")
    if path := _ask(window, "Export the tensor", f"{name}_{side}.npy", "NumPy arrays (*.npy)"):
        _write(window, path, lambda _: write_file(path, tensor_bytes(tensor, stored=stored)))


def export_table(window: "Window") -> None:
    from quantscope.view.exports import table_bytes

    content = table_bytes(window.views.listing.as_csv())
    if path := _ask(window, "Export the table", f"{window.files.stem}.csv", "CSV (*.csv)"):
        _write(window, path, lambda _: write_file(path, content))


def export_picture(window: "Window") -> None:
    picture = QBuffer()
    window.bench_view.viewer.grab().save(picture, "PNG")
    content = picture.data().data()
    if path := _ask(window, "Export the pictures", f"{window.files.stem}.png", "PNG (*.png)"):
        _write(window, path, lambda _: write_file(path, content))


def write_report(window: "Window", *, photographs: bool) -> None:
    bench, findings = window.focus.bench, window.views.causes.findings
    measured, files = bench.measured, bench.opened.files
    path = _ask(window, "Write the report", "report.html", "Web pages (*.html)")

    def write(job: Job) -> None:
        from quantscope.report.writing import report_on

        assert measured and path
        report_on(measured, path, findings, photographs, files, job.cancel)

    if path:
        _write(window, path, write)


def quantize(window: "Window", *, fixed: bool = False) -> None:
    """Write an int8 model of the reference, plain or by `fix`, and open it as the candidate."""
    from quantscope.view import making, text

    opened, workspace = window.focus.bench.opened, window.workspace
    name = f"{(opened.settings.reference or Path()).stem}_{'fixed' if fixed else 'int8'}.onnx"
    if not (path := _ask(window, "Save the int8 model", name, _MODELS)):
        return

    def done(skipped: int = 0) -> None:
        without = f", passing over {text.counted(skipped, 'unreadable image')}" * bool(skipped)
        workspace.informed.emit(f"Wrote {path.name}{without}")
        window.files.change(candidate=path, precision=None)

    title, make = ("Fixing", making.fix) if fixed else ("Quantizing", making.quantize)
    workspace.jobs.start("quantize", title, partial(make, opened, path, done))


def _ask(window: "Window", title: str, name: str, kinds: str) -> Path | None:
    """A place that can be written, and that holds none of the inputs."""
    opened = window.focus.bench.opened
    if path := window.files.ask_to_save(title, name, kinds):
        check_destination(path, opened.files)
    return path


def _write(window: "Window", path: Path, write: Callable[[Job], None]) -> None:
    informed = window.workspace.informed

    def work(job: Job) -> None:
        write(job)
        job.post(informed.emit, f"Wrote {path.name}")

    # A lane for each file, so that no export cancels another or hides its failure.
    window.workspace.jobs.start(f"write {path}", f"Writing {path.name}", work)
