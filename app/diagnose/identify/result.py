"""What identifying an input tensor's preprocessing gives."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from quantscope.preprocess import Recipe

Verdict: TypeAlias = Literal["exact", "close", "rough", "none"]


@dataclass(frozen=True)
class Slip:
    """A mistake that no recipe can state. `kind` is for scripts, such as "layout"."""

    kind: str
    message: str


@dataclass(frozen=True)
class Tie:
    """Other choices of one aspect, such as "filter", that fit this image just as well."""

    aspect: str
    others: tuple[str, ...]


@dataclass(frozen=True)
class Cost:
    """Against the intended input. An SQNR is infinite where nothing changed.

    The output's figures need a model, and `top_class` (intended, then found) a classifier.
    """

    input_sqnr_db: float
    output_sqnr_db: float | None = None
    top_class: tuple[int, int] | None = None


@dataclass(frozen=True)
class Difference:
    """`cost` is that of this difference alone, or None where it changes the tensor's shape.

    A slip has nothing `intended`, and is measured against the application's own recipe.
    """

    aspect: str
    intended: str
    found: str
    cost: Cost | None


@dataclass(frozen=True)
class Identification:
    """`recipe` gives the tensor once the `slips` are undone, as well as `verdict` says.

    exact: every value, to the rounding of its type. close: to about a grey level, as another JPEG
    decoder or a resize in floating point would. rough: the same picture, but made in a way that
    recipes lack. none: there is no recipe. `error_levels` is the RMS error in pixel levels.
    """

    verdict: Verdict
    recipe: Recipe | None = None
    error_levels: float | None = None
    slips: tuple[Slip, ...] = ()
    ties: tuple[Tie, ...] = ()
    notes: tuple[str, ...] = ()
    differences: tuple[Difference, ...] = ()
    total_cost: Cost | None = None

    @property
    def fits(self) -> bool:
        return self.verdict in ("exact", "close")
