"""The QDQ model, from the float one and what was decided for it."""

from collections.abc import Mapping, Sequence

import numpy as np
from onnx import NodeProto

from quantscope.graph.model import Model
from quantscope.graph.shields import shield_faulty_rewrites
from quantscope.graph.surgery import Surgery
from quantscope.kernels.quantize import quantize
from quantscope.repair.fix.fitting import Fitted
from quantscope.repair.fix.layers import Layer
from quantscope.repair.fix.sites import Site, clamp_of
from quantscope.tensors import Quantization


def as_qdq(
    model: Model, layers: Sequence[Layer], sites: Sequence[Site], fitted: Mapping[str, Fitted]
) -> Model:
    """`model` already has the fitted biases. The graph's inputs and outputs stay float."""
    surgery = Surgery(model)
    site_at = {name: site for site in sites for name in site.tensors}
    for layer in layers:
        node = surgery.origin(layer.node.output[0])
        if fit := fitted.get(layer.result):
            _set_codes(surgery, node, 1, fit.codes, fit.quantization)
            site = site_at.get(layer.node.input[0])
            # TensorRT takes its biases in float.
            if site and not site.symmetric and fit.bias is not None and _adds_in_int32(layer):
                _set_bias(surgery, node, fit, site)
        else:
            _set_other_constants(surgery, node)
    for site in sites:
        parameters = _parameters(surgery, site.name, site.quantization)
        for name in (*_before_clamps(model, site), *site.tensors):
            readers = list(surgery.consumers[name])
            codes = surgery.add(
                "QuantizeLinear", [name, *parameters], surgery.fresh(f"{name}_codes")
            )
            real = surgery.fresh(f"{name}_dequantized")
            surgery.add("DequantizeLinear", [codes, *parameters], real)
            for reader in readers:
                surgery.redirect(reader, name, real)
    shield_faulty_rewrites(surgery)
    return surgery.finished()


def _adds_in_int32(layer: Layer) -> bool:
    return layer.node.op_type in ("Conv", "Gemm")


def _parameters(surgery: Surgery, name: str, quantization: Quantization) -> list[str]:
    scale = surgery.store(f"{name}_scale", quantization.scale)
    zero_point = quantization.zero_point.astype(quantization.storage)
    if quantization.dtype == "int32":
        return [scale]
    return [scale, surgery.store(f"{name}_zero_point", zero_point)]


def _set_codes(
    surgery: Surgery, node: NodeProto, position: int, codes: np.ndarray, quantization: Quantization
) -> None:
    name = node.input[position]
    inputs = [surgery.store(f"{name}_quantized", codes), *_parameters(surgery, name, quantization)]
    axis = {} if quantization.per_tensor else {"axis": quantization.axis}
    real = surgery.add("DequantizeLinear", inputs, surgery.fresh(f"{name}_dequantized"), **axis)
    with surgery.changing(node):
        node.input[position] = real


def _set_bias(surgery: Surgery, node: NodeProto, fit: Fitted, site: Site) -> None:
    quantization = Quantization.of(fit.quantization.scale * site.quantization.scale, 0, "int32", 0)
    codes = np.rint(np.asarray(fit.bias, float) / quantization.scale).clip(*quantization.code_range)
    _set_codes(surgery, node, 2, codes.astype(np.int32), quantization)


def _set_other_constants(surgery: Surgery, node: NodeProto) -> None:
    """A constant on the left of a product, or a stack of matrices: one scale, and 7 bits."""
    for position, name in enumerate(node.input[:2]):
        if (array := surgery.model.constant(name)) is not None:
            quantization = Quantization.of(np.abs(array).max(initial=0) / 64 or 1, 0, "int8")
            _set_codes(surgery, node, position, quantize(array, quantization), quantization)


def _before_clamps(model: Model, site: Site) -> list[str]:
    """A runtime fuses a Conv with its Relu and quantizer only if the quantizer clamps as much.

    Where it does not, the same quantizer goes before the Relu too, which changes no value.
    """
    names = []
    low, high = site.quantization.real_range
    for name in () if site.symmetric else site.tensors:
        node = model.producers.get(name)
        clamp = clamp_of(model, node)
        if node and clamp and (low < clamp[0] or high > clamp[1] + 1e-6):
            source = model.producers.get(node.input[0])
            if source and source.op_type == "Conv" and len(model.consumers[node.input[0]]) == 1:
                names.append(node.input[0])
    return names
