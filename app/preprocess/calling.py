"""Running a user's own preprocessing function as a step."""

import numpy as np
from PIL import Image

from quantscope.errors import RecipeError
from quantscope.preprocess.stage import Stage
from quantscope.preprocess.steps import Call
from quantscope.tensors import Tensor


def call(step: Call, decoded: Stage) -> Tensor:
    """The function's values as HWC. It gets a copy, so it may change the image in place."""
    given = step.function(Image.fromarray(decoded.tensor.data).copy())
    array = np.asarray(given)
    if array.dtype.kind not in "iuf" or not array.ndim:
        raise RecipeError(
            f"{step.name} returned {type(given).__name__}, not an array of numbers. "
            "Return the model's input as a NumPy array."
        )
    if array.dtype.kind != "f" and step.takes == "codes":
        raise RecipeError(
            f"{step.name} returned {array.dtype}, and the model's input is quantized, so these "
            "may be values or codes. Return real values as float32: they are quantized for you."
        )
    values = _as_hwc(array, step)
    with np.errstate(all="ignore"):
        converted = values.astype(np.uint8 if step.takes == "pixels" else np.float32)
    if step.takes == "pixels" and not np.array_equal(converted, values):
        raise RecipeError(
            f"The model takes pixels from 0 to 255, but {step.name} returned other values. "
            "Give this model a recipe of its own, such as with candidate_recipe."
        )
    return Tensor(converted, "HWC")


def _as_hwc(array: np.ndarray, step: Call) -> np.ndarray:
    picture = array[0] if array.ndim == 4 and len(array) == 1 else array
    picture = picture[..., None] if picture.ndim == 2 else picture
    count = len(step.channels)
    if picture.ndim == 3:
        is_first, is_last = picture.shape[0] == count, picture.shape[2] == count
        if is_first and (step.channels_first or not is_last):
            return picture.transpose(1, 2, 0)
        if is_last:
            return picture
    raise RecipeError(
        f"{step.name} returned shape {list(array.shape)}, which is not one picture of {count} "
        "channel(s). Return CHW or HWC, with or without a batch of one."
    )
