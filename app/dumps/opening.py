"""From a file or a folder to runs of entries."""

import os
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from quantscope.dumps import qnn, rknn, tidl
from quantscope.dumps.entry import Entry
from quantscope.dumps.hints import Hints
from quantscope.dumps.parsing import naming, reading
from quantscope.dumps.recognising import DUMP_SUFFIXES, LOST, UNMARKED, recognise
from quantscope.dumps.runs import Dumps, Run
from quantscope.dumps.side_files import SideFiles
from quantscope.errors import InputError
from quantscope.listing import in_order, is_hidden

_MAX_DEPTH = 3
_RUNS_KEPT = 2


def is_dump(path: str | Path) -> bool:
    """Whether a file holds tensors, or a folder holds such files. No data is read."""
    path = Path(path)
    try:
        return bool(_run_folders(path)) if path.is_dir() else _holds_tensors(path)
    except InputError:
        return False


def open_dumps(path: str | Path, hints: Hints | None = None) -> Dumps:
    path, hints = Path(path), hints or Hints()
    opener = _Opener(hints)
    folders = _run_folders(path) if path.is_dir() else []
    if path.is_dir() and not folders:
        raise _nothing_in(path)
    if len(folders) > 1 and any(folder.name in rknn.SIDES for folder in folders):
        names = " or ".join(str(folder) for folder in folders)
        raise InputError(f"{path} holds several sides of an RKNN snapshot. Open one: {names}.")
    first = opener.folder(folders[0]) if folders else opener.file(path)
    if not first:
        raise InputError(f"{path} holds no tensor. Dump it again.")

    near = _nearby(folders[0] if folders else path.parent, path)
    opener.side = SideFiles.gather(near, hints, {entry.format for entry in first})
    if len(folders) > 1:
        runs = [Run(folder.name, partial(opener.described, folder)) for folder in folders]
    else:
        name = folders[0].name if folders else path.stem
        runs = [Run(key or name, partial(opener.describe, group)) for key, group in _groups(first)]
    notes = list(opener.side.notes)
    if any(entry.format == tidl.TRACE and "C7x_" in entry.name for entry in first):
        notes.append("Each core's part of a layer is an entry of its own; they are not stitched.")
    inputs, files = _input_names(hints, folders), opener.side.files
    return Dumps(path, runs, inputs, files, notes, opener.skipped, opener.lost)


@dataclass
class _Opener:
    hints: Hints
    side: SideFiles = field(default_factory=SideFiles)
    skipped: dict[Path, str] = field(default_factory=dict)
    lost: dict[Path, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        # Solving reads a tensor many times, and so does a batch, once for each of its images.
        self._parsed_of: Callable[[object], dict[Entry, np.ndarray]]
        self._parsed_of = lru_cache(_RUNS_KEPT)(lambda _: {})

    def file(self, path: Path) -> list[Entry]:
        found = recognise(path)
        if not found.tensors:
            raise InputError(found.why_no_tensors(path))
        with reading(path, found.name):
            entries = found.tensors(path, self.hints)
        if found.name == tidl.TRACE and path.suffix == ".y":
            stem = path.stem.removesuffix("_paded")
            if (real := path.with_name(f"{stem}_float.bin")).is_file():
                return [replace(entries[0], twin=self.file(real)[0])]
        return entries

    def folder(self, folder: Path) -> list[Entry]:
        entries: list[Entry] = []
        for path in _files(folder):
            found = recognise(path)
            if found.tensors and found is not UNMARKED:
                with reading(path, found.name):
                    entries += found.tensors(path, self.hints)
            elif found is UNMARKED:
                self.skipped[path] = f"{path} is of no known kind. If it is a dump, open it alone."
            else:
                self.skipped[path] = found.why_no_tensors(path)
                if found.name in LOST and path.suffix.lower() in DUMP_SUFFIXES:
                    self.lost[path] = self.skipped[path]
        # RKNN writes each tensor as text and again as .npy, which has a shape and every digit.
        arrays = {entry.name for entry in entries if entry.path.parent == folder / "npy"}
        entries = [e for e in entries if e.name not in arrays or e.path.parent != folder]
        traces = tidl.merge_traces([entry for entry in entries if entry.format == tidl.TRACE])
        return traces + [entry for entry in entries if entry.format != tidl.TRACE]

    def described(self, folder: Path) -> list[Entry]:
        groups = _groups(self.folder(folder))
        if len(groups) > 1:
            raise InputError(f"{folder} holds several runs of its own. Open it alone.")
        return self.describe(groups[0][1] if groups else [])

    def describe(self, entries: Sequence[Entry]) -> list[Entry]:
        """The entries of one run."""
        described, run = [], object()
        for entry in self.side.describe(entries):
            load = partial(self._kept, run, entry) if entry.parsed else entry.load
            with naming(entry.path):
                described.append(replace(entry, load=load, stated=self.hints.over(entry.stated)))
        return described

    def _kept(self, run: object, entry: Entry) -> np.ndarray:
        arrays = self._parsed_of(run)
        if entry not in arrays:
            arrays[entry] = entry.load()
        return arrays[entry]


def _groups(entries: Sequence[Entry]) -> list[tuple[str, list[Entry]]]:
    """Files that hold the same names, such as one .npz an image, are a run each."""
    holders = Counter(name[:2] for name in {(e.run, e.name, e.path.stem) for e in entries})
    by_file = max(holders.values(), default=0) > len({e.format for e in entries})
    groups: dict[str, list[Entry]] = {}
    for entry in entries:
        key = f"{entry.path.stem} {entry.run}".strip() if by_file else entry.run
        groups.setdefault(key, []).append(entry)
    return [(key, groups[key]) for key in in_order(groups)]


def _holds_tensors(path: Path) -> bool:
    found = recognise(path)
    return bool(found.tensors) and found is not UNMARKED


def _children(folder: Path) -> tuple[list[Path], list[Path]]:
    """Files and folders in natural order, without hidden ones."""
    with reading(folder, "a folder"), os.scandir(folder) as listing:
        shown = {child.name: child for child in listing if not is_hidden(child.name)}
        names = in_order(shown)
        files = [folder / name for name in names if shown[name].is_file()]
        return files, [folder / name for name in names if shown[name].is_dir()]


def _files(folder: Path) -> list[Path]:
    files, folders = _children(folder)
    if qnn.RESULT_FOLDER.fullmatch(folder.name):
        folders = [inner for inner in folders if not inner.is_symlink()]
        return files + in_order(p for inner in folders for p in inner.rglob("[!.]*.[rR][aA][wW]"))
    return files + (_children(folder / "npy")[0] if folder / "npy" in folders else [])


def _run_folders(folder: Path, depth: int = 0) -> list[Path]:
    _, folders = _children(folder)
    if results := [inner for inner in folders if qnn.RESULT_FOLDER.fullmatch(inner.name)]:
        return results
    if any(map(_holds_tensors, _files(folder))):
        return [folder]
    if depth == _MAX_DEPTH:
        return []
    found = [runs for inner in folders if (runs := _run_folders(inner, depth + 1))]
    results = [runs[0].parent for runs in found if qnn.RESULT_FOLDER.fullmatch(runs[0].name)]
    if len(found) > 1 and (results or any(len(runs) > 1 for runs in found)):
        names = ", ".join(
            str(runs[0].parent if len(runs) > 1 or results else runs[0]) for runs in found[:4]
        )
        raise InputError(f"{folder} holds several dumps, such as {names}. Open one of them.")
    return [run for runs in found for run in runs]


def _nothing_in(folder: Path) -> InputError:
    files = [(path, recognise(path)) for path in _children(folder)[0][:5]]
    reasons = [found.why_no_tensors(path) for path, found in files if not found.tensors]
    advice = f"{folder} holds no dump. Give the folder that the device wrote, or one file."
    return InputError("\n".join([advice, *reasons]))


def _nearby(folder: Path, opened: Path) -> list[Path]:
    """Where side files are looked for: with the tensors, and up to what the user opened."""
    folder = folder.absolute()
    folder = folder.parent if folder.name == "npy" else folder
    inner = qnn.RESULT_FOLDER.fullmatch(folder.name) or folder.name in rknn.SIDES
    within = [parent for parent in folder.parents if parent.is_relative_to(opened.absolute())]
    return list(dict.fromkeys([folder, *([folder.parent] if inner else []), *within]))


def _input_names(hints: Hints, folders: Sequence[Path]) -> list[str]:
    if not hints.input_list:
        return []
    path = Path(hints.input_list)
    with reading(path, "an input list"):
        names = qnn.read_input_list(path)
    if not names or len(names) < len(folders):
        raise InputError(
            f"{path} lists {len(names)} inputs for {max(len(folders), 1)} runs. "
            "Give the list that the device ran."
        )
    return names
