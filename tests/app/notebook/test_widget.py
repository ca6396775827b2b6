import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from quantscope import Edit, compare_models
from tests import devices, pages
from tests.browser import chromium, jupyterlab, needs_chromium
from tests.pages import FORMULA, PICTURES, TAG, Page

EXAMPLE = Path(__file__).parents[3] / "examples" / "detector.ipynb"


class User:
    """Sends what the page would send, and notes which sections come back."""

    def __init__(self, compared):
        self.widget, self.sent = compared.widget, set()
        self.widget.wait()
        self.widget.observe(lambda change: self.sent.add(change.name))

    def does(self, gesture, value=None):
        self.sent.clear()
        self.widget._handle_custom_msg({"gesture": gesture, "value": value}, [])
        self.widget.wait()
        assert not self.widget.desk.problem

    def selects(self, name):
        rows = [each for tag, each in Page(self.widget.table).elements if "data-words" in each]
        self.does("select", next(r["data-pair"] for r in rows if r["data-words"].startswith(name)))

    def reads(self, section):
        return Page(getattr(self.widget, section)).text


@pytest.fixture
def compared():
    compared = compare_models(*pages.models(), PICTURES, recipe="unit")
    yield compared
    compared.widget.close()


def test_only_what_is_looked_at_travels(compared):
    user = User(compared)
    state = "".join(value for value in user.widget.get_state().values() if isinstance(value, str))
    # Three panes and two colour bars.
    assert state.count("data:image") == 5
    user.does("image", "2")
    user.selects(TAG)
    user.does("channel", "0")
    user.does("channel", "2")
    assert user.sent == {"pictures", "controls"}
    user.does("hover", {"y": 5, "x": 9})
    exact, rounded = (side[0, 2, 5, 9] for side in pages.doubled(2))
    assert user.sent == {"readout"}
    assert f"reference {exact:.6g}     candidate {rounded:.6g} (q" in user.reads("readout")


def test_a_drag_is_previewed_then_run_then_undone(compared):
    user = User(compared)
    user.selects(TAG)
    before = user.reads("findings")
    user.does("drag", {"end": 1, "at": 55})
    assert "Preview" in user.reads("pictures") and not user.widget.edits
    user.does("drop")
    (edit,) = user.widget.edits
    # The axis spans ±64 and a margin of 8%. A symmetric range stays symmetric.
    assert edit.tensor == TAG and edit.quantization.real_range == pytest.approx(
        (-7.2, 7.15), abs=0.1
    )
    sqnr = compared.edited([edit]).result["logits"].sqnr_db
    assert "with the edits: The top class" in " ".join(user.reads("findings").split())
    assert f"SQNR of {sqnr:.1f} dB" in user.reads("findings")
    user.does("undo")
    assert not user.widget.edits and user.reads("findings").endswith(before.partition("Over")[2])


def test_every_control_answers(compared):
    user = User(compared)
    for gesture, value, section in [
        ("contents", "Weights", "table"),
        ("contents", "Unpaired", "table"),
        ("contents", "Tensors", "table"),
        ("scope", "all", "table"),
        ("step-image", "1", "outputs"),
        ("metric", "Difference in steps", "pictures"),
        ("step-channel", 1, "pictures"),
        ("all-channels", "", "pictures"),
        ("worst", "", "readout"),
        ("suggest", "min-max", "histogram"),
        ("type", "int16", "scale"),
        ("symmetric", True, "scale"),
        ("apply", "0", "findings"),
        ("select", "0", "pictures"),
        ("show", "0", "selected"),
    ]:
        user.does(gesture, value)
        assert section in user.sent, gesture
    assert user.widget.edits == compared.findings[0].edits


def test_an_edited_comparison_opens_with_its_edits(compared):
    user = User(compared.edited([edit := Edit(TAG, "uint8", 0.01)]))
    assert user.widget.edits == (edit,) and "→" in user.reads("outputs")
    user.widget.close()


def test_a_dump_can_be_looked_at_but_not_edited(tmp_path):
    runs = [
        {n: devices.noisy(each[n], 30) for n in ("joined", "logits")} for each in devices.TENSORS
    ]
    board = devices.folders(tmp_path, runs)
    user = User(compare_models(devices.MODEL, board, devices.PICTURES, recipe="unit"))
    assert not user.widget.desk.problem
    user.does("step-image", "1")
    assert "is a dump" in user.reads("scale") and "data-do" not in user.widget.scale
    user.widget.close()


def test_the_example_runs_without_qt_and_leaves_a_summary(tmp_path, monkeypatch):
    notebook = nbformat.read(EXAMPLE, 4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    for name in ("XDG_CACHE_HOME", "IPYTHONDIR", "JUPYTER_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path))
    notebook.cells += [nbformat.v4.new_code_cell("import sys\nassert 'PyQt6' not in sys.modules")]
    NotebookClient(notebook, timeout=120, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    summary, widget = (output.data for output in outputs if "data" in output)
    assert "the candidate finds none" in Page(summary["text/html"]).text
    assert "application/vnd.jupyter.widget-view+json" in widget and len(str(widget)) < 500
    printed = "".join(output.get("text", "") for output in outputs)
    assert "candidate 0.00" in printed and re.search(r"finds \d+: \d+ matched", printed)
    assert "qs-box" in (tmp_path / "detector.html").read_text(encoding="utf-8")


@needs_chromium
def test_in_jupyterlab(tmp_path):
    from playwright.sync_api import expect

    expect.set_options(timeout=40_000)
    live = compare_models(*pages.files(tmp_path), recipe="unit")
    call = "compare_models('float.onnx', 'int8.onnx', 'ward 7', recipe='unit')"
    code = f"from quantscope import compare_models\n{call}"
    notebook = nbformat.read(EXAMPLE, 4)
    notebook.cells = [nbformat.v4.new_code_cell(code), nbformat.v4.new_code_cell("")]
    nbformat.write(notebook, tmp_path / "live.ipynb")
    with jupyterlab(tmp_path) as address, chromium() as browser:
        page = browser.new_page(viewport={"width": 1400, "height": 1200})
        page.set_default_timeout(60_000)
        page.goto(address("live.ipynb"))
        page.get_by_text("(ipykernel) | Idle").wait_for()
        page.locator(".jp-Cell .cm-content").first.click()
        page.keyboard.press("Control+Enter")

        def section(name):
            return page.locator(f"[data-section={name}]")

        def box_of(locator):
            """A redraw may replace the element between finding and measuring it."""
            return next(filter(None, (locator.bounding_box() for _ in range(50))))

        expect(section("findings").locator("li").first).to_contain_text(TAG)
        expect(page.locator("div[class*=qs-summary]")).to_be_hidden()
        section("table").get_by_role("button", name="#").click()
        section("table").get_by_text(FORMULA).click()
        expect(section("controls")).to_contain_text(FORMULA)
        page.keyboard.press("ArrowUp")
        expect(section("controls")).to_contain_text(pages.MODULE)
        section("table").get_by_text(TAG).click()
        expect(section("controls")).to_contain_text(TAG)
        section("images").locator("select").select_option("1")
        section("controls").get_by_label("Channel").first.fill("2")

        expect(section("outputs")).to_contain_text(f"Output {live.scores[1].sqnr_db:.1f} dB")
        expect(page.locator(".qs-busy")).to_have_count(0)
        well = page.locator(".qs-well").last
        side = box_of(well)["width"] / 16
        well.hover(position={"x": 9.5 * side, "y": 5.5 * side})
        exact = pages.doubled(1)[0][0, 2, 5, 9]
        expect(section("readout")).to_contain_text(f"c 2 y 5 x 9 reference {exact:.6g}")

        handle = page.get_by_label("Upper end of the range")
        handle.hover()
        page.mouse.down()
        box = box_of(handle)
        page.mouse.move(box["x"] - 60, box["y"] + 20, steps=4)
        expect(section("pictures")).to_contain_text("Preview")
        page.mouse.up()
        expect(section("findings")).to_contain_text("with the edits")
        assert not page.locator("#planted").count()

        with page.expect_response(
            lambda response: response.request.method == "PUT" and "contents/live" in response.url
        ):
            page.keyboard.press("Control+s")
    saved = Page(
        "".join(nbformat.read(tmp_path / "live.ipynb", 4).cells[0].outputs[0].data["text/html"])
    )
    assert TAG in saved.texts and "Confirmed" in saved.text and not saved.values("onerror")
