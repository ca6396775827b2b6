"""One small network, written as ONNX and as TFLite in float and in int8."""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from tests import graphs

_RANDOM = np.random.default_rng(0)
# In ONNX's order of axes. The picture is 8 × 8, so that the first layers have C = H = W.
WEIGHTS = {
    name: _RANDOM.normal(0, deviation, shape).astype(np.float32)
    for name, shape, deviation in [
        ("stem.weight", (8, 3, 3, 3), 0.3),
        ("stem.bias", (8,), 0.1),
        ("depthwise.weight", (8, 1, 3, 3), 0.4),
        ("depthwise.bias", (8,), 0.1),
        ("fc.weight", (5, 512), 0.05),
        ("fc.bias", (5,), 0.1),
    ]
}
SCALES = {"input": 1 / 255, "a": 0.015, "b": 0.04, "c": 0.05, "d": 0.05, "e": 0.04}


def as_onnx():
    net = graphs.Net()
    for name, array in WEIGHTS.items():
        net.constant(array, name)
    x = net.input(shape=(1, 3, 8, 8))
    stem = net.node("Conv", x, "stem.weight", "stem.bias", name="stem", pads=[1] * 4)
    relu = net.node("Relu", stem, name="relu")
    operands = relu, "depthwise.weight", "depthwise.bias"
    depthwise = net.node("Conv", *operands, name="depthwise", pads=[1] * 4, group=8)
    flat = net.node("Flatten", net.node("Add", depthwise, relu, name="joined"), name="flat")
    return net.model(net.node("Gemm", flat, "fc.weight", "fc.bias", name="logits", transB=1))


def as_tflite(path, *, int8=False, float_ends=False, half=False):
    """As converters do, it flattens channels last and reorders the last weight to suit."""
    file = _File(int8, half)
    x = file.activation("input", (1, 8, 8, 3), zero_point=-128)
    first = x
    if float_ends:
        first = file.tensor("real input", np.zeros((1, 8, 8, 3), "f4"), stored=False)
        file.operator("QUANTIZE", [first], x, "QuantizeOptions")
    a = file.activation("a", (1, 8, 8, 8), zero_point=-128, name="a;fused;names")
    b, c = (file.activation(name, (1, 8, 8, 8)) for name in "bc")
    d, e = file.activation("d", (1, 512)), file.activation("e", (1, 5))
    same = {"padding": 0, "strideW": 1, "strideH": 1}
    stem = file.layer("stem", WEIGHTS["stem.weight"].transpose(0, 2, 3, 1), 0, "input")
    file.operator("CONV_2D", [x, *stem], a, "Conv2DOptions", **same, fusedActivationFunction=1)
    taps = file.layer("depthwise", WEIGHTS["depthwise.weight"].transpose(1, 2, 3, 0), 3, "a")
    options = {**same, "depthMultiplier": 1}
    file.operator("DEPTHWISE_CONV_2D", [a, *taps], b, "DepthwiseConv2DOptions", **options)
    file.operator("ADD", [b, a], c, "AddOptions")
    file.operator("RESHAPE", [c, file.tensor("shape", np.int32([1, 512]))], d, "ReshapeOptions")
    weight = WEIGHTS["fc.weight"].reshape(5, 8, 8, 8).transpose(0, 2, 3, 1).reshape(5, 512)
    fc = file.layer("fc", weight, 0, "d")
    file.operator("FULLY_CONNECTED", [d, *fc], e, "FullyConnectedOptions")
    last = file.widened(e, "real output", (1, 5)) if float_ends else e
    file.graph.inputs, file.graph.outputs = [first], [last]
    builder = flatbuffers.Builder()
    builder.Finish(file.model.Pack(builder), b"TFL3")
    path.write_bytes(builder.Output())
    return path


class _File:
    def __init__(self, int8, half):
        self.int8, self.half = int8, half
        self.graph = _made("SubGraph", tensors=[], operators=[])
        parts = {"subgraphs": [self.graph], "buffers": [_made("Buffer")], "operatorCodes": []}
        self.model = _made("Model", version=3, **parts)

    def tensor(self, name, array, scale=None, zero_point=0, axis=0, *, stored=True):
        kind = getattr(schema.TensorType, array.dtype.name.upper())
        tensor = _made("Tensor", name=name, shape=list(array.shape), type=kind)
        if stored:
            tensor.buffer = len(self.model.buffers)
            self.model.buffers.append(_made("Buffer", data=np.frombuffer(array.tobytes(), "u1")))
        if scale is not None:
            scales = np.ravel(scale).tolist()
            stated = {"scale": scales, "zeroPoint": [zero_point] * len(scales)}
            tensor.quantization = _made("QuantizationParameters", **stated, quantizedDimension=axis)
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def activation(self, key, shape, zero_point=0, name=None):
        array, scale = np.zeros(shape, "int8" if self.int8 else "float32"), SCALES[key]
        scale = scale if self.int8 else None
        return self.tensor(name or key, array, scale, zero_point, stored=False)

    def layer(self, name, weight, axis, source):
        bias = WEIGHTS[f"{name}.bias"]
        if self.half:
            stored = self.tensor(f"{name}/w", weight.astype("f2"))
            return self.widened(stored, f"{name}/wide", weight.shape), self.tensor(
                f"{name}/b", bias
            )
        if not self.int8:
            return self.tensor(f"{name}/w", weight), self.tensor(f"{name}/b", bias)
        others = tuple(other for other in range(weight.ndim) if other != axis)
        scale = np.abs(weight).max(axis=others, keepdims=True) / 127
        product = scale.ravel() * SCALES[source]
        return (
            self.tensor(f"{name}/w", np.rint(weight / scale).astype("int8"), scale, axis=axis),
            self.tensor(f"{name}/b", np.rint(bias / product).astype("int32"), product),
        )

    def widened(self, source, name, shape):
        real = self.tensor(name, np.zeros(shape, "f4"), stored=False)
        self.operator("DEQUANTIZE", [source], real, "DequantizeOptions")
        return real

    def operator(self, kind, inputs, output, options, **settings):
        code = getattr(schema.BuiltinOperator, kind)
        codes = self.model.operatorCodes
        operator = _made("Operator", opcodeIndex=len(codes), inputs=inputs, outputs=[output])
        operator.builtinOptionsType = getattr(schema.BuiltinOptions, options)
        operator.builtinOptions = _made(options, **settings)
        codes.append(_made("OperatorCode", builtinCode=code, deprecatedBuiltinCode=code))
        self.graph.operators.append(operator)


def _made(kind, /, **fields):
    made = getattr(schema, f"{kind}T")()
    vars(made).update(fields)
    return made
