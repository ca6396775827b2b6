"""How often identify recovers a random recipe, and how long it takes on a large photograph.

python -m benchmarks.identify FOLDER_OF_PHOTOGRAPHS [--cases N] [--large PHOTOGRAPH]
"""

import argparse
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from quantscope.compare.preprocess import preprocess
from quantscope.diagnose.identify import identify
from quantscope.images import find_images
from quantscope.preprocess import run_recipe
from tests.applications import IMAGENET, Application, reproduces


def recovery(photographs: list[Path], seeds: range) -> None:
    counts: Counter[str] = Counter()
    for seed in seeds:
        random, application = np.random.default_rng(seed), Application.random(seed)
        photograph, other = (photographs[i] for i in random.choice(len(photographs), 2, False))
        tensor, model = application.tensor(photograph), application.model()
        found = identify(photograph, tensor.tobytes(), model)
        counts[f"verdict {found.verdict}"] += 1
        counts["with a slip that was not made"] += bool(found.slips)
        if found.recipe and reproduces(
            run_recipe(found.recipe, photograph)[-1].tensor.data, tensor
        ):
            counts["gives the tensor"] += 1
            made = run_recipe(found.recipe, other)[-1].tensor.data
            if reproduces(made, application.tensor(other)):
                counts["also gives another photograph's"] += 1
            else:
                counts[
                    f"does not, with {'a' if found.ties or found.notes else 'no'} tie or note"
                ] += 1
                if not (found.ties or found.notes):
                    print(seed, photograph.name, application, found.recipe.steps)
        else:
            print(seed, photograph.name, application, found.verdict, found.error_levels)
        if seed % 4 == 0:
            noise = application.finished(random.integers(0, 256, (*application.size, 3)))
            for kind, wrong in (("noise", noise), ("other picture", application.tensor(other))):
                counts[f"{kind}: verdict {identify(photograph, wrong, model).verdict}"] += 1
    for name, count in sorted(counts.items()):
        print(f"{count:5}  {name}")


def speed(photograph: Path) -> None:
    usual = Application((224, 224), "short side", 256 / 224, ("pillow", "BICUBIC"), values=IMAGENET)
    cases = {
        "timm": usual,
        "yolo": Application((640, 640), "letterbox", filter=("opencv", "LINEAR")),
        "crop, Lanczos": Application((224, 224), "crop first", filter=("pillow", "LANCZOS")),
    }
    tensors = {name: (each.tensor(photograph), each.model()) for name, each in cases.items()}
    tensor, model = tensors["timm"]
    noise = np.random.default_rng(0).normal(size=tensor.shape).astype(np.float32)
    tensors["timm, inexact"] = tensor + noise / 100, model
    tensors["timm, mirrored"] = tensor[..., ::-1], model
    tensors["noise"] = noise, model
    unit = min(_seconds(partial(preprocess, photograph, "timm")) for _ in range(3))
    print(f"preprocess: {unit:.3f} s")
    for name, (tensor, model) in tensors.items():
        seconds = _seconds(partial(identify, photograph, tensor, model))
        print(f"identify, {name}: {seconds:.2f} s, {seconds / unit:.1f} times")


def _seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photographs")
    parser.add_argument("--cases", type=int, default=120)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--large", type=Path)
    arguments = parser.parse_args()
    first = arguments.seed
    recovery(find_images([arguments.photographs]), range(first, first + arguments.cases))
    if arguments.large:
        speed(arguments.large)
