"""Why a candidate differs from its reference, shown by undoing each cause in turn."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from quantscope.diagnose.diagnosis import diagnose
    from quantscope.diagnose.finding import Finding

__all__ = ["Finding", "diagnose"]
# Names load on first use, since `identify` lives here too and needs none of this.
_HOMES = {"Finding": "finding", "diagnose": "diagnosis"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
