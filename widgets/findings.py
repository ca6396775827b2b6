"""The causes found, or until then what stands out. Each leads to the picture that shows it."""

from collections.abc import Callable
from functools import partial

from PyQt6.QtCore import Qt
from PyQt6.QtGui import QMouseEvent
from PyQt6.QtWidgets import QLayout, QPushButton, QScrollArea, QSizePolicy, QWidget

from quantscope.diagnose import Finding
from quantscope.view.causes import Causes, title_of
from quantscope.view.focus import Focus
from quantscope.view.listing import Listing
from quantscope.view.verdict import Remark, figures_sentence
from quantscope.widgets.parts import STRETCH, Line, Panel, button, column, label, row


class Card(QWidget):
    def __init__(self, visit: Callable[[], None] | None, *parts: QWidget | QLayout) -> None:
        super().__init__()
        self._visit = visit
        self.setLayout(column(*parts, spacing=2))
        if visit:
            self.setCursor(Qt.CursorShape.PointingHandCursor)

    def mousePressEvent(self, event: QMouseEvent | None) -> None:
        if self._visit:
            self._visit()


class FindingsPanel(Panel):
    def __init__(
        self, focus: Focus, listing: Listing, causes: Causes, quantize: Callable[[], None]
    ) -> None:
        super().__init__("")
        self._focus, self._listing, self._causes = focus, listing, causes
        self.page = QScrollArea()
        self.page.setWidgetResizable(True)
        self.page.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.page.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.page.setMinimumHeight(40)
        self.diagnose = button("Diagnose", causes.start, "Find the causes by experiment (D)")
        self.quantize = button(
            "Quantize to int8…", quantize, "Make an int8 model from the reference", "main"
        )
        self.setLayout(column(self.page, row(self.quantize, self.diagnose), margin=4, spacing=3))
        self.cards: list[Card] = []
        self.apply_buttons: list[QPushButton] = []
        self._drawn: object = None
        self.follow_at_rest(self._draw, listing.figures_changed, causes.changed)
        self.follow(self._draw_buttons, causes.changed, focus.bench.jobs.changed)

    def _remarks(self) -> list[Remark]:
        bench, result = self._focus.bench, self._focus.bench.result
        overview = self._listing.overview
        outputs, *places = *overview.verdict, *overview.device
        remarks = [*overview.device] if self._causes.findings else places or [outputs]
        if result and result.task and result.images > 1:
            remarks.append(Remark(figures_sentence(result.task.figures)))
        remarks += [Remark(note) for note in (result or bench.snapshot.comparison).notes]
        if result and result.skipped:
            remarks.append(Remark(f"Skipped {len(result.skipped):,}: {result.skipped[0].reason}"))
        return remarks

    def _draw(self) -> None:
        findings, remarks = self._causes.findings, self._remarks()
        if (content := (findings, [remark.sentence for remark in remarks])) != self._drawn:
            self._drawn, self.apply_buttons = content, []
            self.cards = [*map(self._finding_card, findings), *map(self._remark_card, remarks)]
            sheet = Panel()
            sheet.setLayout(column(*self.cards, STRETCH, margin=4, spacing=8))
            self.page.setWidget(sheet)
        self._draw_buttons()

    def _draw_buttons(self) -> None:
        bench, causes = self._focus.bench, self._causes
        settings, info = bench.opened.settings, bench.snapshot.comparison.candidate.info
        is_plain = settings.candidate is None and not info.precision and info.provider == "CPU"
        self.quantize.setVisible(is_plain and not bench.history.edits)
        self.diagnose.setVisible(self.quantize.isHidden() and not causes.findings)
        self.diagnose.setEnabled(not causes.running)
        self.diagnose.setText("Diagnosing…" if causes.running else "Diagnose")

    def _finding_card(self, finding: Finding) -> Card:
        heading = row(Line(title_of(finding), "heading"))
        if finding.edits:
            edits = "\n".join(edit.describe() for edit in finding.edits[:8])
            self.apply_buttons.append(
                button("Apply", partial(self._causes.apply, finding), edits, "accent")
            )
            heading.addWidget(self.apply_buttons[-1])
        parts = {"Experiment": finding.experiment, "Remedy": finding.remedy}
        details = [_words(f"{title}: {words}", "faint") for title, words in parts.items() if words]
        visit = partial(self._causes.show, finding) if finding.tensor else None
        return Card(visit, heading, _words(finding.message), *details)

    def _remark_card(self, remark: Remark) -> Card:
        visit = partial(self._focus.select, remark.row.pair, remark.channel) if remark.row else None
        return Card(visit, _words(remark.sentence))


def _words(words: str, role: str = "") -> QWidget:
    widget = label(words, role, wrap=True)
    # A long name must not widen the page.
    policy = widget.sizePolicy()
    policy.setHorizontalPolicy(QSizePolicy.Policy.Ignored)
    widget.setSizePolicy(policy)
    return widget
