"""Figures that are plain sums over images."""

from typing import Any


class Counts:
    """For a dataclass whose every field adds up. One image's answers have such `counts` too."""

    def add(self, answers: Any) -> None:
        for name, count in vars(answers.counts).items():
            setattr(self, name, getattr(self, name) + count)
