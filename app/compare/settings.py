"""Everything that decides a comparison, as plain data that a front end can collect."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from quantscope.errors import InputError

if TYPE_CHECKING:
    from quantscope.compare.comparison import Comparison
    from quantscope.compare.tasks import TaskChoice
    from quantscope.preprocess import Recipe

TASKS = ("auto", "classes", "detection", "yolov5", "yolov8", "masks", "image", "sequence", "none")


@dataclass(frozen=True)
class Settings:
    """Importing this is cheap, so that a window can appear before any runtime has loaded.

    `task` is one of `TASKS`, or "FILE.py:FUNCTION". For the latter `runs_code` is true, and
    settings read from a project need the user's consent before `task_choice` is called.
    """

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
    task: str | None = None
    dump: Mapping[str, str] = field(default_factory=dict)
    scales: Path | None = None
    simulation: Path | None = None

    @property
    def runs_code(self) -> bool:
        return ":" in (self.task or "")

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
            dump=self.dump,
            scales=self.scales,
            simulation=self.simulation,
        )

    def class_names(self) -> list[str]:
        from quantscope.compare.class_list import read_class_names

        return read_class_names(self.classes) if self.classes else []

    def task_choice(self) -> "TaskChoice":
        """The task's name, or the decoder, whose file is run here and nowhere else."""
        from quantscope.compare.tasks import load_decoder

        return load_decoder(self.task) if self.task and self.runs_code else self.task

    def side_files(self) -> list[Path]:
        """The files named here, other than models and images."""
        recipes = [r for r in (self.recipe, self.candidate_recipe) if isinstance(r, str)]
        decoder = decoder_parts(self.task)[0] if self.task and self.runs_code else None
        files = (*recipes, *self.inputs.values(), self.labels, self.classes, decoder)
        files += (self.scales, self.simulation)
        return [Path(file) for file in files if file]


def decoder_parts(choice: str) -> tuple[Path, str]:
    file, _, function = choice.rpartition(":")
    if not file or not function.isidentifier():
        raise InputError(
            f"The decoder '{choice}' is not of the form FILE.py:FUNCTION. Give both parts."
        )
    return Path(file).expanduser(), function


def check_task(name: str) -> str:
    if name.lower() not in TASKS:
        raise InputError(f"There is no task '{name}'. Choose one of: {', '.join(TASKS)}.")
    return name.lower()
