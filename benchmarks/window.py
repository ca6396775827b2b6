"""Time the window beside bare pyqtgraph and a plain ONNX Runtime session.

    python -m benchmarks.window [mobilenetv3] [resnet50] [yunet] [start] [table]

It runs offscreen unless QT_QPA_PLATFORM says otherwise. Both sides of a line take turns, and each
figure is a median. Drawing counts the interface thread's processor time; the rest, the clock's.
"""

import gc
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TypeVar

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
import onnxruntime
import pyqtgraph as pg
from PIL import Image
from PyQt6.QtCore import QEventLoop, QSettings, Qt, QTimer, qInstallMessageHandler
from PyQt6.QtWidgets import QApplication

from benchmarks import models
from quantscope.compare.settings import Settings
from quantscope.demo.quantizer import quantize
from quantscope.view.colours import colour_table
from quantscope.view.scene import Scene
from quantscope.widgets.launch import application, load_ahead
from quantscope.widgets.window import Window

Part = TypeVar("Part")

_TURNS, _SLOW_TURNS, _TABLE_LINES = 40, 5, 5000
# Each program ends as soon as its window has been painted.
_UNTIL_PAINTED = """
import os
from PyQt6.QtWidgets import QApplication
QApplication.exec = lambda *_: ([w.grab() for w in QApplication.topLevelWidgets() if w.isVisible()],
    os._exit(0))
"""
_STARTS = (
    "import quantscope.cli.window as w; w.has_display = lambda: True\n"
    "from quantscope.cli import main; main([])",
    "import pyqtgraph as pg; pg.mkQApp(); w = pg.GraphicsLayoutWidget(show=True); pg.exec()",
)


class Bare:
    """Three pictures from ready float32 arrays, with the settings that pyqtgraph advises."""

    def __init__(self, window: Window) -> None:
        self.widget = pg.GraphicsLayoutWidget(show=True)
        self.widget.resize(window.pictures.width(), window.pictures.canvases[0].height())
        self._items = [pg.ImageItem(axisOrder="row-major") for _ in range(3)]
        for item in self._items:
            item.setLookupTable(colour_table("values"))
            self.widget.addViewBox(lockAspect=True, invertY=True).addItem(item)

    def time(self, scene: Scene) -> float:
        planes = scene.reference.values[0], scene.candidate.values[0], scene.error
        levels = [(low, high + 1e-6) for low, high, _ in (*[scene.range] * 2, scene.error_range)]

        def draw() -> None:
            for item, plane, ends in zip(self._items, planes, levels, strict=True):
                item.setImage(plane, levels=ends)

        return drawing_time(draw)


def drawing_time(action: Callable[[], object]) -> float:
    start = time.thread_time()
    action()
    for _ in range(3):
        QApplication.processEvents()
    return time.thread_time() - start


def wait_until(condition: Callable[[], object]) -> float:
    """Gives the longest time for which the interface thread did not get to a 2 ms timer."""
    loop, timer, ticks = QEventLoop(), QTimer(), [time.perf_counter()]

    def tick() -> None:
        ticks.append(time.perf_counter())
        if condition():
            loop.quit()

    timer.setTimerType(Qt.TimerType.PreciseTimer)
    timer.timeout.connect(tick)
    timer.start(2)
    loop.exec()
    timer.stop()
    return float(np.diff(ticks).max())


def settle(window: Window) -> float:
    stall = wait_until(lambda: not window.workspace.jobs.current)
    rested = time.perf_counter() + 0.15
    later = wait_until(lambda: time.perf_counter() > rested and not window.workspace.jobs.current)
    return max(stall, later)


@contextmanager
def opened(settings: Settings, folder: Path) -> Iterator[tuple[Window, float]]:
    window = Window(QSettings(str(folder / "settings.ini"), QSettings.Format.IniFormat), folder)
    window.show()
    if not gc.get_freeze_count():
        load_ahead(window.workspace)
    window.workspace.open(settings)
    stall = settle(window)
    if window.workbench is None:
        sys.exit(window.notice.message.text())
    yield window, stall
    history = window.focus.bench.history
    history.saved = history.edits
    window.close()


def report(title: str, pairs: list[tuple[float, float]], against: str, target: int) -> None:
    ours, theirs = (1e3 * statistics.median(side) for side in zip(*pairs, strict=True))
    ratio = f"{ours / theirs:.2f}x (target {target}x)"
    print(f"  {title:<30}{ours:8.1f} ms   {against:<18}{theirs:8.1f} ms   {ratio}", flush=True)


def report_alone(title: str, seconds: float) -> None:
    print(f"  {title:<30}{1e3 * seconds:8.1f} ms", flush=True)


def time_pictures(window: Window) -> None:
    focus, bare = window.focus, Bare(window)
    rows = [r for r in focus.snapshot.tensors if r.pair.kind == "activation" and r.quantization]
    largest = max(rows, key=lambda row: np.prod(row.shape[2:]))
    spread = [rows[place] for place in np.linspace(0, len(rows) - 1, _TURNS).astype(int)]

    def in_turns(title: str, actions: list[Callable[[], object]]) -> None:
        pairs = [(drawing_time(action), bare.time(focus.scene)) for action in actions]
        report(title, pairs, "bare pyqtgraph", 2)

    in_turns("change tensor", [partial(focus.select, row.pair) for row in spread])
    start = time.thread_time()
    focus.select(largest.pair)
    settle(window)
    report_alone("with every panel, at rest", time.thread_time() - start)
    in_turns("change channel, largest tensor", [partial(focus.step_channel, 1)] * _TURNS)
    settle(window)
    handle = window.bench_view.scale.region.lines[1]
    ends = np.linspace(0.9, 0.5, _TURNS) * handle.value()
    in_turns("drag step, largest tensor", [partial(handle.setValue, end) for end in ends])
    bare.widget.close()


def time_edits(window: Window, candidate: Path) -> None:
    bench, scales, pairs, stalls = window.focus.bench, window.views.scales, [], []
    fed = {
        bench.opened.comparison.candidate.inputs[0].name: bench.snapshot.strip[-2].found.tensor.data
    }
    for _ in range(_SLOW_TURNS):
        low, high = scales.quantization.real_range
        scales.drag(low, 0.95 * high)
        before, start = bench.outcome, time.perf_counter()
        scales.commit()
        stall = wait_until(lambda before=before: bench.outcome is not before)
        ours = time.perf_counter() - start
        stalls.append(max(stall, settle(window)))
        start = time.perf_counter()
        onnxruntime.InferenceSession(candidate, providers=["CPUExecutionProvider"]).run(None, fed)
        pairs.append((ours, time.perf_counter() - start))
    report("output after a drag", pairs, "session and run", 3)
    report_alone("longest stall after a drag", statistics.median(stalls))


def time_model(reference: Path, candidate: Path, image: Path, recipe: str, folder: Path) -> None:
    with opened(Settings(reference, candidate, (image,), recipe), folder) as (window, stall):
        report_alone("longest stall while opening", stall)
        time_pictures(window)
        time_edits(window, candidate)


def time_classifier(name: str, folder: Path) -> None:
    pair = getattr(models, name)(), getattr(models, f"{name}_int8")()
    time_model(*pair, models.DATA / "scenes" / "0.jpg", "timm", folder)


def time_yunet(folder: Path) -> None:
    reference, image = models.DATA / "models" / "yunet_n_dynamic.onnx", folder / "scene.png"
    Image.open(models.DATA / "scenes" / "0.jpg").resize((1280, 1280)).save(image)
    (folder / "yunet.onnx").write_bytes(quantize(reference, [image], "winml"))
    time_model(reference, folder / "yunet.onnx", image, "winml", folder)


def time_start(folder: Path) -> None:
    def started(program: str) -> float:
        start, command = time.perf_counter(), [sys.executable, "-c", _UNTIL_PAINTED + program]
        environment = os.environ | {"XDG_CONFIG_HOME": str(folder)}
        subprocess.run(command, check=True, capture_output=True, env=environment)
        return time.perf_counter() - start

    pairs = [(started(_STARTS[0]), started(_STARTS[1])) for _ in range(_SLOW_TURNS)]
    report("window appears", pairs, "empty pyqtgraph", 2)


def time_table(folder: Path) -> None:
    nodes = "\n".join(f"t{index + 1} = Cos(t{index})" for index in range(_TABLE_LINES - 1))
    ends = f"(float[1, 3, 8, 8] t0) => (float[1, 3, 8, 8] t{_TABLE_LINES - 1})"
    text = f'<ir_version: 8, opset_import: ["" : 17]> chain {ends} {{ {nodes} }}'
    onnx.save(onnx.parser.parse_model(text), folder / "chain.onnx")
    settings = Settings(folder / "chain.onnx", None, (models.DATA / "scenes" / "0.jpg",), "unit")
    with opened(settings, folder) as (window, _):
        table = window.bench_view.table
        scroll, lines = table.view.verticalScrollBar().setValue, table.model.rowCount()
        steps = {
            "scroll a page": [partial(scroll, 100 * turn + 100) for turn in range(_TURNS)],
            "filter, a key": [partial(table.filter.setText, "t123"[:n]) for n in range(5)] * 4,
        }
        for title, actions in steps.items():
            report_alone(f"{title}, {lines:,} lines", statistics.median(map(drawing_time, actions)))


PARTS = {
    "mobilenetv3": partial(time_classifier, "mobilenetv3"),
    "resnet50": partial(time_classifier, "resnet50"),
    "yunet": time_yunet,
    "start": time_start,
    "table": time_table,
}


def each_part(names: list[str], parts: Mapping[str, Part]) -> Iterator[tuple[str, Part, Path]]:
    """The parts named, or all, each with a folder of its own, while the application lives."""
    if unknown := set(names) - parts.keys():
        sys.exit(f"There is no part {min(unknown)}. Choose from {', '.join(parts)}.")
    qInstallMessageHandler(lambda *_: None)
    _kept = application()
    for name in names or parts:
        with tempfile.TemporaryDirectory() as folder:
            yield name, parts[name], Path(folder)


def main(names: list[str]) -> None:
    for name, part, folder in each_part(names, PARTS):
        print(name)
        part(folder)


if __name__ == "__main__":
    main(sys.argv[1:])
