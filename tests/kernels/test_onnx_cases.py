"""ONNX's own test cases for its quantizing operators, read as a user's model would be."""

from importlib import import_module

import numpy as np
import pytest

from quantscope.errors import KernelError
from quantscope.kernels.arrays import to_host
from quantscope.kernels.quantize import dequantize, quantize, real_values
from quantscope.tensors import CODE_RANGES, Quantization
from tests.kernels.oracles import assert_same_bits

# A bare GPU machine has no ONNX.
onnx = pytest.importorskip("onnx")

from quantscope.graph.encodings import encoding_of  # noqa: E402
from quantscope.graph.flow import Flow  # noqa: E402
from quantscope.graph.load import load_model  # noqa: E402
from quantscope.graph.operators import operands_of, result_of  # noqa: E402
from quantscope.graph.weights import read_constant  # noqa: E402

OPERATORS = ("QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear")


class Case:
    """One node with its operands stored in the model, and its results."""

    def __init__(self, given):
        self.name, self._model = given.name.removeprefix("test_"), given.model
        self.node = given.model.graph.node[0]
        self.inputs, self.outputs = (
            [onnx.numpy_helper.to_array(a) if isinstance(a, onnx.TensorProto) else a for a in side]
            for side in given.data_sets[0]
        )
        self.quantizing = self.node.op_type != "DequantizeLinear"
        self.dtype = (self.outputs if self.quantizing else self.inputs)[0].dtype.name

    def model(self):
        """Its real values are added to an input, which makes them a layer's weight."""
        nodes, weight = [self.node], self.node.output[0]
        if self.quantizing:
            nodes.append(onnx.helper.make_node("DequantizeLinear", [weight, "one"], ["real"]))
        nodes.append(onnx.helper.make_node("Add", ["image", nodes[-1].output[0]], ["sum"]))
        stored = dict(zip(self.node.input, self.inputs, strict=True), one=np.float32(1))
        image, total = (
            [onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, self.inputs[0].shape)]
            for name in ("image", "sum")
        )
        constants = [onnx.numpy_helper.from_array(np.asarray(a), n) for n, a in stored.items()]
        graph = onnx.helper.make_graph(nodes, self.name, image, total, constants)
        return load_model(onnx.helper.make_model(graph, opset_imports=self._model.opset_import))


def published():
    # Importing a module registers its cases. collect_testcases would build every operator's.
    for operator in OPERATORS:
        import_module(f"onnx.backend.test.case.node.{operator.lower()}")
    given = import_module("onnx.backend.test.case.node")._NodeTestCases
    return [Case(each) for each in given if each.model.graph.node[0].op_type in OPERATORS]


CASES = published()
DYNAMIC = [case for case in CASES if case.node.op_type == "DynamicQuantizeLinear"]
STATIC = [case for case in CASES if case not in DYNAMIC]


def each_of(cases):
    return pytest.mark.parametrize("case", cases, ids=[case.name for case in cases])


def test_the_cases_cover_every_form():
    assert {case.dtype for case in STATIC} >= {"uint8", "int16", "uint16", "int4", "uint4"}
    assert DYNAMIC and all(any(form in c.name for c in STATIC) for form in ("axis", "blocked"))


@each_of([case for case in STATIC if case.dtype in CODE_RANGES])
def test_the_kernels_give_the_published_result(case, place):
    model, (given, expected) = case.model(), (case.inputs[0], case.outputs[0])
    codes = result_of(case.node) if case.quantizing else operands_of(case.node)[0]
    quantization = encoding_of(model, case.node, codes).quantization({}, given.ndim)
    assert quantization.dtype == case.dtype
    if case.quantizing:
        found, expected = (
            quantize(place(given), quantization),
            expected.astype(quantization.storage),
        )
    else:
        found = dequantize(place(given.astype(quantization.storage)), quantization)
    assert_same_bits(to_host(found), expected)


@each_of(DYNAMIC)
def test_parameters_that_a_run_computes(case, place):
    expected, scale, zero_point = case.outputs
    found = quantize(place(case.inputs[0]), Quantization.of(scale, zero_point, "uint8"))
    assert_same_bits(to_host(found), expected)


@each_of(STATIC)
def test_a_weight_of_any_type_is_read_as_published(case):
    model = case.model()
    weight = read_constant(model, Flow(model).ops[0], 0)
    np.testing.assert_array_equal(real_values(weight), case.outputs[0].astype(np.float32))


@pytest.mark.parametrize("convert", [quantize, dequantize])
def test_small_floats_are_not_taken_for_integers(convert, place):
    with pytest.raises(KernelError, match="float8_e4m3fn has no integer codes"):
        convert(place(np.ones(2, np.float32)), Quantization.of(2, 0, "float8_e4m3fn"))
