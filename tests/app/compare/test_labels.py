"""Labels, class lists and tensors, as people save them."""

from pathlib import Path

import numpy as np
import pytest

from quantscope.compare.feeding import Sample
from quantscope.compare.given import labels_by_index, load_tensor
from quantscope.compare.labels import read_labels
from quantscope.compare.tasks.classes import Accuracy, compare_classes
from quantscope.errors import InputError

IMAGES = [Path("val/cat.jpg"), Path("val/café 2.JPEG"), Path("val/dog.png")]
CLASSES = ["dog", "cat", "tench, Tinca tinca", "crane", "crane"]


@pytest.fixture
def written(tmp_path):
    def write(text):
        (tmp_path / "list.txt").write_bytes(text.encode())
        return tmp_path / "list.txt"

    return write


@pytest.mark.parametrize(
    "text",
    [
        "cat.jpg,1\ncafé 2.JPEG,2\ndog.png,0",
        "\ufeffMy labels\r\n\r\nFile;Label\r\nCAT.JPG;1\r\n;\r\ncafé 2.jpeg;2,0\r\ndog.png;0\r\n",
        "cat.jpg 1\ncafé 2.JPEG   2\ndog.png 0\nother.jpg 7\n",
        "cat.jpg 1.000000000000000000e+00\ncafé 2.JPEG 2E+00\ndog.png 0e0",
        "1\tcat\n2\tcafé 2\n0\tdog\n",
        'C:\\val\\cat.jpg,"1"\n"/data/val/café 2.JPEG", 2.0\n./dog.png,+0\n',
        ",file,width,label\n0,cat.jpg,640,1\n1,café 2.JPEG,320,2\n2,dog.png,1,0\n",
        'cat.jpg,Cat\ncafé 2.JPEG,"tench, Tinca tinca"\ndog.png,dog\nother.jpg,dog\n',
        'cat,cat.jpg\n"tench, Tinca tinca",café 2.JPEG\ndog,dog.png\ncat,other.jpg\n',
        "cat.jpg,1\ncafe\u0301 2.JPEG,2\ndog.png,0",
        "train/cat.jpg,3\nval/cat.jpg,1\nval/café 2.JPEG,2\nval/dog.png,0\ntrain/dog.png,4\n",
    ],
)
def test_forms_of_one_table(text, written):
    assert read_labels(written(text), IMAGES, CLASSES) == dict(zip(IMAGES, (1, 2, 0), strict=True))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        ("3\n1\n4\n", "none of the images"),
        ("cat.jpg,1\ncat.jpg,2", "line 2.*already has class 1"),
        ("cat.jpg,1,640", "several numbers"),
        ("cat.jpg,-1", "'-1' is not a class"),
        ("cat.jpg,1.5", "'1.5' is not a class"),
        ("cat.jpg,lynx", "'lynx' is not a class"),
        ("cat.jpg,crane", "classes 3 and 4"),
    ],
)
def test_tables_that_cannot_be_trusted(text, cause, written):
    with pytest.raises(InputError, match=cause):
        read_labels(written(text), IMAGES, CLASSES)


def test_folders_tell_namesakes_apart(written):
    images = [Path("cats/1.jpg"), Path("dogs/1.jpg")]
    table = written("cats/1.jpg,5\ndogs/1.jpg,6\nbirds/1.jpg,7")
    assert read_labels(table, images) == dict(zip(images, (5, 6), strict=True))
    assert read_labels(table, images[1:]) == {images[1]: 6}
    with pytest.raises(InputError, match="several images"):
        read_labels(written("1.jpg,5"), images)


def test_imagenet_classes_go_by_any_of_their_names(written):
    classes = ["n01440764 tench, Tinca tinca", "n01484850 great white shark", "n02012849 crane"]
    table = written("cat.jpg n02012849\ncafé 2.JPEG great\u00a0white shark\ndog.png tench")
    assert read_labels(table, IMAGES, classes) == dict(zip(IMAGES, (2, 1, 0), strict=True))


@pytest.mark.parametrize("labels", [[1], [1, -1], [1, 0.5], [1, "cat"]])
def test_a_list_needs_one_index_for_each_image(labels):
    samples = [Sample(0), Sample(1)]
    assert labels_by_index(np.array([4, 0]), samples, ()) == {0: 4, 1: 0}
    with pytest.raises(InputError):
        labels_by_index(labels, samples, ())


def test_a_tensor_does_not_change_when_its_file_is_saved_again(tmp_path):
    np.save(tmp_path / "x.npy", np.ones(3))
    tensor = load_tensor(tmp_path / "x.npy")
    np.save(tmp_path / "x.npy", np.zeros(3))
    assert tensor.tolist() == [1, 1, 1]


def test_damaged_tensor_files(tmp_path):
    path = tmp_path / "x.npy"
    np.save(path, np.ones((2, 3)))
    whole = path.read_bytes()
    np.save(path, np.array([{}]))
    for content in (b"", b"1,2,3", whole[:-1], whole.replace(b"}", b" "), path.read_bytes()):
        path.write_bytes(content)
        with pytest.raises(InputError, match=r"x\.npy"):
            load_tensor(path)


def test_a_name_may_hold_another_name_and_a_space(written):
    images = [Path("cat.jpg"), Path("cat.jpg copy.jpg")]
    labels = read_labels(written("cat.jpg 1\ncat.jpg copy.jpg 2"), images, CLASSES)
    assert list(labels.values()) == [1, 2]


def test_a_dict_is_read_by_file_name():
    samples = [Sample(index, image) for index, image in enumerate(IMAGES)]
    given = {"DOG.png": np.int64(2), Path("val/cat.jpg"): "cat", "other.jpg": 4}
    assert labels_by_index(given, samples, CLASSES) == {0: 1, 2: 2}
    for bad, message in (({0: 1}, "none of the images"), ({"cat.jpg": -1}, "not a class")):
        with pytest.raises(InputError, match=message):
            labels_by_index(bad, samples, CLASSES)


@pytest.mark.parametrize(
    ("shifts", "said"),
    [
        ([1] * 5 + [7], "get 5 if they were one lower"),
        ([-1] * 2, "get 2 if they were one higher"),
        ([7] * 6, "0 of 6 labels right. Check"),
        ([7] * 2, ""),
        ([0, 0, 0, 1, 1, 7], ""),
    ],
)
def test_labels_that_the_reference_misses_are_doubted(shifts, said):
    accuracy, scores = Accuracy(), np.eye(20)[5]
    for shift in shifts:
        accuracy.add_label(compare_classes(scores, scores, (), logits=False), 5 + shift, "")
    assert [said in doubt for doubt in accuracy.doubts] == [True] * bool(said)
