"""Trying other ranges and types on the selected tensor."""

from collections.abc import Callable
from functools import partial
from typing import get_args

import numpy as np
from psygnal import Signal

from quantscope.compare.edits import Edit
from quantscope.compare.pairs import Observed
from quantscope.compare.ranges import Method, RangeStudy, quantization_for
from quantscope.errors import InputError
from quantscope.kernels.quantize import real_values
from quantscope.tensors import CODE_RANGES, Quantization
from quantscope.view import text
from quantscope.view.focus import Focus
from quantscope.view.jobs import Job
from quantscope.view.scene import quantization_of
from quantscope.view.snapshot import find_row

TYPES = ("int8", "uint8", "int16", "uint16", "int4", "uint4", "float16", "float32")


class Scales:
    """`study` and `curve` are of the reference's values for this image. They come a little late."""

    changed = Signal()
    studied = Signal()

    def __init__(self, focus: Focus) -> None:
        self._focus, self._bench = focus, focus.bench
        self.study: RangeStudy | None = None
        self.curve: tuple[np.ndarray, np.ndarray] | None = None
        self._observed: Observed | None = None
        self._subject: object = None
        self.symmetric = False

    @property
    def quantization(self) -> Quantization | None:
        draft = self._focus.draft
        return quantization_of(draft) if draft else self._shown.candidate.quantization

    @property
    def dtype(self) -> str:
        draft, shown = self._focus.draft, self._shown
        return draft.dtype if draft else shown.pair.dtype or shown.candidate.dtype

    @property
    def obstacle(self) -> str:
        """Why the selection cannot be edited. Empty if it can."""
        shown = self._shown
        if obstacle := self._bench.opened.comparison.edit_obstacle:
            return obstacle
        if shown.pair.kind == "stage":
            return "Pixels have no scale to edit. Select a later stage, or a tensor."
        if shown.pair.inside:
            return f"This tensor lies inside the {shown.pair.inside}, where nothing can be edited."
        if not shown.reference.data.size:
            return "This tensor is empty, so it has no range to edit."
        if not shown.reference.quantization and shown.reference.data.dtype.kind in "biu":
            return "This tensor holds whole numbers or a mask, so it has no scale to edit."
        return ""

    @property
    def target(self) -> str | None:
        """The tensor that an edit goes to."""
        return None if self.obstacle else self._shown.pair.reference

    @property
    def _shown(self) -> Observed:
        """The selection. A stage that holds the values of the model's input stands for that."""
        observed = self._focus.observed
        if observed.pair.kind != "stage" or observed.reference.data.dtype.kind != "f":
            return observed
        inputs = (o for o in self._focus.snapshot.inspection.tensors if o.pair.kind == "input")
        size = observed.reference.data.size
        return next((o for o in inputs if o.reference.data.size == size), observed)

    @property
    def extent(self) -> tuple[float, float] | None:
        """The least and greatest reference value, over all images once they are measured."""
        result = self._bench.result
        row = (result and find_row(result.tensors, self._focus.pair)) or self._focus.row
        # A row leaves out the elements at which the candidate overflows; the study has them.
        ends = [self.study.low, self.study.high] if self.study else []
        if row and not np.isnan(row.metrics.reference_min) and not self._focus.observed.identical:
            ends += [row.metrics.reference_min, row.metrics.reference_max]
        return (min(ends), max(ends)) if ends else None

    @property
    def methods(self) -> tuple[Method, ...]:
        """The others give one range, which would undo a scale for each channel."""
        now = self.quantization
        return ("min-max",) if now and not now.per_tensor else get_args(Method)

    @property
    def bins_held(self) -> tuple[int, int]:
        """The histogram's bins from the first index up to the second are not wholly clipped."""
        study, quantization = self.study, self.quantization
        if study is None or quantization is None or not quantization.per_tensor:
            return 0, len(study.counts) if study else 0
        (low, high), half = quantization.real_range, float(quantization.scale) / 2
        first = study.edges[1:].searchsorted(low - half)
        return int(first), int(study.edges[:-1].searchsorted(high + half, "right"))

    @property
    def summary(self) -> str:
        quantization = self.quantization
        if self.obstacle or self.study is None:
            return self.obstacle
        if quantization is None:
            return "Not quantized. Choose an integer type to try one."
        if not quantization.per_tensor:
            return "Each channel or block has a scale of its own: see Channels."
        split = self.study.error(quantization)
        total = split.clipping + split.rounding
        if not total:
            return "This range holds every value exactly."
        return (
            f"Alone: {text.decibels(split.sqnr_db, ' dB')}, "
            f"with {text.percent(split.clipped_share)} of values clipped.\n"
            f"Error: {split.clipping / total:.0%} clipping, {split.rounding / total:.0%} rounding."
        )

    def refresh(self) -> None:
        """Follow the selection. Front ends call this once it has come to rest."""
        observed = self._focus.observed
        if observed is self._observed:
            # A draft may have been withdrawn.
            self.changed.emit()
            return
        if self._observed is None or self._observed.pair.reference != observed.pair.reference:
            self.symmetric = _is_symmetric(self.quantization)
        # An edit leaves the reference's values as they were, so their histogram stays on show.
        sample, pair = self._focus.snapshot.inspection.sample, observed.pair
        subject = self._bench.opened, sample.index, pair.kind, pair.reference, pair.clamp
        if subject != self._subject:
            self._subject, self.study, self.curve = subject, None, None
        self._observed = observed
        self._start_study()
        self.changed.emit()

    def drag(self, low: float, high: float) -> None:
        self._focus.dragging = True
        self._draft(quantization_for(low, high, self._integer_type, self.symmetric))

    def commit(self) -> None:
        self._focus.dragging = False
        if draft := self._focus.draft:
            self._bench.apply(draft)
            if "inspect" not in self._bench.jobs.current:
                self._focus.set(draft=None)
                self.changed.emit()

    def type_in(self, scale: str, zero_point: str) -> None:
        lowest, highest = CODE_RANGES[self._integer_type]
        try:
            step, zero = float(scale.replace(",", ".")), int(zero_point.replace("−", "-"))
        except ValueError:
            step, zero = 0.0, 0
        if not (1e-30 < step < 1e30 and lowest <= zero <= highest):
            raise InputError(
                f"A scale of '{scale}' with a zero point of '{zero_point}' cannot be used. Give a "
                f"number above 0, and a whole number from {lowest} to {highest}."
            )
        self._apply(Quantization.of(step, zero, self._integer_type))

    def choose_type(self, dtype: str) -> None:
        self.refresh()
        if self.target is None:
            return
        if dtype not in CODE_RANGES:
            self._focus.set(draft=Edit(self.target, dtype))  # type: ignore[arg-type]
            self.commit()
        elif now := self.quantization:
            self._requantize(now.real_range, dtype)
        elif self.extent:
            self._requantize(self.extent, dtype)

    def choose_symmetric(self, symmetric: bool) -> None:
        self.symmetric = symmetric
        self._start_study()
        if self.quantization:
            self.choose_type(self.dtype)

    def suggest(self, method: Method) -> None:
        self.refresh()
        if method not in self.methods:
            raise InputError(
                f"'{self.target}' has a scale for each channel or block, and the {method} method "
                "would leave it only one. Use min-max, or type a scale."
            )
        if method == "min-max" and self.extent:
            self._requantize(self.extent, self._integer_type)
        elif self.target:
            study = self.study or RangeStudy(real_values(self._focus.observed.reference))
            self._apply(study.suggest(method, self._integer_type, self.symmetric))

    @property
    def _integer_type(self) -> str:
        return self.dtype if self.dtype in TYPES[:6] else "int8"

    def _requantize(self, ends: tuple[float, float], dtype: str) -> None:
        row, now = self._focus.row, self.quantization
        per_channel = self._focus.pair.kind == "weight" and not (now and now.per_tensor)
        if per_channel and row and row.statistics.channels > 1 and self.target:
            spans = zip(row.channels.reference_min, row.channels.reference_max, strict=True)
            parts = [quantization_for(*span, dtype, self.symmetric) for span in spans]
            scales, zeros = [p.scale for p in parts], [p.zero_point for p in parts]
            self._bench.apply(Edit.of(self.target, Quantization.of(scales, zeros, dtype, 0)))
        else:
            self._apply(quantization_for(*ends, dtype, self.symmetric))

    def _apply(self, quantization: Quantization) -> None:
        self._draft(quantization)
        self.commit()

    def _draft(self, quantization: Quantization) -> None:
        if self.target:
            self._focus.set(draft=Edit.of(self.target, quantization))
            self.changed.emit()

    def _start_study(self) -> None:
        now = self.quantization
        high = now.real_range[1] if now and now.per_tensor and now.bits <= 16 else 0.0
        request = self._focus.observed, self.study, self._integer_type, self.symmetric, high
        self._bench.jobs.start("study", "", partial(_study, *request, self._take_study))

    def _take_study(self, study: RangeStudy, curve: tuple[np.ndarray, np.ndarray]) -> None:
        self.study, self.curve = study, curve
        self.studied.emit()
        self.changed.emit()


def _study(
    observed: Observed,
    known: RangeStudy | None,
    dtype: str,
    symmetric: bool,
    high: float,
    receive: Callable[..., None],
    job: Job,
) -> None:
    """The curve goes on past `high`, since a calibrated range is often far wider than one image."""
    study = known or RangeStudy(real_values(observed.reference))
    low = 0.0 if symmetric else study.suggest("least-error", dtype, symmetric).real_range[0]
    ends, sqnr = study.curve(dtype, symmetric, low)
    if 1.1 * high > ends[-1]:
        further = np.linspace(ends[-1], 1.1 * high, 17)[1:]
        more = [study.error(quantization_for(low, end, dtype, symmetric)) for end in further]
        ends, sqnr = np.append(ends, further), np.append(sqnr, [each.sqnr_db for each in more])
    job.post(receive, study, (ends, sqnr))


def _is_symmetric(quantization: Quantization | None) -> bool:
    if quantization is None:
        return False
    lowest, highest = quantization.code_range
    return bool((quantization.zero_point == (lowest + highest + 1) // 2).all())
