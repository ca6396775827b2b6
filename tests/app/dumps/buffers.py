"""Random device buffers, built with plain NumPy so that they are an independent oracle."""

from dataclasses import dataclass

import ml_dtypes
import numpy as np

TYPES = ("int8", "uint8", "int16", "uint16", "float16", "bfloat16", "float32")
LAYOUTS = ("NCHW", "NHWC", "NC1HWC2", "padded NCHW", "padded NHWC", "aligned rows")


@dataclass
class Case:
    data: bytes
    stored: np.ndarray
    scale: float | None
    zero_point: int
    name: str


def activation(random, shape=None):
    """Smooth planes with a gain and a mean each, half of the time after a ReLU."""
    shape = shape or (1, *(int(random.integers(3, top)) for top in (40, 24, 24)))
    values = random.normal(size=shape)
    values += np.roll(values, 1, -1) + np.roll(values, 1, -2)
    per_channel = (1, shape[1], 1, 1)
    values = values * random.uniform(0.3, 2, per_channel) + random.normal(size=per_channel)
    values = np.maximum(values, 0) if random.random() < 0.5 else values
    return (values * 10 ** random.uniform(-1.5, 1.5)).astype(np.float32)


def encoded(random, values, dtype):
    if "float" in dtype:
        return values.astype(ml_dtypes.bfloat16 if dtype == "bfloat16" else dtype), None, 0
    limits = np.iinfo(dtype)
    low, high = min(values.min(), 0), max(values.max(), 0)
    if limits.min and random.random() < 0.5:
        scale, point = max(-low, high) / limits.max, 0
    else:
        scale = (high - low) / (limits.max - limits.min)
        point = round(limits.min - low / scale)
    codes = np.clip(np.rint(values / scale) + point, limits.min, limits.max).astype(dtype)
    return codes, float(scale), point


def laid_out(random, stored, layout):
    n, c, h, w = stored.shape
    top, bottom, left, right = (int(size) for size in random.integers(0, 5, 4))
    if layout == "NHWC":
        return stored.transpose(0, 2, 3, 1)
    if layout == "NC1HWC2":
        lanes = int(random.choice([4, 8, 16, 32]))
        blocks = np.pad(stored, ((0, 0), (0, -c % lanes), (0, 0), (0, 0)))
        return blocks.reshape(n, -1, lanes, h, w).transpose(0, 1, 3, 4, 2)
    if layout == "padded NCHW":
        planes = np.pad(stored, ((0, 0), (0, top % 2), (top, bottom), (left, right)))
        planes = planes.reshape(*planes.shape[:2], -1)
        return np.pad(planes, ((0, 0), (0, 0), (0, int(random.choice([0, 0, 7, 40])))))
    if layout == "padded NHWC":
        padding = ((0, 0), (0, -c % int(random.choice([1, 4, 16]))), (0, bottom), (0, right))
        return np.pad(stored, padding).transpose(0, 2, 3, 1)
    if layout == "aligned rows":
        return np.pad(stored, ((0, 0), (0, 0), (0, 0), (0, -w % int(random.choice([8, 16, 64])))))
    return stored


def case(random, reference, error_db=None, dtype=None, layout=None):
    dtype, layout = dtype or str(random.choice(TYPES)), layout or str(random.choice(LAYOUTS))
    values = reference.astype(np.float64)
    if error_db is not None:
        noise = random.normal(size=values.shape) * values.std() * 10 ** (-error_db / 20)
        values = values + noise * (values != 0)
        values = np.maximum(values, 0) if reference.min() >= 0 else values
    stored, scale, point = encoded(random, values, dtype)
    name = f"{dtype} {layout} {reference.shape} at {error_db} dB"
    return Case(laid_out(random, stored, layout).tobytes(), stored, scale, point, name)


def outcome(solution, made):
    """right, refused, wrong, or inexact: every code in its place, but the parameters are off."""
    if not solution.best:
        return "refused"
    tensor = solution.tensor()
    if not np.array_equal(tensor.data.astype(np.float64), made.stored.astype(np.float64)):
        return "wrong"
    if made.scale is None:
        return "wrong" if tensor.quantization else "right"
    found = tensor.quantization
    span = np.iinfo(made.stored.dtype).max - np.iinfo(made.stored.dtype).min
    near = abs(int(found.zero_point) - made.zero_point) <= span / 100
    return "right" if near and abs(float(found.scale) / made.scale - 1) < 0.05 else "inexact"
