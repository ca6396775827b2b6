"""What a comparison should find, worked out with ONNX Runtime and float64 NumPy alone."""

import copy
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

LEVELS = onnxruntime.GraphOptimizationLevel


def session(model, level=LEVELS.ORT_ENABLE_ALL, saving=""):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level, options.optimized_model_filepath = level, saving
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    return onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )


def optimised(model):
    """The graph that an untouched session runs, after all its fusions."""
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder) / "optimised.onnx")
        session(model, saving=path)
        return onnx.load(path)


def every_tensor(model, level=LEVELS.ORT_DISABLE_ALL):
    """A function from feeds to all of the model's tensors, with each node run as it is written."""
    model = copy.deepcopy(model)
    names = [name for node in model.graph.node for name in node.output if name]
    del model.graph.output[:]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    running = session(model, level)
    return lambda feeds: feeds | dict(zip(names, running.run(names, feeds), strict=True))


def as_unsigned(codes):
    return codes if codes.dtype == np.uint8 else (codes.astype(np.int16) + 128).astype(np.uint8)


def places_of(codes, deployed):
    """Where a deployed run holds these 8-bit codes: names, and the order that restores the axes.

    The runtime renames tensors, makes them unsigned and moves their channels last.
    """
    wanted = as_unsigned(codes)
    orders = [tuple(range(codes.ndim)), *([(0, 3, 1, 2)] if codes.ndim == 4 else [])]
    return [
        (name, order)
        for name, array in deployed.items()
        if array.dtype in (np.int8, np.uint8) and array.size == codes.size
        for order in orders
        if array.ndim == codes.ndim and np.array_equal(as_unsigned(array).transpose(order), wanted)
    ]


def figures(reference, candidate, scale=None, limits=None):
    """The metrics of two arrays of real values. `limits` are the candidate's least and greatest."""
    reference, candidate = (np.asarray(side, np.float64) for side in (reference, candidate))
    usable = np.isfinite(reference) & np.isfinite(candidate)
    same = (reference == candidate) | (np.isnan(reference) & np.isnan(candidate))
    x, y = reference[usable], candidate[usable]
    error = y - x
    with np.errstate(all="ignore"):
        sqnr = 10 * np.log10((x @ x) / (error @ error)) if error.any() else np.inf
        found = {
            "sqnr_db": sqnr if (usable | same).all() else np.nan,
            "cosine": (x @ y) / np.sqrt((x @ x) * (y @ y)),
            "max_abs_error": np.abs(error).max(initial=0),
            "mean_abs_error": np.abs(error).sum() / x.size,
            "mean_error": error.sum() / x.size,
            "reference_min": x.min() if x.size else np.nan,
            "reference_max": x.max() if x.size else np.nan,
            "reference_nan": np.isnan(reference).sum(),
            "reference_inf": np.isinf(reference).sum(),
            "candidate_nan": np.isnan(candidate).sum(),
            "candidate_inf": np.isinf(candidate).sum(),
        }
        if scale is not None:
            step, low, high = (np.broadcast_to(a, usable.shape)[usable] for a in (scale, *limits))
            found["rms_error_steps"] = np.sqrt(((error / step) ** 2).sum() / x.size)
            found["max_error_steps"] = np.abs(error / step).max(initial=0)
            found["clipped_share"] = ((x < low - step / 2) | (x > high + step / 2)).sum() / x.size
    return found


def sqnr(reference, candidate):
    return figures(reference, candidate)["sqnr_db"]


def deployed_figures(reference, candidate, all_feeds):
    """Figures over all inputs, by reference name, for an int8 model from `quantize_static`.

    Codes come from the graph that an untouched session runs. Tensors pair by the quantizer's names.
    """
    fused = optimised(candidate)
    expected_of, deployed_of = every_tensor(reference), every_tensor(fused)
    constants = {t.name: onnx.numpy_helper.to_array(t) for t in candidate.graph.initializer}
    quantizers = {
        node.input[0].removesuffix("_QuantizeLinear_Input"): node.input[1:]
        for node in candidate.graph.node
        if node.op_type == "QuantizeLinear"
    }
    totals, places = {name: _Totals() for name in quantizers}, {}
    for feeds in all_feeds:
        expected, deployed = expected_of(feeds), deployed_of(feeds)
        for name, (scale, zero_point) in quantizers.items():
            step, zero = constants[scale], int(constants[zero_point]) + 128
            if name not in places:
                places[name] = _nearest(
                    expected[name], _on_scale(fused, step), deployed, step, zero
                )
            place, order = places[name]
            codes = as_unsigned(deployed[place]).transpose(order)
            ends = np.array(_hard_gate_ends(reference, name), np.float32)
            codes = codes.clip(*(np.rint(ends / step) + zero).clip(0, 255).astype(np.uint8))
            totals[name].add(expected[name].clip(*ends), codes, step, zero)
    return {name: each.figures() for name, each in totals.items()}


def _hard_gate_ends(model, name):
    """Past these, PyTorch's hardswish or hardsigmoid is constant, if it is the only reader."""
    readers = " ".join(node.op_type for node in model.graph.node if name in node.input)
    return {"HardSwish": (-3, np.inf), "HardSigmoid": (-3, 3)}.get(readers, (-np.inf, np.inf))


def _on_scale(model, scale):
    """The tensors that a node writes with this scale, and what other nodes then make of them."""
    names = []
    floats = (t for t in model.graph.initializer if not t.dims)
    scales = {t.name for t in floats if onnx.numpy_helper.to_array(t) == scale}
    for node in model.graph.node:
        quantizes = node.op_type.startswith(("Quantize", "QLinear", "QGemm"))
        if scales & {*node.input[-3:]} if quantizes else node.input[0] in names:
            names.append(node.output[0])
    return names


def _nearest(expected, names, deployed, step, zero):
    """Of the tensors that share a scale, the name and order of axes most like `expected`."""
    arrays = {name: deployed[name] for name in names if deployed[name].dtype in (np.int8, np.uint8)}
    distances = {
        (name, order): np.abs((codes.astype(float) - zero) * step - expected).sum()
        for name, array in arrays.items()
        for order in [tuple(range(array.ndim)), *([(0, 3, 1, 2)] if array.ndim == 4 else [])]
        if (codes := as_unsigned(array).transpose(order)).shape == expected.shape
    }
    return min(distances, key=distances.get)


class _Totals:
    def __init__(self):
        self.sums, self.largest, self.codes = np.zeros(8), 0.0, set()

    def add(self, expected, codes, step, zero):
        x = expected.astype(np.float64).ravel()
        y = ((codes.astype(np.float32) - zero) * step).astype(np.float64).ravel()
        error, self.step = y - x, float(step)
        clipped = (x < (-0.5 - zero) * self.step) | (x > (255.5 - zero) * self.step)
        products = x @ x, y @ y, x @ y, error @ error
        self.sums += [x.size, *products, np.abs(error).sum(), error.sum(), clipped.sum()]
        self.largest = max(self.largest, np.abs(error).max())
        self.codes.update(np.flatnonzero(np.bincount(codes.ravel())))

    def figures(self):
        count, signal, energy, product, noise, absolute, signed, clipped = self.sums
        return {
            "sqnr_db": 10 * np.log10(signal / noise) if noise else np.inf,
            "cosine": product / np.sqrt(signal * energy),
            "max_abs_error": self.largest,
            "mean_abs_error": absolute / count,
            "mean_error": signed / count,
            "rms_error_steps": np.sqrt(noise / count) / self.step,
            "max_error_steps": self.largest / self.step,
            "clipped_share": clipped / count,
            "codes_in_use": len(self.codes),
        }
