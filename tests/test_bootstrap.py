import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import bootstrap
from quantscope.widgets import system

ROOT = Path(__file__).resolve().parents[1]
CURSOR = "libxcb-cursor.so.0"

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="other systems bring Qt's needs")


def files_under(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


def test_a_wheel_holds_every_module_and_resource(tmp_path):
    pytest.importorskip("setuptools", minversion="70.1")
    source, expected = tmp_path / "source", tmp_path / "expected"
    for folder in bootstrap.project()["tool"]["setuptools"]["package-dir"].values():
        shutil.copytree(ROOT / folder, source / folder)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    build = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True)
    bootstrap.copy_as_installed(expected)

    with zipfile.ZipFile(next(source.glob("dist/*.whl"))) as wheel:
        shipped = {name for name in wheel.namelist() if name.startswith("quantscope/")}
    assert "quantscope/resources/photos/CREDITS" in shipped
    assert files_under(expected) - shipped == set()


def test_an_old_python_is_told_what_it_needs():
    start = "import runpy, sys; sys.version_info = (3, 10, 4); runpy.run_path('bootstrap.py')"
    result = subprocess.run([sys.executable, "-c", start], cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 1
    assert result.stderr.startswith("quantscope needs Python 3.11 or newer")


class Commands:
    """Takes the place of subprocess.call: records commands, and fails those that hold a word."""

    def __init__(self):
        self.run = []
        self.failing = None

    def __call__(self, command, **options):
        words = [Path(command[0]).stem, *command[1:]]
        self.run.append(words)
        return int(self.failing in words)


@pytest.fixture
def commands(monkeypatch):
    recorder = Commands()
    monkeypatch.setattr(bootstrap.subprocess, "call", recorder)
    monkeypatch.setattr(bootstrap.os, "execv", lambda program, command: None)
    monkeypatch.setattr(bootstrap, "program", lambda name: name)
    monkeypatch.setattr(shutil, "which", lambda name, path=None: name)
    return recorder


@pytest.fixture
def checkout(tmp_path, monkeypatch, commands):
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    (tmp_path / ".venv").mkdir()
    monkeypatch.setattr(bootstrap, "ROOT", tmp_path)
    monkeypatch.setattr(bootstrap, "VENV", tmp_path / ".venv")
    monkeypatch.setattr(bootstrap, "copy_as_installed", lambda destination: None)
    monkeypatch.setattr(bootstrap.system, "missing_for_qt", lambda platform=None: [])
    return tmp_path


def test_it_installs_again_only_when_more_is_needed(checkout, commands):
    def installs(*arguments):
        commands.run.clear()
        bootstrap.main(list(arguments))
        return [words[words.index("--editable") + 1] for words in commands.run if "pip" in words]

    assert installs("demo") == ["."]
    assert installs("demo") == []
    assert installs("test") == [".[test]"]
    assert installs("test") == installs("demo") == []
    with (checkout / "pyproject.toml").open("a") as stream:
        stream.write("\n")
    assert installs("test") == [".[test]"]


def test_a_failed_install_is_tried_again(checkout, commands):
    commands.failing = "pip"
    for _ in range(2):
        with pytest.raises(SystemExit, match="pip could not install"):
            bootstrap.main(["demo"])


def test_arguments_and_the_exit_code_pass_through(checkout, commands):
    commands.failing = "compare"
    assert bootstrap.main(["compare", "my model.onnx"]) == 1
    assert commands.run[-1] == ["quantscope", "compare", "my model.onnx"]


@pytest.mark.parametrize("failing", [None, "check", "format", "mypy", "lint-imports", "pytest"])
def test_any_failing_check_fails_the_run_and_the_others_still_run(checkout, commands, failing):
    commands.failing = failing
    assert bootstrap.main(["test", "-k", "demo"]) == (1 if failing else 0)
    assert commands.run[-1] == ["pytest", *bootstrap.IN_PARALLEL, "-k", "demo"]


@pytest.mark.parametrize("root", [True, False])
def test_root_gets_the_packages_and_others_get_the_line(
    checkout, commands, monkeypatch, capsys, root
):
    monkeypatch.setattr(bootstrap.system, "missing_for_qt", lambda: [system.FONT])
    monkeypatch.setattr(os, "geteuid", lambda: 0 if root else 1000, raising=False)
    monkeypatch.setenv("QT_QPA_PLATFORM", "xcb")
    code = bootstrap.main(["demo"])
    if root:
        assert commands.run[1][:2] == ["apt-get", "install"]
        assert commands.run[1][-1] == "fonts-dejavu-core"
        assert commands.run[-1] == ["quantscope", "demo"]
    else:
        assert (code, commands.run) == (2, [])
        assert "sudo apt-get install" in capsys.readouterr().err


@pytest.fixture
def without_cursor(monkeypatch):
    monkeypatch.setattr(system, "_loads", lambda library: library != CURSOR)
    monkeypatch.setattr(system, "_has_fonts", lambda: True)
    monkeypatch.setattr(system, "is_root", lambda: False)


@linux_only
@pytest.mark.parametrize(
    ("manager", "ending"),
    [
        ("apt-get", "sudo apt-get install -y --no-install-recommends libxcb-cursor0"),
        ("dnf", "sudo dnf install -y xcb-util-cursor"),
        ("pacman", "sudo pacman -S --needed --noconfirm xcb-util-cursor"),
        ("zypper", "with its package manager."),
    ],
)
def test_the_advice_names_only_what_is_missing(without_cursor, monkeypatch, manager, ending):
    monkeypatch.setattr(shutil, "which", lambda name: name == manager)
    monkeypatch.setenv("QT_QPA_PLATFORM", "xcb")
    advice = system.missing_libraries_advice()
    assert advice.startswith(f"This system lacks {CURSOR}.")
    assert advice.endswith(ending)


@linux_only
@pytest.mark.parametrize(
    ("variables", "visible", "uses_x11"),
    [
        ({}, False, False),
        ({"DISPLAY": ":7"}, True, True),
        ({"DISPLAY": ":7", "WAYLAND_DISPLAY": "wayland-7"}, True, False),
        ({"DISPLAY": ":7", "QT_QPA_PLATFORM": "offscreen:size=800x600"}, False, False),
        ({"DISPLAY": ":7", "QT_QPA_PLATFORM": "xcb;wayland"}, True, True),
    ],
)
def test_needs_follow_the_display(without_cursor, monkeypatch, variables, visible, uses_x11):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"):
        monkeypatch.setenv(name, variables.get(name, ""))
    assert system.has_display() == visible
    assert (system.missing_libraries_advice() is not None) == uses_x11


@linux_only
def test_a_system_without_fonts_is_noticed(tmp_path):
    settings = tmp_path / "fonts.conf"
    settings.write_text(f"<fontconfig><cachedir>{tmp_path}</cachedir></fontconfig>")
    ask = "import bootstrap; print(*(n.name for n in bootstrap.system.missing_for_qt('offscreen')))"
    environment = {**os.environ, "FONTCONFIG_FILE": str(settings)}
    missing = subprocess.check_output([sys.executable, "-c", ask], cwd=ROOT, env=environment)
    assert missing.strip() == b"a font"
    assert system.missing_for_qt("offscreen") == []
