"""Makes this checkout importable as `quantscope` on a machine where it is not installed."""

import importlib.util
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def make_importable():
    if importlib.util.find_spec("quantscope"):
        return
    for name, folder in (("quantscope", "app"), ("quantscope.resources", "resources")):
        spec = importlib.util.spec_from_file_location(name, ROOT / folder / "__init__.py")
        sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
