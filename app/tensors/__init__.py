"""The values that every other layer passes around."""

from quantscope.tensors.quantization import CODE_RANGES, Quantization
from quantscope.tensors.tensor import Array, InputSpec, Tensor

__all__ = ["CODE_RANGES", "Array", "InputSpec", "Quantization", "Tensor"]
