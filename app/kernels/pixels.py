"""From interleaved bytes to a model's input in one pass, on the GPU or the host."""

import functools
import operator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from quantscope.errors import KernelError
from quantscope.kernels.arrays import array_module, as_array, is_on_gpu
from quantscope.kernels.launch import THREADS, ceil_div, constant, instance, launch
from quantscope.kernels.quantize import quantize
from quantscope.kernels.resize_checks import LAYOUTS, MAX_PIXELS, MAX_SIDE, has_dense_rows
from quantscope.tensors import Array, Quantization, Tensor

DTYPES = ("float32", "float16", "int8", "uint8")
ORDERS = ("L", "RGB", "BGR", "RGBA", "BGRA")


class Window(NamedTuple):
    """A crop, a padding or both: it may start before the image and end after it."""

    top: int
    left: int
    height: int
    width: int


@dataclass(frozen=True)
class PixelSteps:
    """What to do to pixels whose channels are in the order `source`. Steps run in this order:

    1. put the channels in the order `channels`; grey is repeated, and a missing alpha is 255;
    2. cut out `window`, with `fill` beyond the image;
    3. compute ((pixel / divisor) − mean) / std, rounding each operation to float32;
    4. arrange the axes as `layout`;
    5. apply `quantization` (for the tensor or each channel), or else cast to `dtype`. The integer
       types take raw pixels only, and int8 holds pixel − 128.

    `fill`, `mean` and `std` are one number, or one for each channel of the result.
    """

    source: str = "RGB"
    channels: str | None = None
    window: Window | None = None
    fill: int | tuple[int, ...] = 0
    divisor: float = 1.0
    mean: float | tuple[float, ...] = 0.0
    std: float | tuple[float, ...] = 1.0
    layout: str = "NCHW"
    dtype: str = "float32"
    quantization: Quantization | None = None

    def __post_init__(self) -> None:
        # Tables are cached by their steps, so lists and arrays must become hashable.
        for name in ("fill", "mean", "std"):
            if np.ndim(setting := getattr(self, name)):
                object.__setattr__(self, name, tuple(np.ravel(setting).tolist()))

    @property
    def order(self) -> str:
        return self.channels or self.source

    @property
    def normalises(self) -> bool:
        return bool(self.divisor != 1 or np.any(self.mean) or np.any(np.not_equal(self.std, 1)))


def convert_pixels(pixels: Array, steps: PixelSteps, out: Array | None = None) -> Tensor:
    """Run the steps on uint8 HWC or NHWC pixels, whose rows may have any stride.

    The result is contiguous and lies where the pixels do. On the GPU this is one launch on the
    current stream.
    """
    pixels = as_array(pixels)
    recipe = _prepare(steps)
    _check_pixels(pixels, steps)
    images = pixels if pixels.ndim == 4 else pixels[None]
    window = Window(*map(operator.index, steps.window or (0, 0, *images.shape[1:3])))
    _check_window(window, images.shape)
    lengths = {"N": len(images), "C": len(steps.order), "H": window.height, "W": window.width}
    shape = tuple(lengths[axis] for axis in steps.layout)
    out = _output(out, pixels, shape, recipe.tables.dtype)
    (_on_gpu if is_on_gpu(pixels) else _on_host)(images, out, window, recipe)
    quantization = steps.quantization
    if quantization and not quantization.per_tensor:
        quantization = replace(quantization, axis=steps.layout.index("C"))
    return Tensor(out, steps.layout, quantization)


def pixel_stages(pixels: Array, steps: PixelSteps) -> dict[str, Tensor]:
    """The tensor after each of the five steps, each made by the same kernel from the pixels."""
    interleaved = "NHWC" if as_array(pixels).ndim == 4 else "HWC"
    transposed = replace(steps, dtype="float32", quantization=None)
    normalised = replace(transposed, layout=interleaved)
    windowed = replace(normalised, divisor=1.0, mean=0.0, std=1.0, dtype="uint8")
    stages = {
        "reordered": replace(windowed, window=None),
        "windowed": windowed,
        "normalised": normalised,
        "transposed": transposed,
        "quantized" if steps.quantization else "cast": steps,
    }
    return {name: convert_pixels(pixels, stage) for name, stage in stages.items()}


class _Recipe(NamedTuple):
    """For each output channel: its input channel, its padding, and the result for each pixel."""

    sources: bytes
    fills: bytes
    tables: np.ndarray
    planar: bool


@functools.lru_cache(maxsize=64)
def _prepare(steps: PixelSteps) -> _Recipe:
    _check_steps(steps)
    count, source = len(steps.order), steps.source
    sources = [
        len(source) if name == "A" and name not in source else max(source.find(name), 0)
        for name in steps.order
    ]
    fills = np.broadcast_to(steps.fill, count).astype(np.uint8)
    tables = _tables(np.tile(np.arange(256, dtype=np.uint8), (count, 1)), steps)
    return _Recipe(bytes(sources), fills.tobytes(), tables, steps.layout.endswith("CHW"))


def _tables(pixels: np.ndarray, steps: PixelSteps) -> np.ndarray:
    if not steps.quantization and steps.dtype in ("int8", "uint8"):
        return pixels if steps.dtype == "uint8" else (pixels ^ 128).view(np.int8)
    divisor, mean, std = (
        np.array(setting, np.float32).reshape(-1, 1)
        for setting in (steps.divisor, steps.mean, steps.std)
    )
    with np.errstate(over="ignore"):
        values = (pixels.astype(np.float32) / divisor - mean) / std
        if not steps.quantization:
            return values.astype(steps.dtype)
    axis = None if steps.quantization.per_tensor else 0
    return quantize(values, replace(steps.quantization, axis=axis))


def _on_host(images: np.ndarray, out: np.ndarray, window: Window, recipe: _Recipe) -> None:
    top, left, height, width = window
    batch = out.reshape(len(images), *out.shape[-3:])
    planes = batch if recipe.planar else batch.transpose(0, 3, 1, 2)
    seen = images[:, max(top, 0) : max(top + height, 0), max(left, 0) : max(left + width, 0)]
    y, x = max(-top, 0), max(-left, 0)
    for channel, (source, fill, table) in enumerate(zip(*recipe[:3], strict=True)):
        if seen.shape[1:3] != (height, width):
            planes[:, channel] = table[fill]
        values = table.take(seen[..., source]) if source < seen.shape[3] else table[255]
        planes[:, channel, y : y + seen.shape[1], x : x + seen.shape[2]] = values


def _on_gpu(images: Array, out: Array, window: Window, recipe: _Recipe) -> None:
    images = images if has_dense_rows(images, "NHWC") else images.copy("C")
    count, height, width, channels = images.shape
    blocks = ceil_div(ceil_div(window.height, 4) * ceil_div(window.width, 4), THREADS)
    result_bits = np.dtype(f"u{out.itemsize}")
    launch(
        "pixels.cu",
        instance("convert_pixels", result_bits, channels, len(recipe.sources), recipe.planar),
        count * blocks,
        images,
        out,
        constant(recipe.tables),
        *map(np.int64, images.strides[:2]),
        *map(np.int32, (height, width, *window, blocks)),
        *(np.uint32(int.from_bytes(each, "little")) for each in (recipe.sources, recipe.fills)),
        shared=recipe.tables.nbytes,
    )


def _output(out: Array | None, pixels: Array, shape: tuple[int, ...], dtype: np.dtype) -> Array:
    if out is None:
        return array_module(pixels).empty(shape, dtype)
    out = as_array(out)
    found = out.shape, out.dtype, is_on_gpu(out), out.flags.c_contiguous
    if found != (shape, dtype, is_on_gpu(pixels), True):
        raise KernelError(
            f"The output is {out.dtype} of shape {out.shape}. Pass a contiguous {dtype} array of "
            f"shape {shape}, in the same place as the pixels."
        )
    return out


def _check_steps(steps: PixelSteps) -> None:
    choices = (steps.source, ORDERS), (steps.order, ORDERS), (steps.layout, LAYOUTS)
    for value, known in (*choices, (steps.dtype, DTYPES)):
        if value not in known:
            raise KernelError(f"Pixels cannot be {value!r}. Use one of {', '.join(known)}.")
    if steps.order == "L" and steps.source != "L":
        raise KernelError("Reordering channels cannot make grey. Convert the pixels first.")
    settings = {"fill": steps.fill, "mean": steps.mean, "std": steps.std}
    for name, setting in {**settings, "scale": getattr(steps.quantization, "scale", 1)}.items():
        if np.shape(setting) not in ((), (1,), (len(steps.order),)):
            raise KernelError(
                f"The {name} has {np.size(setting)} values for channels {steps.order}. "
                "Give one, or one for each channel."
            )
    if not np.isin(steps.fill, range(256)).all():
        raise KernelError(f"The fill is {steps.fill}. Give pixels, from 0 to 255.")
    if not (steps.divisor and np.all(steps.std)):
        raise KernelError("The divisor or a std is 0. Use 1 to leave pixels unscaled.")
    if steps.dtype in ("int8", "uint8") and steps.normalises and not steps.quantization:
        raise KernelError(f"Normalised pixels do not fit {steps.dtype}. Give a quantization.")


def _check_pixels(pixels: Array, steps: PixelSteps) -> None:
    channels = len(steps.source)
    if pixels.dtype != np.uint8 or pixels.ndim not in (3, 4) or pixels.shape[-1] != channels:
        raise KernelError(
            f"The pixels are {pixels.dtype} of shape {pixels.shape}. For {steps.source}, pass "
            f"uint8 of shape (height, width, {channels}), or a batch of such."
        )
    if pixels.ndim == 4 and len(pixels) != 1 and "N" not in steps.layout:
        raise KernelError(f"{steps.layout} cannot hold {len(pixels)} images. Use N{steps.layout}.")


def _check_window(window: Window, shape: tuple[int, ...]) -> None:
    sides = (*window[2:], *shape[1:3])
    longest = max(*sides, abs(window.top), abs(window.left))
    if min(sides) < 1 or longest > MAX_SIDE or window.height * window.width > MAX_PIXELS:
        raise KernelError(
            f"Cannot take {window} from {shape[1]}×{shape[2]} pixels. Keep each side from 1 to "
            f"{MAX_SIDE:,}, and the window within {MAX_PIXELS:,} pixels."
        )
