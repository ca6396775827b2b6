"""What the window needs from the operating system, found out without importing Qt.

Qt aborts the process when a library is missing, so ask here first. `bootstrap.py` loads this file
before anything is installed: it may import the standard library only.
"""

import ctypes
import os
import shlex
import shutil
import sys
from collections.abc import Sequence
from typing import NamedTuple


class Need(NamedTuple):
    """A library or a program, and the package that holds it under each package manager."""

    name: str
    apt: str
    dnf: str
    pacman: str


FONTCONFIG = Need("libfontconfig.so.1", "libfontconfig1", "fontconfig", "fontconfig")
FONT = Need("a font", "fonts-dejavu-core", "dejavu-sans-fonts", "ttf-dejavu")

# What the libraries and platform plugins in PyQt6's Linux wheel link to and do not bring along.
ALWAYS = (
    Need("libGL.so.1", "libgl1", "libglvnd-glx", "libglvnd"),
    Need("libEGL.so.1", "libegl1", "libglvnd-egl", "libglvnd"),
    Need("libX11.so.6", "libx11-6", "libX11", "libx11"),
    Need("libxkbcommon.so.0", "libxkbcommon0", "libxkbcommon", "libxkbcommon"),
    Need("libglib-2.0.so.0", "libglib2.0-0", "glib2", "glib2"),
    Need("libgthread-2.0.so.0", "libglib2.0-0", "glib2", "glib2"),
    Need("libdbus-1.so.3", "libdbus-1-3", "dbus-libs", "dbus"),
    Need("libzstd.so.1", "libzstd1", "libzstd", "zstd"),
    Need("libfreetype.so.6", "libfreetype6", "freetype", "freetype2"),
    FONTCONFIG,
)
BY_PLATFORM = {
    "xcb": (
        Need("libX11-xcb.so.1", "libx11-xcb1", "libX11-xcb", "libx11"),
        Need("libxkbcommon-x11.so.0", "libxkbcommon-x11-0", "libxkbcommon-x11", "libxkbcommon-x11"),
        Need("libxcb-cursor.so.0", "libxcb-cursor0", "xcb-util-cursor", "xcb-util-cursor"),
        Need("libxcb-icccm.so.4", "libxcb-icccm4", "xcb-util-wm", "xcb-util-wm"),
        Need("libxcb-image.so.0", "libxcb-image0", "xcb-util-image", "xcb-util-image"),
        Need("libxcb-keysyms.so.1", "libxcb-keysyms1", "xcb-util-keysyms", "xcb-util-keysyms"),
        Need(
            "libxcb-render-util.so.0",
            "libxcb-render-util0",
            "xcb-util-renderutil",
            "xcb-util-renderutil",
        ),
        Need("libxcb-util.so.1", "libxcb-util1", "xcb-util", "xcb-util"),
        Need("libxcb-randr.so.0", "libxcb-randr0", "libxcb", "libxcb"),
        Need("libxcb-render.so.0", "libxcb-render0", "libxcb", "libxcb"),
        Need("libxcb-shape.so.0", "libxcb-shape0", "libxcb", "libxcb"),
        Need("libxcb-shm.so.0", "libxcb-shm0", "libxcb", "libxcb"),
        Need("libxcb-sync.so.1", "libxcb-sync1", "libxcb", "libxcb"),
        Need("libxcb-xfixes.so.0", "libxcb-xfixes0", "libxcb", "libxcb"),
        Need("libxcb-xkb.so.1", "libxcb-xkb1", "libxcb", "libxcb"),
    ),
    "wayland": (
        Need("libwayland-client.so.0", "libwayland-client0", "libwayland-client", "wayland"),
        Need("libwayland-cursor.so.0", "libwayland-cursor0", "libwayland-cursor", "wayland"),
    ),
}


def has_display() -> bool:
    """Whether a window could be seen by anyone."""
    return _qt_platform() not in ("offscreen", "minimal")


def missing_libraries_advice() -> str | None:
    """What the window lacks and the line that installs it, or None if it lacks nothing."""
    missing = missing_for_qt()
    return advice(missing) if missing else None


def missing_for_qt(platform: str | None = None) -> list[Need]:
    """What is absent for a Qt platform plugin, by default the one that Qt would choose."""
    if sys.platform != "linux":
        return []
    needs = (*ALWAYS, *BY_PLATFORM.get(platform or _qt_platform(), ()))
    missing = [need for need in needs if not _loads(need.name)]
    if FONTCONFIG in missing or not _has_fonts():
        missing.append(FONT)
    return missing


def advice(missing: Sequence[Need]) -> str:
    lacks = f"This system lacks {', '.join(need.name for need in missing)}."
    commands = install_commands(missing)
    if not commands:
        return f"{lacks} Install what is missing with its package manager."
    sudo = "" if is_root() else "sudo "
    line = " && ".join(sudo + shlex.join(command) for command in commands)
    return f"{lacks} Install what is missing with:\n\n    {line}"


def install_commands(missing: Sequence[Need]) -> list[list[str]]:
    """Commands for root to run in turn; none if the package manager is not a known one."""
    if shutil.which("apt-get"):
        install = ["apt-get", "install", "-y", "--no-install-recommends"]
        return [["apt-get", "update"], install + sorted({need.apt for need in missing})]
    if shutil.which("dnf"):
        return [["dnf", "install", "-y", *sorted({need.dnf for need in missing})]]
    if shutil.which("pacman"):
        install = ["pacman", "-S", "--needed", "--noconfirm"]
        return [install + sorted({need.pacman for need in missing})]
    return []


def is_root() -> bool:
    return hasattr(os, "geteuid") and os.geteuid() == 0


def _qt_platform() -> str:
    # The variable can list fallbacks after ";" and give options after ":".
    if chosen := os.environ.get("QT_QPA_PLATFORM"):
        return chosen.split(";")[0].split(":")[0].lower()
    if sys.platform in ("win32", "darwin"):
        return "native"
    if os.environ.get("WAYLAND_DISPLAY"):
        return "wayland"
    return "xcb" if os.environ.get("DISPLAY") else "offscreen"


def _loads(library: str) -> bool:
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True


def _has_fonts() -> bool:
    """Ask fontconfig, as Qt will. Without a font, every letter is drawn as a box."""
    get_fonts = ctypes.CDLL(FONTCONFIG.name).FcConfigGetFonts
    get_fonts.argtypes = [ctypes.c_void_p, ctypes.c_int]
    # An FcFontSet begins with the number of its fonts. Set 0 is the system's.
    get_fonts.restype = ctypes.POINTER(ctypes.c_int)
    fonts = get_fonts(None, 0)
    return bool(fonts) and fonts[0] > 0
