"""Tiny ONNX models for tests, and ONNX Runtime's quantizer applied to them."""

import logging

import numpy as np
import onnx
from onnx import helper, numpy_helper


class Net:
    """Builds a graph a node at a time. Arrays among a node's inputs become initializers."""

    def __init__(self, seed=0, opset=21):
        self.random = np.random.default_rng(seed)
        self.opset = opset
        self.nodes, self.inputs, self.initializers = [], [], []

    def input(self, name="image", shape=(1, 3, 16, 16), dtype="float32"):
        self.inputs.append(helper.make_tensor_value_info(name, _type(dtype), shape))
        return name

    def constant(self, array, name=None):
        name = name or f"constant{len(self.initializers)}"
        self.initializers.append(numpy_helper.from_array(np.asarray(array), name))
        return name

    def node(self, op, *inputs, name=None, **attributes):
        name = name or f"{op.lower()}{len(self.nodes)}"
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        self.nodes.append(helper.make_node(op, names, [name], f"{name}_node", **attributes))
        return name

    def normal(self, *shape, deviation=1.0):
        return self.random.normal(0, deviation, shape).astype(np.float32)

    def conv(self, x, before, after, name=None, size=3, stride=1, group=1):
        name = name or f"conv{len(self.nodes)}"
        fan_in = before // group * size * size
        weight = self.normal(after, before // group, size, size, deviation=(2 / fan_in) ** 0.5)
        operands = (
            self.constant(weight, f"{name}.weight"),
            self.constant(self.normal(after, deviation=0.1), f"{name}.bias"),
        )
        geometry = {"pads": [size // 2] * 4, "strides": [stride] * 2, "kernel_shape": [size] * 2}
        return self.node("Conv", x, *operands, name=name, group=group, **geometry)

    def model(self, *outputs):
        values = [onnx.ValueInfoProto(name=name) for name in outputs]
        graph = helper.make_graph(self.nodes, "net", self.inputs, values, self.initializers)
        opsets = [helper.make_opsetid("", self.opset)]
        model = helper.make_model(graph, ir_version=10, opset_imports=opsets)
        return onnx.shape_inference.infer_shapes(model)


def classifier(seed=0, shape=(1, 3, 16, 16), opset=21):
    """Conv and Relu layers, a residual Add, a depthwise Conv and ten logits."""
    net = Net(seed, opset)
    stem = net.node("Relu", net.conv(net.input(shape=shape), 3, 8, "stem"), name="stem_relu")
    inner = net.node("Relu", net.conv(stem, 8, 8, "inner"), name="inner_relu")
    joined = net.node("Add", net.conv(inner, 8, 8, "depthwise", group=8), stem, name="joined")
    pooled = net.node("GlobalAveragePool", net.conv(joined, 8, 16, "head", stride=2), name="pooled")
    flat = net.node("Flatten", pooled, name="flat")
    weight, bias = (
        net.constant(net.normal(10, 16), "fc.weight"),
        net.constant(net.normal(10), "fc.bias"),
    )
    return net.model(net.node("Gemm", flat, weight, bias, name="logits", transB=1))


def pictures(count=4, size=(16, 16), seed=0):
    """Random uint8 HWC images."""
    return list(np.random.default_rng(seed).integers(0, 256, (count, *size, 3), np.uint8))


def as_unit_input(picture):
    """What the `unit` recipe makes of a picture that already has the model's size."""
    return (picture.astype(np.float32) / 255).transpose(2, 0, 1)[None].copy()


def saved(model, path):
    onnx.save(model, path)
    return path


def quantized(source, path, feeds, **options):
    """`quantize_static` of the model file `source`, calibrated on these feeds."""
    from onnxruntime.quantization import CalibrationDataReader, quantize_static

    class Reader(CalibrationDataReader):
        rest = iter(feeds)

        def get_next(self):
            return next(self.rest, None)

    logging.disable(logging.WARNING)
    try:
        quantize_static(onnx.load(source), path, Reader(), **options)
    finally:
        logging.disable(logging.NOTSET)
    return path


def _type(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
