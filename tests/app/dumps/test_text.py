"""Numbers as people, pandas, NumPy and spreadsheets write them."""

import numpy as np
import pandas as pd
import pytest

from quantscope.dumps import open_dumps, text
from quantscope.errors import InputError

TABLE = np.random.default_rng(0).integers(-9999, 9999, (5, 4)).astype(np.float32) / 8


@pytest.fixture
def read(tmp_path):
    def values(content):
        (tmp_path / "t.csv").write_bytes(content.encode())
        return [
            entry.read().data for run in open_dumps(tmp_path / "t.csv") for entry in run.values()
        ]

    return lambda content: np.concatenate(values(content))


def written(random, cells):
    """In a random style, with or without titles and margins."""
    separator, decimal = [(",", "."), (", ", "."), (";", "."), (";", ","), ("\t", ",")][
        random.integers(5)
    ]
    quote, before, after = (random.choice(["", each]) for each in ('"', separator, separator))
    rows = [
        before + separator.join(quote + cell.replace(".", decimal) + quote for cell in row) + after
        for row in cells
    ]
    rows.insert(random.integers(len(rows)), random.choice(["", "  ", "# a remark", separator * 3]))
    titles = [[], ["Layer seven", ""], ["\ufeffsep=;"], ["```"]][random.integers(4)]
    return random.choice(["\n", "\r\n"]).join([*titles, *rows])


def test_any_style_gives_the_table_and_no_empty_cell_is_passed_over(read):
    for random in map(np.random.default_rng, range(80)):
        cells = TABLE.astype(str)
        assert np.array_equal(read(written(random, cells)), TABLE.ravel())
        cells[random.integers(5), random.integers(4)] = ""
        with pytest.raises(InputError, match=r"Line \d has an empty cell"):
            read(written(random, cells))


@pytest.mark.parametrize("index", [True, False])
@pytest.mark.parametrize("columns", [None, list("abcd")])
def test_what_pandas_writes(read, index, columns):
    frame = pd.DataFrame(TABLE, columns=columns)
    assert np.array_equal(read(frame.to_csv(index=index)), TABLE.ravel())
    frame.iloc[:, -1] = np.nan
    with pytest.raises(InputError, match="Line 2 has no number under a heading"):
        read(frame.to_csv(index=index))


def test_pandas_writes_nan_in_one_column_as_empty_quotes(read):
    with pytest.raises(InputError, match="Line 3 has an empty cell"):
        read(pd.Series([1.5, np.nan, 2.5], name="score").to_csv(index=False))


@pytest.mark.parametrize("content", ["1\u00a0280,5;2,5\n3,5;4,5", "1'280.5\n2.5", "1.280,5;2,5"])
def test_grouped_digits_are_never_two_numbers(read, content):
    with pytest.raises(InputError, match="Line 1 groups its digits"):
        read(content)


def test_long_text_is_read_in_parts_and_its_faults_keep_their_lines(read, monkeypatch):
    monkeypatch.setattr(text, "_CHUNK", 16)
    lines = ["title", "", *TABLE.ravel().astype(str)]
    assert np.array_equal(read("\n".join(lines)), TABLE.ravel())
    lines[17] = "1.5x"
    with pytest.raises(InputError, match=r"Line 18 holds 1\.5x"):
        read("\n".join(lines))


def test_winml_runs_follow_each_other(read):
    first = "Index,Value\n0,1.5\n1,-nan(ind)\n"
    np.testing.assert_array_equal(read(first + "Index,Value\n0,2,5\n1,3\n"), [1.5, np.nan, 2.5, 3])
    with pytest.raises(InputError, match="Line 6 holds x"):
        read(first + "Index,Value\n0,2.5\n1,x\n")
    with pytest.raises(InputError, match="index 2 where 1 is due"):
        read("Index,Value\n0,2.5\n2,3.5\n")
