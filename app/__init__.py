"""See where a vision model's numbers go wrong in int8, in fp16 or on a GPU."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

# ONNX Runtime reads this once, as it is imported, and otherwise reports to its makers.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

if TYPE_CHECKING:
    from quantscope.api import Compared as Compared
    from quantscope.api import compare_models as compare_models
    from quantscope.api.compared import assert_within as assert_within
    from quantscope.compare.comparison import Comparison as Comparison
    from quantscope.compare.edits import Edit as Edit
    from quantscope.compare.preprocess import preprocess as preprocess_image
    from quantscope.compare.ranges import RangeStudy as RangeStudy
    from quantscope.errors import QuantscopeError as QuantscopeError
    from quantscope.kernels.quantize import real_values as real_values

# Names load on first use: importing the package must not load a runtime.
_HOMES = {
    "compare_models": "api.compare_models",
    "Compared": "api.Compared",
    "Comparison": "compare.comparison.Comparison",
    "assert_within": "api.compared.assert_within",
    "Edit": "compare.edits.Edit",
    "RangeStudy": "compare.ranges.RangeStudy",
    "QuantscopeError": "errors.QuantscopeError",
    "preprocess_image": "compare.preprocess.preprocess",
    "real_values": "kernels.quantize.real_values",
}
__all__ = [
    "Compared",
    "Comparison",
    "Edit",
    "QuantscopeError",
    "RangeStudy",
    "assert_within",
    "compare_models",
    "preprocess_image",
    "real_values",
]


def __dir__() -> list[str]:
    return [*globals(), *__all__, "__version__"]


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name not in _HOMES:
        raise AttributeError(f"module 'quantscope' has no attribute '{name}'")
    module, _, attribute = _HOMES[name].rpartition(".")
    return getattr(import_module(f"quantscope.{module}"), attribute)
