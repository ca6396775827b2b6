import json

import pytest
from PIL import Image
from typer.testing import CliRunner

from quantscope.cli import app
from tests.app.diagnose.networks import scenes
from tests.graphs import Net, requantized, saved

NAME = "[bold]inner\x1b[0m"


@pytest.fixture
def arguments(tmp_path):
    def model(scale):
        net = Net(0, 17)
        inner = net.conv(net.input(), 3, 8, NAME)
        inner = requantized(net, inner, scale) if scale else inner
        return saved(net.model(net.node("Tanh", inner)), tmp_path / f"{scale}.onnx")

    for place, image in enumerate(scenes(3, (16, 16), 0)):
        Image.fromarray(image).save(tmp_path / f"{place}.png")
    given = ["diagnose", model(0), model(0.002), "--images", tmp_path, "--recipe", "inception"]
    return [*map(str, given), "--json", str(tmp_path / "out.json")]


@pytest.mark.parametrize("photographs", [True, False])
def test_the_report_has_the_findings(arguments, tmp_path, photographs):
    report = tmp_path / "report.html"
    words = [*arguments, "--html", str(report), *["--no-photographs"] * (not photographs)]
    outcome = CliRunner().invoke(app, words)
    assert outcome.exit_code == 0
    page = report.read_text(encoding="utf-8")
    assert "clipping" in page and ("0.png" in page) == photographs
    for told in (page, outcome.output):
        assert "SQNR falls most steeply at" in told and "Most error enters" not in told


def test_findings_are_printed_as_text_and_written(arguments, tmp_path):
    outcome = CliRunner().invoke(app, [*arguments, "--limit", "2"])
    assert outcome.exit_code == 0, outcome.output
    assert "1. clipping, confirmed" in outcome.output
    assert "[bold]inner" in outcome.output.split("confirmed")[1] and "\x1b" not in outcome.output
    document = json.loads((tmp_path / "out.json").read_text())
    first = document["findings"][0]
    assert (first["kind"], first["tensor"], first["confirmed"]) == ("clipping", NAME, True)
    assert document["images"] == 2 and "on 2 images" in first["experiment"]


def test_a_missed_limit_still_gives_its_findings(arguments, tmp_path):
    outcome = CliRunner().invoke(app, [*arguments, "--min-sqnr", "30"])
    assert outcome.exit_code == 1 and "clipping" in outcome.output
    assert json.loads((tmp_path / "out.json").read_text())["findings"]
