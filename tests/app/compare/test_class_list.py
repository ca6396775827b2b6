"""Class lists in the forms that data sets, model zoos and spreadsheets give them."""

import json

import pytest

from quantscope.compare.class_list import read_class_names
from quantscope.errors import InputError

NAMES = ["cat", "tench, Tinca tinca", "café au lait"]


@pytest.fixture
def read(tmp_path):
    def names(text, name="classes.txt"):
        (tmp_path / name).write_bytes(text.encode())
        return read_class_names(tmp_path / name)

    return names


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff\r\ncat \r\n\r\ntench, Tinca\u00a0tinca\r\ncafe\u0301 au lait\r\n",
        '# Exported today\nClass name\ncat\n"tench, Tinca tinca"\ncafé au lait',
        "'cat',\n'tench, Tinca tinca',\n'café au lait',",
        "0 cat\n1 tench, Tinca tinca\n2 café au lait",
        "names:\n  0: cat\n  1: 'tench, Tinca tinca'\n  2: café au lait",
        "0,cat\n1,tench, Tinca tinca\n2,café au lait",
        "Zoo;;\nName;Id;Remark\ncafé au lait;2;x\ncat;0;y\ntench, Tinca tinca;1;z\n",
        '"cat"\t0\n"tench, Tinca tinca"\t1\n"café au lait"\t2',
        repr(dict(enumerate(NAMES))).replace("', ", "',\n "),
        json.dumps(NAMES, indent=1),
        json.dumps({name: NAMES.index(name) for name in sorted(NAMES)}),
        json.dumps({"model_type": "vit", "id2label": dict(enumerate(NAMES))}),
    ],
)
def test_forms_of_one_list(read, text):
    assert read(text) == NAMES


@pytest.mark.parametrize(
    "names",
    [
        ["0", "1", "2"],
        ["20 km/h", "30 km/h", "0 km/h"],
        ["1 star", "2 stars"],
        ["[blank]", "#", ",", '"', "'", ";"],
        ["label", "title"],
    ],
)
def test_names_that_look_like_something_else_stay_names(read, names):
    assert read("\n".join(names)) == names


def test_a_spreadsheet_has_a_heading_and_a_numbering_may_have_gaps(read):
    assert read("label,\ncat,\ndog,\n,\n", "classes.CSV") == ["cat", "dog"]
    assert read("0  cat\n1  dog\n3  hen") == ["cat", "dog", "class 2", "hen"]


def test_what_names_no_class_is_refused(read):
    with pytest.raises(InputError, match="empty"):
        read(" \n")
    for text in ('{"model_type": "vit"}', '["cat", "do', '{"0": "cat", "999999999999": "dog"}'):
        with pytest.raises(InputError, match="id2label"):
            read(text, "config.json")
