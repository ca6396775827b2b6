"""An accurate int8 or fp16 model from a float one and unlabelled images."""

from quantscope.repair.fix.fixing import TARGETS, fix
from quantscope.repair.fix.judging import Score
from quantscope.repair.fix.result import Fixed

__all__ = ["TARGETS", "Fixed", "Score", "fix"]
