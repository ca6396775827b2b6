import errno
import json
import os
import subprocess
import sys

import pytest

from quantscope import files
from quantscope.errors import InputError, OutputError
from quantscope.files import check_destinations, json_bytes, mistake, read_text, write_file
from tests.mistaken import OTHER_KINDS, STAND_INS


@pytest.fixture(params=["nameless", "named"])
def earlier(request, tmp_path, monkeypatch):
    """A file that is about to be replaced, by each of the two kinds of draft."""
    if request.param == "named":
        monkeypatch.delattr(os, "O_TMPFILE", raising=False)
    path = tmp_path / "résultat [1].json"
    path.write_bytes(b"earlier")
    return path


def is_untouched(path):
    return path.read_bytes() == b"earlier" and list(path.parent.iterdir()) == [path]


def test_a_mistaken_file_is_called_what_it_is(tmp_path):
    path = tmp_path / "labels.csv"
    for words, content in (STAND_INS | OTHER_KINDS).items():
        path.write_bytes(content)
        with pytest.raises(InputError, match=rf"labels.csv is .*{words}.*, not labels\. [A-Z]"):
            read_text(path, wanted="labels")
    assert "is a folder" in mistake(tmp_path, "labels")
    assert "Check the path" in mistake(tmp_path / ("x" * 5000), "labels")


def test_a_file_of_the_wanted_kind_is_no_mistake(tmp_path):
    path = tmp_path / "file"
    path.write_bytes(OTHER_KINDS["an image"])
    assert not mistake(path, "an image")
    path.write_bytes(b"\xef\xbb\xbf<unknown>\r\nBMW\r\n")
    assert read_text(path) == "<unknown>\nBMW\n"


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_other_encodings_are_refused(tmp_path, encoding):
    path = tmp_path / "classes.txt"
    path.write_bytes(("café" if encoding == "cp1252" else "cat").encode(encoding))
    with pytest.raises(InputError, match="Save it again as UTF-8"):
        read_text(path)


def test_json_is_strict():
    assert json.loads(json_bytes({"é": [float("nan"), 1.5]})) == {"é": [None, 1.5]}
    assert json.loads(json_bytes(["caf\udce9.jpg", float("inf")])) == ["caf?.jpg", None]


def test_a_save_replaces_the_file_and_keeps_its_permissions(earlier):
    earlier.chmod(0o600)
    mode = earlier.stat().st_mode
    write_file(earlier, b"later")
    assert earlier.read_bytes() == b"later"
    assert earlier.stat().st_mode == mode
    assert list(earlier.parent.iterdir()) == [earlier]


def test_a_full_disk_leaves_the_earlier_file(earlier):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        for size in (2000, 2**20):  # One fails as the buffer is flushed, and one as it is written.
            with pytest.raises(OutputError, match=r"Cannot write .*json.* Free some space"):
                write_file(earlier, bytes(size))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert is_untouched(earlier)


def test_a_file_that_another_program_holds_is_left(earlier, monkeypatch):
    def refuse(*_):
        raise PermissionError(errno.EACCES, "Access is denied")

    monkeypatch.setattr(type(earlier), "replace", refuse)
    with pytest.raises(OutputError, match="Close any program that has it open"):
        write_file(earlier, b"later")
    assert is_untouched(earlier)


def test_an_interruption_leaves_the_earlier_file(earlier):
    with pytest.raises(KeyboardInterrupt), files.replacing(earlier) as stream:
        stream.write(b"half")
        raise KeyboardInterrupt
    assert is_untouched(earlier)


def test_a_kill_leaves_the_earlier_file(tmp_path):
    path = tmp_path / "model.onnx"
    path.write_bytes(b"earlier")
    program = (
        "import pathlib, sys; from quantscope.files import replacing\n"
        "with replacing(pathlib.Path(sys.argv[1])) as stream:\n"
        "    stream.write(bytes(2**20)); print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program, path], **pipes) as writer:
        assert writer.stdout.readline()
        writer.kill()
    assert path.read_bytes() == b"earlier"
    if nameless := files._nameless(tmp_path):
        nameless.close()
        assert is_untouched(path)


def test_unusable_destinations(tmp_path, monkeypatch):
    given = tmp_path / "input.npy"
    given.write_bytes(b"earlier")
    os.link(given, tmp_path / "alias.npy")
    for paths, words in (
        ([tmp_path / "alias.npy"], "one of the inputs"),
        ([tmp_path], "is a folder"),
        ([tmp_path / "missing" / "a"], "no folder"),
        ([tmp_path / "a", None, tmp_path / ".." / tmp_path.name / "a"], "written twice"),
    ):
        with pytest.raises(OutputError, match=words):
            check_destinations(paths, [tmp_path / ("x" * 5000), given])
    with pytest.raises(OutputError, match="Cannot write"):
        write_file(tmp_path / ("x" * 300), b"")
    monkeypatch.setattr(os, "access", lambda *_: False)
    with pytest.raises(OutputError, match="it is read-only"):
        write_file(given, b"later")
    assert given.read_bytes() == b"earlier"
