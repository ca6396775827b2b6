"""quantscope from Python: one call to compare, and one object for all that follows."""

from quantscope.api.compared import Arrays, Compared, compare_models

__all__ = ["Arrays", "Compared", "compare_models"]
