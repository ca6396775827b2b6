"""One element of a pair, in words, read from the tensors themselves and not from a picture."""

from typing import NamedTuple

import numpy as np

from quantscope.compare.pairs import Observed
from quantscope.kernels.arrays import to_host
from quantscope.kernels.quantize import dequantize
from quantscope.tensors import Quantization, Tensor
from quantscope.view.arrangement import Index

_AXES = {"C": "c", "H": "y", "W": "x"}


class Element(NamedTuple):
    value: float
    code: int | None = None
    step: float | None = None

    def __str__(self) -> str:
        return f"{self.value:.6g}" + ("" if self.code is None else f" (q {self.code})")


def element(tensor: Tensor, index: Index) -> Element:
    stored = to_host(tensor.data[index])
    if tensor.quantization is None:
        return Element(float(stored))
    spread = tensor.quantization.spread(tensor.shape)
    scale, zero_point = (np.broadcast_to(each, tensor.shape)[index] for each in spread)
    value = dequantize(stored, Quantization.of(scale, zero_point, tensor.dtype))
    return Element(float(value), int(stored), float(scale))


def readout(observed: Observed, index: Index) -> str:
    expected = element(observed.reference, index)
    parts = [position(observed.reference.layout, index), f"reference {expected}"]
    if observed.comparable:
        found = element(observed.candidate, index)
        error = found.value - expected.value
        steps = f" ({error / found.step:+.2f} steps)" if found.step else ""
        parts += [f"candidate {found}", f"error {error:+.4g}{steps}"]
    return "     ".join(parts)


def position(layout: str, index: Index) -> str:
    if "H" not in layout:
        return f"[{', '.join(map(str, index))}]"
    at = dict(zip(layout, index, strict=True))
    batch = [f"n {at['N']}"] if at.get("N") else []
    return "  ".join(
        [*batch, *(f"{name} {at[axis]}" for axis, name in _AXES.items() if axis in at)]
    )
