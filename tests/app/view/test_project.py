from dataclasses import replace
from pathlib import Path

import pytest

from quantscope.compare.edits import Edit
from quantscope.compare.settings import Settings
from quantscope.errors import InputError
from quantscope.view.project import Project, Selection, load_project, save_project

# Users have files like this one. It must never be changed to make a test pass.
SAMPLE = Path(__file__).resolve().with_name("format_1.quantscope")


def test_format_1_keeps_opening():
    project, here = load_project(SAMPLE), SAMPLE.parent
    assert replace(project.settings, candidate_recipe=None) == Settings(
        here / "models/float.onnx",
        here / "models/int8.onnx",
        (here.parent / "photos", here / "extra/*.jpg"),
        "timm",
        provider="cuda",
        provider_options={"device_id": "1"},
        precision="fp16",
        inputs={"mask": str(here / "mask.npy")},
        labels=here / "labels.csv",
        classes=here / "classes.txt",
        task=f"{here / 'head.py'}:decode",
    )
    assert project.settings.candidate_recipe.steps[-1].divisor == 255
    assert project.edits == (
        Edit("relu", "uint8", 0.05, 3),
        Edit("conv.weight", "int8", (0.5, 0.25), (0, 0)),
        Edit("logits", "float32"),
    )
    assert project.selection == Selection(2, "activation", "relu", 5)


def test_a_project_follows_its_folder(tmp_path):
    def project_in(folder):
        files = folder / "models/a.onnx", folder / "ü b.onnx", (folder / "photos",)
        settings = Settings(*files, str(folder / "r.toml"), task=f"{folder / 'head.py'}:decode")
        return Project(settings, load_project(SAMPLE).edits, Selection(1, "weight", "=1+1"))

    old, new = tmp_path.resolve() / "old", tmp_path.resolve() / "new"
    old.mkdir()
    (old / "ü b.onnx").symlink_to(SAMPLE)
    save_project(project_in(old), old / "p.quantscope")
    old.rename(new)
    assert load_project(new / "p.quantscope") == project_in(new)


def test_a_project_saved_by_a_windows_editor(tmp_path):
    path = tmp_path / "p.quantscope"
    path.write_text(SAMPLE.read_text(), "utf-8-sig", newline="\r\n")
    assert load_project(path).edits == load_project(SAMPLE).edits


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"format": 1', '"format": 2, "future": 1', "newer quantscope"),
        ("5}\n}", "", "truncated"),
        ('"reference"', '"referense"', "referense"),
        ("0.05", "-1", "above zero"),
        ('"uint8"', '"uint9"', "uint9"),
    ],
)
def test_damaged_and_newer_files_are_named_with_the_cause(tmp_path, old, new, cause):
    path = tmp_path / "p.quantscope"
    path.write_text(SAMPLE.read_text().replace(old, new))
    with pytest.raises(InputError, match=rf"p\.quantscope.*{cause}"):
        load_project(path)


@pytest.mark.parametrize(
    "risky",
    [
        {"task": "head.py:decode"},
        {"provider": "./plugin.so"},
        {"provider": "tensorrt", "provider_options": {"trt_extra_plugin_lib_paths": "x.so"}},
    ],
)
def test_what_runs_code_needs_consent(risky):
    project = Project(Settings(Path("a.onnx"), **risky))
    assert len(project.risks) == 1
    assert project.without_risks().risks == []
    assert Project(Settings(provider="cuda", provider_options={"device_id": "1"})).risks == []
