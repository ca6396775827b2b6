"""The set of images, worst first."""

from typing import Any

from PyQt6.QtCore import QAbstractListModel, QModelIndex, QPoint, QRect, QSize, Qt, QTimer
from PyQt6.QtGui import QColor, QPainter
from PyQt6.QtWidgets import QListView, QStyledItemDelegate, QStyleOptionViewItem

from quantscope.view import text
from quantscope.view.focus import Focus
from quantscope.view.gallery import Gallery
from quantscope.widgets.parts import Line, Panel, column, image_of, tooltip
from quantscope.widgets.theme import Theme

_SIDE, _PADDING = 48, 6
_NO_PARENT = QModelIndex()
# A list that is sorted at every image would jump from under the pointer.
_SORT_MS = 700


class _Model(QAbstractListModel):
    def __init__(self, gallery: Gallery) -> None:
        super().__init__()
        self._gallery = gallery

    def rowCount(self, parent: QModelIndex = _NO_PARENT) -> int:
        return len(self._gallery.order)

    def data(self, index: QModelIndex, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        if role not in (Qt.ItemDataRole.DisplayRole, Qt.ItemDataRole.ToolTipRole):
            return None
        words = "\n".join(filter(None, self._gallery.lines(self._gallery.order[index.row()])))
        return words if role == Qt.ItemDataRole.DisplayRole else tooltip(words)


class _Entry(QStyledItemDelegate):
    def __init__(self, focus: Focus, gallery: Gallery, theme: Theme, view: QListView) -> None:
        super().__init__(view)
        self._bench, self._gallery, self._theme = focus.bench, gallery, theme

    def sizeHint(self, option: QStyleOptionViewItem, index: QModelIndex) -> QSize:
        return QSize(_SIDE, max(_SIDE, 3 * option.fontMetrics.height()) + 2 * _PADDING)

    def paint(
        self, painter: QPainter | None, option: QStyleOptionViewItem, index: QModelIndex
    ) -> None:
        assert painter is not None
        theme, image, area = self._theme, self._gallery.order[index.row()], option.rect
        if image == self._bench.image:
            painter.fillRect(area, QColor(theme.selection))
        frame = QRect(area.x() + _PADDING, area.center().y() - _SIDE // 2 + 1, _SIDE, _SIDE)
        painter.fillRect(frame, QColor(theme.well))
        if (pixels := self._gallery.thumbnail(image)) is not None:
            height, width = pixels.shape[:2]
            side = min(height, width)
            picture = image_of(pixels)
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
            painter.drawImage(
                frame, picture, QRect((width - side) // 2, (height - side) // 2, side, side)
            )
        metrics, left = option.fontMetrics, frame.right() + 9
        for place, words in enumerate(self._gallery.lines(image)):
            painter.setPen(QColor(theme.faint if place else theme.text))
            mode = Qt.TextElideMode.ElideRight if place else Qt.TextElideMode.ElideMiddle
            baseline = area.y() + _PADDING + place * metrics.height() + metrics.ascent()
            painter.drawText(
                left, baseline, metrics.elidedText(words, mode, area.right() - left - 4)
            )


class ImageList(Panel):
    def __init__(self, focus: Focus, gallery: Gallery, theme: Theme) -> None:
        super().__init__()
        self._focus, self._bench, self._gallery = focus, focus.bench, gallery
        self.title, self.view, self._model = Line(role="faint"), QListView(), _Model(gallery)
        self.view.setModel(self._model)
        self.view.setItemDelegate(_Entry(focus, gallery, theme, self.view))
        self.view.setUniformItemSizes(True)
        self.view.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.view.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.view.clicked.connect(self._visit)
        bar = self.view.verticalScrollBar()
        assert bar is not None
        bar.valueChanged.connect(self._load_visible)
        bar.rangeChanged.connect(self._load_visible)
        self.setLayout(column(self.title, self.view, margin=6, spacing=4))
        self._sorting = QTimer(self)
        self._sorting.setSingleShot(True)
        self._sorting.timeout.connect(self._sort)
        self._image = -1
        self.follow(self._reset, self._bench.opened_changed)
        self.follow(self._follow_scores, self._bench.scores_changed)
        self.follow(self._repaint, gallery.thumbnail_arrived)
        self.follow_at_rest(self._sort, self._bench.figures_changed)

    def _reset(self) -> None:
        self._model.beginResetModel()
        self._gallery.reset()
        self._model.endResetModel()
        self._sort()

    def _follow_scores(self) -> None:
        if not self._sorting.isActive():
            self._sorting.start(_SORT_MS)
        if self._bench.image != self._image:
            moved, self._image = self._image >= 0, self._bench.image
            if moved:
                self.view.scrollTo(self._model.index(self._gallery.order.index(self._image)))
            self._repaint()

    def _sort(self) -> None:
        self._gallery.sort()
        count = text.counted(len(self._gallery.order), "image")
        self.title.set_text(count + ", worst first" * (len(self._bench.scores) > 1))
        self._load_visible()
        self._repaint()

    def _load_visible(self) -> None:
        first = max(self.view.indexAt(QPoint(1, 1)).row(), 0)
        self._gallery.load(self._gallery.order[first : first + self.view.height() // _SIDE + 2])

    def _repaint(self) -> None:
        viewport = self.view.viewport()
        assert viewport is not None
        viewport.update()

    def _visit(self, index: QModelIndex) -> None:
        self._focus.visit_image(self._gallery.order[index.row()])
