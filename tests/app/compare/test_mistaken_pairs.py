"""Two sound models that were not meant to be compared, or not in this order."""

import numpy as np
import pytest
from onnx import TensorProto, helper

from quantscope.compare.comparison import Comparison
from quantscope.errors import ModelError
from quantscope.graph.half import narrowed
from quantscope.graph.load import load_model
from tests import graphs

PICTURE = graphs.pictures(1)[0]


def test_an_fp16_reference_for_a_float_candidate_looks_swapped():
    wide = graphs.classifier()
    half = narrowed(load_model(wide))
    with pytest.raises(ModelError, match=r"fp16.*swapped.*--precision fp32"):
        Comparison(half, wide, recipe="unit")
    result = Comparison(half, wide, recipe="unit", precision="fp32").measure(PICTURE)
    assert result.outputs[0].sqnr_db > 50


def test_another_training_run_is_named():
    same, other = (
        Comparison(graphs.classifier(), graphs.classifier(seed), recipe="unit").notes
        for seed in (0, 1)
    )
    assert same == []
    assert "different training runs" in other[0]


def test_files_of_one_name_are_told_apart_by_their_folders(tmp_path):
    paths = [tmp_path / folder / "model.onnx" for folder in ("float", "int8")]
    for path, model in zip(paths, (graphs.classifier(), graphs.transformer()), strict=True):
        path.parent.mkdir()
        graphs.saved(model, path)
    with pytest.raises(ModelError, match=r"int8/model\.onnx shares no layer with float/model"):
        Comparison(*paths, recipe="unit")


def test_tensors_inside_a_branch_are_listed_as_unread():
    def branch(op):
        result = helper.make_tensor_value_info(op.lower(), TensorProto.FLOAT, None)
        return helper.make_graph([helper.make_node(op, ["image"], [op.lower()])], op, [], [result])

    net = graphs.Net()
    bright = net.node("Greater", net.node("ReduceMean", net.input(), keepdims=0), np.float32(0.5))
    model = net.model(net.node("If", bright, then_branch=branch("Neg"), else_branch=branch("Abs")))
    unpaired = Comparison(model, recipe="unit").measure(PICTURE).unpaired
    assert {each.name for each in unpaired if "inside If" in each.reason} == {"neg", "abs"}
