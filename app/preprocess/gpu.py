"""Each step's work on the GPU: bytes go up, and two kernels do the rest."""

from dataclasses import replace
from typing import Any

from quantscope.kernels.arrays import to_device
from quantscope.kernels.pixels import DTYPES, PixelSteps, Window, convert_pixels
from quantscope.kernels.resize import resize
from quantscope.preprocess.geometry import size_after, window_origin
from quantscope.preprocess.stage import Stage
from quantscope.preprocess.steps import (
    Cast,
    Crop,
    Normalise,
    Pad,
    Quantize,
    Reorder,
    Resize,
    Step,
    Transpose,
)
from quantscope.tensors import Array, Tensor


def has_kernel(step: Step) -> bool:
    match step:
        case Resize():
            return step.library == "pillow"
        case Cast():
            return step.dtype in DTYPES
    return isinstance(step, Reorder | Crop | Pad | Normalise | Transpose | Quantize)


class GpuRun:
    """Takes one recipe's steps in turn.

    Steps that the pixel kernel can fuse pile up, and each stage is made from the bytes by all of
    them at once. So the last stage comes from the very launch that an application would use.
    """

    def __init__(self) -> None:
        self._pixels: Array = None
        self._fused = PixelSteps()

    def apply(self, step: Step, before: Stage) -> Tensor:
        if self._starts_afresh(step, before):
            self._pixels = to_device(before.tensor.data)
            self._fused = PixelSteps(before.channels, layout="HWC", dtype="uint8")
        if isinstance(step, Resize):
            self._pixels = resize(self._pixels, size_after(step, before.size), step.filter)
            return Tensor(self._pixels, "HWC")
        self._fused = replace(self._fused, **self._settings(step, before))
        tensor = convert_pixels(self._pixels, self._fused)
        if "NHW" in (getattr(step, "layout", ""), before.layout):
            # The kernel's one channel is this layout's one image.
            return replace(tensor, layout="NHW")
        return tensor

    def _starts_afresh(self, step: Step, before: Stage) -> bool:
        """The kernel reorders and then takes one window; anything else begins another launch."""
        return (
            before.device == "CPU"
            or isinstance(step, Resize | Reorder)
            or (isinstance(step, Crop | Pad) and self._fused.window is not None)
        )

    def _settings(self, step: Step, before: Stage) -> dict[str, Any]:
        match step:
            case Reorder():
                return {"channels": step.channels}
            case Crop() | Pad():
                window = Window(*window_origin(step, before.size), *size_after(step, before.size))
                return {"window": window, "fill": step.fill}
            case Normalise():
                formula = {"divisor": step.divisor, "mean": step.mean, "std": step.std}
                return {**formula, "dtype": "float32"}
            case Transpose():
                return {"layout": "CHW" if step.layout == "NHW" else step.layout}
            case Cast():
                return {"dtype": step.dtype}
            case Quantize():
                return {"quantization": step.quantization(self._fused.layout, len(before.channels))}
        raise TypeError(f"{step} has no kernel")
