"""Names, shapes and scales that a dump's own files leave out."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from quantscope.dumps import aimet, qnn, rknn, tidl
from quantscope.dumps.elements import is_float
from quantscope.dumps.entry import Entry
from quantscope.dumps.hints import Hints
from quantscope.dumps.parsing import reading
from quantscope.dumps.recognising import read_scale_table, recognise
from quantscope.dumps.table import ScaleTable

_BESIDE = ("*layer_info.txt", "map_name_to_file.txt", "*.prototxt", "*_net.json", "*.encodings")
# A table that merely lies nearby serves only its own vendor's dumps.
_VENDORS = {tidl.PROTOTXT: tidl.TRACE, qnn.NET: qnn.RESULT, aimet.AIMET: qnn.RESULT}


@dataclass
class SideFiles:
    files: list[Path] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    layer_infos: dict[Path, dict[int, str]] = field(default_factory=dict)
    names: dict[str, str] = field(default_factory=dict)
    # Each table, with the one format that it is for, if it was not asked for.
    tables: list[tuple[ScaleTable, str | None]] = field(default_factory=list)

    @classmethod
    def gather(cls, folders: Iterable[Path], hints: Hints, formats: set[str]) -> "SideFiles":
        """The user's side files, then those in `folders` of a kind that the user did not give."""
        side = cls()
        given = {side._add(path, hints, None) for path in hints.side_files}
        nearby: dict[str, list[Path]] = {}
        for path in (p for folder in folders for glob in _BESIDE for p in folder.glob(glob)):
            if path.is_file():
                nearby.setdefault(recognise(path).name, []).append(path)
        for kind, paths in nearby.items():
            named = kind == rknn.NAME_MAP or (kind == tidl.LAYER_INFO and tidl.TRACE in formats)
            if kind in given or not (named or _VENDORS.get(kind) in formats):
                continue
            if len(paths) > 1 and not named:
                side.notes.append(f"Several files are {kind}, so none is used. Name one.")
                continue
            for path in paths:
                side._add(path, hints, _VENDORS.get(kind))
        return side

    def _add(self, path: Path, hints: Hints, only: str | None) -> str:
        kind = recognise(path).name
        with reading(path, kind):
            if kind == tidl.LAYER_INFO:
                self.layer_infos[path] = tidl.read_layer_info(path)
            elif kind == rknn.NAME_MAP:
                self.names |= rknn.read_name_map(path)
            else:
                self.tables.append((read_scale_table(path, hints), only))
        self.files.append(path)
        return kind

    def describe(self, entries: Sequence[Entry]) -> list[Entry]:
        listed = {self.names.get(entry.name, "") for entry in entries}
        return [self._scaled(self._named(entry, listed)) for entry in entries]

    def _named(self, entry: Entry, listed: set[str]) -> Entry:
        if entry.format == tidl.TRACE:
            return replace(entry, original_name=tidl.layer_name(entry.path, self.layer_infos))
        if entry.name in self.names:
            return replace(entry, original_name=rknn.model_name(self.names[entry.name], listed))
        return entry

    def _scaled(self, entry: Entry) -> Entry:
        for table, only in self.tables:
            name = table.listed_name(entry.original_name or entry.name)
            if name is None or only not in (None, entry.format):
                continue
            stored = table.stored.get(name, Hints())
            found = table.activations.get(name)
            found = found if found and found.per_tensor else None
            dtype = stored.dtype
            if found and not dtype and entry.raw:
                # QNN's native activations are unsigned, also where AIMET calls them symmetric.
                dtype = found.storage.name
                dtype = f"u{dtype.lstrip('u')}" if entry.format == qnn.RESULT else dtype
            if (
                entry.stated.item_size
                and found
                and entry.stated.item_size != found.storage.itemsize
            ):
                dtype = found = None
            if not entry.raw or (dtype and is_float(dtype) and entry.format != qnn.RESULT):
                dtype = None
            facts = replace(stored, dtype=dtype, quantization=found)
            entry = replace(entry, stated=entry.stated.over(facts))
            if table.format != qnn.NET:  # Its names have the same underscores as the files.
                entry = replace(entry, original_name=entry.original_name or name)
        return entry
