import gc
import logging
import shutil
import threading

import pytest
from PIL import Image
from PyQt6.QtCore import QCoreApplication, QEvent, QSettings
from PyQt6.QtWidgets import QApplication, QFileDialog

from quantscope.compare.settings import Settings
from quantscope.widgets.window import Window
from tests import graphs
from tests.widgets.user import Button, User


@pytest.fixture
def start(qtbot, tmp_path, caplog):
    """Opens windows. None may leave a widget or a thread behind, or meet a fault of its own."""
    QApplication.setStyle("Fusion")
    users, threads = [], set(threading.enumerate())

    def start():
        store = QSettings(str(tmp_path / "settings.ini"), QSettings.Format.IniFormat)
        users.append(User(Window(store, tmp_path / "unsaved"), qtbot))
        return users[-1]

    yield start
    for user in users:
        user.answers = [Button.Discard]
        assert user.window.close()
        user.window.deleteLater()
    QCoreApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    if QApplication.topLevelWidgets():
        gc.collect()
    assert QApplication.topLevelWidgets() == []
    assert set(threading.enumerate()) <= threads
    assert [r.exc_text for r in caplog.get_records("call") if r.levelno >= logging.ERROR] == []


@pytest.fixture
def user(start):
    return start()


@pytest.fixture
def pick(monkeypatch):
    """Sets the file that the system's dialogs give from now on."""

    def pick(path):
        for dialog in ("getOpenFileName", "getSaveFileName"):
            monkeypatch.setattr(QFileDialog, dialog, lambda *_: (str(path), ""))
        return path

    return pick


@pytest.fixture(scope="session")
def originals(tmp_path_factory):
    folder, pictures = tmp_path_factory.mktemp("originals"), graphs.pictures(3)
    (folder / "images").mkdir()
    for index, picture in enumerate(pictures):
        Image.fromarray(picture).save(folder / "images" / f"{index}.png")
    reference = graphs.saved(graphs.classifier(), folder / "float.onnx")
    feeds = [{"image": graphs.as_unit_input(picture)} for picture in pictures]
    graphs.quantized(reference, folder / "int8.onnx", feeds)
    return folder


@pytest.fixture
def tiny(originals, tmp_path):
    """A small classifier, its int8 version and three images, in a folder that a test may change."""
    folder = shutil.copytree(originals, tmp_path / "work")
    return Settings(folder / "float.onnx", folder / "int8.onnx", (folder / "images",), "unit")
