"""Why a candidate differs from its reference, shown by undoing each cause in turn."""

from quantscope.diagnose.diagnosis import diagnose
from quantscope.diagnose.finding import Finding

__all__ = ["Finding", "diagnose"]
