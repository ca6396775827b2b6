"""Which lines the table shows, and in what order."""

from collections.abc import Mapping, Sequence
from enum import Enum
from typing import Any

from psygnal import Signal

from quantscope.compare.pairs import Pair, Unpaired
from quantscope.compare.result import Result
from quantscope.compare.rows import Row
from quantscope.view import tables
from quantscope.view.focus import Focus
from quantscope.view.tables import Column, Line


class Contents(Enum):
    TENSORS = "Tensors"
    WEIGHTS = "Weights"
    UNPAIRED = "Unpaired"


class Listing:
    """`network` has every tensor's line in running order; `lines` has those in the table."""

    changed = Signal()
    figures_changed = Signal()

    def __init__(self, focus: Focus) -> None:
        self._focus, self._bench = focus, focus.bench
        self.contents, self.all_images = Contents.TENSORS, False
        self.words, self.column, self.reverse = "", tables.SQNR, False
        self._gather()
        self._bench.snapshot_changed.connect(self._gather)
        self._bench.figures_changed.connect(self._gather)

    def close(self) -> None:
        self._bench.snapshot_changed.disconnect(self._gather)
        self._bench.figures_changed.disconnect(self._gather)

    @property
    def result(self) -> Result | None:
        """The figures over all images, if those are asked for and ready."""
        return self._bench.result if self.all_images else None

    @property
    def unpaired(self) -> list[Unpaired]:
        snapshot = self._focus.snapshot
        comparison = snapshot.comparison
        return [
            *comparison.pairing.unpaired,
            *snapshot.inspection.unpaired,
            *comparison.weights.unpaired,
        ]

    @property
    def unpaired_lines(self) -> list[tuple[str, str, str]]:
        lines = [(each.name, each.side, each.reason) for each in self.unpaired]
        words = self.words.casefold().split()
        return [line for line in lines if all(word in " ".join(line).casefold() for word in words)]

    def as_csv(self, separator: str = ",") -> str:
        """The lines on show."""
        if self.contents is Contents.UNPAIRED:
            return tables.as_csv([tables.UNPAIRED_TITLES, *self.unpaired_lines], separator)
        return tables.as_csv(tables.cells(self.lines), separator)

    def set(self, **settings: Any) -> None:
        """Any of contents, all_images, words, column and reverse."""
        vars(self).update(settings)
        if "all_images" in settings:
            self._gather()
        elif settings.keys() == {"words"}:
            self._filter()
        else:
            self._arrange()

    def sort_by(self, column: Column) -> None:
        self.set(column=column, reverse=column is self.column and not self.reverse)

    def step(self, step: int) -> None:
        """Select the next or previous: the stages come first, and then the table's lines."""
        stages = [observed.pair for observed in self._focus.snapshot.inspection.stages]
        # Of the lines for all images, this one may lack those in a branch that did not run.
        present = self._focus.snapshot.row
        pairs = stages + [
            line.row.pair for line in self.lines if not self.result or present(line.row.pair)
        ]
        at = pairs.index(self._focus.pair) + step if self._focus.pair in pairs else len(stages)
        if 0 <= at < len(pairs):
            self._focus.select(pairs[at])

    def _gather(self) -> None:
        bench, snapshot = self._bench, self._focus.snapshot
        measured = bench.measured if self.all_images else None
        self.overview = (measured or snapshot).overview
        before = bench.unedited_result if measured else bench.unedited
        # A cancelled run covers fewer images, and its figures do not compare.
        if not snapshot.edits or getattr(before, "images", 1) != getattr(self.result, "images", 1):
            before = None
        own = {} if measured else bench.own
        self.network = _beside(self.overview.tensors, before.tensors if before else [], own)
        self.weights = _beside(self.overview.weights, before.weights if before else [], {})
        self._arrange()
        self.figures_changed.emit()

    def _arrange(self) -> None:
        by_contents = {Contents.TENSORS: self.network, Contents.WEIGHTS: self.weights}
        lines = by_contents.get(self.contents, [])
        self.columns = tables.columns_for(lines)
        # Its figures come a moment late. It is there from the start, so that no column jumps.
        never = self._bench.opened.comparison.obstacle("A layer's own error")
        if self.contents is not Contents.TENSORS or self.result or never:
            self.columns.remove(tables.OWN)
        self.unfiltered = tables.ordered(lines, self.column, reverse=self.reverse)
        self._filter()

    def _filter(self) -> None:
        self.lines = tables.filtered(self.unfiltered, self.words)
        self.changed.emit()


def _beside(lines: list[Line], before: Sequence[Row], own: Mapping[Pair, float]) -> list[Line]:
    """With the figures without the edits, and each layer's own."""
    earlier = {row.pair.reference: row.sqnr_db for row in before}
    if not earlier and not own:
        return lines
    return [
        line._replace(before_db=earlier.get(line.row.pair.reference), own_db=own.get(line.row.pair))
        for line in lines
    ]
