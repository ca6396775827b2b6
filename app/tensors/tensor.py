"""An array with what is needed to read it, and what a model asks of one."""

from dataclasses import dataclass
from typing import Any, Self, TypeAlias

from quantscope.tensors.quantization import Quantization

# NumPy or CuPy. CuPy is optional and untyped, so it cannot be named here.
Array: TypeAlias = Any


@dataclass(frozen=True, eq=False)
class Tensor:
    """Integers stay integers in `data`; `quantization` says what they stand for.

    `layout` has a letter for each axis: N, C, H, W, or * for any other. Empty means unknown.
    """

    data: Array
    layout: str = ""
    quantization: Quantization | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.data.shape

    @property
    def dtype(self) -> str:
        return self.quantization.dtype if self.quantization else self.data.dtype.name

    @property
    def channel_axis(self) -> int | None:
        return self.layout.index("C") if "C" in self.layout else None

    def transposed(self, order: tuple[int, ...]) -> Self:
        layout = "".join(self.layout[axis] for axis in order) if self.layout else ""
        quantization = self.quantization and self.quantization.transposed(order)
        return type(self)(self.data.transpose(order), layout, quantization)


@dataclass(frozen=True)
class InputSpec:
    """One input of a model. None stands for a free dimension.

    `quantization` is set where the model dequantizes an integer input itself. A free height and
    width must be divisible by `multiple`.
    """

    name: str
    shape: tuple[int | None, ...]
    dtype: str
    quantization: Quantization | None = None
    multiple: int = 1

    @property
    def layout(self) -> str:
        """NCHW, NHWC, CHW, HWC or NHW where the input can hold a picture; otherwise empty."""
        if len(self.shape) not in (3, 4) or self.dtype in ("int64", "bool"):
            return ""
        batch = "N" * (len(self.shape) - 3)
        first, _, last = self.shape[-3:]
        for sizes in ((3,), (1, 4)):
            if first in sizes:
                return batch + "CHW"
            if last in sizes:
                return batch + "HWC"
        if first is None:
            return "NCHW" if batch else "NHW"
        return ""
