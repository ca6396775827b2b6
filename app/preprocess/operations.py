"""Each step's work on the CPU, done by the library that the step names."""

import numpy as np
from PIL import Image

from quantscope.kernels.quantize import quantize
from quantscope.preprocess.calling import call
from quantscope.preprocess.geometry import size_after, window_origin
from quantscope.preprocess.stage import Stage
from quantscope.preprocess.steps import (
    FILTERS,
    Call,
    Cast,
    Crop,
    Grey,
    Normalise,
    Pad,
    Quantize,
    Reorder,
    Resize,
    Step,
    Transpose,
    per_channel,
)
from quantscope.tensors import Tensor


def apply(step: Step, stage: Stage) -> Tensor | Image.Image:
    """What any step after decoding makes of the stage before it."""
    match step:
        case Reorder():
            return _reorder(stage, step.channels)
        case Grey():
            return _grey(step, stage)
        case Resize():
            return _resize(step, stage)
        case Crop() | Pad():
            return _window(step, stage)
        case Call():
            return call(step, stage)
        case Normalise():
            return _normalise(step, stage.tensor.data)
        case Transpose():
            return _transpose(step, stage.tensor.data)
        case Cast():
            return _cast(step, stage.tensor)
        case Quantize():
            tensor = stage.tensor
            quantization = step.quantization(tensor.layout, len(stage.channels))
            return Tensor(quantize(tensor.data, quantization), tensor.layout, quantization)
    raise TypeError(f"{step} cannot follow another step")


def _in_pillow(stage: Stage) -> Image.Image:
    """The channels as they lie, whatever Pillow's mode calls them."""
    if isinstance(stage.content, Image.Image) and stage.content.mode != "RGBA":
        return stage.content
    # Pillow would weight RGBA's colours by alpha. In mode RGBa each channel is on its own.
    mode = {1: "L", 3: "RGB", 4: "RGBa"}[len(stage.channels)]
    return Image.frombytes(mode, stage.size[::-1], stage.tensor.data.tobytes())


def _reorder(stage: Stage, channels: str) -> Tensor | Image.Image:
    if channels == stage.channels:
        return stage.content
    pixels = stage.tensor.data
    result = np.empty((*stage.size, len(channels)), np.uint8)
    # A plane at a time, because NumPy is slow over an innermost axis of three.
    for index, channel in enumerate(channels):
        if channel == "A" and "A" not in stage.channels:
            result[..., index] = 255
        else:
            result[..., index] = pixels[..., max(stage.channels.find(channel), 0)]
    return Tensor(result, "HWC")


def _grey(step: Grey, stage: Stage) -> Tensor | Image.Image:
    if stage.channels == "L":
        return stage.content
    if step.library == "opencv":
        import cv2

        code = getattr(cv2, f"COLOR_{stage.channels}2GRAY")
        return Tensor(cv2.cvtColor(stage.tensor.data, code)[..., None], "HWC")
    rgb = _reorder(stage, "RGB")
    return (Image.fromarray(rgb.data) if isinstance(rgb, Tensor) else rgb).convert("L")


def _resize(step: Resize, stage: Stage) -> Tensor | Image.Image:
    height, width = size_after(step, stage.size)
    if (height, width) == stage.size:
        return stage.content
    name = FILTERS[step.library][step.filter]
    if step.library == "pillow":
        return _in_pillow(stage).resize((width, height), Image.Resampling[name])
    import cv2

    pixels = cv2.resize(stage.tensor.data, (width, height), interpolation=getattr(cv2, name))
    return Tensor(pixels.reshape(height, width, -1), "HWC")


def _window(step: Crop | Pad, stage: Stage) -> Tensor | Image.Image:
    """Cropping and padding are one thing: a window that may reach beyond the image."""
    height, width = size_after(step, stage.size)
    top, left = window_origin(step, stage.size)
    if (height, width) == stage.size:
        return stage.content
    inside = height <= stage.size[0] and width <= stage.size[1]
    if inside and isinstance(stage.content, Image.Image):
        return stage.content.crop((left, top, left + width, top + height))
    seen = stage.tensor.data[max(top, 0) : top + height, max(left, 0) : left + width]
    result = np.empty((height, width, len(stage.channels)), np.uint8)
    if not inside:
        result[:] = np.tile(np.array(per_channel(step.fill, result.shape[2]), np.uint8), (width, 1))
    row, column = max(-top, 0), max(-left, 0)
    result[row : row + seen.shape[0], column : column + seen.shape[1]] = seen
    return Tensor(result, "HWC")


def _normalise(step: Normalise, pixels_hwc: np.ndarray) -> Tensor:
    """Computed and stored as planes: that vectorises, and leaves NCHW nothing to move."""
    count = pixels_hwc.shape[2]
    planes = np.divide(pixels_hwc.transpose(2, 0, 1), step.divisor, dtype=np.float32, order="C")
    means, stds = per_channel(step.mean, count), per_channel(step.std, count)
    for plane, mean, std in zip(planes, means, stds, strict=True):
        if mean != 0:
            plane -= np.float32(mean)
        if std != 1:
            plane /= np.float32(std)
    return Tensor(planes.transpose(1, 2, 0), "HWC")


def _transpose(step: Transpose, values_hwc: np.ndarray) -> Tensor:
    if step.layout == "NHW":
        values = values_hwc[..., 0]
    elif step.layout.endswith("CHW"):
        values = values_hwc.transpose(2, 0, 1)
    elif values_hwc.flags.c_contiguous:
        values = values_hwc
    else:
        values = np.empty(values_hwc.shape, values_hwc.dtype)
        for channel in range(values.shape[2]):
            values[..., channel] = values_hwc[..., channel]
    values = np.ascontiguousarray(values)
    return Tensor(values[None] if "N" in step.layout else values, step.layout)


def _cast(step: Cast, tensor: Tensor) -> Tensor:
    if step.dtype == "int8":
        return Tensor((tensor.data ^ np.uint8(128)).view(np.int8), tensor.layout)
    # Overflowing float16 to infinity is what the application would do.
    with np.errstate(over="ignore"):
        return Tensor(tensor.data.astype(step.dtype, copy=False), tensor.layout)
