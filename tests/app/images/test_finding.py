from pathlib import Path

import pytest

from quantscope.errors import ImageError
from quantscope.images import find_images


@pytest.fixture
def folder(tmp_path):
    names = ["img10.jpg", "img2.JPG", "Img3.png", "notes.txt", "._img2.JPG", "Thumbs.db"]
    for name in [*names, "sub/a.jpeg", ".cache/b.png", "@eaDir/d.jpg", "[draft]/c.png"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    return tmp_path


def found(folder, *patterns):
    paths = find_images(folder / pattern for pattern in patterns)
    return [path.relative_to(folder).as_posix() for path in paths]


def test_a_folder_gives_its_images_in_natural_order(folder):
    assert found(folder, ".") == [
        "[draft]/c.png",
        "img2.JPG",
        "Img3.png",
        "img10.jpg",
        "sub/a.jpeg",
    ]


def test_globs_pass_over_other_files(folder):
    assert found(folder, "*.*") == ["img2.JPG", "Img3.png", "img10.jpg"]
    assert found(folder, "**/*.jpeg") == ["sub/a.jpeg"]
    assert found(folder, "**") == found(folder, "*") == found(folder, ".")


def test_a_name_that_exists_is_not_a_glob(folder):
    assert found(folder, "[draft]") == found(folder, "[draft]/*.png") == ["[draft]/c.png"]


def test_a_named_file_is_taken_whatever_its_extension(folder):
    assert found(folder, "notes.txt") == ["notes.txt"]


def test_patterns_keep_their_order_and_a_file_comes_once(folder):
    assert found(folder, "sub", "img10.jpg", "sub/../img10.jpg", "sub/*") == [
        "sub/a.jpeg",
        "img10.jpg",
    ]


def test_linked_folders_are_followed_once(folder):
    (folder / "sub" / "loop").symlink_to(folder / "sub")
    (folder / "sub" / "more").symlink_to(folder / "[draft]")
    assert found(folder, "sub") == ["sub/a.jpeg", "sub/more/c.png"]


@pytest.mark.parametrize(
    ("pattern", "message"),
    [("absent.png", "no file or folder"), ("*.bmp", "No image matches"), ("none", "no images")],
)
def test_a_pattern_that_gives_nothing_is_an_error(folder, pattern, message):
    (folder / "none").mkdir()
    with pytest.raises(ImageError, match=message):
        find_images([folder / "sub", Path(folder, pattern)])
