"""The ways to read a buffer as a picture: as it was meant, and as each classic slip leaves it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from quantscope.diagnose.identify.result import Slip
from quantscope.diagnose.identify.shapes import Shape, probes, roughnesses, shapes_of, stated_shape
from quantscope.dumps.unaided import holds_float32
from quantscope.tensors import CODE_RANGES, InputSpec

_TYPES = ("float32", "float16", "uint8", "int8")
_LARGEST_VALUE = 1e6
# The most elements by which a row is padded, and how many such pitches are tried.
_MOST_PADDING, _PITCHES = 768, 3


@dataclass(frozen=True, eq=False)
class Reading:
    """`planes` is float32 CHW, with NaN where the buffer has no value.

    `dtype` and `layout` are what the application wrote, which under a slip is not the model's.
    """

    planes: np.ndarray
    dtype: str
    layout: str
    slips: tuple[Slip, ...] = ()

    @property
    def size(self) -> tuple[int, int]:
        return self.planes.shape[1], self.planes.shape[2]

    @property
    def limits(self) -> tuple[int, int] | None:
        """The codes at which an integer type saturates."""
        return CODE_RANGES.get(self.dtype)

    def brightness(self, step_y: int, step_x: int) -> np.ndarray:
        """On a grid: the colours' mean, or the first plane if the buffer ends before the last."""
        planes = self.planes[:, ::step_y, ::step_x]
        return planes[0] if np.isnan(planes[-1]).all() else planes[:3].mean(axis=0)

    def slipped(self, planes: np.ndarray, kind: str, message: str) -> "Reading":
        return replace(self, planes=planes, slips=(*self.slips, Slip(kind, message)))


def readings_of(
    content: np.ndarray | bytes, spec: InputSpec | None, size: tuple[int, int] | None
) -> list[Reading]:
    """Those without a slip come first. Empty if the buffer's length suits no shape."""
    dumped = content.shape if isinstance(content, np.ndarray) else ()
    known = stated_shape(dumped, spec, size)
    layout = spec.layout if spec else ""
    found: list[Reading] = []
    for elements, slips, overlaid in _typings(content, spec):
        values = _plausible(elements)
        # Written over a buffer of another type, the tensor fills it partly or overruns it.
        filling = _to_length(values, as_declared(content, spec).size) if overlaid else values
        shapes = shapes_of(values, known, layout) + shapes_of(filling, known, layout) * overlaid
        for shape in dict.fromkeys(shapes):
            whole = filling if filling.size == shape.elements else values
            for reading in _arranged(whole, shape, elements.dtype.name):
                reading = replace(reading, slips=slips + reading.slips)
                found += [reading, *_signs(reading), *_unsheared(reading)]
    return sorted(found, key=lambda reading: len(reading.slips))


def as_declared(content: np.ndarray | bytes, spec: InputSpec | None) -> np.ndarray:
    """The flat elements that the model gets from this buffer."""
    if isinstance(content, bytes):
        return _view(content, spec.dtype if spec else "uint8")
    flat = content.ravel()
    if spec and flat.dtype != spec.dtype and spec.dtype in ("int8", "uint8"):
        # Text does not say what type its numbers had.
        for dtype in (spec.dtype, "uint8", "int8"):
            with np.errstate(invalid="ignore"):
                if np.array_equal(flat.astype(dtype), flat):
                    return flat.astype(dtype)
    if flat.dtype.name not in (*_TYPES, "int16", "uint16") or (
        spec and "float" in spec.dtype and flat.dtype.kind != "f"
    ):
        return flat.astype(np.float32)
    return flat


def _view(content: bytes, dtype: str) -> np.ndarray:
    return np.frombuffer(content, dtype, len(content) // np.dtype(dtype).itemsize)


def _types_of(content: bytes) -> tuple[str, ...]:
    """As bytes, floats would make many pictures of four times the size, none of them right."""
    return ("float32",) if holds_float32(np.frombuffer(content, np.uint8)) else _TYPES


def _typings(
    content: np.ndarray | bytes, spec: InputSpec | None
) -> Iterator[tuple[np.ndarray, tuple[Slip, ...], bool]]:
    """Elements, their slips, and whether they were written over a buffer of another type."""
    if isinstance(content, bytes) and spec is None:
        yield from ((_view(content, dtype), (), False) for dtype in _types_of(content))
        return
    flat = as_declared(content, spec)
    declared = spec.dtype if spec else flat.dtype.name
    if {flat.dtype.name, declared} != {"int8", "uint8"}:
        yield flat, (), False
    if not isinstance(content, bytes) and declared == "float16":
        with np.errstate(over="ignore"):
            flat = flat.astype(declared)
    raw = content if isinstance(content, bytes) else flat.tobytes()
    for dtype in _types_of(raw):
        if {dtype, declared} == {"int8", "uint8"}:
            words = ("Unsigned", "signed") if dtype == "uint8" else ("Signed", "unsigned")
            message = (
                "{} bytes are read as {}, so half the range wraps around. ".format(*words)
                + "Flip each byte's top bit."
            )
            yield _view(raw, dtype), (Slip("sign", message),), False
        elif dtype not in (declared, "int8"):
            message = f"{dtype} values were written into a {declared} buffer. Convert them first."
            yield _view(raw, dtype), (Slip("type", message),), True


def _plausible(elements: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        values = elements.astype(np.float32)
        values[~((values < _LARGEST_VALUE) & (values > -_LARGEST_VALUE))] = np.nan
    return values


def _arranged(values: np.ndarray, shape: Shape, dtype: str) -> Iterator[Reading]:
    channels, height, width, declared = shape
    pitch, rest = divmod(values.size, height)
    if rest or pitch < width * channels:
        return
    for interleaved in (False, True) if channels > 1 else (declared.endswith("C"),):
        if interleaved:
            rows = values.reshape(height, pitch)[:, : width * channels]
            planes = rows.reshape(height, width, channels).transpose(2, 0, 1)
        elif pitch % channels == 0:
            planes = values.reshape(channels, height, -1)[..., :width]
        else:
            continue
        reading = _laid_out(planes, dtype, declared, interleaved)
        if pitch == width * channels:
            yield reading
        elif pitch < 2 * width * channels:
            message = (
                f"Each row is padded to {pitch if interleaved else pitch // channels} elements, "
                "but the model takes tight rows. Copy row by row."
            )
            yield reading.slipped(planes, "stride", message)
    if channels == 3 and pitch in (3 * width, 4 * width):
        four = _to_length(values, 4 * height * width).reshape(height, width, 4)
        planes = four.transpose(2, 0, 1)[:3]
        message = "Pixels have four values, and the model takes three. Leave out alpha."
        yield _laid_out(planes, dtype, declared, True).slipped(planes, "alpha", message)


def _laid_out(planes: np.ndarray, dtype: str, declared: str, interleaved: bool) -> Reading:
    if declared and declared.endswith("C") == interleaved:
        return Reading(planes, dtype, declared)
    batch = "N" if declared.startswith("N") or not declared else ""
    reading = Reading(planes, dtype, batch + ("HWC" if interleaved else "CHW"))
    if not declared:
        return reading
    written, read = ("interleaved", "planar") if interleaved else ("planar", "interleaved")
    message = f"The data is {written}, and is read as {read}. Transpose it to {declared}."
    return reading.slipped(planes, "layout", message)


def _to_length(values: np.ndarray, length: int) -> np.ndarray:
    return np.pad(values[:length], (0, max(length - values.size, 0)), constant_values=np.nan)


def _signs(reading: Reading) -> Iterator[Reading]:
    planes = reading.planes
    if reading.dtype == "int8" and (planes == -128).any():
        message = "White becomes 128, which wraps around to −128, the darkest value."
        yield reading.slipped(np.where(planes == -128, 127, planes), "wrap", message)
    if reading.limits or np.isnan(planes).all(axis=(1, 2)).any():
        return
    if any(wrapped := list(map(_is_wrapped, planes))):
        pairs = zip(planes, wrapped, strict=True)
        unwrapped = np.stack([_unwrapped(p, p) if is_wrapped else p for p, is_wrapped in pairs])
        message = (
            "Unsigned pixels were read as signed bytes before they became floats, so those above "
            "127 turned negative. Mask each with 0xFF."
        )
        yield reading.slipped(unwrapped, "sign", message)


def _is_wrapped(plane: np.ndarray) -> bool:
    """Wrapped pixels jump between the two ends of the range wherever they pass 127."""
    if plane.size < 2:
        return False
    neighbours = plane.flat[probes(plane.size - 1) + np.array([[0], [1]])]
    before, after = (
        np.nansum(np.abs(pair[1] - pair[0])) for pair in (neighbours, _unwrapped(neighbours, plane))
    )
    return bool(after < before)


def _unwrapped(values: np.ndarray, plane: np.ndarray) -> np.ndarray:
    low, high = np.nanmin(plane), np.nanmax(plane)
    shift = (high - low) * np.float32(256 / 255)
    return np.where(values < (low + high) / 2, values + shift, values)


def _unsheared(reading: Reading) -> Iterator[Reading]:
    """Padded rows that are copied as if tight make a slanted picture, short of its last rows."""
    channels, height, width = reading.planes.shape
    if any(slip.kind != "layout" for slip in reading.slips):
        return
    flat, row = reading.planes.transpose(1, 2, 0).ravel(), width * channels
    rough = roughnesses(flat, row, min(row, _MOST_PADDING) + 1)
    likeliest = np.argsort(rough, kind="stable")[:_PITCHES].tolist()
    if not likeliest[0]:
        return
    flat = _to_length(flat, height * (row + max(likeliest)))
    for extra in likeliest:
        if extra:
            rows = flat[: height * (row + extra)].reshape(height, -1)[:, :row]
            padding = f"{extra} values" if extra % channels else f"{extra // channels} pixels"
            message = (
                f"A row stride was ignored: rows have {padding} of padding, and were copied as if "
                "they had none, which slants the picture. Copy row by row."
            )
            planes = rows.reshape(height, width, channels).transpose(2, 0, 1)
            yield reading.slipped(planes, "stride", message)
