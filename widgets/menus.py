"""The menu bar and its shortcuts, made from the table of commands."""

from functools import partial
from typing import TYPE_CHECKING

from PyQt6.QtGui import QAction, QKeySequence
from PyQt6.QtWidgets import QMenu, QMenuBar

from quantscope.widgets.commands import COMMANDS, Command
from quantscope.widgets.parts import caption, tooltip

if TYPE_CHECKING:
    from quantscope.widgets.window import Window

_BY_TITLE = {command.title: command for command in COMMANDS}


class Menus:
    def __init__(self, window: "Window") -> None:
        self._window, self._is_open = window, False
        self._menus: dict[str, QMenu] = {}
        self.actions: dict[str, QAction] = {}
        for command in COMMANDS:
            if command.menu == "File/Demos" and "File/Recent" not in self._menus:
                self._menu("File/Recent").aboutToShow.connect(self._fill_recent)
            self._add(command)

    def enable(self, *, is_open: bool) -> None:
        self._is_open = is_open
        for command in COMMANDS:
            self.actions[command.title].setEnabled(is_open or command.always)

    def run(self, title: str, _checked: bool = False) -> None:
        """A key or a button whose command cannot work says why."""
        command, window = _BY_TITLE[title], self._window
        if reason := self._obstacle(command):
            (window.workspace.informed.emit if command.quiet else window.notice.tell)(reason)
        else:
            window.guarded(partial(command.run, window))

    def lend(self, title: str, menu: QMenu) -> None:
        """Put a command in a menu that is about to show."""
        action = menu.addAction(title, partial(self.run, title))
        assert action is not None
        self._grey(action, _BY_TITLE[title])

    def _obstacle(self, command: Command) -> str:
        return command.obstacle(self._window.views) if command.obstacle and self._is_open else ""

    def _grey(self, action: QAction, command: Command) -> None:
        reason = self._obstacle(command)
        action.setEnabled(command.always or (self._is_open and not reason))
        action.setToolTip(tooltip(reason))

    def _show(self, path: str) -> None:
        for command in COMMANDS:
            if command.menu == path:
                self._grey(self.actions[command.title], command)

    def _hide(self) -> None:
        # Qt would drop a disabled command's keys without a word.
        self.enable(is_open=self._is_open)

    def _menu(self, path: str) -> QMenu:
        if path not in self._menus:
            above, _, title = path.rpartition("/")
            parent: QMenu | QMenuBar | None = self._menu(above) if above else self._window.menuBar()
            menu = parent.addMenu(title if above else f"&{title}") if parent is not None else None
            assert menu is not None
            menu.setToolTipsVisible(True)
            menu.aboutToShow.connect(partial(self._show, path))
            if not above:
                menu.aboutToHide.connect(self._hide)
            self._menus[path] = menu
        return self._menus[path]

    def _add(self, command: Command) -> None:
        menu, action = self._menu(command.menu), QAction(command.title, self._window)
        action.setShortcuts([QKeySequence(key) for key in command.keys])
        action.triggered.connect(partial(self.run, command.title))
        if command.divided:
            menu.addSeparator()
        menu.addAction(action)
        self.actions[command.title] = action

    def _fill_recent(self) -> None:
        menu = self._menus["File/Recent"]
        menu.clear()
        for title, reopen in self._window.files.recent():
            menu.addAction(caption(title), reopen)
        if menu.isEmpty() and (nothing := menu.addAction("Nothing yet")):
            nothing.setEnabled(False)
