"""A change to the form in which the candidate holds one tensor."""

from typing import Literal, Self, TypeAlias, cast, get_args

import msgspec
import numpy as np

from quantscope.errors import InputError
from quantscope.kernels.quantize import quantize, real_values
from quantscope.tensors import CODE_RANGES, Quantization, Tensor

EditType: TypeAlias = Literal[
    "int4", "uint4", "int8", "uint8", "int16", "uint16", "float16", "float32"
]
EDIT_TYPES: tuple[EditType, ...] = get_args(EditType)


class Edit(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """`tensor` is the reference's name for an activation, an input, an output or a weight.

    A weight may have a scale and a zero point for each output channel. Floats need neither.
    """

    tensor: str
    dtype: EditType
    scale: float | tuple[float, ...] = 1.0
    zero_point: int | tuple[int, ...] = 0

    def __post_init__(self) -> None:
        if problem := self._problem():
            raise InputError(f"Cannot edit '{self.tensor}': {problem}.")
        # Lists and NumPy's numbers would neither hash nor be stored.
        for field, dtype in (("scale", float), ("zero_point", int)):
            plain = np.asarray(getattr(self, field), dtype).tolist()
            msgspec.structs.force_setattr(
                self, field, tuple(plain) if isinstance(plain, list) else plain
            )

    @classmethod
    def of(cls, tensor: str, quantization: Quantization) -> Self:
        if quantization.block_size or quantization.axis:
            raise InputError(
                f"Cannot edit '{tensor}' in blocks or along an inner axis. "
                "Give one scale, or one for each output channel of a weight."
            )
        parameters = quantization.scale.tolist(), quantization.zero_point.tolist()
        return cls(tensor, cast(EditType, quantization.dtype), *parameters)

    @property
    def quantization(self) -> Quantization | None:
        """None for a float type. Channels lie along the first axis, as in a weight's Tensor."""
        if self.dtype not in CODE_RANGES:
            return None
        return Quantization.of(self.scale, self.zero_point, self.dtype, 0)

    def describe(self) -> str:
        quantization = self.quantization
        if quantization is None:
            return f"{self.tensor}: {self.dtype}"
        if not quantization.per_tensor:
            return (
                f"{self.tensor}: {self.dtype}, a scale for each of {np.size(self.scale)} channels"
            )
        low, high = quantization.real_range
        return (
            f"{self.tensor}: {self.dtype}, {low:.4g} to {high:.4g} "
            f"(scale {quantization.scale:.4g}, zero point {quantization.zero_point})"
        )

    def _problem(self) -> str:
        if self.dtype not in EDIT_TYPES:
            return f"there is no type '{self.dtype}'. Choose from {', '.join(EDIT_TYPES)}"
        with np.errstate(over="ignore"):
            scale, zero_point = np.asarray(self.scale, np.float32), np.asarray(self.zero_point)
        if scale.ndim > 1 or not scale.size or not np.all((scale > 0) & np.isfinite(scale)):
            return "a scale must be above zero and finite in float32"
        if zero_point.ndim > 1 or zero_point.size not in (1, scale.size):
            return f"it has {zero_point.size} zero points for {scale.size} scales. Give one each"
        lowest, highest = CODE_RANGES.get(self.dtype, CODE_RANGES["int32"])
        if not np.all((zero_point >= lowest) & (zero_point <= highest) & (zero_point % 1 == 0)):
            return f"a zero point of {self.dtype} is a whole number from {lowest} to {highest}"
        return ""


def preview(reference: Tensor, edit: Edit) -> Tensor:
    """The reference's values in the edit's form, with no error from upstream."""
    values, quantization = real_values(reference), edit.quantization
    if quantization is None:
        with np.errstate(over="ignore"):
            return Tensor(values.astype(edit.dtype, copy=False), reference.layout)
    if not quantization.per_tensor and values.shape[:1] != quantization.scale.shape:
        raise InputError(
            f"Cannot edit '{edit.tensor}': {quantization.scale.size} scales do not fit its shape, "
            f"{list(values.shape)}. Give one scale, or one for each output channel of a weight."
        )
    return Tensor(quantize(values, quantization), reference.layout, quantization)
