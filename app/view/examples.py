"""The demos, as settings for a comparison."""

from collections.abc import Callable, Sequence
from pathlib import Path

from quantscope.compare.settings import Settings
from quantscope.demo import build_demo


def example(
    name: str, images: Sequence[Path], progress: Callable[[str], None]
) -> tuple[Settings, str]:
    """A demo's settings, and what to look at."""
    demo = build_demo(name, images, progress)
    settings = Settings(
        demo.reference, demo.candidate, demo.images, demo.recipe, classes=demo.class_names
    )
    return settings, demo.story
