"""Trying a quantized TFLite model in another process first.

LiteRT's integer kernels abort the process on scales that they cannot combine, such as the tiny
scale of a layer that was dead during calibration.
"""

import hashlib
import subprocess
import sys

# What LiteRT refuses in an orderly way is reported by the run itself.
_PROGRAM = """
import contextlib, sys
with contextlib.suppress(Exception):
    from ai_edge_litert.interpreter import Interpreter
    content = sys.stdin.buffer.read()
    run = Interpreter(model_content=content, experimental_preserve_all_tensors=True)
    run.allocate_tensors()
    for given in run.get_input_details():
        run.tensor(given["index"])().fill(0)
    if all(min(given["shape_signature"][1:], default=1) > 0 for given in run.get_input_details()):
        run.invoke()
"""
_survived: set[bytes] = set()


def crashes(content: bytes) -> bool:
    digest = hashlib.sha256(content).digest()
    if digest not in _survived:
        # -P keeps the working folder's files from being imported.
        command = [sys.executable, "-P", "-c", _PROGRAM]
        no_console = getattr(subprocess, "CREATE_NO_WINDOW", 0)
        # In the terminal's own session, Ctrl-C would end it and pass for a crash.
        done = subprocess.run(
            command,
            input=content,
            capture_output=True,
            creationflags=no_console,
            start_new_session=True,
        )
        if done.returncode:
            return True
        _survived.add(digest)
    return False
