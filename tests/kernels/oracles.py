"""Random inputs, and expected results from code that shares nothing with the kernels."""

import numpy as np
from PIL import Image


def random_image(rng, shape, dtype):
    """Values over the type's whole range, a third of them at its ends so that filters overshoot."""
    if dtype == "float32":
        return (rng.normal(size=shape) * 10.0 ** rng.integers(-3, 4, shape)).astype(dtype)
    limits = np.iinfo(dtype)
    values = rng.integers(limits.min, limits.max, shape, endpoint=True)
    ends = rng.choice([limits.min, limits.max], shape)
    return np.where(rng.random(shape) < 1 / 3, ends, values).astype(dtype)


def pillow_resize(image, size, filter, layout="HWC"):
    """Each channel through Pillow on its own; int8 and int16 by way of the unsigned modes."""
    offset, stored = {"int8": (128, "u1"), "int16": (32768, "u2")}.get(image.dtype.name, (0, None))
    planes = np.moveaxis(image, -1, -3) if layout.endswith("C") else image
    result = np.empty((*planes.shape[:-2], *size), image.dtype)
    for index in np.ndindex(planes.shape[:-2]):
        plane = (planes[index].astype(int) + offset).astype(stored) if offset else planes[index]
        resized = Image.fromarray(plane).resize(size[::-1], Image.Resampling[filter.upper()])
        result[index] = np.asarray(resized).astype(int) - offset if offset else resized
    return np.moveaxis(result, -3, -1) if layout.endswith("C") else result


def assert_same_bits(found, expected, note=""):
    """Equal in type, shape and every bit, signs of zero included. Any NaN equals any other."""
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape), note
    np.testing.assert_array_equal(found, expected, err_msg=str(note))
    if found.dtype.kind == "f":
        zeros = expected == 0
        assert (np.signbit(found[zeros]) == np.signbit(expected[zeros])).all(), note
