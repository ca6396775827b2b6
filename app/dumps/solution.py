"""What solving a buffer gives."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from quantscope.dumps.arrangement import Arrangement
from quantscope.dumps.elements import as_type
from quantscope.dumps.grid import Grid
from quantscope.errors import InputError
from quantscope.tensors import Quantization, Tensor


@dataclass(frozen=True, eq=False)
class Reading:
    """One way to read a buffer. Figures are NaN where there was no reference.

    `layout` is the reference's, `stored_layout` the buffer's. `scale_range` is a fitted scale's
    doubt: its ends put all the error on one side or on the other. None for a stated scale.
    """

    dtype: str
    arrangement: Arrangement
    quantization: Quantization | None
    layout: str
    stored_layout: str
    source: np.ndarray = field(repr=False)
    sqnr_db: float = float("nan")
    correlation: float = float("nan")
    error_steps: float = float("nan")
    scale_range: tuple[float, float] | None = None

    def tensor(self) -> Tensor:
        return self.apply(self.source)

    def apply(self, buffer: np.ndarray) -> Tensor:
        """Read another buffer of the same kind."""
        flat = as_type(buffer, self.dtype).reshape(-1)
        return Tensor(self.arrangement.take(flat), self.layout, self.quantization)

    @property
    def description(self) -> str:
        return ", ".join(
            filter(None, [self.dtype, self.stored_layout, *self.arrangement.padding()])
        )


@dataclass(frozen=True, eq=False)
class Solution:
    """Readings, best first. The first `alike` of them cannot be told apart.

    `message` says in a sentence or two what was found, or what to do. `grid` is set where the
    clear reading is of floats that were integers once.
    """

    verdict: Literal["clear", "ambiguous", "none"]
    readings: tuple[Reading, ...]
    message: str
    alike: int = 0
    grid: Grid | None = None
    notes: tuple[str, ...] = ()

    @property
    def best(self) -> Reading | None:
        """The reading, where one is clear."""
        return self.readings[0] if self.verdict == "clear" else None

    def tensor(self) -> Tensor:
        if not self.best:
            raise InputError(self.message)
        return self.best.tensor()
