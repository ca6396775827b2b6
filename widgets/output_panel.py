"""What the error does to this image's answer."""

from PyQt6.QtCore import Qt
from PyQt6.QtGui import QPalette
from PyQt6.QtWidgets import QDialog, QSizePolicy

from quantscope.view.bench import Bench
from quantscope.view.outputs import headline
from quantscope.widgets.answers import AnswerPicture
from quantscope.widgets.parts import Line, Panel, button, column, label, row, tooltip
from quantscope.widgets.theme import Theme

_NO_TASK = "To see classes, boxes or masks here, choose a task or a decoder at the top."
_FEW_OUTPUTS = 4
_Role = QPalette.ColorRole


class OutputPanel(Panel):
    def __init__(self, bench: Bench, theme: Theme, *, large: bool = False) -> None:
        super().__init__()
        self._bench, self._theme, self._large = bench, theme, large
        self.title, self.picture = Line(role="heading"), AnswerPicture(theme)
        self.sentence = label(wrap=True)
        self.sentence.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Maximum)
        self.enlarge = button("Enlarge", self.open_large, "Show the answers in a window (O)")
        layout = column(
            row(self.title, self.enlarge), self.picture, self.sentence, margin=6, spacing=3
        )
        layout.setStretchFactor(self.picture, 1)
        self.setLayout(layout)
        self.follow(self._draw, bench.outcome_changed)
        self._draw()

    def open_large(self) -> None:
        dialog, panel = QDialog(self), OutputPanel(self._bench, self._theme, large=True)
        dialog.setWindowTitle("Output")
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        dialog.setLayout(column(panel, margin=6))
        dialog.finished.connect(panel.release)
        dialog.resize(1200, 520)
        dialog.show()

    def _draw(self) -> None:
        outcome, before = self._bench.outcome, self._bench.unedited_outcome
        answers = outcome.answers
        self.title.set_text(f"Output  {headline(outcome, before)}")
        self.picture.show_outcome(outcome, before)
        legend = (
            [entry.label for entry in answers.overlays.legend]
            if answers and answers.overlays
            else []
        )
        words = [answers.sentence, *legend * self._large] if answers else []
        if not answers and self._bench.opened.question.task is None:
            words = [_NO_TASK] * (len(outcome.outputs) <= _FEW_OUTPUTS)
        self.sentence.setForegroundRole(_Role.WindowText if answers else _Role.PlaceholderText)
        self.sentence.setText("    ".join(words))
        # The bars of a classifier say it all, and need the room.
        self.sentence.setVisible(bool(words) and (self._large or not (answers and answers.classes)))
        self.picture.setToolTip(tooltip(self.sentence.text()))
        self.enlarge.setVisible(outcome.photograph is not None and not self._large)
