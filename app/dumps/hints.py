"""What is known about a buffer before its bytes are looked at."""

import re
from dataclasses import dataclass, fields, replace
from pathlib import Path

from quantscope.dumps.conventions import CONVENTIONS, onnx_scale, onnx_zero_point, retyped
from quantscope.dumps.elements import MAX_ELEMENTS, checked_shape, type_name
from quantscope.errors import InputError
from quantscope.tensors import CODE_RANGES, Quantization

BLOCKED = "NC1HWC2"


@dataclass(frozen=True)
class Hints:
    """What a user or a format states. None, or an empty layout, is unknown.

    `shape` and `layout` are as stored. NC1HWC2 takes its five sizes, or N, C, H, W with `lanes`
    (C2); in NHWC, `lanes` is the pitch of a pixel. Pitches and `offset` count elements.
    `scale` and `zero_point` are written in `convention`, which is ONNX's if left out.
    `runner` chooses among the runners of a Polygraphy file.
    """

    dtype: str | None = None
    shape: tuple[int, ...] | None = None
    layout: str = ""
    row_pitch: int | None = None
    plane_pitch: int | None = None
    offset: int | None = None
    lanes: int | None = None
    scale: float | None = None
    zero_point: int | None = None
    convention: str | None = None
    side_files: tuple[Path, ...] = ()
    input_list: Path | None = None
    runner: str | None = None
    # From formats and scale tables: a width without a sign, and parameters already converted.
    item_size: int | None = None
    quantization: Quantization | None = None

    def __post_init__(self) -> None:
        tidied = {
            "dtype": self.dtype and type_name(self.dtype),
            "shape": None if self.shape is None else checked_shape(self.shape),
            "layout": self.layout.upper(),
            "convention": self.convention and self.convention.lower(),
            "side_files": tuple(map(Path, self.side_files)),
        }
        for name, value in tidied.items():
            object.__setattr__(self, name, value)
        self._check_layout()
        self._check_numbers()

    def _check_layout(self) -> None:
        layout = self.layout
        once = all(layout.count(letter) <= 1 for letter in "NCHW")
        if layout != BLOCKED and not (once and re.fullmatch("[NCHW*]*", layout)):
            raise InputError(
                f"The layout {layout} is not understood. Give N, C, H, W or * for each axis, "
                f"as in NHWC, or {BLOCKED}."
            )
        ranks = (4, 5) if layout == BLOCKED else (len(layout),)
        if layout and self.shape is not None and len(self.shape) not in ranks:
            raise InputError(
                f"The layout {layout} does not have the {len(self.shape)} axes of the shape "
                f"{list(self.shape)}. Correct one of them."
            )

    def _check_numbers(self) -> None:
        for name, least in (("row_pitch", 1), ("plane_pitch", 1), ("offset", 0), ("lanes", 1)):
            value = getattr(self, name)
            if value is not None and not least <= value <= MAX_ELEMENTS:
                raise InputError(
                    f"The {name.replace('_', ' ')} is {value}. "
                    f"Give a number of elements from {least} to {MAX_ELEMENTS:,}."
                )
        if self.convention and self.convention not in CONVENTIONS:
            raise InputError(
                f"There is no convention {self.convention}. Use {', '.join(CONVENTIONS)}."
            )
        if self.scale is not None and not 1e-30 < self.scale < 1e30:
            raise InputError(f"The scale is {self.scale}. Give a positive number.")
        if self.zero_point is not None and abs(self.zero_point) >= 2**31:
            raise InputError(f"The zero point is {self.zero_point}. Give a 32-bit integer.")

    def over(self, stated: "Hints") -> "Hints":
        """These hints, with their gaps filled from what a format states."""
        given = {field.name: getattr(self, field.name) for field in fields(self)}
        given = {name: value for name, value in given.items() if value not in (None, "", ())}
        if self.shape is not None and len(self.shape) != len(stated.layout):
            stated = replace(stated, layout="")
        if self.layout and stated.shape and self.shape is None:
            # Some formats put axes of size 1 in front, which the user's layout need not name.
            spare = len(stated.shape) - len(self.layout)
            if spare > 0 and set(stated.shape[:spare]) == {1}:
                given["shape"] = stated.shape[spare:]
        return replace(stated, **given)

    @property
    def padded(self) -> bool:
        return any((self.row_pitch, self.plane_pitch, self.offset, self.lanes))

    def parameters(self, dtype: str) -> tuple[float | None, int | None]:
        """The scale and zero point for codes of this type, in ONNX's convention."""
        convention = self.convention or "onnx"
        table = self.quantization and retyped(self.quantization, dtype)
        scale, point = (float(table.scale), int(table.zero_point)) if table else (None, None)
        if self.scale is not None:
            scale = onnx_scale(self.scale, convention)
        if self.zero_point is not None:
            point = onnx_zero_point(self.zero_point, convention)
        elif convention in ("tensorrt", "range") and dtype == "int8":
            point = 0
        return scale, point

    def quantization_for(self, dtype: str) -> Quantization | None:
        """With a scale and no zero point, the zero point is 0."""
        scale, point = self.parameters(dtype)
        if scale is None or dtype not in CODE_RANGES:
            return None
        return Quantization.of(scale, point or 0, dtype)
