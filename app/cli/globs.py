"""`--images photos/*.jpg` without quotes, which a shell turns into many arguments."""

from itertools import takewhile
from pathlib import PurePath

_OPTION = "--images"


def with_each_image_named(arguments: list[str]) -> list[str]:
    """The arguments, with the option repeated before each image that follows it."""
    named, start = [], 0
    for index in (index for index, word in enumerate(arguments) if word == _OPTION):
        if images := _expanded(list(takewhile(_is_operand, arguments[index + 1 :]))):
            named += [*arguments[start:index], *(f"{_OPTION}={image}" for image in images)]
            start = index + 1 + len(images)
    return named + arguments[start:]


def _is_operand(word: str) -> bool:
    return not word.startswith("-")


def _expanded(words: list[str]) -> list[str]:
    """Up to the last image, since `photos/*` also gives stray files and the models may follow."""
    if len(words) < 2:
        return []
    from quantscope.images import IMAGE_SUFFIXES
    from quantscope.listing import in_order

    ends = (n for n, word in enumerate(words, 1) if PurePath(word).suffix.lower() in IMAGE_SUFFIXES)
    # A shell puts 10 before 2, which would give each image another's dump.
    return in_order(words[: max(ends, default=0)])
