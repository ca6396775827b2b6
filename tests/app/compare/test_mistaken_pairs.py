"""Two sound models that were not meant to be compared, or not in this order."""

import pytest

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
