"""Someone at the window. Keys and mouse go in through Qt's own routing, as a desktop's would."""

from PyQt6.QtCore import QMimeData, QPoint, QPointF, Qt, QTimer, QUrl
from PyQt6.QtGui import QDragEnterEvent, QDropEvent, QKeySequence
from PyQt6.QtTest import QTest
from PyQt6.QtWidgets import QApplication, QMessageBox

LEFT, PLAIN = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier
Button = QMessageBox.StandardButton


class User:
    """Questions are noted in `asked`, and answered from `answers` or else with Cancel or No."""

    def __init__(self, window, qtbot):
        self.window, self._qtbot = window, qtbot
        self.asked, self.answers = [], []
        self._listening = QTimer(window)
        self._listening.timeout.connect(self._answer)
        self._listening.start(20)
        window.show()
        self.activate()

    @property
    def bench(self):
        return self.window.workspace.bench

    @property
    def focus(self):
        return self.window.focus

    @property
    def panels(self):
        return self.window.workbench

    @property
    def notice(self):
        return self.window.notice.message.text() if self.window.notice.isVisible() else ""

    def activate(self):
        self.window.activateWindow()
        self.wait(self.window.isActiveWindow)

    def wait(self, condition):
        self._qtbot.waitUntil(lambda: bool(condition()), timeout=60_000)

    def settle(self):
        """Until no job runs and no panel has yet to redraw."""

        def is_idle():
            QApplication.processEvents()
            timers = self.window.workbench.findChildren(QTimer) if self.panels else []
            due = any(t.isActive() and t.isSingleShot() and t.interval() < 200 for t in timers)
            return not due and not self.window.workspace.jobs.current

        self.wait(is_idle)

    def open(self, settings):
        self.window.files.open(settings)
        self.settle()
        return self

    def select(self, name):
        assert self.focus.select_named("", name)
        self.settle()

    def press(self, *sequences, settle=True):
        self.activate()
        for sequence in sequences:
            keys = QKeySequence(sequence)[0]
            QTest.keyClick(self.window.windowHandle(), keys.key(), keys.keyboardModifiers())
            if settle:
                self.settle()

    def type(self, field, words):
        self.click(field)
        field.selectAll()
        for letter in words:
            QTest.keyClick(field.window().windowHandle(), letter)

    def click(self, widget, place=None):
        self.wait(widget.isVisible)
        QApplication.processEvents()
        window = widget.window()
        place = widget.mapTo(window, widget.rect().center() if place is None else place)
        QTest.mouseMove(window.windowHandle(), place)
        QTest.mouseClick(window.windowHandle(), LEFT, PLAIN, place)

    def click_line(self, view, line):
        self.click(view.viewport(), view.visualRect(view.model().index(line, 0)).center())
        self.settle()

    def choose(self, button, *titles):
        """Pick from a button's menu."""
        menu = button.menu()
        menu.aboutToShow.emit()
        for title in titles:
            action = next(each for each in menu.actions() if each.text() == title)
            menu = action.menu()
        action.trigger()
        self.settle()

    def run(self, title):
        """Pick from the menu bar."""
        self.window.menus.actions[title].trigger()
        self.settle()

    def greyed(self, title):
        """The disabled commands of a menu, each with its reason."""
        menu = next(a.menu() for a in self.window.menuBar().actions() if a.text() == f"&{title}")
        menu.aboutToShow.emit()
        reasons = {each.text(): each.toolTip() for each in menu.actions() if not each.isEnabled()}
        menu.aboutToHide.emit()
        return reasons

    def move(self, widget, place):
        # pyqtgraph drops moves that come within 10 ms of each other.
        QTest.mouseMove(self.window.windowHandle(), widget.mapTo(self.window, place), 12)
        QTest.qWait(12)

    def drag(self, widget, start, end, before_release=None):
        handle = self.window.windowHandle()
        self.move(widget, start + QPoint(0, 1))
        self.move(widget, start)
        QTest.mousePress(handle, LEFT, PLAIN, widget.mapTo(self.window, start))
        for step in range(1, 5):
            self.move(widget, start + (end - start) * (step / 4))
        if before_release:
            before_release()
        QTest.mouseRelease(handle, LEFT, PLAIN, widget.mapTo(self.window, end))

    def drag_upper_end(self, to, before_release=None):
        panel = self.panels.scale
        plot, box = panel.histogram, panel.histogram.getViewBox()
        start, end = (
            plot.mapFromScene(box.mapViewToScene(QPointF(x, box.viewRect().center().y())))
            for x in (panel.region.getRegion()[1], to)
        )
        self.drag(plot.viewport(), start, end, before_release)

    def drop(self, *paths):
        content = QMimeData()
        content.setUrls([QUrl.fromLocalFile(str(path)) for path in paths])
        rest = Qt.DropAction.CopyAction, content, LEFT, PLAIN
        for event in (QDragEnterEvent(QPoint(9, 99), *rest), QDropEvent(QPointF(9, 99), *rest)):
            QApplication.sendEvent(self.window, event)
        self.settle()

    def _answer(self):
        box = QApplication.activeModalWidget()
        if isinstance(box, QMessageBox):
            self.asked.append(box.text())
            refusal = box.button(Button.Cancel) or box.button(Button.No)
            (box.button(self.answers.pop(0)) if self.answers else refusal).click()
