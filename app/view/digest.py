"""What is worth a reader's first look, out of a whole result."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from quantscope.compare.entry import crushed_outputs, entry_points, falls
from quantscope.compare.measuring import ImageScore
from quantscope.compare.metrics import worst_first
from quantscope.compare.result import DumpReport, Result
from quantscope.compare.rows import Row
from quantscope.compare.shares import Share, device_entry
from quantscope.view import text
from quantscope.view.device import shares_sentence
from quantscope.view.tables import Line
from quantscope.view.verdict import Remark, figures_sentence, verdict


def remarks(result: Result, diagnosed: bool = False) -> list[Remark]:
    """What became of the task, of the outputs, and where the error enters."""
    task = [Remark(figures_sentence(result.task.figures))] if result.task else []
    device = device_remarks(result.tensors, result.shares)
    return [*task, *verdict(result.tensors, result.images, diagnosed=diagnosed), *device]


def device_remarks(rows: Sequence[Row], shares: Sequence[Share]) -> list[Remark]:
    """Whether the device leaves its simulation, if there is one."""
    first = device_entry(shares)
    named = (row for row in rows if first and row.pair.reference == first.pair.reference)
    return [Remark(shares_sentence(shares), next(named, None))] if shares else []


class Overview(NamedTuple):
    """The table's lines and the verdict, for one image or many. They take a while to work out."""

    tensors: list[Line]
    weights: list[Line]
    verdict: list[Remark]
    device: list[Remark]

    @classmethod
    def of(
        cls,
        tensors: Sequence[Row],
        weights: Sequence[Row],
        shares: Sequence[Share],
        dump: DumpReport | None,
        images: int,
    ) -> "Overview":
        by_name = {share.pair.reference: share for share in shares}
        dumped = {each.tensor: each for each in dump.tensors} if dump else {}
        lines = [
            line._replace(
                share=by_name.get((pair := line.row.pair).reference),
                dumped=dumped.get(pair.reference) or dumped.get(pair.candidate),
            )
            for line in tensor_lines(tensors)
        ]
        return cls(
            lines, plain_lines(weights), verdict(tensors, images), device_remarks(tensors, shares)
        )


def extent(result: Result) -> str:
    """Such as "30 images, 2 skipped"."""
    words = text.counted(result.images, "image" if result.recipe else "input")
    words += f", {len(result.skipped):,} skipped" * bool(result.skipped)
    return words + ", then stopped" * (not result.complete)


def tensor_lines(rows: Sequence[Row]) -> list[Line]:
    entries = falls(rows)
    return [Line(at, row, max(entries[row.pair].fall_db, 0)) for at, row in enumerate(rows)]


def plain_lines(rows: Sequence[Row]) -> list[Line]:
    return [Line(at, row) for at, row in enumerate(rows)]


def worst_tensors(result: Result, named: Iterable[str | None], most: int) -> dict[Row, str]:
    """Tensors to picture, each with the reason. Causes come before what merely inherits them."""
    by_name = {row.pair.reference: row for row in (*result.weights, *result.tensors)}
    lowest = sorted(result.tensors, key=lambda row: row.rank)
    groups = {
        "named in a finding": [by_name[name] for name in named if name in by_name][: most // 2],
        "channels are lost here": crushed_outputs(result.tensors, result.images)[:1],
        "error enters here": [entry.row for entry in entry_points(result.tensors)[: most // 2]],
        "among the lowest SQNR": [row for row in lowest if row.sqnr_db != float("inf")],
    }
    chosen: dict[Row, str] = {}
    for reason, rows in groups.items():
        for row in rows:
            if len(chosen) < most:
                chosen.setdefault(row, reason)
    return chosen


def worst_images(scores: Iterable[ImageScore]) -> list[ImageScore]:
    """Those that could be read, worst first."""
    read = (score for score in scores if not score.problem)
    return sorted(read, key=lambda score: float(worst_first(score.sqnr_db)))
