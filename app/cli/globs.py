"""`--images photos/*.jpg` without quotes, which a shell turns into many arguments."""

from itertools import takewhile
from pathlib import PurePath

_OPTION = "--images"


def with_each_image_named(arguments: list[str]) -> list[str]:
    """The arguments, with the option repeated before each further image that follows it."""
    named, start = [], 0
    for index in (index + 2 for index, word in enumerate(arguments) if word == _OPTION):
        images = _leading_images(list(takewhile(_is_operand, arguments[index:])))
        named += [*arguments[start:index], *(f"{_OPTION}={image}" for image in images)]
        start = index + len(images)
    return named + arguments[start:]


def _is_operand(word: str) -> bool:
    return not word.startswith("-")


def _leading_images(words: list[str]) -> list[str]:
    """Up to the last image, since `photos/*` also gives stray files. The models may follow."""
    if not words:
        return []
    from quantscope.images import IMAGE_SUFFIXES

    ends = (n for n, word in enumerate(words, 1) if PurePath(word).suffix.lower() in IMAGE_SUFFIXES)
    return words[: max(ends, default=0)]
