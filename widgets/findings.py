"""What stands out, each a link to the picture that shows it; and the edits made so far."""

from collections.abc import Callable
from functools import partial

from PyQt6.QtCore import Qt
from PyQt6.QtWidgets import QListWidget, QListWidgetItem

from quantscope.graph.operators import is_quantized
from quantscope.view.focus import Focus
from quantscope.view.history import History
from quantscope.view.listing import Listing
from quantscope.view.verdict import Remark, figures_sentence
from quantscope.widgets.parts import STRETCH, Panel, button, column, row, tooltip


def _sentence_list() -> QListWidget:
    view = QListWidget()
    view.setWordWrap(True)
    view.setSpacing(2)
    view.setResizeMode(QListWidget.ResizeMode.Adjust)
    view.setVerticalScrollMode(QListWidget.ScrollMode.ScrollPerPixel)
    view.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    view.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    view.setMinimumHeight(40)
    return view


class FindingsPanel(Panel):
    def __init__(self, focus: Focus, listing: Listing, quantize: Callable[[], None]) -> None:
        super().__init__("")
        self._focus, self._listing = focus, listing
        self.view = _sentence_list()
        self.view.itemClicked.connect(self._visit)
        self.quantize = button(
            "Quantize to int8…", quantize, "Make an int8 model from the reference", "main"
        )
        self.setLayout(column(self.view, self.quantize, margin=4))
        self._remarks: list[Remark] = []
        self.follow_at_rest(self._draw, listing.figures_changed)

    def _draw(self) -> None:
        bench = self._focus.bench
        comparison, result = bench.snapshot.comparison, bench.result
        outputs, *places = self._listing.remarks
        self._remarks = places or [outputs]
        if result and result.task and result.images > 1:
            self._remarks.append(Remark(figures_sentence(result.task.figures)))
        self._remarks += [Remark(note) for note in (result or comparison).notes]
        if result and result.skipped:
            self._remarks.append(
                Remark(f"Skipped {len(result.skipped):,}: {result.skipped[0].reason}")
            )
        self.view.clear()
        self.view.addItems([remark.sentence for remark in self._remarks])
        self.quantize.setVisible(
            bench.opened.settings.candidate is None and not is_quantized(comparison.candidate.model)
        )

    def _visit(self, item: QListWidgetItem) -> None:
        remark = self._remarks[self.view.row(item)]
        if remark.row:
            self._focus.select(remark.row.pair, remark.channel)


class EditsPanel(Panel):
    def __init__(self, focus: Focus, export: Callable[[], None]) -> None:
        super().__init__("")
        self._focus, self._bench = focus, focus.bench
        self.view = _sentence_list()
        self.view.itemClicked.connect(self._visit)
        self.undo = button("Undo", partial(self._bench.edit, History.undo))
        self.redo = button("Redo", partial(self._bench.edit, History.redo))
        self.remove = button("Remove", self._remove, "Take back the selected tensor's edit")
        self.export = button("Export…", export, "Write the model with these edits")
        self.setLayout(
            column(
                self.view,
                row(self.undo, self.redo, self.remove, STRETCH, self.export, spacing=4),
                margin=4,
                spacing=2,
            )
        )
        self.follow(self._draw, self._bench.edits_changed)
        self.follow_at_rest(self._draw, focus.selected)

    def _draw(self) -> None:
        history, selected = self._bench.history, self._focus.pair.reference
        self.view.clear()
        for edit in history.edits:
            item = QListWidgetItem(edit.describe(), self.view)
            item.setToolTip(tooltip(edit.describe()))
            item.setSelected(edit.tensor == selected)
        if not history.edits:
            QListWidgetItem("Drag a range to make an edit.", self.view).setFlags(
                Qt.ItemFlag.NoItemFlags
            )
        self.undo.setEnabled(history.can_undo)
        self.redo.setEnabled(history.can_redo)
        self.remove.setEnabled(any(edit.tensor == selected for edit in history.edits))
        self.export.setEnabled(bool(history.edits))

    def _visit(self, item: QListWidgetItem) -> None:
        if edits := self._bench.history.edits:
            self._focus.select_named("", edits[self.view.row(item)].tensor)

    def _remove(self) -> None:
        self._bench.edit(lambda history: history.remove(self._focus.pair.reference))
