"""A TFLite graph described in ONNX's terms, so that one walk pairs models of either format.

The outline is read and never run. Its activations keep TFLite's order of axes.
"""

import math
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from onnx import GraphProto, ModelProto, TensorProto, helper, numpy_helper

from quantscope.graph.model import Model
from quantscope.runtimes.source import UNSTORED

_OPERATORS = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}
_TYPES = {code: name.lower() for name, code in vars(schema.TensorType).items() if name.isupper()}
_INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
_NUMERIC = ("bool", "float16", "float32", "float64", *_INTEGERS)

# Any other operator keeps TFLite's name, and so pairs with TFLite alone. That is meant for those
# that cut or join by position, whose elements come in another order than they do in ONNX.
_IN_ONNX = {
    "CONV_2D": "Conv",
    "DEPTHWISE_CONV_2D": "Conv",
    "TRANSPOSE_CONV": "ConvTranspose",
    "FULLY_CONNECTED": "Gemm",
    "AVERAGE_POOL_2D": "AveragePool",
    "MAX_POOL_2D": "MaxPool",
    "MEAN": "ReduceMean",
    "CONCATENATION": "Concat",
    "LOGISTIC": "Sigmoid",
    "HARD_SWISH": "HardSwish",
    "LEAKY_RELU": "LeakyRelu",
    "PRELU": "PRelu",
    "RESIZE_BILINEAR": "Resize",
    "RESIZE_NEAREST_NEIGHBOR": "Resize",
    "QUANTIZE": "Identity",
    "DEQUANTIZE": "Identity",
    **{name.upper(): name for name in ("Add", "Sub", "Mul", "Div", "Tanh", "Softmax", "Pad")},
    **{name.upper(): name for name in ("Relu", "Shape", "Transpose")},
}
_WEIGHT_ORDERS = {
    "CONV_2D": [0, 3, 1, 2],
    "DEPTHWISE_CONV_2D": [3, 0, 1, 2],
    "TRANSPOSE_CONV": [3, 0, 1, 2],
}
_CLIPS = {"RELU6": (0.0, 6.0), "RELU_N1_TO_1": (-1.0, 1.0), "RELU_0_TO_1": (0.0, 1.0)}
_FUSED = {1: "RELU", 2: "RELU_N1_TO_1", 3: "RELU6", 4: "TANH"}
# LiteRT counts a tensor's elements in 32 bits.
_MOST_ELEMENTS = 2**31 - 1
_ON_PICTURES = ("Conv", "ConvTranspose", "AveragePool", "MaxPool", "Resize")


class Outline:
    """`indices` are the interpreter's, by tensor name. `layouts` has those of rank 4 it knows."""

    def __init__(self, content: bytes, path: Path) -> None:
        self._content, self._file = content, schema.ModelT.InitFromPackedBuf(content, 0)
        graph = self._file.subgraphs[0]
        self._tensors = graph.tensors
        made = [*graph.inputs, *(i for op in graph.operators or [] for i in op.outputs)]
        self._names = _short_names(self._tensors, made)
        for index in self._names:
            self._check(index)
        self.indices = {self._names[index]: int(index) for index in made}
        self.dtypes = {name: self._dtype(index) for name, index in self.indices.items()}
        self.layouts: dict[str, str] = {}
        self._graph = GraphProto(name=path.stem)
        self._initializers: dict[str, TensorProto] = {}
        self._real: dict[int, str] = {}
        for index in graph.inputs:
            self._add_input(index)
        for operator in graph.operators or []:
            self._add_operator(operator)
        for index in graph.outputs:
            self._graph.output.add(name=self._names[index])
        skeleton = ModelProto(graph=self._graph, ir_version=10, opset_import=[{"version": 21}])
        self.model = Model(path.name, skeleton, self._initializers, path.absolute())

    def _check(self, index: int) -> None:
        name, shape = self._names[index], self._shape(index)
        if math.prod(map(abs, shape)) > _MOST_ELEMENTS:
            raise ValueError(f"'{name}' has the shape {shape}, past {_MOST_ELEMENTS:,} elements")
        if self._is_quantized(index):
            scale = self._tensors[index].quantization.scale
            if not np.all((scale >= 0) & (scale < 1e30)):
                raise ValueError(f"the scale of '{name}' is negative or not a number")

    def _add_input(self, index: int) -> None:
        name, shape = self._names[index], self._shape(index)
        signature = self._tensors[index].shapeSignature
        # A free size is stored as 1. A free batch stays so, since one image runs at a time.
        free = [] if signature is None else np.flatnonzero(signature < 0).tolist()
        sizes = [None if i and i in free and size == 1 else size for i, size in enumerate(shape)]
        element = helper.np_dtype_to_tensor_dtype(np.dtype(self._dtype(index)))
        self._graph.input.append(helper.make_tensor_value_info(name, element, sizes))
        if len(shape) == 4:
            self.layouts[name] = "NCHW" if shape[1] in (1, 3) and shape[3] > 4 else "NHWC"
        self._read(index)

    def _add_operator(self, operator: Any) -> None:
        code = self._file.operatorCodes[operator.opcodeIndex]
        kind = _OPERATORS.get(max(code.builtinCode, code.deprecatedBuiltinCode), "UNKNOWN")
        given = [int(i) for i in ([] if operator.inputs is None else operator.inputs) if i >= 0]
        if kind == "TRANSPOSE_CONV":
            given = [given[2], given[1], *given[3:]]
        inputs = [self._read(index) for index in given]
        if order := _WEIGHT_ORDERS.get(kind):
            turned = f"{inputs[1]} (for {self._names[operator.outputs[0]]})"
            inputs[1] = self._node("Transpose", [inputs[1]], [turned], perm=order)
        op_type, attributes = self._translated(kind, given, operator.outputs[0])
        outputs = [self._unquantized_name(index) for index in operator.outputs]
        if fused := _FUSED.get(getattr(operator.builtinOptions, "fusedActivationFunction", 0)):
            inner = self._names[operator.outputs[0]] + UNSTORED
            activation, limits = self._translated(fused, given, operator.outputs[0])
            self._node(op_type, inputs, [inner], **attributes)
            self._node(activation, [inner], outputs, **limits)
        else:
            self._node(op_type, inputs, outputs, **attributes)
        for index, real in zip(operator.outputs, outputs, strict=True):
            self._note_layout(index, op_type, given, attributes.get("perm"))
            if real != self._names[index]:
                self._convert("QuantizeLinear", index, real, self._names[index])
                self._read(index)

    def _translated(self, kind: str, inputs: list[int], output: int) -> tuple[str, dict[str, Any]]:
        if kind in _CLIPS:
            return "Clip", dict(zip(("min", "max"), _CLIPS[kind], strict=True))
        if kind == "FULLY_CONNECTED":
            return "Gemm", {"transB": 1}
        operand = self._constant(inputs[1]) if kind in ("TRANSPOSE", "MEAN") else None
        if operand is not None and kind == "TRANSPOSE":
            return "Transpose", {"perm": operand.tolist()}
        if operand is not None and sorted(operand.ravel()) == [1, 2]:
            return "GlobalAveragePool", {}
        if kind == "RESHAPE" and sum(size > 1 for size in self._shape(inputs[0])) <= 1:
            return "Reshape", {}
        if kind == "DEQUANTIZE" and self._dtype(inputs[0]) == "float16":
            return "Cast", {"to": TensorProto.FLOAT}
        return _IN_ONNX.get(kind, kind), {}

    def _note_layout(self, index: int, op_type: str, inputs: list[int], order: Any) -> None:
        known = (self.layouts.get(self._names[given]) for given in inputs)
        layout = "NHWC" if op_type in _ON_PICTURES else next(filter(None, known), "")
        if layout and len(self._shape(index)) == 4 and op_type.upper() != "RESHAPE":
            self.layouts[self._names[index]] = "".join(layout[i] for i in order or range(4))

    def _read(self, index: int) -> str:
        """The name of a tensor's real values."""
        if index not in self._real:
            name = self._real[index] = self._names[index]
            if (array := self._constant(index)) is not None:
                self._initializers[name] = numpy_helper.from_array(array, name)
            if self._is_quantized(index):
                self._real[index] = f"{name} (dequantized)"
                self._convert("DequantizeLinear", index, name, self._real[index])
        return self._real[index]

    def _convert(self, op_type: str, index: int, source: str, target: str) -> None:
        stated, name = self._tensors[index].quantization, self._names[index]
        zero_point = np.zeros(1) if stated.zeroPoint is None else stated.zeroPoint
        parameters = {
            f"{name} (scale)": stated.scale,
            f"{name} (zero point)": zero_point.astype(self._dtype(index)),
        }
        for key, array in parameters.items():
            self._initializers[key] = numpy_helper.from_array(array, key)
        # Old converters give a bias the axis of its layer's weight.
        axis = min(stated.quantizedDimension, len(self._shape(index)) - 1)
        self._node(op_type, [source, *parameters], [target], axis=max(axis, 0))

    def _node(self, op_type: str, inputs: list[str], outputs: list[str], **attributes: Any) -> str:
        self._graph.node.append(helper.make_node(op_type, inputs, outputs, **attributes))
        return outputs[0]

    def _constant(self, index: int) -> np.ndarray | None:
        """None also for packed or sparse weights, which are then not compared."""
        tensor, dtype = self._tensors[index], self._dtype(index)
        buffer = self._file.buffers[tensor.buffer]
        # A model over 2 GB keeps its weights after the flatbuffer.
        outside = memoryview(self._content)[buffer.offset : buffer.offset + buffer.size]
        data = outside if buffer.data is None else buffer.data
        if not len(data) or dtype not in _NUMERIC or tensor.sparsity:
            return None
        return np.frombuffer(data, dtype).reshape(self._shape(index))

    def _unquantized_name(self, index: int) -> str:
        return self._names[index] + " (unrounded)" * self._is_quantized(index)

    def _is_quantized(self, index: int) -> bool:
        stated, dtype = self._tensors[index].quantization, self._dtype(index)
        has_scale = stated is not None and stated.scale is not None and stated.scale.size > 0
        return has_scale and dtype in _INTEGERS

    def _dtype(self, index: int) -> str:
        return _TYPES.get(self._tensors[index].type, "")

    def _shape(self, index: int) -> list[int]:
        shape = self._tensors[index].shape
        return [] if shape is None else shape.tolist()


def _short_names(tensors: list[Any], first: list[int]) -> dict[int, str]:
    """A fused tensor's name lists all that went into it. The last step, which leads, is enough."""
    names: dict[int, str] = {}
    taken = {""}
    for index in dict.fromkeys([*map(int, first), *range(len(tensors))]):
        name = (tensors[index].name or b"").decode(errors="replace").partition(";")[0]
        names[index] = f"{name}#{index}" if name in taken else name
        taken.add(names[index])
    return names
