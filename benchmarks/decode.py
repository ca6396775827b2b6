"""Time `solve` on a million elements against one preprocess, and count what it recovers.

    python benchmarks/decode.py [--cases N]

Exit codes: 0 done, 1 a buffer of a million elements was too slow, or was misread.
"""

import argparse
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from quantscope.compare.preprocess import fitted_recipe, run_on
from quantscope.dumps import solve
from quantscope.tensors import Tensor
from tests.app.dumps.buffers import LAYOUTS, activation, case, outcome

LIMIT = 30


def seconds(work: Callable[[], object]) -> float:
    times = []
    for _ in range(3):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return sorted(times)[1]


def preprocess_seconds(random: np.random.Generator) -> float:
    """A 4000×3000 JPEG from its file to a classifier's input."""
    coarse = Image.fromarray(random.integers(0, 256, (300, 400, 3), np.uint8))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "photograph.jpg"
        coarse.resize((4000, 3000), Image.Resampling.BICUBIC).save(path, quality=90)
        return seconds(partial(run_on, "cpu", fitted_recipe("timm", None), path))


def speed() -> bool:
    random = np.random.default_rng(0)
    unit, passed = preprocess_seconds(random), True
    print(f"preprocess: {unit:.3f} s")
    values = activation(random, (1, 67, 122, 123))
    reference = Tensor(values, "NCHW")
    cases = [
        case(random, values, 20, dtype, layout)
        for layout in LAYOUTS[1:4]
        for dtype in ("int8", "float16", "float32")
    ]
    buffers = [(made.name, made.data, made) for made in cases]
    for name, data, made in [*buffers, ("noise", random.bytes(5 * values.size), None)]:
        taken = seconds(partial(solve, data, reference))
        solution = solve(data, reference)
        result = outcome(solution, made) if made else solution.verdict
        passed &= taken <= LIMIT * unit and result in ("right", "none")
        print(f"{name:52} {taken:6.3f} s {taken / unit:5.1f}×  {result}")
    return passed


def recovery(count: int) -> None:
    for error_db in (None, 20, 10):
        results: Counter[str] = Counter()
        for seed in range(count):
            random = np.random.default_rng([seed, error_db or 0, 1])
            values = activation(random)
            made = case(random, values, error_db)
            results[outcome(solve(made.data, Tensor(values, "NCHW")), made)] += 1
        print(f"device error {f'at {error_db} dB' if error_db else 'none'}: {dict(results)}")
    verdicts: Counter[str] = Counter()
    for seed in range(count):
        random = np.random.default_rng([seed, 2])
        values = activation(random)
        noise = random.bytes(len(case(random, values).data))
        verdicts[solve(noise, Tensor(values, "NCHW")).verdict] += 1
    print(f"noise: {dict(verdicts)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=100, help="random encodings for each error")
    cases = parser.parse_args().cases
    fast = speed()
    recovery(cases)
    sys.exit(0 if fast else 1)
