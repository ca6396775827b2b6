"""Damaged models end in a message, never in another exception."""

import numpy as np
import onnx
import pytest

from quantscope.compare.comparison import Comparison
from quantscope.errors import ModelError, QuantscopeError
from quantscope.graph.load import load_model
from tests import graphs, mistaken

PICTURE = graphs.pictures(1)[0]


def damaged_copies(model, count, seed):
    """Copies with a few bytes changed. Weights are spared: any bytes there are valid."""
    content, random = model.SerializeToString(), np.random.default_rng(seed)
    structure = np.ones(len(content), bool)
    for data in (t.raw_data for t in model.graph.initializer if len(t.raw_data) > 16):
        structure[content.index(data) :][: len(data)] = False
    for _ in range(count):
        copy = bytearray(content)
        for place in random.choice(np.flatnonzero(structure), random.integers(1, 3)):
            copy[place] ^= 1 << random.integers(8)
        yield bytes(copy)


@pytest.mark.parametrize("form", ["float", "fp16", "int8"])
def test_seeded_damage(form, tmp_path):
    reference = model = graphs.classifier()
    if form == "int8":
        source = graphs.saved(reference, tmp_path / "float.onnx")
        feeds = [{"image": graphs.as_unit_input(PICTURE)}]
        model = onnx.load(graphs.quantized(source, tmp_path / "int8.onnx", feeds))
    path, messages = tmp_path / "damaged.onnx", []
    precision = "fp16" if form == "fp16" else None
    for content in damaged_copies(model, 150, seed=0):
        path.write_bytes(content)
        try:
            Comparison(reference, path, recipe="unit", precision=precision).measure(PICTURE)
        except QuantscopeError as error:
            messages.append(str(error))
    assert sum("damaged.onnx" in message for message in messages) > 75


def test_every_truncation_is_refused(tmp_path):
    content = graphs.classifier().SerializeToString()
    for length in [*range(0, len(content), 97), *range(len(content) - 12, len(content))]:
        (tmp_path / "cut.onnx").write_bytes(content[:length])
        with pytest.raises(ModelError, match=r"cut\.onnx is (empty|not an ONNX model)"):
            load_model(tmp_path / "cut.onnx")


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda graph: graph.node[0].input.__setitem__(0, "logits"), "cycle"),
        (lambda graph: graph.node[1].input.__setitem__(0, "lost"), "'lost'"),
        (lambda graph: graph.node[1].output.__setitem__(0, "stem"), "'stem'"),
        (lambda graph: graph.node[0].ClearField("input"), "Conv"),
        (lambda graph: setattr(graph.input[0].type.tensor_type, "elem_type", 99), "'image'"),
        (lambda graph: setattr(graph.initializer[0], "data_type", 99), "'stem.weight'"),
    ],
)
def test_a_broken_graph_is_explained(spoil, cause):
    model = graphs.classifier()
    spoil(model.graph)
    with pytest.raises(ModelError, match=cause):
        load_model(model)


@pytest.mark.parametrize(
    ("scales", "zero_points", "cause"), [(3, 2, "3 scales and 2 zero"), (5, 5, "does not fit")]
)
def test_scales_that_do_not_fit_their_weight(scales, zero_points, cause):
    net = graphs.Net()
    parameters = np.ones(scales, np.float32), np.zeros(zero_points, np.int8)
    weight = net.node("DequantizeLinear", np.ones((16, 3), np.int8), *parameters)
    model = net.model(net.node("MatMul", net.input(), weight))
    with pytest.raises(ModelError, match=cause):
        Comparison(model, recipe="unit")


@pytest.mark.parametrize("kind", [*mistaken.STAND_INS, "PyTorch checkpoint", "NumPy array"])
def test_a_mistaken_file_is_named(kind, tmp_path):
    (tmp_path / "m.onnx").write_bytes((mistaken.STAND_INS | mistaken.OTHER_KINDS)[kind])
    with pytest.raises(ModelError, match=rf"m\.onnx is .*{kind}"):
        Comparison(tmp_path / "m.onnx", recipe="unit")


@pytest.mark.parametrize("shape", [(10**9, 3, 16, 16), (1, 3, 200_000, 200_000)])
def test_an_enormous_input_is_refused(shape):
    with pytest.raises(ModelError, match=r"'image'.*smaller"):
        Comparison(graphs.classifier(shape=shape), recipe="unit")


@pytest.mark.parametrize("innermost", ["Relu", "f39"])
def test_functions_that_unfold_without_end_are_refused(innermost):
    def twice(op):
        domain = "local" * op.startswith("f")
        return [onnx.helper.make_node(op, [a], [b], domain=domain) for a, b in ("ab", "bc")]

    net = graphs.Net()
    model = net.model(net.node("Relu", net.input()))
    model.opset_import.add(domain="local", version=1)
    model.graph.node[0].MergeFrom(onnx.NodeProto(op_type="f39", domain="local"))
    for depth, called in enumerate([innermost, *(f"f{depth}" for depth in range(39))]):
        model.functions.add(
            domain="local", name=f"f{depth}", input="a", output="c", node=twice(called)
        )
    with pytest.raises(ModelError, match="functions"):
        load_model(model)


def test_a_constant_is_read_through_any_number_of_casts():
    net = graphs.Net()
    name = net.node("Cast", np.float32(2.75), to=onnx.TensorProto.INT32)
    for _ in range(1500):
        name = net.node("Cast", name, to=onnx.TensorProto.FLOAT)
    constant = load_model(net.model(net.node("Mul", net.input(), name))).constant(name)
    assert (constant, constant.dtype) == (2, np.float32)


def test_a_description_in_another_encoding_does_no_harm(tmp_path):
    model = graphs.classifier()
    model.doc_string = "????"
    onnx.helper.set_model_props(model, {"author": "????", "task": "classify"})
    (tmp_path / "m.onnx").write_bytes(
        model.SerializeToString().replace(b"????", b"\xc4\xa3\xd0\xcd")
    )
    assert load_model(tmp_path / "m.onnx").metadata == {"task": "classify"}


def test_a_callers_model_is_left_as_it_was():
    model = graphs.disguised(graphs.classifier())[0]
    before = model.SerializeToString()
    Comparison(model, recipe="unit", precision="fp16").measure(PICTURE)
    assert model.SerializeToString() == before
