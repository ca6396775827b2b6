import hashlib
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from quantscope import Comparison, QuantscopeError, compare_models
from quantscope.compare.pairs import Observed, Pair
from quantscope.diagnose import Finding
from quantscope.report import write_report
from quantscope.report.privacy import Paths
from quantscope.tensors import Tensor
from quantscope.view.colours import NAN, SHADES
from quantscope.view.panes import panes_of
from quantscope.view.scene import Metric, Scene
from tests import devices, graphs, pages
from tests.browser import chromium, needs_chromium
from tests.pages import FORMULA, MODULE, TAG, Page


@pytest.fixture(scope="module")
def given(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report") / "my work (old)"
    reference, candidate, photographs = pages.files(folder)
    (photographs / "dave.png").write_bytes(b"not a picture")
    (recipe := folder / "own.toml").write_text(
        'version = 1\n[[step]]\nop = "normalise"\ndivisor = 255\n'
    )
    comparison = Comparison(reference, candidate, recipe=recipe)
    return folder, comparison, comparison.measure(photographs), photographs


@pytest.fixture
def write(given, tmp_path):
    _, comparison, result, photographs = given
    told = f"'{TAG}' is coarse on {photographs / 'bob.png'}, made at /srv/lab/export.py:3."
    finding = Finding("coarse-range", TAG, True, told, remedy="Run `quantscope fix`.", channel=1)

    def write(path=tmp_path / "report.html", **options):
        write_report(path, comparison, result, images=photographs, findings=[finding], **options)
        return path.read_text(encoding="utf-8")

    return write


def test_it_holds_everything_in_order_and_needs_nothing_else(given, write):
    folder, _, result, _ = given
    page = Page(write())
    sections = [each["id"] for tag, each in page.elements if tag == "section"]
    assert sections == ["verdict", "outputs", "network", "stages", "worst", "table", "run"]
    assert page.text.index("is coarse on") < page.text.index("Error along the network")
    assert all(row.pair.reference in page.texts for row in (*result.tensors, *result.weights))
    for name in ("float.onnx", "int8.onnx", "own.toml"):
        assert hashlib.sha256((folder / name).read_bytes()).hexdigest() in page.texts
    assert "pixel / 255" in page.text and f"numpy {np.__version__}" in page.text
    assert all(link.startswith(("data:", "#")) for link in page.values("src") + page.values("href"))


def test_the_first_picture_is_the_findings_channel(write):
    page = Page(write())
    exact, rounded = (side[0, 1] for side in pages.doubled(0))
    error = rounded - exact
    shown = np.asarray(page.pictures("Difference")[0]) / (SHADES - 1) * 2 - 1
    assert shown * np.abs(error).max() == pytest.approx(error, abs=0.002)


def test_names_stay_text(write):
    page = Page(write())
    assert {TAG, FORMULA, MODULE} <= set(page.texts)
    assert "planted" not in page.values("id") and not page.values("onerror")
    assert [tag for tag, _ in page.elements].count("script") == 1


def test_no_folder_is_named(given, write):
    html = write()
    assert not re.search(f"{given[0].parent.name}|my work|ward 7|/srv/lab", html)
    assert "dave.png" in html and "made at export.py:3." in html


@pytest.mark.parametrize(
    ("words", "shown"),
    [
        (r"from C:\Users\kim\net.py, line 3", "from net.py, line 3"),
        (r"in \\server\share\a.onnx", "in a.onnx"),
        ("cache = /data/kim/engines", "cache = engines"),
        ("/home/kim/net.py:12/Conv", "Conv"),
        ("Look at '/model/stem/Conv_output_0'.", None),
        ("At /model/stem/Conv_output_0.", None),
        ("NaN/inf, (pixel / 255) and model/conv/Relu", None),
    ],
)
def test_paths_are_told_from_tensor_names(words, shown):
    paths = Paths(
        [Path("/model/a.onnx")], ["/model/stem/Conv_output_0", "/home/kim/net.py:12/Conv"]
    )
    assert paths(words) == (shown or words)


def test_photographs_are_left_out_with_all_that_is_made_of_them(given, write):
    scores = []
    given[1].measure(given[3], progress=lambda score, _: scores.append(score))
    assert len(Page(write(scores=scores)).pictures()) > 10
    html = write(photographs=False, scores=scores)
    assert "data:image" not in html and not re.search(r"alice|bob|carol|dave|ward 7", html)
    assert "is coarse on image 1," in html and "SQNR of each of 3 channels" in html


def test_it_pictures_the_worst_image(tmp_path):
    # Black and white fall on the steps, so only the last image has any error.
    images = [np.full((16, 16, 3), 255, np.uint8), pages.PICTURES[0]]
    compare_models(*pages.models(), images, recipe="unit").report(
        tmp_path / "r.html", findings=False
    )
    assert "Pictures are for image 1." in (tmp_path / "r.html").read_text(encoding="utf-8")


def test_a_stage_of_another_shape_is_shown_with_both_steps(tmp_path):
    recipes = {"recipe": "timm", "candidate_recipe": "unit"}
    compared = compare_models(*pages.models(), graphs.pictures(1, (40, 60)), **recipes)
    compared.report(path := tmp_path / "report.html", findings=False)
    text = Page(path.read_text(encoding="utf-8")).text
    assert re.search(r"resized the shapes differ\s+.*short side.*the candidate: .*stretched", text)


def test_it_never_replaces_an_input(given, write, tmp_path):
    (labels := tmp_path / "labels.csv").write_text("kept")
    for path in (given[0] / "int8.onnx", given[0] / "own.toml", given[3] / "bob.png", labels):
        before = path.read_bytes()
        with pytest.raises(QuantscopeError, match="one of the inputs"):
            write(path, inputs=[labels])
        assert path.read_bytes() == before


def test_a_dump_named_for_its_photographs_stays_anonymous(tmp_path):
    (photographs := tmp_path / "photographs").mkdir()
    for name, picture, tensors in zip(
        ("alice", "bob", "carol"), devices.PICTURES, devices.TENSORS, strict=True
    ):
        Image.fromarray(picture).save(photographs / f"{name}.png")
        (run := tmp_path / "board" / name).mkdir(parents=True)
        np.save(run / "logits.npy", devices.noisy(tensors["logits"], 30))
    compared = compare_models(devices.MODEL, tmp_path / "board", photographs, recipe="unit")
    for shown in (True, False):
        compared.report(path := tmp_path / "report.html", photographs=shown)
        html = path.read_text(encoding="utf-8")
        assert ("alice.png ↔ alice" in html) is shown and ("carol" in html) is shown


def test_tensors_given_directly_and_overflow_are_reported(tmp_path):
    net = graphs.Net()
    model = net.model(net.node("Mul", net.input("x", (1, 6)), np.float32(1000), name="y"))
    inputs = {"x": np.float32([[1, 2, 3, 4, 5, 600]])}
    compare_models(model, inputs=inputs, precision="fp16").report(tmp_path / "r.html")
    page = Page((tmp_path / "r.html").read_text(encoding="utf-8"))
    assert "has 1 infinite value in the candidate" in page.text and "+∞" in page.texts
    assert hashlib.sha256(model.SerializeToString()).hexdigest() in page.texts


def test_reducing_a_picture_hides_neither_an_error_nor_a_nan():
    exact = np.zeros((1, 1, 101, 101), np.float32)
    found = exact.copy()
    found[0, 0, 100, 100], found[0, 0, 33, 57] = -1, np.nan
    sides = (Tensor(side, "NCHW") for side in (exact, found))
    scene = Scene.of(Observed(Pair("activation", "x", "x"), *sides), [0], Metric.DIFFERENCE)
    html = "".join(f'<img alt="" src="{pane.picture.url}">' for pane in panes_of(scene, 11).panes)
    _, candidate, error = map(np.asarray, Page(html).pictures())
    assert error.shape == (11, 11) and error[10, 10] == 0
    assert candidate[3, 5] == error[3, 5] == NAN


@needs_chromium
def test_in_a_browser(write, tmp_path):
    write(path := tmp_path / "report.html")
    with chromium() as browser:
        page, heard = browser.new_page(viewport={"width": 400, "height": 800}), []
        for event in ("request", "console", "pageerror", "dialog"):
            page.on(event, heard.append)
        page.goto(path.as_uri())
        names = page.locator("#table > .qs-scroll tr:visible .qs-name")
        page.get_by_role("button", name="#").first.click()
        assert names.all_inner_texts()[:2] == ["image", TAG]
        page.get_by_label("Filter the tables").fill("hyperlink relu")
        assert names.all_inner_texts() == [FORMULA]
        page.locator(".qs-network rect").last.click(position={"x": 1, "y": 1})
        assert page.locator("tr.qs-selected .qs-name").inner_text() == "logits"

        well = page.locator("#worst .qs-well").first
        well.dblclick()
        widths = [
            each.bounding_box()["width"] for each in page.locator("#worst-1 .qs-canvas").all()
        ]
        assert widths == pytest.approx([4 * well.bounding_box()["width"]] * 3, abs=1)
        assert page.evaluate("[...document.images].every((image) => image.naturalWidth)")
        assert page.evaluate("document.documentElement.scrollWidth") == 400
        assert [getattr(each, "url", each) for each in heard] == [path.as_uri()]
