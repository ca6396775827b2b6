"""A cause, its place, the experiment that tested it, and the remedy."""

from dataclasses import dataclass, fields
from typing import Any, Literal, TypeAlias

import msgspec

from quantscope.compare.edits import Edit

Kind: TypeAlias = Literal[
    "preprocessing",
    "shared-scale",
    "clipping",
    "coarse-range",
    "weight-damage",
    "bias-overflow",
    "fp16-overflow",
    "fp16-underflow",
    "integer-saturation",
    "tf32",
    "layout",
    "quantized-io",
    "output-order",
    "operator-mismatch",
    "provider-fallback",
    "nondeterminism",
    "rounding-noise",
    "unknown",
]


@dataclass(frozen=True)
class Finding:
    """`tensor` is the reference's name for where the error enters; `channel` shows it best.

    `removed` is the share of the output's error that the experiment took away, or None where
    none ran. `edits` cure the fault when added to the comparison's own, and may be empty.
    """

    kind: Kind
    tensor: str | None
    confirmed: bool
    message: str
    experiment: str = ""
    removed: float | None = None
    remedy: str = ""
    edits: tuple[Edit, ...] = ()
    channel: int | None = None

    @property
    def is_fault(self) -> bool:
        """False for the two verdicts that name no cause."""
        return self.kind not in ("rounding-noise", "unknown")

    def as_document(self) -> dict[str, Any]:
        document = {field.name: getattr(self, field.name) for field in fields(self)}
        return document | {"edits": [msgspec.to_builtins(edit) for edit in self.edits]}
