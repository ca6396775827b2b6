"""Limits on a result, as a gate for continuous integration."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec

from quantscope.compare.result import Result
from quantscope.compare.rows import Row
from quantscope.errors import InputError
from quantscope.files import read_text

# Other processors round integer kernels a little differently.
_AGREEMENT_TOLERANCE = 0.01
_MOST_SKIPPED = 0.1
# Of an input's range. Decoders differ by a level or two from one release to the next.
_RANGE_TOLERANCE = 0.02


class _EarlierTensor(msgspec.Struct):
    reference: str
    kind: str
    sqnr_db: float | None
    sqnr_note: str | None
    reference_min: float | None = None
    reference_max: float | None = None


class _EarlierSide(msgspec.Struct):
    fallback: list[Any]


class _Figures(msgspec.Struct):
    """A task's, as the JSON has them."""

    agreement: float | None = None
    changed_share: float | None = None
    matched: int | None = None
    missing: int = 0
    extra: int = 0

    @property
    def share(self) -> float | None:
        """Of top classes, of boxes or of pixels."""
        if self.matched is not None:
            boxes = self.matched + self.missing + self.extra
            return self.matched / boxes if boxes else 1.0
        return self.agreement if self.changed_share is None else 1 - self.changed_share


class _Earlier(msgspec.Struct):
    images: int
    candidate: _EarlierSide
    tensors: list[_EarlierTensor]
    accuracy: _Figures | None = None
    task: _Figures | None = None


@dataclass(frozen=True)
class Limits:
    """`min_agreement` is a share, or above 1 a percentage. `baseline` is an earlier run's JSON."""

    min_sqnr_db: float | None = None
    min_agreement: float | None = None
    max_steps: float | None = None
    no_nan: bool = False
    no_fallback: bool = False
    baseline: str | Path | None = None
    tolerance_db: float = 0.5

    def __post_init__(self) -> None:
        numbers = (self.min_sqnr_db, self.min_agreement, self.max_steps, self.tolerance_db)
        if any(number is not None and math.isnan(number) for number in numbers):
            raise InputError("A limit cannot be NaN. Give a number.")
        if self.min_agreement is not None and not 0 <= self.min_agreement <= 100:
            raise InputError(
                f"An agreement of {self.min_agreement:g} cannot be. Give 0 to 100 percent."
            )
        # A bad file is reported before the run, and not after it.
        _ = self._earlier

    @cached_property
    def _earlier(self) -> _Earlier | None:
        return _read(Path(self.baseline)) if self.baseline else None

    @property
    def any(self) -> bool:
        return self != Limits(tolerance_db=self.tolerance_db)

    @property
    def compares(self) -> bool:
        """Whether any limit is on the difference between the two sides."""
        return replace(self, no_nan=False, no_fallback=False).any

    def missed(self, result: Result) -> list[str]:
        """A sentence for each limit that is missed. One that cannot be judged is an error."""
        checks = (
            self._sqnr,
            self._agreement,
            self._steps,
            self._finite,
            self._placed,
            self._regressions,
        )
        unfinished = ["The run was stopped before its last image."] * (
            self.any and not result.complete
        )
        return [
            *unfinished,
            *self._skipped(result),
            *(sentence for check in checks for sentence in check(result)),
        ]

    def _skipped(self, result: Result) -> Iterator[str]:
        asked = result.images + len(result.skipped)
        if self.any and len(result.skipped) > _MOST_SKIPPED * asked:
            yield f"Only {result.images:,} of the {asked:,} images could be measured."

    def _sqnr(self, result: Result) -> Iterator[str]:
        if self.min_sqnr_db is None:
            return
        if not result.outputs and not any(each.output for each in result.unpaired):
            raise InputError("A least SQNR needs an output, and the dump holds none. Dump one too.")
        for row in result.outputs:
            if not row.sqnr_db >= self.min_sqnr_db:
                yield (
                    f"Output '{row.pair.reference}' has {_sqnr(row)}; "
                    f"the least allowed is {self.min_sqnr_db:g} dB."
                )
        for name in (each.name for each in result.unpaired if each.output):
            yield f"Output '{name}' cannot be compared with the reference, so it has no SQNR."

    def _agreement(self, result: Result) -> Iterator[str]:
        if self.min_agreement is None:
            return
        share = _agreement(result)
        if share is None:
            raise InputError(
                "A least agreement needs outputs that are read as classes, boxes or masks. "
                "Say how with --task or --decoder, or set a least SQNR."
            )
        least = self.min_agreement / 100 if self.min_agreement > 1 else self.min_agreement
        if share < least - 1e-12:
            yield f"The answers agree on {share:.2%}; the least allowed is {least:.2%}."

    def _steps(self, result: Result) -> Iterator[str]:
        if self.max_steps is None:
            return
        rows = [row for row in result.outputs if row.metrics.max_error_steps is not None]
        if not rows:
            raise InputError("A largest error in steps needs a quantized output. Set a least SQNR.")
        for row in rows:
            steps = math.inf if math.isnan(row.sqnr_db) else row.metrics.max_error_steps
            # Dequantizing in float32 leaves a whole step a hair over one.
            if steps > self.max_steps + 1e-3:
                yield (
                    f"Output '{row.pair.reference}' is off by up to {steps:.2f} steps; "
                    f"the most allowed is {self.max_steps:g}."
                )

    def _finite(self, result: Result) -> Iterator[str]:
        # An infinity that the reference has too, as in an attention mask, is meant.
        broken = [r for r in result.tensors if math.isnan(r.sqnr_db) or r.metrics.candidate_nan]
        if self.no_nan and broken:
            yield (
                f"{len(broken):,} of the tensors hold NaN or infinity, "
                f"first '{broken[0].pair.reference}'."
            )

    def _placed(self, result: Result) -> Iterator[str]:
        if not self.no_fallback:
            return
        info = result.candidate
        if not info.nodes:
            raise InputError(
                f"No fallback can be seen on {info.provider}. That limit needs a --provider other "
                "than the CPU, and ONNX Runtime 1.24 or later."
            )
        if nodes := [node for node in info.fallback if node.provider == "CPU"]:
            yield (
                f"{len(nodes):,} of the nodes fell back to the CPU, "
                f"first '{nodes[0].name}' ({nodes[0].op_type})."
            )

    def _regressions(self, result: Result) -> Iterator[str]:
        if (earlier := self._earlier) is None:
            return
        if earlier.images != result.images:
            raise InputError(
                f"{self.baseline} covers {earlier.images:,} images and this run {result.images:,}. "
                "Use the same images, or write a new baseline."
            )
        if not any(tensor.kind == "output" for tensor in earlier.tensors):
            raise InputError(
                f"{self.baseline} has no output to hold this run to. Write a baseline with one."
            )
        if name := _changed_input(earlier, result):
            raise InputError(
                f"Input '{name}' has another range than in {self.baseline}. Use the same recipe "
                "and images, or write a new baseline."
            )
        rows = {row.pair.reference: row for row in result.outputs}
        for tensor in earlier.tensors:
            before = math.inf if tensor.sqnr_note == "identical" else tensor.sqnr_db
            if tensor.kind != "output" or before is None:
                continue
            if tensor.reference not in rows:
                yield f"Output '{tensor.reference}' of the baseline is missing."
            elif not rows[tensor.reference].sqnr_db >= before - self.tolerance_db:
                was = "no error" if math.isinf(before) else f"{before:.2f} dB"
                yield (
                    f"Output '{tensor.reference}' has {_sqnr(rows[tensor.reference])}; "
                    f"the baseline has {was}."
                )
        was_agreed = (earlier.accuracy or earlier.task or _Figures()).share
        if (
            was_agreed is not None
            and (share := _agreement(result) or 0) < was_agreed - _AGREEMENT_TOLERANCE
        ):
            yield f"The answers agree on {share:.2%}; in the baseline, on {was_agreed:.2%}."
        if len(result.candidate.fallback) > len(earlier.candidate.fallback):
            yield (
                f"{len(result.candidate.fallback):,} of the nodes fell back; "
                f"in the baseline, {len(earlier.candidate.fallback):,}."
            )


def assert_within(result: Result, **limits: Any) -> None:
    """Fail a test with a line for each limit that is missed. The keywords are those of `Limits`."""
    __tracebackhide__ = True
    chosen = Limits(**limits)
    if not chosen.any:
        raise InputError("assert_within was given no limit, and so could never fail. Give one.")
    if missed := chosen.missed(result):
        raise AssertionError("\n".join(missed))


def _sqnr(row: Row) -> str:
    return "NaN or infinity" if math.isnan(row.sqnr_db) else f"an SQNR of {row.sqnr_db:.2f} dB"


def _agreement(result: Result) -> float | None:
    figures = result.task.figures if result.task else None
    record = figures.record() if figures else {}
    return _Figures(
        **{key: record[key] for key in _Figures.__struct_fields__ if key in record}
    ).share


def _changed_input(earlier: _Earlier, result: Result) -> str:
    now = {row.pair.reference: row.metrics for row in result.tensors if row.pair.kind == "input"}
    for before in earlier.tensors:
        low, high, metrics = before.reference_min, before.reference_max, now.get(before.reference)
        if metrics and low is not None and high is not None:
            moved = max(abs(metrics.reference_min - low), abs(metrics.reference_max - high))
            if moved > _RANGE_TOLERANCE * (high - low):
                return before.reference
    return ""


def _read(path: Path) -> _Earlier:
    try:
        return msgspec.json.decode(
            read_text(path, wanted="the JSON of a comparison"), type=_Earlier
        )
    except (msgspec.DecodeError, RecursionError) as cause:
        raise InputError(
            f"{path} is not the JSON of a comparison ({cause}). Write one with --json."
        ) from cause
