"""`compare` beside ONNX Runtime's debugger, Polygraphy, and just running both models.

    python benchmarks/compare.py [--rounds N] [--model NAME] [--only CONTENDER ...]

Each contender runs on few and on many images, in turns, each time in a new process. The time per
extra image is the slope between the medians, so loading and set-up drop out.
"""

import argparse
import json
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benchmarks import models
from benchmarks.compare_contenders import CONTENDERS

# The models; then few images, many, and many for the tools that keep every tensor in memory.
CASES = {
    "MobileNetV3": (models.mobilenetv3, models.mobilenetv3_int8, 4, 336, 20),
    "ResNet-50": (models.resnet50, models.resnet50_int8, 4, 68, 10),
}
VALIDATION = models.DATA / "imagenet" / "validation"
HOARDERS = ("qdq_loss_debug", "Polygraphy")


def run(
    contender: str, pair: list[Path], count: int, images: Path = VALIDATION
) -> dict[str, float]:
    script = Path(__file__).with_name("compare_contenders.py")
    arguments = [script, contender, *pair, images, count]
    done = subprocess.run(
        [sys.executable, *map(str, arguments)], stdout=subprocess.PIPE, check=True
    )
    return json.loads(done.stdout.splitlines()[-1])


def measure(case: str, contenders: list[str], rounds: int) -> None:
    reference, candidate, few, many, hoarded = CASES[case]
    pair = [reference(), candidate()]
    counts = {name: (few, hoarded if name in HOARDERS else many) for name in contenders}
    run("quantscope", pair, 1)  # Fills numba's cache.
    runs = defaultdict(list)
    for _ in range(rounds):
        for name in contenders:
            for count in counts[name]:
                runs[name, count].append(run(name, pair, count))

    def typical(name: str, count: int, figure: str) -> float:
        return median(each[figure] for each in runs[name, count])

    slopes = {
        name: (typical(name, most, "seconds") - typical(name, few, "seconds")) / (most - few)
        for name, (_, most) in counts.items()
    }
    print(f"\n| {case} | ms per extra image | ÷ quantscope | {few} images, s | Peak memory, MB |")
    print("|---|---|---|---|---|")
    for name, slope in slopes.items():
        peaks = ", ".join(
            f"{typical(name, n, 'bytes') / 1e6:,.0f} ({n} images)" for n in counts[name]
        )
        ratio, start = slope / slopes["quantscope"], typical(name, few, "seconds")
        print(f"| {name} | {slope * 1e3:,.1f} | {ratio:.2f} | {start:.2f} | {peaks} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--model", choices=CASES)
    parser.add_argument("--only", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    arguments = parser.parse_args()
    contenders = [name for name in CONTENDERS if name in (*arguments.only, "quantscope")]
    for case in [arguments.model] if arguments.model else CASES:
        measure(case, contenders, arguments.rounds)


if __name__ == "__main__":
    main()
