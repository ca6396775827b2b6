"""The menu bar and its shortcuts, made from the table of commands."""

from functools import partial
from typing import TYPE_CHECKING

from PyQt6.QtGui import QAction, QKeySequence
from PyQt6.QtWidgets import QMenu, QMenuBar

from quantscope.widgets.commands import COMMANDS, Command
from quantscope.widgets.parts import caption

if TYPE_CHECKING:
    from quantscope.widgets.window import Window


class Menus:
    def __init__(self, window: "Window") -> None:
        self._window = window
        self._menus: dict[str, QMenu] = {}
        self.actions: dict[str, QAction] = {}
        for command in COMMANDS:
            if command.menu == "File/Demos" and "File/Recent" not in self._menus:
                self._menu("File/Recent").aboutToShow.connect(self._fill_recent)
            self._add(command)

    def enable(self, *, is_open: bool) -> None:
        for command in COMMANDS:
            self.actions[command.title].setEnabled(is_open or command.always)

    def _menu(self, path: str) -> QMenu:
        if path not in self._menus:
            above, _, title = path.rpartition("/")
            parent: QMenu | QMenuBar | None = self._menu(above) if above else self._window.menuBar()
            menu = parent.addMenu(title if above else f"&{title}") if parent is not None else None
            assert menu is not None
            self._menus[path] = menu
        return self._menus[path]

    def _add(self, command: Command) -> None:
        menu, action = self._menu(command.menu), QAction(command.title, self._window)
        action.setShortcuts([QKeySequence(key) for key in command.keys])
        action.triggered.connect(partial(self._run, command))
        if command.divided:
            menu.addSeparator()
        menu.addAction(action)
        self.actions[command.title] = action

    def _run(self, command: Command, _checked: bool = False) -> None:
        self._window.guarded(partial(command.run, self._window))

    def _fill_recent(self) -> None:
        menu = self._menus["File/Recent"]
        menu.clear()
        for title, reopen in self._window.files.recent():
            menu.addAction(caption(title), reopen)
        if menu.isEmpty() and (nothing := menu.addAction("Nothing yet")):
            nothing.setEnabled(False)
