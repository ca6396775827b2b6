"""The main window. The panels, and with them pyqtgraph, load when there is something to show."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PyQt6.QtCore import QEvent, QSettings, Qt
from PyQt6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent, QKeyEvent, QResizeEvent
from PyQt6.QtWidgets import QApplication, QLineEdit, QMainWindow, QStackedWidget

from quantscope.errors import QuantscopeError
from quantscope.view.workspace import Workspace
from quantscope.widgets import theme
from quantscope.widgets.bridge import Bridge
from quantscope.widgets.files import Files
from quantscope.widgets.help import Help
from quantscope.widgets.menus import Menus
from quantscope.widgets.parts import Panel, column
from quantscope.widgets.recovery import Recovery
from quantscope.widgets.source_bar import SourceBar
from quantscope.widgets.status import Notice, Status
from quantscope.widgets.watcher import Watcher
from quantscope.widgets.welcome import Welcome

if TYPE_CHECKING:
    from quantscope.view.focus import Focus
    from quantscope.view.views import Views
    from quantscope.widgets.pictures import Pictures
    from quantscope.widgets.workbench import Workbench

_FLASHES = {Qt.Key.Key_Shift: "reference", Qt.Key.Key_Control: "candidate"}
# A folder of dumps may hold many thousands of files, and each is polled.
_MOST_WATCHED = 200


class Window(QMainWindow):
    """`store` keeps the layout, the theme and the recent files; `refuge`, unsaved work."""

    workspace: Workspace
    files: Files
    help: Help

    def __init__(self, store: QSettings, refuge: Path) -> None:
        super().__init__()
        self._store = store
        self.workspace = workspace = Workspace(Bridge(self).deliver)
        self.files = Files(self, workspace, store)
        self.workbench: Workbench | None = None
        self._apply_theme()
        self.menus, self.recovery = Menus(self), Recovery(self, refuge)
        self.sources = SourceBar(workspace, self.files, self.menus)
        self.notice, self.status = Notice(), Status(workspace)
        self.welcome, self._pages = Welcome(workspace, self.files), QStackedWidget()
        self._pages.addWidget(self.welcome)
        self._body = Panel("")
        parts = self.sources, self.recovery, self.notice, self._pages, self.status
        layout = column(*parts, margin=6, spacing=5)
        layout.setStretchFactor(self._pages, 1)
        self._body.setLayout(layout)
        self.setCentralWidget(self._body)
        self.help = Help(self)
        self._watcher = Watcher(self, workspace.reload)
        self._body.follow(self.notice.tell, workspace.jobs.failed)
        self._body.follow(self._dismiss, workspace.opening)
        self._body.follow(self._follow_bench, workspace.bench_changed)
        self._body.follow(self._follow_settings, workspace.settings_changed)
        self.setAcceptDrops(True)
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self.resize(1366, 730)
        if geometry := store.value("layout/window"):
            self.restoreGeometry(geometry)
        self._follow_bench()
        self.recovery.offer()

    @property
    def bench_view(self) -> "Workbench":
        assert self.workbench is not None
        return self.workbench

    @property
    def views(self) -> "Views":
        return self.bench_view.views

    @property
    def focus(self) -> "Focus":
        return self.views.focus

    @property
    def pictures(self) -> "Pictures":
        return self.bench_view.viewer.pictures

    def guarded(self, action: Callable[[], object]) -> None:
        try:
            action()
        except QuantscopeError as error:
            self.notice.tell(str(error))

    def set_theme(self, name: str) -> None:
        self._store.setValue("theme", name)
        self._apply_theme()
        if self.workbench:
            self._show_workbench(self.views)
            self._draw_state()

    def copy_picture(self) -> None:
        if clipboard := QApplication.clipboard():
            clipboard.setPixmap(self.bench_view.viewer.grab())
            self.workspace.informed.emit("Copied the pictures")

    def copy_table(self) -> None:
        if clipboard := QApplication.clipboard():
            clipboard.setText(self.views.listing.as_csv("\t"))
            self.workspace.informed.emit("Copied the table")

    def start_filter(self) -> None:
        self.bench_view.table.filter.setFocus()
        self.bench_view.table.filter.selectAll()

    def escape(self) -> None:
        shown = next((widget for widget in (self.help, self.notice) if widget.isVisible()), None)
        if shown:
            shown.hide()
        elif self.workbench:
            self.workbench.table.filter.clear()
            self.setFocus()

    def edit_recipe(self) -> None:
        from quantscope.widgets.recipe_editor import RecipeEditor

        RecipeEditor(self, self.focus.bench, self.files).open()

    def profile(self) -> None:
        from quantscope.widgets.profile_dialog import ProfileDialog

        ProfileDialog(self, self.focus.bench).open()

    def keyPressEvent(self, event: QKeyEvent | None) -> None:
        if event and not isinstance(self.focusWidget(), QLineEdit):
            self._flash(_FLASHES.get(event.key()))  # type: ignore[call-overload]

    def keyReleaseEvent(self, event: QKeyEvent | None) -> None:
        self._flash(None)

    def changeEvent(self, event: QEvent | None) -> None:
        # A key that is released over a dialog is never heard of here.
        if event and event.type() == QEvent.Type.ActivationChange:
            self._flash(None)
        super().changeEvent(event)

    def resizeEvent(self, event: QResizeEvent | None) -> None:
        self.help.setGeometry(self.rect())

    def dragEnterEvent(self, event: QDragEnterEvent | None) -> None:
        if event and _files_of(event):
            event.acceptProposedAction()

    def dropEvent(self, event: QDropEvent | None) -> None:
        if event:
            # Later, because the program that the files came from waits until this returns.
            take = partial(self.files.take, _files_of(event))
            self.workspace.jobs.deliver(partial(self.guarded, take))
            event.acceptProposedAction()

    def closeEvent(self, event: QCloseEvent | None) -> None:
        assert event is not None
        event.ignore()
        if self.files.may_quit():
            event.accept()
            self.recovery.finish()
            self._store.setValue("layout/window", self.saveGeometry())
            # A model that is being loaded cannot be stopped. Wait for it out of sight.
            self.hide()
            self._show_workbench(None)
            self._watcher.watch([])
            self._body.release()
            self.workspace.close()

    def _flash(self, side: str | None) -> None:
        if self.workbench:
            self.focus.set(flash=side)

    def _apply_theme(self) -> None:
        self.theme = theme.theme_named(self._store.value("theme", "system", str))
        QApplication.setPalette(theme.palette(self.theme))
        self.setStyleSheet(theme.style_sheet(self.theme))

    def _follow_bench(self) -> None:
        views = None
        if bench := self.workspace.bench:
            from quantscope.view.views import Views

            views = Views.of(bench)
        self._show_workbench(views)
        self._draw_state()

    def _show_workbench(self, views: "Views | None") -> None:
        if old := self.workbench:
            old.remember(self._store)
            old.release()
            if old.views is not views:
                old.views.close()
            self._pages.removeWidget(old)
            old.deleteLater()
        self.workbench = None
        self.status.readout.set_text("")
        if views:
            from quantscope.widgets.workbench import Workbench

            self.workbench = Workbench(views, self.theme, self.status.readout, self.menus.run)
            self.workbench.recall(self._store)
            bench = views.bench
            self.workbench.follow(self.status.tell, views.focus.missed)
            self.workbench.follow(self._dismiss, bench.edits_changed)
            self.workbench.follow(self._draw_state, bench.edits_changed, bench.snapshot_changed)
            self._pages.addWidget(self.workbench)
        self._pages.setCurrentWidget(self.workbench or self.welcome)
        self.setFocus()

    def _dismiss(self) -> None:
        self.notice.hide()

    def _follow_settings(self) -> None:
        workspace, bench = self.workspace, self.workspace.bench
        if bench is None:
            self._watcher.watch([])
        elif bench.opened.settings == workspace.settings:
            files = [*workspace.settings.side_files(), *bench.opened.comparison.files]
            self._watcher.watch(files[:_MOST_WATCHED])
            self.files.note_opened()
        self._draw_state()

    def _draw_state(self) -> None:
        workspace, settings = self.workspace, self.workspace.settings
        self.menus.enable(is_open=self.workbench is not None and not workspace.leaving)
        if self.workbench:
            self.workbench.setEnabled(not workspace.leaving)
        subject = workspace.project_path or settings.candidate or settings.reference
        self.setWindowTitle(f"{subject.name}[*] – quantscope" if subject else "quantscope[*]")
        self.setWindowModified(workspace.unsaved)
        self.recovery.keep()


def _files_of(event: QDropEvent) -> list[Path]:
    content = event.mimeData()
    return (
        [Path(url.toLocalFile()) for url in content.urls() if url.isLocalFile()] if content else []
    )
