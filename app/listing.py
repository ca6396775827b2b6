"""The names in users' folders: which count, in what order, and which are the same."""

import os
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import TypeVar

from natsort import natsorted, ns

_Name = TypeVar("_Name", str, Path)

# What macOS, Windows, Linux and Synology's drives add to a folder. Some hold thumbnails.
_SYSTEM_NAMES = ("__MACOSX", "$RECYCLE.BIN", "System Volume Information", "lost+found", "@eaDir")


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name in _SYSTEM_NAMES


def in_order(names: Iterable[_Name]) -> list[_Name]:
    """2 before 10, in any letter case. Images and dumps that go together in order share it."""
    # Sorted first, so that names which differ only in case have one order everywhere.
    return natsorted(sorted(names, key=os.fspath), alg=ns.PATH | ns.IGNORECASE)


def folded(name: str) -> str:
    """Without what people and systems change unseen: case, kinds of space, macOS's accents."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())
