import msgspec
import numpy as np
import pytest

from quantscope.compare.edits import Edit, preview
from quantscope.errors import InputError
from quantscope.tensors import Quantization, Tensor


def test_edits_are_stored_and_hashed_whatever_they_were_made_from():
    edits = [
        Edit("a", "float16"),
        Edit("b", "uint4", np.float32(0.1), np.int8(3)),
        Edit("w", "int8", [0.5, 0.25], np.array([0, 1])),
    ]
    assert set(msgspec.json.decode(msgspec.json.encode(edits), type=list[Edit])) == set(edits)


@pytest.mark.parametrize(
    "quantization",
    [Quantization.of(0.1, 7, "uint16"), Quantization.of([0.1, 3], [1, 2], "int8", 0)],
)
def test_a_quantization_survives_as_an_edit(quantization):
    assert Edit.of("x", quantization).quantization == quantization


def test_descriptions():
    assert Edit("x", "float16").describe() == "x: float16"
    assert Edit("x", "uint4", 0.5, 5).describe() == "x: uint4, -2.5 to 5 (scale 0.5, zero point 5)"
    assert Edit("w", "int8", (1, 2)).describe() == "w: int8, a scale for each of 2 channels"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("int7",), "no type 'int7'"),
        (("int8", 0), "above zero"),
        (("int8", 1e-60), "above zero"),
        (("int8", np.nan), "finite"),
        (("int8", ()), "above zero"),
        (("uint8", 1, -1), "from 0 to 255"),
        (("int8", 1, 0.5), "whole number"),
        (("int8", (1, 2, 3), (0, 0)), "2 zero points for 3 scales"),
    ],
)
def test_an_impossible_edit_is_refused(arguments, message):
    with pytest.raises(InputError, match=f"Cannot edit 'x'.*{message}"):
        Edit("x", *arguments)


def test_a_preview_is_the_reference_in_the_new_form():
    reference = Tensor(np.float32([[0.26, -9], [70000, 1.0004]]), "C*")
    assert preview(reference, Edit("x", "int4", 0.5, 1)).data.tolist() == [[2, -8], [7, 3]]
    assert preview(reference, Edit("x", "int8", (1, 1e4))).data.tolist() == [[0, -9], [7, 0]]
    half = preview(reference, Edit("x", "float16"))
    assert (half.data[1].tolist(), half.layout) == ([np.inf, 1], "C*")
    with pytest.raises(InputError, match="3 scales do not fit"):
        preview(reference, Edit("x", "int8", (1, 2, 3)))
