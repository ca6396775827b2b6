"""A dump as runs, each of which holds what the device computed from one input."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

from quantscope.dumps.entry import Entry
from quantscope.dumps.parsing import plain_name
from quantscope.errors import InputError


class Run(Mapping[str, Entry]):
    """Entries by the model's name where that is known, and by the dump's own otherwise.

    Its files are not looked at before it is used.
    """

    def __init__(self, name: str, find: Callable[[], Sequence[Entry]]) -> None:
        self.name, self._find = name, find

    @cached_property
    def _entries(self) -> dict[str, Entry]:
        entries: dict[str, Entry] = {}
        for entry in self._find():
            names = (entry.original_name, entry.name, f"{entry.name} ({entry.path.name})")
            if not (name := next((name for name in names if name and name not in entries), "")):
                raise InputError(f"{entry.path} holds {entry.name} too often. Dump it again.")
            entries[name] = entry
        return entries

    def __getitem__(self, name: str) -> Entry:
        return self._entries[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def find(self, name: str) -> Entry | None:
        """The entry for a model's tensor, whose name may have been made into a file name."""
        if name in self._entries:
            return self._entries[name]
        alike = self._by_plain_name.get(plain_name(name), [])
        return alike[0] if len(alike) == 1 else None

    @cached_property
    def _by_plain_name(self) -> dict[str, list[Entry]]:
        found: dict[str, list[Entry]] = {}
        for key, entry in self._entries.items():
            for name in {plain_name(key), plain_name(entry.name)}:
                found.setdefault(name, []).append(entry)
        return found

    def items_of_batch(self, count: int) -> list["Run"]:
        def part(index: int) -> list[Entry]:
            return [entry.item(index, count) for entry in self.values()]

        return [Run(f"{self.name}[{i}]", partial(part, i)) for i in range(count)]


@dataclass(frozen=True, eq=False)
class Dumps:
    """Runs in natural order. `inputs` names their inputs where there is an input list.

    `skipped` explains each file that is not read, among the runs used so far.
    """

    path: Path
    runs: Sequence[Run]
    inputs: Sequence[str] = ()
    side_files: Sequence[Path] = ()
    notes: Sequence[str] = ()
    skipped: Mapping[Path, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.runs)

    def __getitem__(self, index: int) -> Run:
        return self.runs[index]

    def __iter__(self) -> Iterator[Run]:
        return iter(self.runs)

    def for_images(self, images: Sequence[Path]) -> list[Run]:
        """A run for each image: by the input list, else by name, else in order."""
        stems = [Path(image).stem for image in images]
        if self.inputs:
            by_name = dict(zip(self.inputs, self.split(len(self.inputs)), strict=True))
            if len(by_name) < len(self.inputs) or len(set(stems)) < len(stems):
                by_name = {}
        else:
            by_name = {run.name: run for run in self.runs}
            if len(self) == 1 and len(stems) > 1:
                by_name = {run.name: run for run in self._file_each()}
        if all(stem in by_name for stem in stems):
            return [by_name[stem] for stem in stems]
        if self.inputs and (known := [stem for stem in stems if stem in by_name]):
            missing = next(stem for stem in stems if stem not in by_name)
            raise InputError(
                f"The input list of {self.path} names {known[0]} but not {missing}. "
                "Give the images that the device ran."
            )
        if self.inputs and len(self.inputs) != len(stems):
            raise self._unequal(len(self.inputs), len(stems))
        return self.split(len(stems))

    def split(self, count: int) -> list[Run]:
        """As `count` runs: as they are, a file each, or cut along their batch axis."""
        if count == len(self):
            return list(self.runs)
        if len(self) == 1 and len(files := self._file_each()) == count:
            return files
        each, rest = divmod(count, len(self))
        if rest or not each or not all(_divides(entry, each) for entry in self[0].values()):
            raise self._unequal(len(self), count)
        return [part for run in self.runs for part in run.items_of_batch(each)]

    def _file_each(self) -> list[Run]:
        """Loose files of one shape may be one tensor for several inputs."""
        entries = list(self[0].values())
        loose = all(e.name == e.path.stem and e.path.parent == self.path for e in entries)
        if not loose or any(entry.original_name for entry in entries):
            return []
        if len({e.path.stat().st_size if e.raw else e.shape for e in entries}) > 1:
            return []
        alike = [replace(entry, name=self.path.name) for entry in entries]
        return [Run(entry.path.stem, partial(list, [entry])) for entry in alike]

    def _unequal(self, runs: int, images: int) -> InputError:
        return InputError(
            f"{self.path} holds the results of {runs} input{'s' * (runs != 1)}, but there "
            f"{'is 1 image' if images == 1 else f'are {images} images'}. "
            "Give the images that the device ran, or an input list."
        )


def _divides(entry: Entry, count: int) -> bool:
    if entry.shape is not None and entry.shape[:1] and entry.shape[0] % count == 0:
        return True
    array = entry.load()
    return (entry.raw or entry.shape is None) and array.ndim == 1 and array.size % count == 0
