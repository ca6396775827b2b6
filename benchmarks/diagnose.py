"""How often `diagnose` names a planted fault first, and how long it takes beside `compare`.

    python -m benchmarks.diagnose generated --first-seed 2000 --models 20
    python -m benchmarks.diagnose real --first-seed 2000 --models 1
    python -m benchmarks.diagnose time

The last two read ../shared/data. Times are processor time, so that other work matters little.
"""

import argparse
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping

from onnxruntime.quantization import QuantType

from quantscope import Comparison
from quantscope.diagnose import diagnose
from tests.app.diagnose.faults import FAULTS, HEALTHY
from tests.app.diagnose.planting import Subject, planted
from tests.app.diagnose.real import MODELS, real_subject


def score(subjects: Iterable[tuple[int, Subject]], healthy: Mapping) -> dict[str, Counter]:
    counts: dict[str, Counter] = defaultdict(Counter)
    for seed, subject in subjects:
        for kind, plant in {**FAULTS, **healthy}.items():
            if case := planted(plant, subject, seed):
                findings = diagnose(case.comparison(), subject.images)
                first = findings[0]
                is_named = first.kind == (kind if kind in FAULTS else "rounding-noise")
                is_right = is_named and (
                    kind in healthy or (first.confirmed and first.tensor in case.places)
                )
                is_alarm = any(finding.confirmed for finding in findings)
                counts[kind].update(cases=1, named=is_named, right=is_right, alarms=is_alarm)
                if not is_right:
                    print(
                        f"seed {seed}, {kind} at {case.places}: {first.kind}. {first.message}",
                        file=sys.stderr,
                    )
    return counts


def print_scores(counts: Mapping[str, Counter]) -> None:
    for kinds, heading, columns in (
        (
            FAULTS,
            "Fault | Cases | Right kind first | Right kind and tensor, confirmed",
            ("named", "right"),
        ),
        (
            HEALTHY,
            "Healthy twin | Cases | `rounding-noise` | Any confirmed fault",
            ("right", "alarms"),
        ),
    ):
        rows = {kind: counts[kind] for kind in kinds if kind in counts}
        print(f"\n| {heading} |\n|---|--:|--:|--:|")
        for kind, row in {**rows, "all": sum(rows.values(), Counter())}.items():
            print(f"| {kind} | {' | '.join(str(row[name]) for name in ('cases', *columns))} |")


def timings() -> Iterator[tuple[str, float, float, str]]:
    """Each is from loading the models to the answer, on 16 images. `diagnose` compares too."""
    for name in MODELS:
        wide, narrow = (real_subject(name, 0, 16, t) for t in (QuantType.QUInt16, QuantType.QInt8))
        twins = {
            "fp16": None,
            "16-bit activations": wide.twin,
            "int8, ONNX Runtime's defaults": narrow.quantize(narrow.model, defaults=True),
        }
        for label, twin in twins.items():
            seconds = []
            for work in (Comparison.measure, Comparison.measure, diagnose):
                start = time.process_time()
                options = {} if twin else {"precision": "fp16"}
                answer = work(
                    Comparison(wide.model, twin, recipe=wide.recipe, **options), wide.images
                )
                seconds.append(time.process_time() - start)
            # The first run loads the compiled kernels.
            yield f"{name}, {label}", seconds[1], seconds[2], answer[0].kind


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("what", choices=["generated", "real", "time"])
    parser.add_argument("--first-seed", type=int, default=2000)
    parser.add_argument(
        "--models", type=int, default=20, help="seeds; each real model gets them all"
    )
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.models)
    if arguments.what == "generated":
        print_scores(score(((seed, Subject.generated(seed)) for seed in seeds), HEALTHY))
    elif arguments.what == "real":
        subjects = ((seed, real_subject(name, seed)) for seed in seeds for name in MODELS)
        print_scores(score(subjects, {kind: HEALTHY[kind] for kind in ("QDQ", "fp16")}))
    else:
        print(
            "| Candidate | `compare` | `diagnose` | Ratio | First finding |\n|---|--:|--:|--:|---|"
        )
        for label, plain, whole, kind in timings():
            print(f"| {label} | {plain:.1f} s | {whole:.1f} s | {whole / plain:.1f} | {kind} |")


if __name__ == "__main__":
    main()
