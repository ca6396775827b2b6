"""Providers that come as a library of their own: an onnxruntime-ep-* package, or a file."""

import os
import pkgutil
import re
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from quantscope.errors import ProviderError

LIBRARY_SUFFIXES = (".so", ".dll", ".dylib")
SEE_DOCTOR = "Run `quantscope doctor` for the cause and its cure."
FATAL_ONLY = 4

_PREFIX = "onnxruntime_ep_"
_REMARK = re.compile(rb"Warning: |^INFO: ")
_registering = threading.Lock()
_diverting = threading.Lock()
_registered: dict[Path, str] = {}


@cache
def runtime() -> ModuleType:
    """ONNX Runtime, with its log kept off the terminal: failures become errors instead."""
    try:
        import onnxruntime

        onnxruntime.set_default_logger_severity(FATAL_ONLY)
    except (ImportError, AttributeError) as cause:
        raise ProviderError(f"ONNX Runtime is missing or damaged. {SEE_DOCTOR}") from cause
    return onnxruntime


@cache
def installed_plugins() -> list[str]:
    """The last parts of the plugin packages' names, such as webgpu. None is imported."""
    names = {module.name for module in pkgutil.iter_modules()}
    return sorted(name.removeprefix(_PREFIX) for name in names if name.startswith(_PREFIX))


def register_package(plugin: str) -> str:
    """Load an installed plugin, and give its provider's name."""
    try:
        package = import_module(_PREFIX + plugin)
        library, name = package.get_library_path(), package.get_ep_name()
    except Exception as cause:  # Importing a package can raise anything.
        raise ProviderError(
            f"The plugin onnxruntime-ep-{plugin} is damaged ({cause}). Install it again."
        ) from cause
    _register(Path(library), name)
    return name


def register_library(library: Path) -> str:
    """Load a plugin from its file, and give its provider's name."""
    if not library.is_file():
        raise ProviderError(f"There is no provider library {library}. Check the path.")
    library = library.resolve()
    _register(library, library.stem)
    for device in runtime().get_ep_devices():
        if Path(device.ep_metadata.get("library_path", "")).resolve() == library:
            return device.ep_name
    raise ProviderError(f"{library} finds no device that it can use. Install its device's driver.")


def plugin_devices(name: str) -> list[Any]:
    devices = runtime().get_ep_devices() if _registered else []
    return [d for d in devices if d.ep_name == name and "library_path" in d.ep_metadata]


def _register(library: Path, name: str) -> None:
    if not hasattr(runtime(), "get_ep_devices"):
        raise ProviderError("This ONNX Runtime is too old for plugin providers. Upgrade it.")
    with _registering:
        if library.resolve() in _registered:
            return
        try:
            runtime().register_execution_provider_library(name, str(library))
        except Exception as cause:  # The runtime's exceptions share no base class.
            raise ProviderError(
                f"ONNX Runtime cannot load {library} as a provider: "
                f"{str(cause).rpartition(' : ')[2].strip().rstrip('.')}. "
                "Give a plugin that was built for this runtime and this machine."
            ) from cause
        _registered[library.resolve()] = name


@contextmanager
def without_driver_warnings() -> Iterator[None]:
    """WebGPU and LiteRT write remarks straight to the error stream, past every log level.

    Whatever else is written meanwhile, as by another thread, is passed on afterwards.
    """
    if sys.stderr is None:
        yield
        return
    with _diverting, tempfile.TemporaryFile() as written:
        terminal = os.dup(2)
        os.dup2(written.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(terminal, 2)
            os.close(terminal)
            written.seek(0)
            with suppress(OSError):
                os.write(2, b"".join(line for line in written if not _REMARK.search(line)))
