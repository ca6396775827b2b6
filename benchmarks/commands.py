"""Time every command on real models, and at ten times the usual nodes, pixels and images.

    python -m benchmarks.commands [--only COMMAND ...]

Each figure is the wall time, in seconds, of a new process: the faster of two runs where one takes
under ten seconds.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks import models
from benchmarks.chains import chain
from quantscope.compare.preprocess import preprocess
from quantscope.compare.settings import Settings
from quantscope.images import find_images

PROGRAM = Path(sys.executable).with_name("quantscope")
NODES, SIDE, IMAGES = 200, 96, 16
_QUICK_SECONDS = 10


def cases(folder: Path) -> dict[str, Settings]:
    photographs = tuple(sorted((models.DATA / "imagenet" / "calibration").glob("*.jpg"))[:IMAGES])
    real = Settings(images=photographs, recipe="timm")
    return {
        "MobileNetV3": replace(
            real, reference=models.mobilenetv3(), candidate=models.mobilenetv3_int8()
        ),
        "ResNet-50": replace(real, reference=models.resnet50(), candidate=models.resnet50_int8()),
        "Chain": chain(folder, NODES, SIDE, IMAGES),
        "10× nodes": chain(folder, 10 * NODES, SIDE, IMAGES),
        "10× pixels": chain(folder, NODES, round(SIDE * 10**0.5), IMAGES),
        "10× images": chain(folder, NODES, SIDE, 10 * IMAGES),
    }


def commands(case: Settings, folder: Path) -> Iterator[tuple[str, list[object]]]:
    image, model = find_images(case.images)[0], case.reference
    tensor = preprocess(image, case.recipe, model=model)[-1].tensor.data
    np.save(exact := folder / "input.npy", tensor)
    codes = np.rint(tensor / np.abs(tensor).max() * 127).astype(np.int8)
    codes.transpose(0, 2, 3, 1).tofile(dump := folder / "input.raw")
    recipe = ["--recipe", case.recipe]
    images = [*recipe, *(part for each in case.images for part in ("--images", each))]
    pair = [model, case.candidate, *images]
    yield "compare", pair
    yield "compare --html", [folder / "report.html", *pair]
    yield "diagnose", pair
    yield "fix", [model, *images, "--out", folder / "fixed.onnx"]
    yield "bake", [model, *recipe, "--out", folder / "baked.onnx"]
    yield "profile", [model]
    yield "preprocess", [image, *recipe, "--model", model, "--out", folder / "out.npy"]
    yield "identify", [image, exact, "--model", model]
    yield "decode", [dump, "--like", exact, "--out", folder / "out.npy"]


def seconds(*command: object, runs: int = 2) -> float:
    best = np.inf
    for _ in range(runs):
        start = time.perf_counter()
        subprocess.run([str(part) for part in command], stdout=subprocess.DEVNULL, check=True)
        if (best := min(best, time.perf_counter() - start)) > _QUICK_SECONDS:
            break
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", metavar="COMMAND")
    only = parser.parse_args().only
    numpy = seconds(sys.executable, "-c", "import numpy", runs=10)
    usage = seconds(PROGRAM, "--help", runs=10)
    print(f"--help takes {usage:.3f} s: {usage / numpy:.1f} times `import numpy`.\n")
    rows: dict[str, list[str]] = {}
    with tempfile.TemporaryDirectory() as folder:
        named = cases(Path(folder))
        for case in named.values():
            for name, arguments in commands(case, Path(folder)):
                if not only or name in only:
                    taken = seconds(PROGRAM, *name.split(), *arguments)
                    rows.setdefault(name, []).append(f"{taken:.1f}")
    print(f"| Seconds | {' | '.join(named)} |\n|---|{'--:|' * len(named)}")
    for name, row in rows.items():
        print(f"| `{name}` | {' | '.join(row)} |")


if __name__ == "__main__":
    main()
