"""A folder of TensorRT engines for each model.

ONNX Runtime names an engine after the graph's tensor names and never their values, so in a shared
folder a model with new weights or scales would silently run the old ones.
"""

import hashlib
import shutil
from collections.abc import Mapping
from pathlib import Path

from platformdirs import user_cache_path

from quantscope.errors import ModelError
from quantscope.graph.model import Model
from quantscope.runtimes.plugins import runtime
from quantscope.runtimes.provider_options import is_on

_ENABLE, _PATH = "trt_engine_cache_enable", "trt_engine_cache_path"
_TABLE = "trt_int8_calibration_table_name"
_MOST_KEPT = 32


def with_engine_cache(model: Model, options: Mapping[str, str]) -> dict[str, str]:
    """TensorRT's options, with the cache in a folder that only this model and they lead to."""
    if not is_on(options.get(_ENABLE, "on")):
        return dict(options)
    root = Path(options.get(_PATH) or user_cache_path("quantscope") / "tensorrt")
    # With a cache, the runtime looks for the table in the cache's folder.
    table = Path(options.get(_PATH, ""), options[_TABLE]) if _TABLE in options else None
    folder = root / engine_key(model, options, table)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        folder.touch()
        if table:
            shutil.copyfile(table, folder / table.name)
        if _PATH not in options:
            _prune(root)
    except OSError:
        return {**options, _ENABLE: "False"}  # A cache only saves time.
    return {**options, _ENABLE: "True", _PATH: str(folder)} | (
        {_TABLE: table.name} if table else {}
    )


def engine_key(model: Model, options: Mapping[str, str], table: Path | None = None) -> str:
    settings = sorted(item for item in options.items() if item[0] not in (_ENABLE, _PATH))
    digest = hashlib.sha256(repr((runtime().__version__, settings)).encode())
    digest.update(model.serialized())
    for path in (*model.files[1:], *filter(None, [table])):
        try:
            with path.open("rb") as stream:
                digest.update(hashlib.file_digest(stream, "sha256").digest())
        except OSError as cause:
            raise ModelError(f"Cannot read {path}: {cause.strerror}. Check the path.") from cause
    return digest.hexdigest()[:32]


def _prune(root: Path) -> None:
    """Each edited scale makes another engine, about as large as the model."""
    by_last_use = sorted(root.glob("[0-9a-f]" * 32), key=lambda folder: folder.stat().st_mtime)
    for folder in by_last_use[:-_MOST_KEPT]:
        shutil.rmtree(folder, ignore_errors=True)
