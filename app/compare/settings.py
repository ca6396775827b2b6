"""Everything that decides a comparison, as plain data that a front end can collect."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from quantscope.compare.comparison import Comparison
    from quantscope.preprocess import Recipe


@dataclass(frozen=True)
class Settings:
    """Importing this is cheap, so that a window can appear before any runtime has loaded."""

    reference: Path | None = None
    candidate: Path | None = None
    images: tuple[str | Path, ...] = ()
    recipe: "str | Recipe | None" = None
    candidate_recipe: "str | Recipe | None" = None
    provider: str = "cpu"
    provider_options: Mapping[str, str] = field(default_factory=dict)
    precision: Literal["fp32", "fp16"] | None = None
    inputs: Mapping[str, str] = field(default_factory=dict)
    labels: Path | None = None
    classes: Path | None = None

    def comparison(self) -> "Comparison":
        from quantscope.compare.comparison import Comparison
        from quantscope.runtimes.providers import Provider

        assert self.reference is not None
        return Comparison(
            self.reference,
            self.candidate,
            recipe=self.recipe,
            candidate_recipe=self.candidate_recipe,
            provider=Provider.named(self.provider, self.provider_options),
            precision=self.precision,
            inputs=self.inputs,
        )

    def class_names(self) -> list[str]:
        from quantscope.compare.labels import read_class_names

        return read_class_names(self.classes) if self.classes else []

    def side_files(self) -> list[Path]:
        """The files named here, other than models and images."""
        recipes = [r for r in (self.recipe, self.candidate_recipe) if isinstance(r, str)]
        return [Path(f) for f in (*recipes, *self.inputs.values(), self.labels, self.classes) if f]
