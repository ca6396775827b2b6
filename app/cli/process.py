"""The command line as a process: its streams, its start and its end."""

import atexit
import codecs
import gc
import io
import os
import sys
import traceback
from pathlib import Path

from quantscope.cli.options import INTERRUPTED, OWN_FAULT, UNUSABLE_INPUT
from quantscope.errors import Cancelled, explanation

_SPELLINGS = {"×": "x", "−": "-", "–": "-", "…": "...", "·": "|", "→": "->", "↔": "<->"}
_SPELLINGS |= {"∞": "inf", "›": ">", "“": '"', "”": '"', "≥": ">=", "≤": "<=", "±": "+/-"}


def prepare() -> None:
    # Windows gives a file or a pipe its legacy code page, which lacks some of our signs.
    codecs.register_error("spelled", _spelled)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="spelled")
    # Searching numba's and ONNX's objects for cycles on the way out takes a fifth of a second.
    atexit.register(gc.freeze)


def report(error: BaseException) -> int | None:
    """Say what ended a command, and give its exit code. None if the fault is quantscope's."""
    from quantscope.cli.terminal import complain

    if _is_interruption(error):
        return INTERRUPTED
    if message := explanation(error):
        complain(message)
        return UNUSABLE_INPUT
    return None


def report_own_fault(error: Exception) -> int:
    """Python would exit with 1, which a script takes for a missed limit."""
    from quantscope.cli.terminal import complain

    if os.environ.get("QUANTSCOPE_TRACEBACK"):
        traceback.print_exception(error)
    frame = traceback.extract_tb(error.__traceback__)[-1]
    complain(
        f"quantscope met a fault of its own ({type(error).__name__}: {error}; "
        f"{Path(frame.filename).name}, line {frame.lineno}). "
        "To report it, run the command again with QUANTSCOPE_TRACEBACK=1."
    )
    return OWN_FAULT


def _is_interruption(error: BaseException | None) -> bool:
    """Ctrl-C in the import of a compiled module comes out as some other error."""
    while error and not isinstance(error, KeyboardInterrupt | Cancelled):
        error = error.__context__
    return error is not None


def _spelled(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    signs = error.object[error.start : error.end]
    return "".join(_SPELLINGS.get(sign) or ascii(sign)[1:-1] for sign in signs), error.end
