"""Which run goes with which image, and how often its file is parsed."""

import zipfile

import numpy as np
import pytest

from quantscope.dumps import Hints, open_dumps, text
from quantscope.errors import InputError
from quantscope.images import find_images
from tests.mistaken import STAND_INS


def dumped(folder, *names):
    for index, name in enumerate(names):
        np.save(folder / f"{name}.npy", np.full((1, 4), index, np.float32))
    return folder


def matched(folder, images, **hints):
    runs = open_dumps(folder, Hints(**hints)).for_images(images)
    return [int(entry.read().data.max()) for run in runs for entry in run.values()]


@pytest.mark.parametrize("spelling", ["{}", "{}.jpg", "out_{}_0"])
def test_names_are_followed_with_what_a_tool_adds(tmp_path, spelling):
    dumped(tmp_path, *map(spelling.format, ["ZEBRA", "cafe\u0301", "ant"]))
    assert matched(tmp_path, ["zebra.jpg", "café.jpg", "ant.jpg"]) == [0, 1, 2]


def test_an_input_list_in_any_order_may_keep_the_images_suffix(tmp_path):
    (tmp_path / "list").write_text("in\\b.jpg.raw\r\nin\\a.jpg.raw\r\n")
    dumped(tmp_path, "0", "1")
    assert matched(tmp_path, ["a.jpg", "b.jpg"], input_list=tmp_path / "list") == [1, 0]


def test_dumps_and_images_have_one_order(tmp_path):
    for name in ("a", "B"):
        (tmp_path / f"{name}.png").touch()
    assert matched(dumped(tmp_path, "aOut", "BOut"), find_images([tmp_path])) == [0, 1]


def test_numbers_are_an_order_and_words_are_names(tmp_path):
    assert matched(dumped(tmp_path, "0", "1"), ["1.jpg", "2.jpg"]) == [0, 1]
    # Namesakes in two folders must not share a run.
    assert matched(tmp_path, ["cats/1.jpg", "dogs/1.jpg"]) == [0, 1]
    with pytest.raises(InputError, match="names ant but not bee"):
        matched(dumped(tmp_path, "ant", "cat"), ["ant.jpg", "bee.jpg", "cat.jpg", "dog.jpg"])


def test_stray_files_are_passed_over_and_lost_ones_named(tmp_path):
    dumped(tmp_path, "ant", "bee")
    for words, content in STAND_INS.items():
        (tmp_path / f"{words}.xyz").write_bytes(content)
    (tmp_path / "times.txt").write_text("1.5\n2.5\n")
    assert matched(tmp_path, ["bee.jpg", "ant.jpg"]) == [1, 0]
    (tmp_path / "bee.npy").write_bytes(b"")
    with pytest.raises(InputError, match=r"bee\.npy is empty"):
        matched(tmp_path, ["bee.jpg", "ant.jpg"])


def test_a_batch_is_parsed_once_for_all_its_images(tmp_path, monkeypatch):
    np.savetxt(tmp_path / "t.txt", np.arange(40.0).repeat(3))
    parses, parse = [], text.table_in
    monkeypatch.setattr(text, "table_in", lambda *given: parses.append(1) or parse(*given))
    assert matched(tmp_path / "t.txt", [f"im{i}.jpg" for i in range(40)]) == list(range(40))
    assert len(parses) == 1


def test_an_archive_is_listed_once_and_its_checksums_hold(tmp_path, monkeypatch):
    arrays = {f"t{i}": np.full(9000, i + 0.5, np.float32) for i in range(3)}
    np.savez(tmp_path / "t.npz", **arrays)
    (run,) = open_dumps(tmp_path / "t.npz")
    monkeypatch.delattr(zipfile, "ZipFile")
    content = bytearray((tmp_path / "t.npz").read_bytes())
    content[-2000] ^= 1
    (tmp_path / "t.npz").write_bytes(content)
    assert np.array_equal(run["t1"].read().data, arrays["t1"])
    with pytest.raises(InputError, match=r"t\.npz.*CRC"):
        run["t2"].read()
