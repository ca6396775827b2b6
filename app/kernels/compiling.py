"""Compiling the CPU's loops with numba, once for each machine."""

from collections.abc import Callable
from contextlib import suppress
from pickle import UnpicklingError
from typing import Any

from numba import njit
from numba.core.caching import FunctionCache


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Like `njit(cache=True, nogil=True)`, but a cache that cannot be used costs only time."""

    def decorate(function: Callable[..., Any]) -> Any:
        dispatcher = njit(nogil=True, **options)(function)
        # numba finds no place for it where both the install and the home folder are read-only.
        with suppress(RuntimeError):
            dispatcher._cache = _Cache(function)
        return dispatcher

    return decorate


class _Cache(FunctionCache):
    def load_overload(self, types: tuple[Any, ...], context: Any) -> Any:
        try:
            found = super().load_overload(types, context)
        except (OSError, EOFError, UnpicklingError):
            # A power cut leaves empty files, over which every later run would stumble.
            with suppress(OSError):
                self.flush()
            return None
        # Two processes that save different types at once can take one file for both.
        return found if found and found.signature.args == tuple(types) else None

    def save_overload(self, *arguments: Any) -> None:
        with suppress(OSError, EOFError, UnpicklingError):
            super().save_overload(*arguments)
