"""A dump as runs, each of which holds what the device computed from one input."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import islice
from pathlib import Path

from quantscope.dumps.entry import Entry
from quantscope.dumps.parsing import plain_name
from quantscope.errors import InputError
from quantscope.listing import folded

_MOST_LISTED = 12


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

    def chosen(self, name: str | None, path: Path, option: str) -> Entry:
        """The entry of this name, or without one the only entry. `option` gives the name."""
        if name is None and len(self) == 1:
            return next(iter(self.values()))
        if name is not None and (entry := self.find(name)):
            return entry
        names = ", ".join(islice(self, _MOST_LISTED)) + ", …" * (len(self) > _MOST_LISTED)
        raise InputError(f"{path} holds {names or 'no tensor'}. Choose one with {option}.")

    def items_of_batch(self, count: int) -> list["Run"]:
        def part(index: int) -> list[Entry]:
            return [entry.item(index, count) for entry in self.values()]

        return [Run(f"{self.name}[{i}]", partial(part, i)) for i in range(count)]


@dataclass(frozen=True, eq=False)
class Dumps:
    """Runs in natural order. `inputs` names their inputs where there is an input list.

    `skipped` explains each file that is not read, among the runs used so far. `lost` are those of
    them that should have held a tensor, such as an empty .npy.
    """

    path: Path
    runs: Sequence[Run]
    inputs: Sequence[str] = ()
    side_files: Sequence[Path] = ()
    notes: Sequence[str] = ()
    skipped: Mapping[Path, str] = field(default_factory=dict)
    lost: Mapping[Path, str] = field(default_factory=dict)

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
            names, runs = self.inputs, self.split(len(self.inputs))
        else:
            runs = self._loose_runs() if len(self) == 1 < len(stems) else list(self.runs)
            names = [run.name for run in runs]
        places = _places(stems, names)
        if len(places) == len(stems):
            return [runs[places[stem]] for stem in stems]
        if len(self) == 1 and not (self.inputs or self._file_each()):
            return self.split(len(stems))
        # Images numbered from 1 go with dumps numbered from 0, but a shared word is no accident.
        if known := [stem for stem in places if self.inputs or not stem.isdecimal()]:
            missing = next(stem for stem in stems if stem not in places)
            raise InputError(
                f"{'The input list of ' * bool(self.inputs)}{self.path} names {known[0]} but not "
                f"{missing}. {self.losses or 'Give the images that the device ran.'}"
            )
        if self.inputs and len(self.inputs) != len(stems):
            raise self._unequal(len(self.inputs), len(stems))
        return self.split(len(stems))

    @property
    def losses(self) -> str:
        """Sentences on the files that are lost, or nothing."""
        reasons = list(self.lost.values())
        more = f" {len(reasons) - 1:,} more of the files cannot be read." * (len(reasons) > 1)
        return "".join(reasons[:1]) + more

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
        sizes = {e.path.stat().st_size if e.raw else e.shape for e in self[0].values()}
        return self._loose_runs() if len(sizes) == 1 else []

    def _loose_runs(self) -> list[Run]:
        entries = list(self[0].values())
        loose = all(e.name == e.path.stem and e.path.parent == self.path for e in entries)
        if not loose or any(entry.original_name for entry in entries):
            return []
        alike = [replace(entry, name=self.path.name) for entry in entries]
        return [Run(entry.path.stem, partial(list, [entry])) for entry in alike]

    def _unequal(self, runs: int, images: int) -> InputError:
        return InputError(
            f"{self.path} holds the results of {runs} input{'s' * (runs != 1)}, but there "
            f"{'is 1 image' if images == 1 else f'are {images} images'}. "
            + (self.losses or "Give the images that the device ran, or an input list.")
        )


def _places(stems: Sequence[str], names: Sequence[str]) -> dict[str, int]:
    """Where each stem is among the names: as it is, or with what all add, as in cat.jpg_out."""
    if len(set(stems)) < len(stems):
        return {}
    for spelt in (str, folded):
        places = {spelt(name): index for index, name in enumerate(names)}
        keys = [spelt(stem) for stem in stems]
        if not keys or len(places) < len(names) or len(set(keys)) < len(keys):
            break
        # Image 1 need not be Result_1.
        is_word = not all(key.isdecimal() for key in keys)
        around = [name.partition(keys[0])[::2] for name in places if is_word and keys[0] in name]
        fitting = [
            (before, after)
            for before, after in dict.fromkeys([("", ""), *around])
            if not (before[-1:].isalnum() or after[:1].isalnum())
            and all(before + key + after in places for key in keys)
        ]
        if len(fitting) == 1 or ("", "") in fitting:
            before, after = fitting[0]
            return {s: places[before + k + after] for s, k in zip(stems, keys, strict=True)}
    exact = {name: index for index, name in enumerate(names)}
    return {s: exact[s] for s in stems if s in exact} if len(exact) == len(names) else {}


def _divides(entry: Entry, count: int) -> bool:
    if entry.shape is not None and entry.shape[:1] and entry.shape[0] % count == 0:
        return True
    if not entry.raw and entry.shape is not None:
        return False
    array = entry.stored()
    return array.ndim == 1 and array.size % count == 0
