"""Unsaved work, kept on disk as it changes and offered back if its window dies.

A model can end the whole process: by a fault in its runtime, or by taking all the memory.
"""

import json
import secrets
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PyQt6.QtCore import QLockFile

from quantscope.errors import OutputError
from quantscope.widgets.parts import Line, Panel, button, row

if TYPE_CHECKING:
    from quantscope.widgets.window import Window

_SUFFIX = ".unsaved"


class _Claim:
    """A file that one window holds at a time. The hold ends with that window's process."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = QLockFile(str(path.with_suffix(".lock")))
        self._lock.setStaleLockTime(0)

    def take(self) -> bool:
        return self._lock.isLocked() or self._lock.tryLock(0)

    def let_go(self) -> None:
        self._lock.unlock()

    def discard(self) -> None:
        if self._lock.isLocked():
            with suppress(OSError):
                self.path.unlink()
            self.let_go()


class Recovery(Panel):
    """The banner that makes the offer. It is hidden while there is nothing to offer."""

    def __init__(self, window: "Window", folder: Path) -> None:
        super().__init__("offer")
        self._window, self._workspace, self._folder = window, window.workspace, folder
        self._own = _Claim(folder / f"{secrets.token_hex(6)}{_SUFFIX}")
        self._offered: _Claim | None = None
        self._kept: object = None
        self.message = Line()
        actions: dict[str, Callable[[], None]] = {
            "Restore": self._restore,
            "Save as a project…": self._save,
            "Discard": self._discard,
            "Later": self.put_off,
        }
        self.buttons = {
            title: button(
                title, partial(window.guarded, action), role="accent" * (title == "Restore")
            )
            for title, action in actions.items()
        }
        self.setLayout(row(self.message, *self.buttons.values(), margin=7))
        self.hide()

    def keep(self) -> bool:
        """Bring the file up to date, before the models run. Gives whether that worked."""
        bench = self._workspace.bench
        if bench is None or not self._workspace.unsaved:
            self._kept = None
            self._own.discard()
            return True
        state = bench.opened.settings, bench.history.to_save, bench.snapshot.edits
        if state != self._kept:
            try:
                self._write()
            except (OutputError, OSError) as error:
                self._window.notice.tell(
                    f"A crash would lose the edits, so save the project. {error}"
                )
                return False
            self._kept = state
        return True

    def offer(self) -> None:
        """Show the latest work that a dead window left, if there is any."""
        self.put_off()
        for written, path in sorted(_times(self._folder), reverse=True):
            if path != self._own.path and (claim := _Claim(path)).take():
                with suppress(OSError, ValueError, LookupError, TypeError):
                    about = json.loads(path.read_bytes())["about"]
                    when = datetime.fromtimestamp(written)
                    since = f"{when.day} {when:%B, %H:%M}"
                    self.message.set_text(f"A window ended with unsaved work: {about} ({since}).")
                    self._offered = claim
                    self.show()
                    return
                claim.let_go()

    def put_off(self) -> None:
        """The next window will make the offer again."""
        if self._offered:
            self._offered.let_go()
        self._offered = None
        self.hide()

    def finish(self) -> None:
        """The window closes in good order: its work is saved, or the user has let it go."""
        self.put_off()
        self._own.discard()

    def _write(self) -> None:
        from quantscope.view import text
        from quantscope.view.project import Project, Unsaved, save_unsaved

        focus = self._window.focus
        settings, edits = focus.bench.opened.settings, focus.bench.history.to_save
        project = Project(settings, edits, focus.selection)
        model = settings.candidate or settings.reference or Path()
        what = f"{text.counted(len(edits), 'edit')} to" if edits else "changes for"
        self._folder.mkdir(parents=True, exist_ok=True)
        self._own.take()
        unsaved = Unsaved(project, focus.bench.snapshot.edits, self._workspace.project_path)
        save_unsaved(unsaved, f"{what} {model.name}", self._own.path)

    def _restore(self) -> None:
        files = self._window.files
        if (claim := self._offered) and files.may_drop_edits():
            consent = partial(files.consent, "The unsaved work")
            self._workspace.recover(claim.path, consent, partial(self._restored, claim))

    def _restored(self, claim: _Claim) -> None:
        if self.keep() and claim.take():
            claim.discard()
        self.offer()
        if self._window.focus.bench.history.can_redo:
            self._window.notice.tell(
                "The last change was still running when the window ended, and may be the cause. "
                "Edit › Redo applies it."
            )

    def _save(self) -> None:
        """This runs no model, and so serves where restoring would crash again."""
        from quantscope.view.project import load_unsaved, save_project

        if (claim := self._offered) and (path := self._window.files.ask_for_project()):
            project = load_unsaved(claim.path).project
            settings = project.settings
            named = filter(None, [settings.reference, settings.candidate, *settings.images])
            save_project(project, path, [*map(Path, named), *settings.side_files()])
            self._workspace.informed.emit(f"Saved {path.name}")
            self._discard()

    def _discard(self) -> None:
        if self._offered:
            self._offered.discard()
        self.offer()


def _times(folder: Path) -> list[tuple[float, Path]]:
    found = []
    for path in folder.glob(f"*{_SUFFIX}"):
        # Its window may have removed it just now.
        with suppress(OSError):
            found.append((path.stat().st_mtime, path))
    return found
