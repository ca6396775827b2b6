from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from quantscope import Comparison, real_values
from quantscope.compare.settings import Settings
from quantscope.view import tables
from quantscope.view.project import load_project
from quantscope.widgets.dump_dialog import DumpDialog
from tests import devices, graphs
from tests.devices import MODEL, PICTURES, SCALES, TENSORS


@pytest.fixture
def alone(tmp_path):
    (images := tmp_path / "images").mkdir()
    for index, picture in enumerate(PICTURES):
        Image.fromarray(picture).save(images / f"{index}.png")
    return Settings(graphs.saved(MODEL, tmp_path / "float.onnx"), None, (images,), "unit")


def cell(user, name, column):
    model = user.panels.table.model
    line = next(i for i, each in enumerate(model.lines) if each.row.pair.reference == name)
    return model.cell(line, model.columns.index(column))


def test_a_table_and_then_a_dump_give_three_ways(user, alone, tmp_path, pick):
    table = devices.tensorrt_cache(tmp_path / "calibration.cache")
    simulated = Comparison(MODEL, table, recipe="unit")
    joined = (real_values(simulated.inspect(each)["joined"].candidate) for each in PICTURES)
    runs = [{"joined": each + 7 * SCALES["joined"]} for each in joined]
    board = devices.folders(tmp_path / "board", runs)

    user.open(alone).drop(table)
    assert "simulated" in user.window.sources.provider.toolTip()
    user.drop(board)
    assert user.bench.opened.settings == replace(alone, candidate=board, simulation=table)
    assert cell(user, "joined", tables.DEVICE) == "7.00"
    assert float(cell(user, "joined", tables.QUANTIZATION)) < 2
    sentences = [remark.sentence for remark in user.window.views.listing.overview.device]
    assert any("leaves the simulation at 'joined'" in each for each in sentences)
    assert user.window.views.gallery.lines(1)[0] == "1.png ↔ run5"

    user.select("joined")
    assert tables.OWN not in user.panels.table.model.columns
    assert "board is a dump" in user.panels.scale.obstacle.text()
    assert not user.panels.scale.controls.isEnabled()
    assert "board is a dump" in user.greyed("Tools")["Profile…"]
    assert "Export the edited model…" in user.greyed("File")
    assert "Range by min-max" in user.greyed("Edit")
    user.press("Ctrl+E")
    assert "board is a dump" in user.notice

    project = pick(tmp_path / "board.quantscope")
    user.window.files.save_project()
    assert load_project(project).settings == user.bench.opened.settings
    assert user.window.files.recent() and str(tmp_path) not in project.read_text()
    user.choose(user.window.sources.candidate, "The reference itself")
    assert user.bench.opened.settings == alone


def test_the_import_dialog_previews_what_is_typed(user, alone, tmp_path, pick):
    codes = np.rint(np.concatenate([each["joined"] for each in TENSORS]) / SCALES["joined"])
    codes.astype("i1").transpose(0, 2, 3, 1).tofile(dump := pick(tmp_path / "out.bin"))
    user.open(alone).choose(user.window.sources.candidate, "Import a dump file…")
    dialog = user.window.findChild(DumpDialog)
    assert "with 'joined'" in dialog.reading.text() and "int8, NHWC" in dialog.reading.text()
    assert len(dialog.strip.pictures) == 3

    user.type(dialog.editors["shape"], "huge")
    user.settle()
    assert "Give sizes" in dialog.reading.text() and not dialog.use.isEnabled()
    user.type(dialog.editors["shape"], " ")
    user.type(dialog.editors["scale"], str(SCALES["joined"]))
    user.settle()
    user.click(dialog.use)
    user.settle()
    assert user.bench.opened.settings == replace(
        alone, candidate=dump, dump={"scale": str(SCALES["joined"])}
    )
    assert user.bench.result["joined"].quantization.scale == SCALES["joined"]
    assert "by content" in cell(user, "joined", tables.DUMPED)


def test_tflite_files_find_their_sides(user, alone, tmp_path):
    pytest.importorskip("ai_edge_litert")
    from tests.tflite_models import as_tflite

    wide, narrow = as_tflite(tmp_path / "b.tflite"), as_tflite(tmp_path / "a.tflite", int8=True)
    user.drop(narrow, wide, *alone.images)
    user.window.files.change(recipe="unit")
    user.settle()
    assert user.bench.opened.settings == replace(alone, reference=wide, candidate=narrow)
    user.select("stem/w")
    assert "a TFLite model" in user.panels.scale.obstacle.text() and not user.notice


def test_two_dumps_need_no_image(user, tmp_path):
    runs = [{"logits": each["logits"]} for each in TENSORS]
    user.open(Settings(*(devices.folders(tmp_path / name, runs) for name in "ab")))
    assert user.bench.result.images == 3 and not user.notice
