"""Steps in words."""

from quantscope.preprocess.geometry import resize_target
from quantscope.preprocess.steps import (
    Call,
    Cast,
    Crop,
    Decode,
    Grey,
    Normalise,
    Pad,
    Quantize,
    Reorder,
    Resize,
    Step,
    Transpose,
    sides,
)

STAGE_NAMES = {
    Decode: "decoded",
    Reorder: "reordered",
    Grey: "grey",
    Resize: "resized",
    Crop: "cropped",
    Pad: "padded",
    Call: "preprocessed",
    Normalise: "normalised",
    Transpose: "transposed",
    Cast: "cast",
    Quantize: "quantized",
}

_LIBRARIES = {"pillow": "Pillow", "opencv": "OpenCV"}
_PLACES = {"centre": "centre", "top_left": "top left"}
_ALPHA = {
    "drop": "8-bit RGB",
    "keep": "8-bit RGBA",
    "white": "8-bit RGB on white",
    "black": "8-bit RGB on black",
}


def describe(step: Step) -> str:
    """A short phrase, such as "Pillow bicubic, short side to 256". Sizes are height×width."""
    match step:
        case Decode():
            orientation = "" if step.exif_orientation else ", EXIF orientation ignored"
            return _ALPHA[step.alpha] + orientation
        case Reorder():
            return f"to {step.channels}"
        case Grey():
            return f"{_LIBRARIES[step.library]} luma"
        case Resize():
            return f"{_LIBRARIES[step.library]} {step.filter}, {_resizing(step)}"
        case Crop():
            return f"{_PLACES[step.align]} {size_text(step.size)}"
        case Pad():
            size = size_text(step.multiple or step.size)
            size = f"a multiple of {size}" if step.multiple else size
            where = "all round" if step.align == "centre" else "at bottom and right"
            return f"to {size}, with {_numbers(step.fill)} {where}"
        case Call():
            return f"the Python function {step.name}"
        case Normalise():
            return _formula(step)
        case Transpose():
            return f"to {step.layout}"
        case Cast():
            return "to int8, as pixel − 128" if step.dtype == "int8" else f"to {step.dtype}"
        case Quantize():
            scale, zero_point = _numbers(step.scale), _numbers(step.zero_point)
            return f"to {step.dtype}, scale {scale}, zero point {zero_point}"


def size_text(size: int | tuple[int | None, ...] | None) -> str:
    if size is None:
        return "the model's size"
    return "×".join(str(side or "any") for side in (sides(size) if isinstance(size, int) else size))


def _resizing(step: Resize) -> str:
    target = resize_target(step) if step.size else None
    if step.mode == "stretch":
        return f"stretched to {size_text(target)}"
    if step.mode != "short_side":
        return f"to fit in {size_text(target)}"
    if target is None or target[0] != target[1]:
        return f"to cover {size_text(target)}"
    limit = f", long side at most {step.max_long_side}" if step.max_long_side else ""
    return f"short side to {target[0]}{limit}"


def _formula(step: Normalise) -> str:
    text = "pixel" if step.divisor == 1 else f"pixel / {_numbers(step.divisor)}"
    if step.mean != 0:
        text += f" − {_numbers(step.mean)}"
    if step.std != 1:
        text = f"({text})" if step.mean != 0 else text
        text += f" / {_numbers(step.std)}"
    return text


def _numbers(setting: float | tuple[float, ...]) -> str:
    if isinstance(setting, tuple):
        return f"[{', '.join(map(_numbers, setting))}]"
    return f"{setting:.6g}"
