"""Where the time goes, for the models that are open."""

from collections.abc import Sequence

from PyQt6.QtCore import Qt
from PyQt6.QtWidgets import (
    QDialog,
    QGridLayout,
    QLayout,
    QLineEdit,
    QProgressBar,
    QScrollArea,
    QWidget,
)

from quantscope.view import profile as view
from quantscope.view.bench import Bench
from quantscope.view.profiler import Profiler
from quantscope.widgets.parts import STRETCH, Panel, button, column, label, row


class ProfileDialog(QDialog):
    def __init__(self, parent: QWidget, bench: Bench) -> None:
        super().__init__(parent)
        self.setWindowTitle("Profile")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.profiler = Profiler(bench)
        self.shapes, self.page, self._bar = (
            QLineEdit(self.profiler.shape),
            QScrollArea(),
            QProgressBar(),
        )
        self.shapes.setToolTip("One or more, with spaces between: 1x3x320x320 1x3x640x640")
        self.shapes.returnPressed.connect(self._run)
        self.page.setWidgetResizable(True)
        self._bar.setRange(0, 0)
        self._bar.setTextVisible(False)
        body = Panel("")
        top = row(label("Input shapes", "faint"), self.shapes, button("Time again", self._run))
        body.setLayout(
            column(top, self._bar, self.page, row(STRETCH, button("Close", self.reject)))
        )
        self.setLayout(column(body, margin=8))
        body.follow(self._draw, self.profiler.changed)
        self.finished.connect(body.release)
        self.finished.connect(lambda: self.profiler.close())
        self.resize(820, 620)
        self._run()

    def _run(self) -> None:
        self.profiler.run(self.shapes.text().split())

    def _draw(self) -> None:
        profile, problem = self.profiler.profile, self.profiler.problem
        self._bar.setVisible(profile is None and not problem)
        parts: list[QWidget | QLayout] = [label(problem or "Timing…", wrap=True)]
        if profile:
            parts = [label(sentence, "heading", wrap=True) for sentence in view.sentences(profile)]
            parts += [
                *(label(failure, wrap=True) for failure in profile.failures),
                _grid(view.times(profile.timings)),
            ]
            for timing in profile.timings:
                parts += [
                    label("\n" + view.title(timing), "heading"),
                    _grid(view.Table((), list(view.details(timing)))),
                ]
                parts.append(_grid(view.slowest_nodes(timing)))
        sheet = Panel()
        sheet.setLayout(column(*parts, STRETCH, margin=14, spacing=10))
        self.page.setWidget(sheet)


def _grid(table: view.Table) -> QGridLayout:
    grid = QGridLayout()
    grid.setHorizontalSpacing(18)
    grid.setVerticalSpacing(2)
    lines: Sequence[Sequence[str]] = [table.headings, *table.rows]
    for line, cells in enumerate(lines):
        for place, cell in enumerate(cells):
            is_heading = line == 0 if table.headings else place == 0
            side = (
                Qt.AlignmentFlag.AlignRight
                if place in table.numeric
                else Qt.AlignmentFlag.AlignLeft
            )
            grid.addWidget(label(cell, "faint" * is_heading), line, place, side)
    grid.setColumnStretch(grid.columnCount(), 1)
    return grid
