"""Quantizing the layers in order, each against what the quantized layers before it give."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from quantscope.compare.streaming import worker_count
from quantscope.graph.model import Model
from quantscope.kernels.quantize import dequantize, quantize
from quantscope.repair.fix.layers import Layer
from quantscope.repair.fix.prepare import with_arrays
from quantscope.repair.fix.rounding import Limits, fit_matrix, least_scales
from quantscope.repair.fix.sites import Site, rounding_by
from quantscope.repair.fix.steps import Program, Step, Values, Work
from quantscope.repair.fix.survey import along, by_channel
from quantscope.tensors import Quantization

_MOST_ROWS, _MOST_ELEMENTS = 4096, 2**23
_DEPTHWISE_ROWS = 512


@dataclass(frozen=True)
class Fitted:
    """A layer's weights as int8 codes, and its corrected bias if it has one."""

    codes: np.ndarray
    quantization: Quantization
    bias: np.ndarray | None

    def arrays(self, layer: Layer) -> dict[str, np.ndarray]:
        """As floats, by the names of the layer's initializers."""
        weight = {layer.weight: dequantize(self.codes, self.quantization)}
        return weight if self.bias is None else weight | {layer.bias: self.bias}


def fit_layers(
    program: Program,
    layers: Sequence[Layer],
    sites: Sequence[Site],
    feeds: Sequence[Values],
    work: Work,
    largest_code: int = 127,
) -> dict[str, Fitted]:
    """By each layer's result. All images advance together, in float and quantized side by side."""
    model, by_result = program.model, {layer.result: layer for layer in layers if layer.weight}
    site_at = {name: site for site in sites for name in site.tensors}
    rounded = rounding_by(sites)
    exact, given = [dict(fed) for fed in feeds], [rounded(fed) for fed in feeds]
    fitted = {}
    for index in work.counting("Fitting the layers", range(len(program.steps))):
        step = program.steps[index]
        expected = _run(step, exact, work)
        if layer := by_result.get(step.outputs[0]):
            fit = _fit(model, layer, exact, given, site_at.get(layer.node.input[0]), largest_code)
            found = _run(Step(with_arrays(model, fit.arrays(layer)), step.nodes), given, work)
            fitted[layer.result] = _with_bias_corrected(fit, layer, expected, found)
        else:
            found = _run(step, given, work)
        for side, made in ((exact, expected), (given, map(rounded, found))):
            for values, new in zip(side, made, strict=True):
                values.update(new)
                for name in program.spent[index]:
                    del values[name]
    return fitted


def _run(step: Step, images: Sequence[Values], work: Work) -> list[Values]:
    each = -(-len(images) // worker_count())
    parts = [images[start : start + each] for start in range(0, len(images), each)]
    runs = work.map("", lambda part: [step.run(values, work.cancel) for values in part], parts)
    return [made for part in runs for made in part]


def _fit(
    model: Model,
    layer: Layer,
    exact: Sequence[Values],
    given: Sequence[Values],
    site: Site | None,
    largest_code: int,
) -> Fitted:
    weight = model.array(model.initializers[layer.weight])
    bias = model.array(model.initializers[layer.bias]) if layer.bias else None
    if not layer.is_matrix:
        scales = np.abs(by_channel(weight, 1)).max(axis=1) / 127
        quantization = Quantization.of(np.maximum(scales, 1e-12), 0, "int8", 1)
        return Fitted(quantize(weight, quantization), quantization, bias)
    matrix = layer.as_matrix(weight)
    flat = matrix.reshape(layer.groups, -1, matrix.shape[-1])
    least: np.ndarray = np.zeros(())
    if site and bias is not None:
        least = least_scales(bias, float(site.quantization.scale)).reshape(layer.groups, 1, -1)
    most = _DEPTHWISE_ROWS if layer.is_depthwise else _MOST_ROWS
    most = min(most, max(_MOST_ELEMENTS // flat[..., 0].size, 1024))
    exact_rows, given_rows = _rows(layer, exact, given, -(-most // len(exact)))
    # Depthwise kernels widen before they add, and a layer that reads floats multiplies floats.
    limits = Limits(largest_code, paired=site is not None and not layer.is_depthwise)
    codes, scales = fit_matrix(flat, exact_rows, given_rows, least, limits)
    quantization = Quantization.of(scales.ravel(), 0, "int8", layer.weight_axis)
    return Fitted(layer.as_weight(codes.reshape(matrix.shape)), quantization, bias)


def _rows(
    layer: Layer, exact: Sequence[Values], given: Sequence[Values], each: int
) -> list[np.ndarray]:
    name = layer.node.input[0]
    usable = _alike(exact, given, name)
    sides = []
    for side in (exact, given) if usable else (exact, exact):
        images = usable or range(len(side))
        rows = np.concatenate([layer.rows(side[i][name], each, i) for i in images], axis=1)
        if layer.bias and rows.size:
            # The bias takes care of the mean.
            rows -= rows.mean(axis=1, keepdims=True)
        sides.append(rows)
    return sides


def _alike(exact: Sequence[Mapping], given: Sequence[Mapping], name: str) -> list[int]:
    """The images on which both models have as much of this tensor. After NMS they may not."""
    return [i for i, values in enumerate(exact) if values[name].shape == given[i][name].shape]


def _with_bias_corrected(
    fit: Fitted, layer: Layer, expected: Sequence[Values], found: Sequence[Values]
) -> Fitted:
    """Move each channel's mean to the float model's, in `found` too."""
    name, axis = layer.result, layer.result_axis
    images = [i for i in _alike(expected, found, name) if found[i][name].size]
    if fit.bias is None or not images:
        return fit
    means = [
        np.mean([by_channel(side[i][name], axis).mean(axis=1) for i in images], 0, np.float64)
        for side in (expected, found)
    ]
    shift = np.asarray(means[0] - means[1], np.float32)
    for values in found:
        values[name] += along(shift, axis, values[name].ndim)
    return replace(fit, bias=fit.bias + shift)
