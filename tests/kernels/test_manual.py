import re

import pytest

from tests.kernels.checkout import ROOT

MANUAL = (ROOT / "docs" / "kernels.md").read_text("utf-8")
EXAMPLES = re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)


@pytest.mark.parametrize("number", range(len(EXAMPLES)))
def test_the_examples_assertions_hold(gpu, number):
    assert "assert" in EXAMPLES[number]
    exec(EXAMPLES[number], {})
