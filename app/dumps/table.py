"""Scales by tensor name, in ONNX's convention whoever wrote them."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from quantscope.dumps.conventions import checked
from quantscope.dumps.hints import Hints
from quantscope.dumps.parsing import plain_name
from quantscope.tensors import Quantization


@dataclass(eq=False)
class ScaleTable:
    """`skipped` says why a listed tensor has no quantization, such as that it stays in float.

    `stored` has the shape and type on the device, where the file gives them. `notes` are cautions
    about the whole file.
    """

    path: Path
    format: str
    activations: dict[str, Quantization] = field(default_factory=dict)
    weights: dict[str, Quantization] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    stored: dict[str, Hints] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def add(
        self,
        name: str,
        scale: object,
        zero_point: object = 0,
        dtype: str = "int8",
        *,
        weight: bool = False,
        axis: int | None = 0,
        block_size: int = 0,
    ) -> None:
        if not isinstance(name, str):
            raise ValueError(f"the name {name} is not text")
        try:
            found = checked(scale, zero_point, dtype, axis, block_size)
        except ValueError as reason:
            self.skipped[name] = str(reason)
            return
        if (self.weights if weight else self.activations).setdefault(name, found) != found:
            raise ValueError(f"{name} is listed twice, with different scales")

    def listed_name(self, name: str) -> str | None:
        """The table's spelling of a name, which a vendor may have put underscores in."""
        if any(name in names for names in self._names):
            return name
        alike = self._by_plain_name.get(plain_name(name), set())
        return next(iter(alike)) if len(alike) == 1 else None

    def find(self, name: str) -> Quantization | None:
        listed = self.listed_name(name) or name
        return self.activations.get(listed) or self.weights.get(listed)

    @property
    def _names(self) -> tuple[dict, ...]:
        return self.activations, self.weights, self.skipped, self.stored

    @cached_property
    def _by_plain_name(self) -> dict[str, set[str]]:
        found: dict[str, set[str]] = {}
        for names in self._names:
            for name in names:
                found.setdefault(plain_name(name), set()).add(name)
        return found
