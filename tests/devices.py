"""A pretend board: the small classifier's tensors, written as vendors' tools write them."""

import struct

import numpy as np
from onnx.reference import ReferenceEvaluator

from tests import graphs

SHAPE = (1, 3, 12, 16)
MODEL = graphs.classifier(shape=SHAPE)
PICTURES = graphs.pictures(3, SHAPE[2:])
_EVALUATOR = ReferenceEvaluator(MODEL)
NAMES = ["image", *(node.output[0] for node in MODEL.graph.node)]


def tensors(picture):
    found = _EVALUATOR.run(None, {"image": graphs.as_unit_input(picture)}, intermediate=True)
    return {name: found[name] for name in NAMES}


TENSORS = [tensors(picture) for picture in PICTURES]
SCALES = {n: np.float32(max(np.abs(each[n]).max() for each in TENSORS) / 127) for n in NAMES}


def tensorrt_cache(path, scales=SCALES):
    lines = [f"{name}: {struct.pack('>f', scale).hex()}" for name, scale in scales.items()]
    path.write_text("\n".join(["TRT-8600-EntropyCalibration2", *lines, ""]))
    return path


def folders(root, runs):
    """A folder of .npy files for each run."""
    for index, arrays in enumerate(runs):
        (folder := root / f"run{index * 5}").mkdir(parents=True)
        for name, array in arrays.items():
            np.save(folder / f"{name}.npy", array)
    return root


def noisy(array, decibels, seed=0):
    deviation = np.sqrt(np.mean(array**2)) * 10 ** (-decibels / 20)
    return (array + np.random.default_rng(seed).normal(0, deviation, array.shape)).astype("f4")


def sqnr_db(expected, found):
    expected, found = np.float64(expected), np.float64(found)
    return 10 * np.log10(np.sum(expected**2) / np.sum((expected - found) ** 2))
