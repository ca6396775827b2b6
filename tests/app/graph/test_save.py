from pathlib import Path

import numpy as np
import onnx
import pytest

from quantscope import Comparison, Edit
from quantscope.errors import ModelError, OutputError
from quantscope.graph import save
from quantscope.graph.load import load_model
from tests.edited import by_default
from tests.graphs import classifier


@pytest.fixture
def external(tmp_path):
    (tmp_path / "source").mkdir()
    path = tmp_path / "source" / "float.onnx"
    onnx.save(classifier(), path, save_as_external_data=True, location="out.onnx.data")
    return path


@pytest.mark.parametrize(("limit", "files"), [(2**30, 1), (100, 2)])
def test_a_saved_model_does_not_need_its_source(external, tmp_path, monkeypatch, limit, files):
    monkeypatch.setattr(save, "MAX_INLINE_BYTES", limit)
    save.save_model(load_model(external), tmp_path / "out.onnx")
    (external.parent / "out.onnx.data").unlink()
    onnx.checker.check_model(tmp_path / "out.onnx")
    assert len(list(tmp_path.glob("*.*"))) == files
    assert np.array_equal(by_default(onnx.load(tmp_path / "out.onnx")), by_default(classifier()))


def test_no_input_is_written_over(external, monkeypatch):
    edited = Comparison(external, recipe="unit").edited([Edit("head", "int16", 0.001)])
    contents = {file: file.read_bytes() for file in external.parent.iterdir()}
    monkeypatch.setattr(save, "MAX_INLINE_BYTES", 100)
    for path in (*contents, external.with_name("out.onnx")):
        with pytest.raises(OutputError, match="one of the inputs"):
            edited.export(path)
    assert {file: file.read_bytes() for file in external.parent.iterdir()} == contents


def test_a_failed_save_leaves_the_earlier_file(external, tmp_path):
    model, path = load_model(external), tmp_path / "out.onnx"
    path.write_bytes(b"earlier")
    (external.parent / "out.onnx.data").unlink()
    with pytest.raises(ModelError, match="external data"):
        save.save_model(model, path)
    assert [file.read_bytes() for file in tmp_path.glob("*.*")] == [b"earlier"]


def test_a_large_model_is_whole_until_its_successor_is(tmp_path, monkeypatch):
    monkeypatch.setattr(save, "MAX_INLINE_BYTES", 100)
    monkeypatch.setattr(save, "_SMALL_BYTES", 0)
    path, rename = tmp_path / "out.onnx", Path.replace

    def holds(seed):
        return np.array_equal(by_default(onnx.load(path)), by_default(classifier(seed)))

    def checked_rename(draft, target):
        assert holds(seed - 1)
        rename(draft, target)

    save.save_model(load_model(classifier(0)), path)
    monkeypatch.setattr(Path, "replace", checked_rename)
    for seed in (1, 2):
        save.save_model(load_model(classifier(seed)), path)
        assert holds(seed)
        assert len(list(tmp_path.iterdir())) == 2
