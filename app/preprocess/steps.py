"""The steps of a recipe: plain, hashable data, which the CPU and the GPU each know how to run."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, TypeAlias

from msgspec import Meta, Struct

from quantscope.images import Alpha
from quantscope.tensors import CODE_RANGES, Quantization

MAX_SIDE = 16384

Side: TypeAlias = Annotated[int, Meta(ge=1, le=MAX_SIDE)]
# Not tuple[Side, Side]: msgspec 0.23 crashes the interpreter on its union with a bounded int.
_PAIR = Meta(min_length=2, max_length=2)
# One number for a square, or height and width.
Size: TypeAlias = Side | Annotated[tuple[Side, ...], _PAIR]
_SideOrZero: TypeAlias = Annotated[int, Meta(ge=0, le=MAX_SIDE)]
_Byte: TypeAlias = Annotated[int, Meta(ge=0, le=255)]
_Finite: TypeAlias = Annotated[float, Meta(ge=-1e30, le=1e30)]
_Positive: TypeAlias = Annotated[float, Meta(ge=1e-30, le=1e30)]

Library: TypeAlias = Literal["pillow", "opencv"]
Align: TypeAlias = Literal["centre", "top_left"]
Rounding: TypeAlias = Literal["nearest", "down"]

# Each library's filters, and its own names for them.
FILTERS = {
    "pillow": {
        "nearest": "NEAREST",
        "box": "BOX",
        "bilinear": "BILINEAR",
        "hamming": "HAMMING",
        "bicubic": "BICUBIC",
        "lanczos": "LANCZOS",
    },
    "opencv": {
        "nearest": "INTER_NEAREST",
        "nearest_exact": "INTER_NEAREST_EXACT",
        "bilinear": "INTER_LINEAR",
        "bilinear_exact": "INTER_LINEAR_EXACT",
        "bicubic": "INTER_CUBIC",
        "area": "INTER_AREA",
        "lanczos": "INTER_LANCZOS4",
    },
}


class _Step(Struct, frozen=True, tag_field="op", tag=str.lower, forbid_unknown_fields=True):
    @property
    def op(self) -> str:
        """The step's name in a recipe file."""
        return str(self.__struct_config__.tag)


class Decode(_Step, frozen=True):
    """File to uint8 HWC RGB, or RGBA where alpha is kept."""

    exif_orientation: bool = True
    alpha: Alpha = "drop"


class Reorder(_Step, frozen=True):
    """Put the channels in this order. Grey is repeated, and a missing alpha is 255."""

    channels: Literal["RGB", "BGR", "RGBA", "BGRA"]


class Grey(_Step, frozen=True):
    """BT.601 luma. The two libraries round it differently."""

    library: Library = "pillow"


class Resize(_Step, frozen=True):
    """Without a size, the model's is used. Either is divided by `crop_fraction` and floored.

    stretch: exactly that size; a side of 0 keeps the proportions.
    short_side: the least size of the same proportions that covers it, up to `max_long_side`.
    long_side: the greatest size of the same proportions that fits in it.
    letterbox: likewise, in YOLO's arithmetic, for a pad step to fill up.
    """

    mode: Literal["stretch", "short_side", "long_side", "letterbox"] = "stretch"
    size: Side | Annotated[tuple[_SideOrZero, ...], _PAIR] | None = None
    library: Library = "pillow"
    filter: str = "bilinear"
    crop_fraction: Annotated[float, Meta(ge=0.1, le=10)] = 1.0
    max_long_side: Side | None = None
    rounding: Rounding = "nearest"
    enlarge: bool = True

    def __post_init__(self) -> None:
        if self.filter not in FILTERS[self.library]:
            known = ", ".join(FILTERS[self.library])
            raise ValueError(f"{self.library} has no filter {self.filter!r}; it has {known}")
        if self.size == (0, 0) or (self.mode != "stretch" and self.size and 0 in sides(self.size)):
            raise ValueError("only one side can be 0, and only with mode 'stretch'")
        if self.max_long_side and (self.mode != "short_side" or isinstance(self.size, tuple)):
            raise ValueError("max_long_side needs mode 'short_side' and one number as the size")
        if self.mode != "letterbox" and (self.rounding != "nearest" or not self.enlarge):
            raise ValueError("rounding and enlarge need mode 'letterbox'")


class Crop(_Step, frozen=True):
    """Cut to this size, or the model's. A smaller image is surrounded with `fill`.

    `rounding` settles a margin of an odd number of pixels: torchvision and timm round half of it
    to the nearest even number, and Hugging Face rounds down.
    """

    size: Size | None = None
    align: Align = "centre"
    rounding: Rounding = "nearest"
    fill: _Byte | tuple[_Byte, ...] = 0


class Pad(_Step, frozen=True):
    """Extend to `size`, to the next `multiple`, or with neither to the model's size.

    `align` is where the picture goes. An odd pixel goes to the bottom or the right.
    """

    size: Size | None = None
    multiple: Size | None = None
    align: Align = "top_left"
    fill: _Byte | tuple[_Byte, ...] = 0

    def __post_init__(self) -> None:
        if self.size and self.multiple:
            raise ValueError("pad takes a size or a multiple, not both")


class Normalise(_Step, frozen=True):
    """((pixel / divisor) − mean) / std, each operation rounded to float32."""

    divisor: _Positive = 1.0
    mean: _Finite | tuple[_Finite, ...] = 0.0
    std: _Positive | tuple[_Positive, ...] = 1.0


class Transpose(_Step, frozen=True):
    """From HWC to a contiguous array of this layout. N is an axis of one image."""

    layout: Literal["NCHW", "NHWC", "CHW", "HWC", "NHW"] = "NCHW"


class Cast(_Step, frozen=True):
    """The integer types take raw pixels only, and int8 holds pixel − 128."""

    dtype: Literal["float32", "float16", "float64", "int8", "int32"]


class Quantize(_Step, frozen=True):
    """ONNX's QuantizeLinear, for the whole tensor or for each channel."""

    scale: _Positive | tuple[_Positive, ...]
    zero_point: int | tuple[int, ...] = 0
    dtype: Literal["int8", "uint8", "int16", "uint16"] = "int8"

    def __post_init__(self) -> None:
        lowest, highest = CODE_RANGES[self.dtype]
        zero_points = self.zero_point if isinstance(self.zero_point, tuple) else (self.zero_point,)
        if not all(lowest <= zero_point <= highest for zero_point in zero_points):
            raise ValueError(f"the zero point of {self.dtype} must lie in {lowest}..{highest}")

    def quantization(self, layout: str, channels: int) -> Quantization:
        if not isinstance(self.scale, tuple) and not isinstance(self.zero_point, tuple):
            return Quantization.of(self.scale, self.zero_point, self.dtype)
        scales = per_channel(self.scale, channels)
        return Quantization.of(scales, self.zero_point, self.dtype, layout.find("C"))


class Call(_Step, frozen=True):
    """A Python function from a Pillow RGB image to the model's input. No file can hold one.

    The other fields say what the model takes, and are set when the recipe is fitted to it.
    """

    function: Callable[[Any], Any]
    channels: str = "RGB"
    channels_first: bool = True
    takes: Literal["values", "codes", "pixels"] = "values"

    @property
    def name(self) -> str:
        return f"{getattr(self.function, '__name__', type(self.function).__name__)}()"


StoredStep: TypeAlias = (
    Decode | Reorder | Grey | Resize | Crop | Pad | Normalise | Transpose | Cast | Quantize
)
Step: TypeAlias = StoredStep | Call
# Steps from uint8 HWC pixels to uint8 HWC pixels.
PIXEL_STEPS = (Reorder, Grey, Resize, Crop, Pad)
# Settings that hold one number, or one for each channel.
CHANNEL_SETTINGS = ("fill", "mean", "std", "scale", "zero_point")


def sides(size: Size) -> tuple[int, int]:
    """Height and width."""
    return (size[0], size[1]) if isinstance(size, tuple) else (size, size)


def per_channel(setting: float | tuple[float, ...], channels: int) -> tuple[float, ...]:
    values = setting if isinstance(setting, tuple) else (setting,)
    return values * channels if len(values) == 1 else values


def channels_after(step: Step, channels: str) -> str:
    """The order of the channels that a step leaves, such as "BGR", or "L" for grey."""
    match step:
        case Decode():
            return "RGBA" if step.alpha == "keep" else "RGB"
        case Reorder() | Call():
            return step.channels
        case Grey():
            return "L"
    return channels


def lacks_size(step: Step) -> bool:
    """Whether the step waits for the model's size."""
    if isinstance(step, Pad) and step.multiple:
        return False
    return isinstance(step, Resize | Crop | Pad) and step.size is None
