import json
from dataclasses import replace
from pathlib import Path
from random import Random

import pytest

from quantscope.compare.edits import Edit
from quantscope.compare.settings import Settings
from quantscope.errors import InputError, OutputError
from quantscope.view.project import Project, Selection, load_project, save_project

# Users have files like this one and those beside it. None must ever be changed to make a test pass.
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


def test_a_dumps_project_from_the_first_release():
    here = SAMPLE.parent
    assert load_project(here / "saved_by_0.1.0_dump.quantscope").settings == Settings(
        here / "float.onnx",
        here / "board",
        (here / "images",),
        str(here / "recipe.toml"),
        task=f"{here / 'head.py'}:decode",
        dump={"layout": "NHWC", "input_list": str(here / "list.txt")},
        scales=here / "board.encodings",
        simulation=here / "int8.onnx",
    )


def test_a_name_that_cannot_be_stored_is_refused(tmp_path):
    with pytest.raises(OutputError, match="Rename that file"):
        save_project(Project(Settings(tmp_path / "caf\udce9.onnx")), tmp_path / "p.quantscope")


def test_what_is_stated_beside_a_project_counts():
    project = load_project(SAMPLE)
    given = Settings(SAMPLE, images=("others",), recipe="unit")
    expected = replace(project.settings, images=("others",), recipe="unit")
    assert project.under(given) == replace(project, settings=expected)


ODD_VALUES = [None, True, -1, 0, 1.5, 10**30, 1e300, "", "\0", "a:b", "~x", "\ud800", [], [[]], {}]


def damaged_documents(random):
    """With one value replaced by one of another kind, for each value in the samples."""
    for sample in sorted(SAMPLE.parent.glob("*.quantscope")):
        document = json.loads(sample.read_text())
        holders = [document]
        for holder in holders:
            for key in list(holder) if isinstance(holder, dict) else range(len(holder)):
                kept = holder[key]
                holders += [kept] * isinstance(kept, dict | list)
                for holder[key] in random.sample(ODD_VALUES, 6):
                    yield json.dumps(document).encode()
                holder[key] = kept


def damaged_bytes(random):
    whole = SAMPLE.read_bytes()
    for _ in range(300):
        start = random.randrange(len(whole))
        end = start + random.choice([1, 1, 9, len(whole)])
        yield whole[:start] + random.randbytes(random.randrange(3)) + whole[end:]
    yield b'{"format": 1, "selection": {"x": ' + b"[" * 100_000


@pytest.mark.parametrize("damage", [damaged_documents, damaged_bytes])
def test_a_damaged_project_is_refused_by_name_or_can_be_saved_again(tmp_path, damage, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda _: None)
    path, refused = tmp_path.resolve() / "p.quantscope", []
    for content in damage(Random(8)):
        path.write_bytes(content)
        try:
            project = load_project(path)
        except InputError as error:
            refused.append(str(error))
            continue
        assert project.without_risks().risks == []
        save_project(project, path)
        again = load_project(path)
        assert (again.edits, again.selection) == (project.edits, project.selection)
        assert again.settings.reference == project.settings.reference
    assert len(refused) > 100 and all("p.quantscope" in each for each in refused)
