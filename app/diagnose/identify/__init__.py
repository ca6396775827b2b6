"""What an application did to an image, found from the input tensor that it built."""

from quantscope.diagnose.identify.identifying import identify
from quantscope.diagnose.identify.result import Cost, Difference, Identification, Slip, Tie

__all__ = ["Cost", "Difference", "Identification", "Slip", "Tie", "identify"]
