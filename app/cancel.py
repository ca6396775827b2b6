"""Stopping long work from another thread."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from quantscope.errors import Cancelled


class Cancel:
    """A flag that workers check, and that can interrupt a model in the middle of a run."""

    def __init__(self) -> None:
        self.requested = False
        self._interrupts: set[Callable[[], None]] = set()

    def request(self) -> None:
        self.requested = True
        for interrupt in self._interrupts.copy():
            interrupt()

    def check(self) -> None:
        if self.requested:
            raise Cancelled

    @contextmanager
    def interrupting(self, interrupt: Callable[[], None]) -> Iterator[None]:
        """Call `interrupt` if a request comes while the block runs."""
        self._interrupts.add(interrupt)
        try:
            self.check()
            yield
        finally:
            self._interrupts.discard(interrupt)
