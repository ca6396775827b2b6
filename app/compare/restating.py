"""Giving the reference the rewrites that a float model went through before it was quantized.

They change no result, but they make tensors that the reference as given has no answer to.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from onnx import numpy_helper

from quantscope.compare.matching import Matching, Twins
from quantscope.graph.flow import Flow, Op, Value
from quantscope.graph.model import Model, attribute, nodes_in
from quantscope.graph.operators import is_quantized
from quantscope.graph.save import fits_one_file
from quantscope.graph.surgery import Surgery
from quantscope.graph.weights import read_constant, weight_channel_axis
from quantscope.kernels.quantize import real_values
from quantscope.runtimes.optimising import preprocessed

# A few strays, such as a change of layout, do not repay loading the reference once more.
_FEW_STRAYS = 0.04
# Four bits a weight stay well inside this.
_ROUNDING = 0.3
_ADDED = "added by quantscope, to answer to the candidate"


def restated(matching: Matching, inputs: Mapping[str, str]) -> tuple[Matching, list[str]]:
    """The matching with the reference in the candidate's form, and a note on each change."""
    notes = []

    def matched_with(model: Model) -> Matching:
        return Matching(Flow(model), matching.candidate, inputs)

    model = matching.reference.model
    if is_quantized(model):
        return matching, []
    strays = len(matching.strays)
    if strays > _FEW_STRAYS * len(matching.candidate.values) and fits_one_file(model):
        simpler = preprocessed(model)
        if set(inputs.values()) <= Flow(simpler).by_name.keys():
            trial = matched_with(simpler)
            if 2 * len(trial.strays) < strays:
                matching = matched_with(_with_first_names(trial, matching))
                notes.append(
                    "The candidate's graph was optimised, so the reference's was too. Tensors "
                    "that this adds have the names that ONNX Runtime gives them."
                )
    smoothed, layers = _smoothed(matching)
    if layers:
        matching = matched_with(smoothed)
        notes.append(
            f"The candidate moves a factor from the weights of {layers} "
            f"layer{'s' * (layers > 1)} to the input, which changes no result. The reference is "
            "given the same factor, in the tensors whose names end in _smoothed."
        )
    return matching, notes


def is_added(op: Op) -> bool:
    """Whether this step of the reference only copies the candidate's factors."""
    return op.node.doc_string == _ADDED


def _with_first_names(trial: Matching, first: Matching) -> Model:
    """The optimised reference, in which a value that paired before keeps the name that it had."""
    before, draft = first.reference.model, trial.reference.model.draft()
    renames = {
        value.name: first.values[found].name
        for found, value in trial.values.items()
        if found in first.values and value.producer and value.name not in before.producers
    }
    lost = {old: new for new, old in renames.items() if old not in trial.reference.model.producers}
    names = {new: old for old, new in lost.items()}
    for node in nodes_in(draft.graph.node):
        for edges in (node.input, node.output):
            edges[:] = [names.get(name, name) for name in edges]
    del draft.graph.value_info[:]
    return draft


def _smoothed(matching: Matching) -> tuple[Model, int]:
    """The reference with the candidate's factors, and the number of layers that have them."""
    reference = matching.reference.model
    layers = [twins for twins in matching.twins if twins.candidate.inputs[0] in matching.scaled]
    if not layers:
        return reference, 0
    surgery, replaced, count = Surgery(reference), {}, 0
    products: dict[Value, str] = {}
    for twins in layers:
        product = twins.candidate.inputs[0]
        factors = _factors(matching.candidate.model, product)
        weight = None if factors is None else _making_up_for(factors, twins, matching)
        if weight is None:
            continue
        node = surgery.origin(twins.reference.node.output[0])
        source, name = node.input[:2]
        if product not in products:
            stored = surgery.store(f"{source}_factors", factors)
            products[product] = surgery.add(
                "Mul", [source, stored], surgery.fresh(f"{source}_smoothed")
            )
            surgery.producers[products[product]].doc_string = _ADDED
        if name in reference.initializers and len(reference.consumers[name]) == 1:
            replaced[name] = numpy_helper.from_array(weight, name)
        else:
            name = surgery.store(f"{name}_smoothed", weight)
        with surgery.changing(node):
            node.input[:2] = products[product], name
        count += 1
    model = surgery.finished()
    return replace(model, initializers=model.initializers | replaced), count


def _factors(model: Model, product: Value) -> np.ndarray | None:
    assert product.producer is not None
    stored = model.constant(product.producer.constants[0].name)
    if stored is None or stored.dtype.kind != "f" or not np.all(np.isfinite(stored) & (stored > 0)):
        return None
    return stored.astype(np.float32)


def _making_up_for(factors: np.ndarray, twins: Twins, matching: Matching) -> np.ndarray | None:
    """The reference's weight over the factors, if that is what the candidate's was rounded from.

    Otherwise the product is a true difference between the models, and has to show as one.
    """
    layer = twins.reference
    if layer.kind not in ("Conv", "MatMul") or attribute(layer.node, "transA", 0):
        return None
    weight = matching.reference.model.constant(layer.node.input[1])
    found = read_constant(matching.candidate.model, twins.candidate, 0)
    if weight is None or found is None or weight.dtype != np.float32 or weight.ndim < 2:
        return None
    axis = weight_channel_axis(layer, weight.ndim)
    original = np.moveaxis(weight, axis, 0)
    along_inputs = (original.shape[1], *[1] * (weight.ndim - 2))
    fits = factors.size == along_inputs[0] and factors.shape[1 - weight.ndim :] == along_inputs
    if original.shape != found.shape or not (fits or factors.size == 1):
        return None
    divided = original / factors.reshape(-1, *along_inputs[1:])
    left, before = (np.linalg.norm(real_values(found) - each) for each in (divided, original))
    if left >= min(before, _ROUNDING * np.linalg.norm(divided)):
        return None
    return np.moveaxis(divided, 0, axis)
