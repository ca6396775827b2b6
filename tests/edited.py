"""Small comparisons to edit, and what ONNX Runtime alone makes of their exports."""

import numpy as np
import onnx
import onnxruntime
from onnxruntime.quantization import QuantFormat, QuantType

from quantscope import Comparison, Edit, RangeStudy, real_values
from quantscope.tensors import Quantization
from tests.graphs import Net, as_unit_input, pictures, quantized, saved

PICTURES = pictures()
FEEDS = {"image": as_unit_input(PICTURES[0])}
# With 7-bit weights no processor's kernels saturate, so the file alone decides the result.
FORMATS = {
    "qdq": {"reduce_range": True},
    "per-channel": {"reduce_range": True, "per_channel": True},
    "symmetric": {"reduce_range": True, "extra_options": {"ActivationSymmetric": True}},
    "qoperator": {
        "reduce_range": True,
        "quant_format": QuantFormat.QOperator,
        "activation_type": QuantType.QUInt8,
    },
}


def compared(model, folder, form, **options):
    """A float model beside itself, or beside its quantization in one of `FORMATS`."""
    reference = saved(model, folder / "float.onnx")
    if form == "float":
        return Comparison(reference, recipe="unit")
    feeds = [{"image": as_unit_input(picture)} for picture in PICTURES]
    candidate = quantized(reference, folder / "int8.onnx", feeds, **FORMATS[form] | options)
    return Comparison(reference, candidate, recipe="unit")


def exported(comparison, folder):
    comparison.export(folder / "edited.onnx")
    onnx.checker.check_model(folder / "edited.onnx", full_check=True)
    return onnx.load(folder / "edited.onnx")


def by_default(model, feeds=FEEDS):
    """The outputs under ONNX Runtime's default settings."""
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), providers=["CPUExecutionProvider"]
    )
    return session.run(None, feeds)


def weights_of(comparison):
    observed = filter(None, map(comparison.weights.observe, comparison.weights.pairs))
    return {each.pair.reference: each for each in observed}


def fitting_edit(observed, dtype, symmetric=False, per_channel=False):
    """An edit whose range holds the tensor. A weight in int8 gets 7 bits."""
    name, values = observed.pair.reference, real_values(observed.reference)
    if dtype.startswith("float"):
        return Edit(name, dtype)
    if observed.pair.kind != "weight":
        return Edit.of(name, RangeStudy(values).suggest("min-max", dtype, symmetric))
    peaks = np.abs(values.reshape(len(values) if per_channel and values.ndim else 1, -1)).max(1)
    steps = {"4": 7, "8": 63, "6": 32767}[dtype[-1]]
    middle = 2 ** (int(dtype.lstrip("uint")) - 1) if dtype[0] == "u" else 0
    return Edit.of(name, Quantization.of(peaks / steps, middle, dtype, 0))


def branching(opset=13):
    """Every kind of operator that has a QLinear form, a Clip, moved integers and two outputs."""
    net = Net(3, opset)
    window = {"kernel_shape": [2, 2], "strides": [2, 2]}
    x = net.node("Clip", net.conv(net.input(), 3, 8, "a"), np.float32(0), np.float32(1), name="a1")
    pool = net.node("MaxPool", x, name="pool", **window)
    leaky = net.node("LeakyRelu", net.conv(pool, 8, 8, "b"), name="leaky")
    gate = net.node("Sigmoid", net.conv(pool, 8, 8, "c"), name="gate")
    x = net.node("Concat", net.node("Mul", leaky, gate, name="gated"), pool, axis=1, name="both")
    x = net.node("Transpose", net.node("AveragePool", x, name="mean", **window), perm=[0, 2, 3, 1])
    x = net.node("Reshape", x, np.int64([16, 16]), name="rows")
    x = net.node("MatMul", x, net.constant(net.normal(16, 12) / 4, "fc.weight"), name="product")
    x = net.node("Add", x, net.constant(net.normal(12), "fc.bias"), name="scores")
    return net.model(net.node("Softmax", x, axis=1, name="shares"), gate)
