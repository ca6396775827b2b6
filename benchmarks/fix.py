"""`quantscope fix` beside ONNX Runtime's quantizer and NNCF, as a Markdown table.

    python -m benchmarks.fix [MODEL ...] --nncf ENVIRONMENT/bin/python

Each tool gets the calibration photographs, in a process of its own. Each written file is then
loaded with ONNX Runtime's default settings and scored on the validation photographs.
A child's peak of memory comes from wait4, which Windows lacks.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.fix_cases import CASES, Case
from benchmarks.models import DATA
from quantscope.cancel import Cancel
from quantscope.compare.comparison import Comparison
from quantscope.compare.given import labels_by_index
from quantscope.compare.tasks import Accuracy, BoxCounts, Figures
from quantscope.compare.tasks.scoring import Scoring
from quantscope.graph.load import load_model
from quantscope.graph.save import save_model
from quantscope.repair.fix.judging import Outputs, inspection_of
from quantscope.repair.plain import quantize

CALIBRATION, VALIDATION = DATA / "imagenet/calibration", DATA / "imagenet/validation"
FIXES = {
    "fix --wide 0": ["--wide", "0"],
    "fix": [],
    "fix --target tensorrt": ["--target", "tensorrt"],
}
NNCF = {"NNCF": "fast", "NNCF, thorough": "thorough"}
METHODS = ["ONNX Runtime", *NNCF, *FIXES]
DEFAULT_METHODS = ["ONNX Runtime", "NNCF", "fix --wide 0", "fix"]


@dataclass
class Row:
    method: str
    path: Path
    cost: str = " | | "


def made(case: Case, methods: Sequence[str], nncf: Path | None, folder: Path) -> Iterator[Row]:
    comparison = Comparison(case.model(), recipe=case.recipe())
    yield Row("float", case.model())
    for index, method in enumerate(methods):
        path = folder / f"{index}.onnx"
        if method in FIXES:
            given = [case.model(), "--images", CALIBRATION, "--recipe", case.recipe()]
            command = [sys.executable, "-c", "from quantscope.cli import main; main()", "fix"]
            yield Row(method, path, _cost([*command, *given, *FIXES[method], "--out", path]))
        elif method not in NNCF:
            save_model(quantize(comparison, CALIBRATION), path)
            yield Row(method, path)
        elif nncf:
            fed = (comparison.feeder.feed(s).reference for s in comparison.samples(CALIBRATION))
            np.savez(folder / "feeds.npz", *(array for feeds in fed for array in feeds.values()))
            script = Path(__file__).with_name("nncf_quantize.py")
            command = [nncf, script, case.model(), folder / "feeds.npz", path, NNCF[method]]
            yield Row(method, path, _cost(command, times_itself=True))


def _cost(command: Sequence[object], *, times_itself: bool = False) -> str:
    """Wall and processor seconds, and the peak of memory.

    NNCF's seconds leave out its imports and the preprocessing. Those of `fix` are the command's.
    """
    start = time.perf_counter()
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True) as process:
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command[0]} failed:\n{printed}")
    spent = {"wall": time.perf_counter() - start, "processor": usage.ru_utime + usage.ru_stime}
    if times_itself:
        spent = json.loads(printed.splitlines()[-1])
    peak = usage.ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)
    return f"{spent['wall']:.1f} | {spent['processor']:.1f} | {peak:.1f}"


def scored(case: Case, rows: Sequence[Row]) -> list[tuple[Figures, float]]:
    """Each model's figures, and its median milliseconds of processor time on one thread.

    The models take turns on each image, so that they all meet the same load.
    """
    comparison, cancel = Comparison(case.model(), recipe=case.recipe()), Cancel()
    samples = comparison.samples([VALIDATION, DATA / "scenes"] if case.decoder else VALIDATION)
    labels = labels_by_index(None if case.decoder else DATA / "imagenet/labels.csv", samples, ())
    runners = [Outputs(load_model(row.path)) for row in rows]
    scorings = [Scoring(labels, (), {}, case.decoder) for _ in rows]
    seconds = np.zeros((len(samples), len(rows)))
    for sample in samples:
        fed, outputs = comparison.feeder.feed(sample), []
        for index, run in enumerate(runners):
            start = time.thread_time()
            outputs.append(run(fed.reference, cancel))
            seconds[sample.index, index] = time.thread_time() - start
        for scoring, found in zip(scorings, outputs, strict=True):
            scoring.add(
                inspection_of(comparison.reference.model, sample, fed, outputs[0], found, 1)
            )
    medians = np.median(seconds, axis=0) * 1000
    return [(s.result.figures, ms) for s, ms in zip(scorings, medians, strict=True)]


def _answers(figures: Figures) -> str:
    if isinstance(figures, Accuracy):
        return f"{100 * figures.candidate_top1:.1f} | {100 * figures.agreement:.1f}"
    assert isinstance(figures, BoxCounts)
    boxes = figures.reference_boxes
    kept, matched = 100 * (1 - figures.missing / boxes), 100 * figures.matched / boxes
    return f"{kept:.1f} of {boxes} | {matched:.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("models", nargs="*", help=f"Of {', '.join(CASES)}. Left out: all.")
    parser.add_argument("--nncf", type=Path, help="A Python that has nncf, onnx and onnxruntime.")
    parser.add_argument("--method", action="append", choices=METHODS, help="Can be repeated.")
    arguments = parser.parse_args()
    if unknown := set(arguments.models) - CASES.keys():
        parser.error(f"there is no model {', '.join(unknown)}")
    print(
        "| Model | Method | Top-1, or kept | Agrees, or matched | MB | ms | Wall s | CPU s | GB |"
    )
    print("|---|---|--:|--:|--:|--:|--:|--:|--:|")
    for name in arguments.models or CASES:
        with tempfile.TemporaryDirectory() as folder:
            methods = arguments.method or DEFAULT_METHODS
            rows = list(made(CASES[name], methods, arguments.nncf, Path(folder)))
            for row, (figures, ms) in zip(rows, scored(CASES[name], rows), strict=True):
                size = row.path.stat().st_size / 1e6
                cells = name, row.method, _answers(figures), f"{size:.2f}", f"{ms:.1f}", row.cost
                print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
