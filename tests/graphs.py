"""Tiny ONNX models for tests, and ONNX Runtime's quantizer applied to them."""

import logging
import tempfile
from pathlib import Path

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
        with tempfile.TemporaryDirectory() as folder:
            # The quantizer writes files beside the one that it reads.
            copy = saved(onnx.load(source), Path(folder, "float.onnx"))
            quantize_static(copy, path, Reader(), **options)
    finally:
        logging.disable(logging.NOTSET)
    return path


def _type(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def requantized(net, x, scale, zero_point=None, name=None, **attributes):
    """A QuantizeLinear and its DequantizeLinear. The zero point, int8 by default, sets the type."""
    zero_point = np.zeros(np.shape(scale), np.int8) if zero_point is None else zero_point
    parameters = net.constant(np.asarray(scale, np.float32)), net.constant(zero_point)
    codes = net.node("QuantizeLinear", x, *parameters, name=name and f"{name}_codes", **attributes)
    return net.node("DequantizeLinear", codes, *parameters, name=name, **attributes)


def transformer(seed=0, blocks=2, opset=21):
    """A vision transformer whose attention reads its sizes from Shape nodes, as exports do."""
    net = Net(seed, opset)

    def linear(x, before, after, name):
        weight = net.constant(net.normal(before, after, deviation=before**-0.5), f"{name}.weight")
        bias = net.constant(net.normal(after, deviation=0.1), f"{name}.bias")
        return net.node("Add", bias, net.node("MatMul", x, weight, name=f"{name}_sum"), name=name)

    def norm(x):
        return net.node("LayerNormalization", x, 1 + net.normal(32) / 8, net.normal(32) / 8)

    def reshaped(x, *rest):
        leading = net.node("Slice", net.node("Shape", x), np.int64([0]), np.int64([2]))
        return net.node("Reshape", x, net.node("Concat", leading, np.int64(rest), axis=0))

    x = reshaped(net.conv(net.input(), 3, 32, "patches", stride=4), -1)
    x = net.node("Add", net.node("Transpose", x, perm=[0, 2, 1]), net.normal(1, 16, 32) / 4)
    for block in range(blocks):
        normed = norm(x)
        query, key, value = (
            net.node("Transpose", reshaped(linear(normed, 32, 32, f"{name}{block}"), 4, 8), perm=to)
            for name, to in (("q", [0, 2, 1, 3]), ("k", [0, 2, 3, 1]), ("v", [0, 2, 1, 3]))
        )
        scores = net.node("Mul", net.node("MatMul", query, key), np.float32(8**-0.5))
        mixed = net.node("MatMul", net.node("Softmax", scores), value)
        mixed = reshaped(net.node("Transpose", mixed, perm=[0, 2, 1, 3]), 32)
        x = net.node("Add", x, linear(mixed, 32, 32, f"project{block}"))
        hidden = linear(norm(x), 32, 64, f"up{block}")
        gate = net.node("Erf", net.node("Div", hidden, np.float32(2**0.5)))
        hidden = net.node("Mul", hidden, net.node("Add", gate, np.float32(1)))
        x = net.node("Add", x, linear(hidden, 64, 32, f"down{block}"))
    pooled = net.node("ReduceMean", x, np.int64([1]), keepdims=0, name="pooled")
    return net.model(linear(pooled, 32, 10, "logits"))


def disguised(model, seed=0):
    """The model with every name replaced and its nodes shuffled, and the old name of each new."""
    model = onnx.ModelProto.FromString(model.SerializeToString())
    graph, random = model.graph, np.random.default_rng(seed)
    values = [*graph.input, *graph.output, *graph.value_info, *graph.initializer]
    names = sorted({v.name for v in values} | {n for node in graph.node for n in node.output})
    new = {"": ""} | {
        name: f"t{i}" for name, i in zip(names, random.permutation(len(names)), strict=True)
    }
    for value in values:
        value.name = new[value.name]
    nodes = [
        onnx.NodeProto(
            op_type=node.op_type,
            domain=node.domain,
            attribute=node.attribute,
            input=[new[name] for name in node.input],
            output=[new[name] for name in node.output],
        )
        for node in graph.node
    ]
    del graph.node[:]
    graph.node.extend(nodes[index] for index in random.permutation(len(nodes)))
    return model, {after: before for before, after in new.items()}
