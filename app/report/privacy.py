"""Keeping a machine's folders, and on request the photographs' names, out of a report."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from quantscope.compare.feeding import Sample

_PART = r"""[^\s/\\'"<>|,;()]+"""
_START = r"(?<![\w./\\<])"
_ROOT = r"[A-Za-z]:[/\\]+|\\\\|file:/+|/(?=" + _PART + "/)"
_PERSONAL = re.compile(r"/(home|Users|root|tmp|mnt|usr|opt|var)/|[A-Za-z]:|\\\\|file:")


class Paths:
    """Cuts each absolute path in a text down to its last part.

    PyTorch names tensors like paths, as in /stem/conv/Conv_output_0. Those among `names` are
    kept, unless they start in a folder of this run or in one where people keep their files.
    """

    def __init__(self, files: Iterable[Path], names: Iterable[str]) -> None:
        places = {Path.cwd(), Path.home(), *(file.parent for file in files)}
        places = {form for place in places for form in (place.absolute(), place.resolve())}
        # Known folders are matched whole, since they may hold spaces and brackets.
        known = {f"{place}{os.sep}" for place in places if len(place.parts) > 2}
        self._folders = tuple(sorted(known, key=len, reverse=True))
        roots = "|".join([*map(re.escape, self._folders), _ROOT])
        self._pattern = re.compile(rf"{_START}(?:{roots})(?:{_PART}[/\\]+)*({_PART})?")
        self._names = {
            _bare(found[0])
            for name in names
            for found in self._pattern.finditer(name)
            if not (_PERSONAL.match(found[0]) or found[0].startswith(self._folders))
        }

    def __call__(self, words: str) -> str:
        if "/" not in words and "\\" not in words:
            return words
        return self._pattern.sub(self._shortened, words)

    def _shortened(self, found: re.Match[str]) -> str:
        return found[0] if _bare(found[0]) in self._names else found[1] or "a folder"


def anonymous(sample: Sample) -> str:
    return Sample(sample.index).name if sample.image is None else f"image {sample.index}"


class ImageNames:
    """Calls each image in a text by its number. Its folder goes too: that may be named for it.

    So does the name of the run in a dump that goes with it.
    """

    def __init__(self, samples: Sequence[Sample], runs: Sequence[str] = ()) -> None:
        self._aliases = {run: f"run {number}" for number, run in enumerate(runs) if run}
        for sample in samples:
            image = sample.image
            if given := str(image) if isinstance(image, Path) else getattr(image, "filename", ""):
                self._aliases.update(dict.fromkeys([given, Path(given).name], anonymous(sample)))

    def __call__(self, words: str) -> str:
        # One pattern for 50,000 names would take longer to compile than this takes to search.
        present = sorted((name for name in self._aliases if name in words), key=len, reverse=True)
        if not present:
            return words
        pattern = rf"(?<!\w)(?:{'|'.join(map(re.escape, present))})(?![^\W_])"
        return re.sub(pattern, lambda found: self._aliases[found[0]], words)


def _bare(path: str) -> str:
    """Without the punctuation of the sentence around it."""
    return path.rstrip(".:")
