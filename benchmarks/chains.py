"""A generated comparison of any number of nodes, pixels and images."""

import os
from pathlib import Path

import numpy as np
import onnx
from PIL import Image

import quantscope
from benchmarks.models import DATA
from quantscope.compare.settings import Settings

PHOTOGRAPH = DATA / "scenes" / "0.jpg"


def chain(folder: Path, nodes: int, side: int = 16, images: int = 2) -> Settings:
    """Convolutions and activations in turn, with their int8 version."""
    (folder := folder / f"{nodes} {side} {images}" / "images").mkdir(parents=True)
    lines = (f"c{n} = Conv(t{n}, w{n}) t{n + 1} = Tanh(c{n})" for n in range(nodes // 2))
    shape = f"float[1, 3, {side}, {side}]"
    model = onnx.parser.parse_model(
        f'<ir_version: 8, opset_import: ["" : 17]> chain ({shape} t0) => ({shape} t{nodes // 2}) '
        f"{{ {' '.join(lines)} }}"
    )
    weights = np.random.default_rng(0).normal(0, 0.02, (nodes // 2, 3, 3)) + 1.1 * np.eye(3)
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(weight.astype(np.float32)[..., None, None], f"w{n}")
        for n, weight in enumerate(weights)
    )
    reference, candidate = folder.with_name("float.onnx"), folder.with_name("int8.onnx")
    onnx.save(model, reference)
    Image.open(PHOTOGRAPH).resize((side, side)).save(first := folder / "0.jpg")
    for number in range(1, images):
        os.link(first, folder / f"{number}.jpg")
    # ONNX Runtime's quantizer takes minutes over thousands of nodes.
    names = [name for node in model.graph.node for name in node.input]
    edits = [quantscope.Edit(name, "int8", 0.01) for name in names]
    quantscope.Comparison(reference, recipe="unit").edited(edits).export(candidate)
    return Settings(reference, candidate, (folder,), "unit")
