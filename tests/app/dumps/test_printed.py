"""Arrays as programs print them."""

import pytest

from quantscope.dumps import open_dumps


@pytest.mark.parametrize(
    "text", ["{1,2,3,\n4,5,6};\n", "tensor([[1., 2., 3.],\n [4., 5., 6.]], grad_fn=<AddBackward0>)"]
)
def test_what_surrounds_the_numbers_is_passed_over(tmp_path, text):
    (path := tmp_path / "t.txt").write_text(text)
    assert open_dumps(path)[0]["t"].read().data.tolist() == [1, 2, 3, 4, 5, 6]
