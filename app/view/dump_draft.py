"""What the user says of a dump, with a preview of how it then reads."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from psygnal import Signal

from quantscope.compare.dump_hints import hints_from
from quantscope.compare.dump_matching import DumpMatching, Place
from quantscope.compare.dump_source import DumpedSample, DumpSource
from quantscope.compare.feeding import Sample
from quantscope.compare.pairs import Observed, Pair
from quantscope.compare.settings import Settings
from quantscope.compare.sources import kind_of
from quantscope.dumps import CONVENTIONS, Run, formula
from quantscope.errors import Cancelled, InputError
from quantscope.kernels.quantize import real_values
from quantscope.view import text
from quantscope.view.arrangement import Arrangement
from quantscope.view.colours import Ramp, colour_table, finite_range, shades
from quantscope.view.jobs import Job, Jobs, message_of
from quantscope.view.recipe_draft import StagePicture

# Each hint's title, and its choices if it has few.
FIELDS: dict[str, tuple[str, tuple[str, ...]]] = {
    "dtype": (
        "Type",
        ("int8", "uint8", "int16", "uint16", "int32", "float16", "bfloat16", "float32"),
    ),
    "shape": ("Shape", ()),
    "layout": ("Layout", ("NCHW", "NHWC", "NC1HWC2")),
    "lanes": ("Lanes", ()),
    "row_pitch": ("Row pitch", ()),
    "plane_pitch": ("Plane pitch", ()),
    "offset": ("Offset", ()),
    "scale": ("Scale", ()),
    "zero_point": ("Zero point", ()),
    "convention": ("Convention", tuple(CONVENTIONS)),
}


@dataclass(frozen=True)
class Preview:
    """`lines` say how the entry was read, or else `problem` why it was not."""

    entries: tuple[str, ...] = ()
    tensors: tuple[str, ...] = ()
    pictures: tuple[StagePicture, ...] = ()
    lines: tuple[str, ...] = ()
    problem: str = ""


class DumpDraft:
    """One entry of the first run is previewed; the hints hold for them all."""

    previewed = Signal()

    def __init__(self, jobs: Jobs, settings: Settings, path: Path) -> None:
        has_input = settings.images or settings.inputs
        if not (settings.reference and has_input) or kind_of(settings.reference) == "dump":
            raise InputError(
                "A dump is decoded against the model's own tensors. "
                "Choose the float model and the images first."
            )
        self._jobs, self._settings, self.path = jobs, settings, path
        is_open = path == settings.candidate
        self.hints = dict(settings.dump) if is_open else {}
        self._scales = settings.scales if is_open else None
        self.entry, self.preview, self.busy = "", Preview(), True
        self._reference: tuple[list[Sample], list[Place]] | None = None
        self._start()

    def state(self, key: str, value: str) -> None:
        """An empty value leaves it to be solved."""
        self.hints = {k: v.strip() for k, v in (self.hints | {key: value}).items() if v.strip()}
        self._start()

    def show_entry(self, name: str) -> None:
        self.entry = name
        self._start()

    def close(self) -> None:
        self._jobs.stop("dump")

    def _start(self) -> None:
        self.busy = True
        self._jobs.start("dump", "", partial(self._decode, self.hints, self.entry), self._failed)
        self.previewed.emit()

    def _decode(self, hints: Mapping[str, str], key: str, job: Job) -> None:
        # The lane runs one job at a time, so no two make this at once.
        samples, places = self._reference = self._reference or _reference(self._settings, job)
        run = DumpSource(self.path, hints_from(hints, self._scales)).run_of(samples[0])
        key = key if key in run else next(iter(run))
        listed = Preview(tuple(run), tuple(place.pair.reference for place in reversed(places)))
        alone = Run(run.name, partial(list, [run[key]])) if len(run) > 1 else run
        matching = DumpMatching(alone, places, job.cancel, hints.get("tensor", ""))
        if not matching.links:
            reason = next(iter(matching.reasons.values()))
            job.post(self._take, replace(listed, problem=f"'{key}' is not read: {reason}."))
            return
        (link,) = matching.links.values()
        like, pair = link.place.tensor, link.place.pair
        observed = Observed(pair, like, link.fit.read(run[key], like))
        lines = [
            f"Paired with '{pair.reference}' by {link.basis}. "
            f"SQNR on {samples[0].name}: {text.decibels(link.fit.sqnr_db, ' dB')}.",
            f"Solved: {link.fit.solved}." if link.fit.solved else "Read as stated.",
            _formulas(observed, hints.get("convention") or run[key].stated.convention),
        ]
        shown = replace(listed, pictures=_pictures(observed), lines=tuple(filter(None, lines)))
        job.post(self._take, shown)

    def _failed(self, error: Exception) -> None:
        problem = "Stopped." if isinstance(error, Cancelled) else message_of(error)
        self._take(replace(self.preview, pictures=(), lines=(), problem=problem))

    def _take(self, preview: Preview) -> None:
        self.preview, self.busy = preview, False
        self.previewed.emit()


def _reference(settings: Settings, job: Job) -> tuple[list[Sample], list[Place]]:
    alone = Settings(settings.reference, recipe=settings.recipe, inputs=settings.inputs)
    comparison = alone.comparison()
    samples = DumpedSample.all_of(comparison.samples(settings.images))
    places = []
    for observed in comparison.inspect(samples[0], job.cancel).tensors:
        name = observed.pair.reference
        places.append(Place(Pair(observed.pair.kind, name, name), (name,), observed.reference))
    return samples, places


def _formulas(observed: Observed, convention: str | None) -> str:
    quantization = observed.candidate.quantization
    if quantization is None:
        return ""
    shown = dict.fromkeys(["onnx", *([convention] if convention else ["tidl", "qnn"])])
    written = ((CONVENTIONS[name].partition(",")[0], formula(quantization, name)) for name in shown)
    return "     ".join(f"{vendor}: {words}" for vendor, words in written if words)


def _pictures(observed: Observed) -> tuple[StagePicture, ...]:
    """The channel with the largest error, since a wrong pitch or order shows best there."""
    expected, found = (real_values(side) for side in (observed.reference, observed.candidate))
    arrangement = Arrangement(expected.shape, observed.reference.layout)
    everything = list(range(arrangement.channels))
    expected, found = (arrangement.planes(side, everything) for side in (expected, found))
    channel = int(np.abs(found - expected).sum(axis=(1, 2)).argmax())
    expected, found = expected[channel], found[channel]
    low, high, _ = finite_range(expected, found)
    reach = max(map(abs, finite_range(found - expected)[:2])) or 1.0
    where = f", channel {channel}" * (arrangement.channels > 1)
    return (
        _picture(f"Reference{where}", expected, low, high, "values"),
        _picture("Dump", found, low, high, "values"),
        _picture("Difference", found - expected, -reach, reach, "signed"),
    )


def _picture(title: str, plane: np.ndarray, low: float, high: float, ramp: Ramp) -> StagePicture:
    pixels = colour_table(ramp)[shades(plane, low, high, finite=False)]
    return StagePicture(title, f"{text.number(low)} to {text.number(high)}", pixels)
