"""Inspections with outputs written down, for tests of what is read from them."""

import numpy as np

from quantscope.compare.feeding import Sample
from quantscope.compare.inspection import Inspection
from quantscope.compare.pairs import Observed, Pair
from quantscope.compare.tasks import choose_task
from quantscope.preprocess import fit_recipe, load_recipe, run_recipe
from quantscope.tensors import InputSpec, Tensor

SIZE = 64
# Letterboxed to 64×64, it is halved and lies 16 pixels down.
PHOTOGRAPH = (
    np.random.default_rng(0).integers(0, 256, (8, 16, 3), np.uint8).repeat(8, 0).repeat(8, 1)
)


def stages(recipe="yolo"):
    spec = InputSpec("image", (1, 3, SIZE, SIZE), "float32")
    return run_recipe(fit_recipe(load_recipe(recipe), spec), PHOTOGRAPH)


def inspection(reference, candidate=None, recipes=("yolo", "yolo"), op=""):
    """Each side is one array, or arrays by name."""
    sides = [reference, reference if candidate is None else candidate]
    expected, found = (side if isinstance(side, dict) else {"out": side} for side in sides)
    outputs = [
        Observed(Pair("output", name, name, op), _tensor(expected[name]), _tensor(found[name]))
        for name in expected
    ]
    ours, theirs = map(stages, recipes)
    ends = [Observed(Pair("stage", n, n), ours[i], theirs[i]) for n, i in (("in", 0), ("fed", -1))]
    return Inspection(Sample(0, PHOTOGRAPH), ends, outputs, [])


def task_of(reference, names=(), metadata=None, choice=None, **options):
    return choose_task(inspection(reference, **options), names, metadata, choice)


def read(reference, candidate=None, names=(), metadata=None, choice=None, **options):
    seen = inspection(reference, candidate, **options)
    return choose_task(seen, names, metadata, choice).read(seen)


def table(*rows):
    """Rows of left, top, right, bottom, score and class, as a model with NMS inside gives them."""
    return np.array(rows, np.float32).reshape(1, -1, 6)


def _tensor(array):
    array = np.asarray(array)
    return Tensor(array.astype(np.float32) if array.dtype == np.float64 else array)
