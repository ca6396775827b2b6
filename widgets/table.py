"""The table of tensors, weights and what could not be paired."""

import heapq
from typing import Any

from PyQt6.QtCore import QAbstractTableModel, QModelIndex, Qt
from PyQt6.QtGui import QColor
from PyQt6.QtWidgets import (
    QAbstractItemView,
    QComboBox,
    QHeaderView,
    QLineEdit,
    QTabBar,
    QTableView,
)

from quantscope.view import tables, text
from quantscope.view.focus import Focus
from quantscope.view.listing import Contents, Listing
from quantscope.widgets.parts import STRETCH, Panel, column, row, tooltip
from quantscope.widgets.theme import Theme

_Role = Qt.ItemDataRole
_LEFT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter
_RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
_NO_PARENT = QModelIndex()
_MEASURED_LINES, _WIDEST = 40, 230


class _Model(QAbstractTableModel):
    def __init__(self, listing: Listing, theme: Theme) -> None:
        super().__init__()
        self._listing, self._theme = listing, theme
        self.refresh()

    def refresh(self) -> None:
        listing = self._listing
        self.beginResetModel()
        self.lines, self.columns = listing.lines, listing.columns
        self.unpaired = listing.unpaired_lines if listing.contents is Contents.UNPAIRED else None
        self.endResetModel()

    def rowCount(self, parent: QModelIndex = _NO_PARENT) -> int:
        return len(self.lines if self.unpaired is None else self.unpaired)

    def columnCount(self, parent: QModelIndex = _NO_PARENT) -> int:
        return len(self.columns if self.unpaired is None else tables.UNPAIRED_TITLES)

    def cell(self, line: int, place: int) -> str:
        if self.unpaired is not None:
            return self.unpaired[line][place]
        return self.columns[place].text(self.lines[line])

    def data(self, index: QModelIndex, role: int = _Role.DisplayRole) -> Any:
        if role == _Role.DisplayRole:
            return text.short_name(self.cell(index.row(), index.column()))
        if role == _Role.TextAlignmentRole:
            return self._alignment(index.column())
        if role == _Role.ToolTipRole:
            return tooltip(self.cell(index.row(), index.column()))
        if role == _Role.ForegroundRole and self.unpaired is None:
            shown = self.columns[index.column()]
            if shown.alarming(self.lines[index.row()]):
                return QColor(self._theme.alarm)
            return QColor(self._theme.faint) if shown is tables.ORDER else None
        return None

    def headerData(
        self, place: int, orientation: Qt.Orientation, role: int = _Role.DisplayRole
    ) -> Any:
        if orientation is Qt.Orientation.Vertical or place >= self.columnCount():
            return None
        if role == _Role.TextAlignmentRole:
            return self._alignment(place)
        if self.unpaired is not None:
            return tables.UNPAIRED_TITLES[place] if role == _Role.DisplayRole else None
        shown, listing = self.columns[place], self._listing
        if role == _Role.DisplayRole:
            rising = (shown.worse <= 0) != listing.reverse
            return shown.title + (" ▴" if rising else " ▾") * (shown is listing.column)
        return tooltip(shown.meaning) if role == _Role.ToolTipRole else None

    def _alignment(self, place: int) -> Qt.AlignmentFlag:
        return _RIGHT if self.unpaired is None and self.columns[place].worse else _LEFT


class Table(Panel):
    def __init__(self, focus: Focus, listing: Listing, theme: Theme) -> None:
        super().__init__()
        self._focus, self._listing = focus, listing
        self.tabs, self.filter, self.scope = QTabBar(), QLineEdit(listing.words), QComboBox()
        self.tabs.setDrawBase(False)
        self.tabs.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        for contents in Contents:
            self.tabs.addTab(contents.value)
        self.tabs.tabBarClicked.connect(self._show_contents)
        self.filter.setPlaceholderText("Filter (Ctrl+F)")
        self.filter.setClearButtonEnabled(True)
        self.filter.setMaximumWidth(220)
        self.filter.returnPressed.connect(self.filter.clearFocus)
        self.filter.textChanged.connect(self._filter)
        self.scope.addItems(["This image", "All images"])
        self.scope.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.scope.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToContents)
        self.scope.activated.connect(self._choose_scope)
        self.model, self.view = _Model(listing, theme), QTableView()
        self._set_up_view()
        heading = row(self.tabs, STRETCH, self.filter, self.scope)
        self.setLayout(column(heading, self.view, margin=6, spacing=2))
        self._measured: object = None
        self._widths: dict[str, int] = {}
        self.follow(self._draw, listing.changed)
        self.follow_at_rest(self._follow_selection, focus.selected)
        self._draw()

    def _set_up_view(self) -> None:
        view = self.view
        view.setModel(self.model)
        view.setAutoScroll(False)
        view.setShowGrid(False)
        view.setWordWrap(False)
        view.setTabKeyNavigation(False)
        view.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        view.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
        view.setHorizontalScrollMode(QAbstractItemView.ScrollMode.ScrollPerPixel)
        view.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        view.pressed.connect(self._select)
        lines, titles = view.verticalHeader(), view.horizontalHeader()
        assert lines is not None and titles is not None
        lines.hide()
        lines.setMinimumSectionSize(12)
        lines.setDefaultSectionSize(self.fontMetrics().height() + 6)
        lines.setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
        titles.setHighlightSections(False)
        titles.setStretchLastSection(True)
        titles.sectionClicked.connect(self._sort)

    def _draw(self) -> None:
        listing, bar = self._listing, self.view.verticalScrollBar()
        assert bar is not None
        scrolled = bar.value()
        self.model.refresh()
        bar.setValue(scrolled)
        # A name tells most at its end, but a reason does not.
        cut = Qt.TextElideMode
        self.view.setTextElideMode(cut.ElideMiddle if self.model.unpaired else cut.ElideLeft)
        counts = len(listing.network), len(listing.weights), len(listing.unpaired)
        for place, (contents, count) in enumerate(zip(Contents, counts, strict=True)):
            self.tabs.setTabText(place, f"{contents.value} {count:,}")
        self.tabs.setCurrentIndex(list(Contents).index(listing.contents))
        result = self._focus.bench.result
        self.scope.setItemText(
            1, f"All {text.counted(result.images, 'image')}" if result else "All images (to come)"
        )
        self.scope.setCurrentIndex(listing.all_images)
        self._fit_columns()
        self._highlight(scroll=False)

    def _fit_columns(self) -> None:
        """Columns only grow, so that they keep still from image to image."""
        listing, metrics = self._listing, self.fontMetrics()
        if self._measured is listing.unfiltered:
            return
        self._measured = lines = listing.unfiltered
        if self.model.unpaired is not None:
            texts = list(zip(tables.UNPAIRED_TITLES, *self.model.unpaired, strict=True))
        else:
            # Numbers are much alike in width, and there may be thousands.
            few = lines[:: 1 + len(lines) // _MEASURED_LINES]
            texts = [(c.title, *map(c.text, few if c.worse else lines)) for c in listing.columns]
        for place, (title, *cells) in enumerate(texts):
            longest = heapq.nlargest(_MEASURED_LINES, set(map(text.short_name, cells)), key=len)
            widest = max(map(metrics.horizontalAdvance, [title + " ▾", *longest])) + 13
            if min(widest, _WIDEST) > self._widths.get(title, 0):
                self._widths[title] = min(widest, _WIDEST)
            self.view.setColumnWidth(place, self._widths[title])

    def _follow_selection(self) -> None:
        kind = self._focus.pair.kind
        wanted = Contents.WEIGHTS if kind == "weight" else Contents.TENSORS
        if kind != "stage" and self._focus.row and self._listing.contents is not wanted:
            self._listing.set(contents=wanted)
        self._highlight(scroll=True)

    def _highlight(self, *, scroll: bool) -> None:
        pairs = [line.row.pair for line in self.model.lines]
        self.view.clearSelection()
        if self._focus.pair in pairs:
            place = pairs.index(self._focus.pair)
            self.view.selectRow(place)
            if scroll:
                self.view.scrollTo(self.model.index(place, max(self.view.columnAt(1), 0)))

    def _select(self, index: QModelIndex) -> None:
        if self.model.unpaired is None:
            self._focus.select(self.model.lines[index.row()].row.pair)
            self._highlight(scroll=False)
        else:
            self._focus.select_uneven(self.model.unpaired[index.row()][0])

    def _sort(self, place: int) -> None:
        if self.model.unpaired is None:
            self._listing.sort_by(self.model.columns[place])
            self.view.scrollToTop()

    def _filter(self, words: str) -> None:
        self._listing.set(words=words)

    def _show_contents(self, place: int) -> None:
        self._listing.set(contents=list(Contents)[place])

    def _choose_scope(self, place: int) -> None:
        self._listing.set(all_images=bool(place))
