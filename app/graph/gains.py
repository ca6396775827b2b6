"""The record, in a model's metadata, of tensors whose channels were rescaled on purpose."""

import json
from collections import defaultdict
from collections.abc import Mapping

import numpy as np
from onnx import helper

from quantscope.errors import ModelError
from quantscope.graph.model import Model

GAINS_KEY = "quantscope.gains"


def with_gains_recorded(model: Model, gains: Mapping[str, np.ndarray]) -> Model:
    """Say which tensors no longer hold the original's values, and by what factors they differ."""
    sharing = defaultdict(list)
    for name, own in gains.items():
        if name in model.producers:
            sharing[own.shape, tuple(float(f"{gain:.6g}") for gain in own.flat)].append(name)
    entries = [{"tensors": names, "shape": s, "gains": own} for (s, own), names in sharing.items()]
    recorded = model.draft()
    if entries:
        text = json.dumps({"version": 1, "entries": entries}, separators=(",", ":"))
        helper.set_model_props(recorded.skeleton, model.metadata | {GAINS_KEY: text})
    return recorded


def gains_over(candidate: Model, reference: Model) -> dict[str, np.ndarray]:
    """The candidate's factors by tensor. There are none if the reference has the same."""
    text = candidate.metadata.get(GAINS_KEY)
    if text is None or text == reference.metadata.get(GAINS_KEY):
        return {}
    try:
        return {
            name: np.array(entry["gains"], np.float32).reshape(entry["shape"])
            for entry in json.loads(text)["entries"]
            for name in entry["tensors"]
        }
    except (ValueError, KeyError, TypeError, RecursionError) as cause:
        raise ModelError(
            f"{candidate.name}: its metadata '{GAINS_KEY}' is damaged. Run `quantscope fix` again."
        ) from cause
