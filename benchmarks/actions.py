"""Time every action of the window and every call of the API, at one size and at ten times that.

    python -m benchmarks.actions [nodes] [pixels] [images] [models]

Times are the processor's, in milliseconds. For the window, "held" is the interface thread's share
until the action is drawn, and "all" is every thread's until nothing is left to do.
"""

import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from unittest import mock

from PyQt6.QtWidgets import QDialog, QFileDialog

import quantscope
from benchmarks import models
from benchmarks.chains import PHOTOGRAPH, chain
from benchmarks.window import drawing_time, each_part, opened, settle
from quantscope.compare.settings import Settings
from quantscope.view.causes import Causes
from quantscope.widgets.commands import COMMANDS
from quantscope.widgets.window import Window

# These ask for other files, or are timed with the commands that they run.
_LEFT_OUT = ("Open", "Detector", "MobileNet", "Quit", "Diagnose", "Fix", "Quantize", "Profile")

Times = dict[str, tuple[float | None, float]]


def classifier(name: str) -> Settings:
    pair = getattr(models, name)(), getattr(models, f"{name}_int8")()
    return Settings(*pair, (PHOTOGRAPH, PHOTOGRAPH.with_stem("1")), "timm")


def actions(window: Window) -> Iterator[tuple[str, Callable[[], object]]]:
    for command in COMMANDS:
        if not command.title.startswith(_LEFT_OUT):
            yield command.title.rstrip("…"), partial(window.menus.run, command.title)
    yield "Type in the filter", partial(window.bench_view.table.filter.setText, "1")


def time_window(settings: Settings, folder: Path) -> Times:
    def save_as(_parent: object, _title: str, name: str, _kinds: str) -> tuple[str, str]:
        return str(folder / Path(name).name), ""

    start = time.process_time()
    with (
        mock.patch.object(Causes, "start"),
        mock.patch.object(QFileDialog, "getSaveFileName", save_as),
        opened(settings, folder) as (window, _),
    ):
        times: Times = {"Open": (None, time.process_time() - start)}
        for title, action in actions(window):
            rows = [row for row in window.focus.snapshot.tensors if row.quantization]
            window.focus.select(rows[min(2, len(rows) - 1)].pair)
            settle(window)
            before = time.process_time()
            held = drawing_time(action)
            settle(window)
            times[title] = held, time.process_time() - before
            for dialog in window.findChildren(QDialog):
                dialog.reject()
    return times


def time_api(settings: Settings, folder: Path) -> Times:
    times: Times = {}

    def timed(title: str, call: Callable[[], object]) -> object:
        start, result = time.process_time(), call()
        times[title] = None, time.process_time() - start
        return result

    given = settings.reference, settings.candidate, settings.images
    compared = timed(
        "compare_models", partial(quantscope.compare_models, *given, recipe=settings.recipe)
    )
    name = compared.result.tensors[2].pair.reference
    timed("table", compared.table)
    timed("save_table", partial(compared.save_table, folder / "table.csv"))
    timed("arrays", partial(compared.arrays, name))
    timed(
        "arrays, a second tensor",
        partial(compared.arrays, compared.result.outputs[0].pair.reference),
    )
    timed("repr", partial(repr, compared))
    timed("summary in a notebook", compared._repr_html_)
    timed("edited", partial(compared.edited, [quantscope.Edit(name, "float32")]))
    timed("report", partial(compared.report, folder / "report.html", findings=False))
    with mock.patch("quantscope.notebook.desk.Desk.diagnose"):
        timed("widget", lambda: compared.widget.wait())
    for gesture, value in (("step-channel", 1), ("step-image", 1), ("suggest", "percentile")):
        act = partial(compared.widget._receive, None, {"gesture": gesture, "value": value}, None)
        timed(f"widget: {gesture}", lambda act=act: (act(), compared.widget.wait()))
    compared.widget.close()
    return times


PARTS: dict[str, Callable[[Path], list[Settings]]] = {
    "nodes": lambda folder: [chain(folder, nodes) for nodes in (500, 5000)],
    "pixels": lambda folder: [chain(folder, 6, side) for side in (640, 2024)],
    "images": lambda folder: [chain(folder, 6, images=images) for images in (1000, 10_000)],
    "models": lambda _: [classifier("mobilenetv3"), classifier("resnet50")],
}


def main(names: list[str]) -> None:
    for name, cases, folder in each_part(names, PARTS):
        # The first use of anything pays for imports.
        time_api(chain(folder, 8), folder)
        small, large = (time_window(s, folder) | time_api(s, folder) for s in cases(folder))
        print(f"{name:<32}{'held':>8}{'held':>8}{'all':>9}{'all':>9}{'growth':>8}")
        for title, (held, whole) in small.items():
            both = "".join(f"{1e3 * t:8.0f}" if t else " " * 8 for t in (held, large[title][0]))
            more = large[title][1]
            print(f"  {title:<30}{both}{1e3 * whole:9.0f}{1e3 * more:9.0f}{more / whole:8.1f}")


if __name__ == "__main__":
    main(sys.argv[1:])
