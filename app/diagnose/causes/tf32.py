"""NVIDIA's shortcut for float32 products, which keeps 10 bits of each factor."""

from collections.abc import Iterator

from quantscope.diagnose.case import Case
from quantscope.diagnose.finding import Finding
from quantscope.diagnose.suspect import Suspect
from quantscope.diagnose.trials import Change
from quantscope.diagnose.verdict import is_tolerable
from quantscope.diagnose.wording import decibels


def suspects(case: Case) -> Iterator[Suspect]:
    """In its usual amount TF32 is rounding noise. It is a cause only where a model magnifies it."""
    if case.arithmetic != "tf32" or is_tolerable(case, case.error):
        return
    finding = Finding(
        "tf32",
        case.layers[0].name if case.layers else None,
        False,
        "CUDA multiplies in TF32, which keeps 10 bits of each factor, and this model's outputs "
        f"reach only {decibels(case.error)}.",
        remedy="Set the provider's option use_tf32 to 0.",
    )
    yield Suspect(finding, "Turning TF32 off", (Change(options={"use_tf32": "0"}),))
