import re
from pathlib import Path

from PIL import Image

from tests.edited import PICTURES, compared
from tests.graphs import classifier


def test_the_examples_run(tmp_path, monkeypatch):
    text = (Path(__file__).parents[3] / "docs" / "editing.md").read_text("utf-8")
    compared(classifier(), tmp_path, "qdq")
    (tmp_path / "photos").mkdir()
    Image.fromarray(PICTURES[0]).save(tmp_path / "photos" / "cat.jpg")
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), names)
    assert names["after"]["joined"].candidate.quantization == names["edit"].quantization
    assert Path("edited.onnx").is_file() and Path("plain_int8.onnx").is_file()
