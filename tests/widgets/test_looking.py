import csv
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from PyQt6.QtCore import QPoint, QPointF, Qt
from PyQt6.QtTest import QTest
from PyQt6.QtWidgets import QApplication, QLabel

from quantscope.kernels.quantize import real_values
from quantscope.view.focus import Mode
from quantscope.view.listing import Contents
from quantscope.widgets.commands import COMMANDS
from tests import graphs
from tests.app.graph.test_bodies import BRIGHT, DARK, nested


def alone(tiny, net, *outputs, **changes):
    graphs.saved(net.model(*outputs), tiny.reference)
    return replace(tiny, candidate=None, **changes)


def test_the_worst_element_is_found_and_read_out(user, tiny):
    user.open(tiny).select("joined")
    user.press("W")
    observed = user.focus.observed
    error = np.abs(real_values(observed.candidate) - observed.reference.data)
    index = np.unravel_index(error.argmax(), error.shape)
    readout = user.window.status.readout.text()
    assert readout.startswith("c {}  y {}  x {}".format(*index[1:]))
    assert f"(q {observed.candidate.data[index]})" in readout
    first, *others = user.window.pictures.canvases
    user.drag(first.viewport(), QPoint(40, 40), QPoint(120, 90))
    assert first.box.viewRect().center().x() < index[3]
    for canvas in others:
        assert canvas.box.viewRect().center() == first.box.viewRect().center()


def test_held_keys_flash_a_side_after_a_click_on_a_picture(user, tiny):
    user.open(tiny)
    pictures, handle = user.window.pictures, user.window.windowHandle()
    user.click(pictures.canvases[0].viewport())
    assert user.focus.index is not None
    for key, side in ((Qt.Key.Key_Shift, "Reference"), (Qt.Key.Key_Control, "Candidate")):
        QTest.keyPress(handle, key)
        assert [caption.text().split()[0] for caption in pictures.captions[:2]] == [side, side]
        assert pictures.canvases[0].image.picture is pictures.canvases[1].image.picture
        QTest.keyRelease(handle, key)
        assert user.focus.flash is None


def test_the_table_filters_sorts_and_selects(user, tiny):
    table, listing = user.open(tiny).panels.table, user.window.views.listing
    figures = [line.row.sqnr_db for line in listing.lines]
    assert figures == sorted(figures)
    user.type(table.filter, "relu")
    user.press("Return")
    assert {line.row.pair.reference for line in listing.lines} == {"stem_relu", "inner_relu"}
    user.click(table.view.horizontalHeader().viewport(), QPoint(8, 8))
    user.click_line(table.view, 0)
    assert user.focus.pair.reference == "stem_relu"
    user.press("Down")
    assert user.focus.pair.reference == "inner_relu"
    user.press("Escape")
    assert len(listing.lines) == len(figures)
    user.click(table.tabs, table.tabs.tabRect(1).center())
    user.click_line(table.view, 0)
    user.press("A")
    assert (user.focus.pair.kind, user.focus.mode) == ("weight", Mode.CHANNELS)


def test_the_chart_the_graph_the_sheet_and_the_wipe_answer_the_mouse(user, tiny):
    panels, pictures = user.open(tiny).panels, user.window.pictures
    plot, names = panels.chart.plot, [row.pair.reference for row in user.focus.snapshot.tensors]
    point = plot.getViewBox().mapViewToScene(QPointF(names.index("joined"), 20))
    user.click(plot.viewport(), plot.mapFromScene(point))
    panels.details.setCurrentWidget(panels.graph)
    user.settle()
    boxes = {row.pair.reference: box for row, box in panels.graph.boxes().items()}
    user.click(panels.graph, boxes["depthwise"].center().toPoint())
    assert user.focus.pair.reference == "depthwise"

    user.press("A")
    order, canvas = user.focus.scene.sheet.channels, pictures.canvases[1]
    assert list(order) == np.argsort(user.focus.row.channels.sqnr_db).tolist()
    second = canvas.mapTo(user.window, canvas.on_screen(24, 8).center().toPoint())
    QTest.mouseDClick(user.window.windowHandle(), Qt.MouseButton.LeftButton, pos=second)
    assert (user.focus.mode, user.focus.channel) == (Mode.SIDE_BY_SIDE, order[1])

    user.press("S")
    user.drag(canvas.viewport(), *(canvas.on_screen(x, 4).topLeft().toPoint() for x in (8, 12)))
    assert pictures.wipe.value() == pytest.approx(12, abs=0.2)


def test_an_overflow_leads_the_table_and_is_selected(user, tiny):
    net = graphs.Net()
    large = net.node("Mul", net.conv(net.input(), 3, 4), np.float32(6e4), name="large")
    user.open(alone(tiny, net, net.node("Sub", large, net.node("Abs", large)), precision="fp16"))
    assert user.focus.pair.reference == "large"
    assert np.isnan(user.window.views.listing.lines[0].row.sqnr_db)
    user.press("W")
    assert "inf" in user.window.status.readout.text()
    assert user.window.views.scales.extent[1] == user.focus.observed.reference.data.max()
    user.press("1")
    assert "Cannot edit" in user.notice and not user.panels.scale.region.isVisible()


@pytest.mark.filterwarnings("error")
def test_every_key_on_tensors_of_every_rank(user, tiny):
    net = graphs.Net()
    x = net.node("Sin", net.input())
    shapes = [(768,), (1, 768), (1, 48, 16), (2, 3, 8, 16), (1, 3, 4, 4, 16)]
    outputs = [net.node("Cos", net.node("Reshape", x, np.int64(shape))) for shape in shapes]
    outputs.append(net.node("ReduceMean", x, keepdims=0))
    outputs.append(net.node("Slice", x, np.int64([0]), np.int64([0]), np.int64([1])))
    user.open(alone(tiny, net, *outputs, precision="fp16"))
    for name in ("decoded", *outputs):
        user.select(name)
        assert user.focus.pair.reference == name
        user.press("Right", "W", "A", "Ctrl+Right", "S", "P", "Left", "F", settle=False)
        user.click(user.window.pictures.canvases[2].viewport())
        for panel in (user.panels.viewer, user.panels.channels, user.panels.graph):
            panel.grab()
        shown = user.window.pictures.canvases[2].image.picture
        assert shown.pixels.shape[:2] == user.focus.scene.size


def test_outputs_whose_shapes_differ_can_still_be_seen(user, tiny):
    def bright_values(threshold):
        net = graphs.Net()
        flat = net.node("Reshape", net.input(), np.int64([-1]), name="flat")
        mask = net.node("Greater", flat, np.float32(threshold), name="mask")
        return net.model(net.node("Compress", flat, mask, name="kept"))

    graphs.saved(bright_values(0.5), tiny.reference)
    graphs.saved(bright_values(0.51), tiny.candidate)
    table, listing = user.open(tiny).panels.table, user.window.views.listing
    user.click(table.tabs, table.tabs.tabRect(2).center())
    user.click_line(table.view, [line[0] for line in listing.unpaired_lines].index("kept"))
    user.press("W", "A", "Alt+Up", "PgDown")
    assert listing.contents is Contents.UNPAIRED and "its shape is" in listing.as_csv()
    assert user.window.pictures.captions[2].text() == "The sizes differ"


def test_names_stay_text_in_the_window_and_its_exports(user, tiny, pick, tmp_path):
    net = graphs.Net()
    marked = net.conv(net.input(), 3, 4, "<b>x</b>")
    user.open(alone(tiny, net, net.node("Sin", marked, name="=1+1"), precision="fp16"))
    user.select("<b>x</b>")
    assert "&lt;b&gt;x" in user.panels.viewer.title.toolTip()
    for label in user.window.findChildren(QLabel):
        assert label.textFormat() == Qt.TextFormat.PlainText or "<" not in label.text()
    pick(tmp_path / "table")
    user.run("The table as CSV…")
    with (tmp_path / "table.csv").open(encoding="utf-8-sig") as stream:
        assert {row["Tensor"] for row in csv.DictReader(stream)} >= {"<b>x</b>", "'=1+1"}
    tensor = pick(tmp_path / "tensor.npy")
    user.run("The reference tensor…")
    np.testing.assert_array_equal(np.load(tensor), user.focus.observed.reference.data)
    picture = pick(tmp_path / "picture.png")
    user.run("The pictures as PNG…")
    with Image.open(picture) as image:
        assert image.width == user.panels.viewer.width()
    user.press("Ctrl+Shift+C")
    assert "\t'=1+1\t" in QApplication.clipboard().text()


def test_no_key_has_two_meanings_and_the_help_lists_them_all(user):
    keys = [key for command in COMMANDS for key in command.keys]
    assert len(keys) == len(set(keys))
    user.press("F1")
    listed = {label.text() for label in user.window.help.findChildren(QLabel)}
    assert {command.title.rstrip("…") for command in COMMANDS if command.keys} <= listed
    user.press("Escape")
    assert user.window.help.isHidden()


def test_a_tensor_in_a_branch_that_did_not_run_says_so(user, tiny):
    for name, picture in (("0.png", BRIGHT), ("1.png", DARK), ("2.png", DARK)):
        Image.fromarray(picture).save(tiny.images[0] / name)
    graphs.saved(nested(), tiny.reference)
    graphs.saved(nested("int8"), tiny.candidate)
    user.open(tiny).select("conv")
    user.bench.show_image(1)
    user.settle()
    assert "'conv' is not there for 1.png" in user.window.status.activity.text()
    user.press("T")
    visited = set()
    for key in ("Up",) * 9 + ("Down",) * 12:
        user.press(key, settle=False)
        visited.add(user.focus.pair.reference)
    assert {"image", "cos", "out"} <= visited and "conv" not in visited
